"""What the participant level recorded about its inputs, held against a folder as it is now."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from bids_app.errors import InputError
from bids_app.formats.checksums import Checksum, checksum, crc32, matches
from bids_app.formats.derivatives import SOURCE_CHECKSUMS, SOURCE_TABLES
from bids_app.formats.files import read_json_object
from bids_app.inputs.phenotypes.files import linked_dataset
from bids_app.registry import FEATURE_KINDS, resolve

# What remains of a scan's path whichever folder above its person's was given as BIDS_DIR.
FROM_THE_PERSON_DOWN = re.compile(r"(?:^|/)((?:sub-[^/]+|[^/]+/MNINonLinear)/.*)")


class Standing(IntEnum):
    """What a folder has of a scan. The greater, the more that says about whose folder it is."""

    ABSENT = 0
    TRACES = 1  # the scan is gone, but its confounds or mask are there
    UNFETCHED = 2  # a link without content, as in a DataLad clone, or a file that is closed to us
    CHANGED = 3
    SAME = 4


@dataclass(frozen=True)
class Record:
    """The files that one result was made from, the scan first."""

    link: str
    sources: Mapping[str, Checksum | None]  # by relative path; 0.1.0 kept no checksums

    @classmethod
    def of(cls, sidecar: Mapping[str, Any]) -> Record | None:
        uris = [str(uri) for uri in sidecar.get("Sources", ()) if str(uri).count(":") >= 2]
        checksums = sidecar.get(SOURCE_CHECKSUMS, {})
        sources = {uri.split(":", 2)[2]: checksums.get(uri) for uri in uris}
        return cls(uris[0].split(":")[1], sources) if uris else None

    @property
    def scan(self) -> str:
        return next(iter(self.sources))


class Extracted:
    """The features of one kind in a folder. It has no records unless parcelwise wrote them."""

    def __init__(self, folder: Path, kind: str) -> None:
        self.folder, self.kind, self.rules = folder, kind, resolve(FEATURE_KINDS[kind])
        description = read_json_object(folder / "dataset_description.json")
        self._is_ours = "'Name': 'parcelwise'" in str(description.get("GeneratedBy"))
        self.first = next((record for _, record in self.records()), None)
        name = self.first.link if self.first else ""
        self.link = linked_dataset(folder, name)
        self._table_checksum = description.get(SOURCE_TABLES, {}).get(name)

    def had_another_table(self, table: Path | None) -> bool:
        """Whether the dataset's participants.tsv was a different one at the last extraction."""
        return bool(table and self._table_checksum and crc32(table) != self._table_checksum)

    def records(self) -> Iterator[tuple[str, Record]]:
        """Yield each result's person and record, lazily: most often the first settles a doubt."""
        for person in self.folder.glob("sub-*") if self._is_ours and self.rules.sidecars else ():
            for level in ("", "ses-*/"):
                for path in person.glob(level + self.rules.sidecars):
                    with suppress(InputError, OSError):
                        if record := Record.of(read_json_object(path)):
                            yield person.name, record


class Place:
    """A folder in which the scans of some features may lie."""

    def __init__(self, folder: Path, extracted: Extracted) -> None:
        self.folder, self._extracted = folder, extracted
        self.holders = [folder]  # and the derivative below it, if the scans turn out to be there

    @cached_property
    def verdict(self) -> Standing:
        """One scan that is the same makes it their dataset, wherever it has been moved."""
        best = Standing.ABSENT
        for _, record in self._extracted.records() if self.folder.is_dir() else ():
            best = max(best, self.standing(record))
            if best == Standing.SAME:
                break
        return best

    def standing(self, record: Record) -> Standing:
        scan, *others = record.sources
        standing = self._compare(record, scan)
        has_traces = (self._compare(record, other) == Standing.SAME for other in others)
        return Standing.TRACES if standing == Standing.ABSENT and any(has_traces) else standing

    def changed_file(self, record: Record) -> str | None:
        changed = (
            name for name in record.sources if self._compare(record, name) == Standing.CHANGED
        )
        return next(changed, None)

    def _compare(self, record: Record, name: str) -> Standing:
        best = Standing.ABSENT
        for root, path in self._candidates(name):
            if not os.path.lexists(path):
                continue
            try:
                recorded = record.sources[name] or self._at_the_link(name, path)
                if path.stat() and (recorded is None or matches(path, recorded)):
                    self.holders += [root] * (root not in self.holders)
                    return Standing.SAME
                best = Standing.CHANGED
            except OSError:
                best = max(best, Standing.UNFETCHED)
        return best

    def _at_the_link(self, name: str, candidate: Path) -> Checksum | None:
        """Without a recorded checksum, the file that the output links to stands in."""
        original = (self._extracted.link or self.folder) / name
        return checksum(original) if original.exists() and original != candidate else None

    def _candidates(self, name: str) -> Iterator[tuple[Path, Path]]:
        yield self.folder, self.folder / name
        inner = FROM_THE_PERSON_DOWN.search(name)
        for root in self._roots:
            yield root, root / (inner[1] if inner else name)

    @cached_property
    def _roots(self) -> list[Path]:
        """One run may be given the raw dataset, and the next its derivative."""
        parts = PurePosixPath(self._extracted.link or "").parts[1:]
        below = [self.folder.joinpath(*parts[-depth:]) for depth in (1, 2, 3)]
        for pattern in ("fmriprep*", "derivatives", "derivatives/*", "derivatives/*/fmriprep"):
            below += self.folder.glob(pattern)
        output = self._extracted.folder
        return [
            root
            for root in dict.fromkeys([self.folder, *below])
            if root.is_dir() and root != output
        ]
