"""Whether a result is still up to date.

nipype's cache does not notice an output that was edited or deleted, or an input that was replaced
under its old date, and two programs cannot share it.
"""

import glob
import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from bids_app import __version__
from bids_app.errors import InputError
from bids_app.formats.derivatives import SourceLink
from bids_app.formats.files import half_replaced, together, write_text
from bids_app.formats.scraps import LOCKS
from bids_app.settings import CommonSettings


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A result, with a small file of its own that says what it was made from."""

    name: str  # unique within an output folder
    settings: CommonSettings
    sources: tuple[Path, ...]
    outputs: tuple[Path, ...]
    dataset: SourceLink | None = None  # where the sources lie
    recipe: str = ""  # every setting that shapes the outputs
    obsoletes: tuple[str, ...] = ()  # glob patterns of other files that it makes stale
    sources_at_start: str = ""

    def is_done(self) -> bool:
        # A subset will do: a run without pages asks for fewer files than one with them left.
        recorded = self._record.read_text().split() if self._record.exists() else ()
        is_recorded = self._stamps(_states(self.sources)).issubset(recorded)
        return is_recorded and not half_replaced(self.outputs[0])

    def started(self) -> Self:
        return replace(self, sources_at_start=_states(self.sources))

    def provenance(self) -> dict[str, Any]:
        """Return a sidecar's entries for the sources."""
        files = [path for path in self.sources if path.suffix != ".json" and path.exists()]
        described = self.dataset.describe(files) if self.dataset else {}
        if _states(self.sources) != self.sources_at_start:
            raise InputError(f"{files[0]} or a file of its changed while it was read. Run again.")
        return described

    @contextmanager
    def publishing(self) -> Iterator[None]:
        """Put the files written inside in place, all or none, and record them."""
        # Locks lie with the outputs, as programs that write them may differ in their work folder.
        with FileLock(self.settings.output_dir / LOCKS / _digest(self.name)):
            with together(self.outputs[0]):
                yield
            for path in self.superseded():
                path.unlink(missing_ok=True)
            write_text(self._record, "\n".join(self._stamps(self.sources_at_start)))

    def superseded(self) -> set[Path]:
        """Return the files that are there now, and that publishing will delete."""
        found = (path for pattern in self.obsoletes for path in glob.glob(pattern))  # noqa: PTH207
        return set(map(Path, found)).difference(self.outputs)

    @property
    def _record(self) -> Path:
        return work_folder(self.settings) / "done" / _digest(str(self.outputs[0]))

    def _stamps(self, sources: str) -> set[str]:
        made_from = __version__ + self.recipe + sources
        return {_digest(made_from + _states([output])) for output in self.outputs}


def work_folder(settings: CommonSettings) -> Path:
    return settings.work_dir / f"participant-{_digest(str(settings.output_dir))[:8]}"


def _states(paths: Iterable[Path]) -> str:
    # The change time also catches a replacement that was copied in with its dates. Path.exists
    # would raise for a file that is closed to us, which only its own run should fail for.
    found = {str(path): path.stat() for path in paths if os.path.exists(path)}  # noqa: PTH110
    return repr([(path, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in found.items()])


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:32]
