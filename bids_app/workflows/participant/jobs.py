"""The participant level's unit of work, and the record that says whether it is still done."""

import glob
import hashlib
import json
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from bids_app import __version__
from bids_app.errors import ExitCode, InputError
from bids_app.formats.derivatives import SourceLink
from bids_app.formats.files import half_replaced, together, write_json
from bids_app.formats.scraps import LOCKS
from bids_app.settings import CommonSettings


@dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    """Work that is repeated only when its sources, its recipe or its outputs have changed."""

    name: str  # unique within an output folder; it heads the message if the job fails
    work: Callable[[], object] = field(repr=False)  # picklable; bad input raises InputError
    sources: tuple[Path, ...] = ()
    recipe: str = ""  # every setting that shapes the outputs
    outputs: tuple[Path, ...] = ()
    obsoletes: tuple[str, ...] = ()  # glob patterns of other files that its success makes stale
    after: tuple[str, ...] = ()  # jobs that must have ended, well or not
    mem_mb: int = 400

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # nipype copies its graph several times, and a job never changes


@dataclass(frozen=True)
class Plan:
    """What a feature kind has to do, and the dataset that the output then links to."""

    source: SourceLink
    jobs: list[Job]
    prepare: Callable[[], object] | None = None  # writes what the jobs share, such as the atlas


@dataclass(frozen=True)
class Ledger:
    """One small file for each finished job, so that concurrent programs share nothing else."""

    folder: Path
    locks: Path

    @classmethod
    def of(cls, settings: CommonSettings) -> Self:
        output_dir = settings.output_dir.resolve()
        folder = settings.work_dir.resolve() / f"participant-{_digest(str(output_dir))[:8]}"
        # Locks lie with the outputs, as programs that write them may differ in their work folder.
        return cls(folder, output_dir / LOCKS)

    def is_done(self, job: Job) -> bool:
        try:
            record = json.loads(self._record(job).read_bytes())
        except (OSError, ValueError):
            return False
        if any(map(half_replaced, job.outputs[:1])):
            return False
        return record["inputs"] == _inputs(job) and all(
            path.exists() and record["outputs"].get(path.name) == _state(path)
            for path in job.outputs
        )

    def do(self, job: Job) -> InputError | None:
        """Do a job, and return why it failed. A job that fails leaves its earlier result."""
        try:
            self.locks.mkdir(parents=True, exist_ok=True)
            with FileLock(self.locks / _digest(job.name)):
                if not self.is_done(job):
                    self._redo(job)
        except Exception as error:
            return as_input_error(error)
        return None

    def _redo(self, job: Job) -> None:
        inputs = _inputs(job)  # taken first, in case a source changes meanwhile
        with together(job.outputs[0]) if job.outputs else nullcontext():
            job.work()
        stale = {Path(path) for pattern in job.obsoletes for path in glob.glob(pattern)}  # noqa: PTH207
        for path in stale.difference(job.outputs):
            path.unlink(missing_ok=True)
        outputs = {path.name: _state(path) for path in job.outputs}
        write_json(self._record(job), {"inputs": inputs, "outputs": outputs})

    def _record(self, job: Job) -> Path:
        # By its first output too, so that each atlas's result has a record of its own.
        return self.folder / "done" / f"{_digest(repr((job.name, job.outputs[:1])))}.json"


def as_input_error(error: BaseException) -> InputError:
    """Word any failure for the list of failed jobs."""
    if isinstance(error, InputError):
        return error
    if isinstance(error, OSError) and error.errno:
        remedy = "Check the free space and the permissions there, and run again."
        return InputError(f"{error.filename or 'A file'}: {error.strerror}. {remedy}", ExitCode.IO)
    return InputError(f"Unexpected {type(error).__name__}: {error}")


def _inputs(job: Job) -> str:
    sources = [(str(path), _state(path)) for path in job.sources]
    return _digest(json.dumps([__version__, job.recipe, sources]))


def _state(path: Path) -> list[int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    # The change time also catches a replacement that was copied in with its dates.
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:32]
