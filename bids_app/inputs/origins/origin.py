"""An output folder belongs to one dataset, and features that it no longer bears out are stale."""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from bids_app.errors import CannotCreate, InputError, UsageError
from bids_app.formats.checksums import crc32
from bids_app.formats.derivatives import SOURCE_LINK, SourceLink
from bids_app.formats.files import half_replaced
from bids_app.inputs.origins.records import Extracted, Place, Record, Standing
from bids_app.inputs.phenotypes.files import find_participants_table, linked_datasets, open_tables
from bids_app.inputs.phenotypes.values import loose_label
from bids_app.registry import FEATURE_KINDS

LEFT = "scan no longer in the dataset"
CHANGED = "scan changed since its extraction"
INTERRUPTED = "extraction interrupted"
FILES_SAMPLED = 20_000


class Origin:
    """`stated` is the folder that the user gives as the features' dataset, if there is one.

    `mounted` is BIDS_DIR. In a container every output links to that path, whoever is there now.
    """

    def __init__(self, folder: Path, kind: str, stated: Path | None, mounted: Path) -> None:
        self._extracted, self._stated, self._mounted = Extracted(folder, kind), stated, mounted
        self.stale: dict[Path, tuple[str, str]] = {}  # by feature file: the reason, and the scan

    def is_current(self, path: Path, sidecar: Mapping[str, Any]) -> bool:
        """Whether a file of features can be used. If not, it is listed in `stale`."""
        record = Record.of(sidecar) if self._extracted.first else None
        if record is None:
            return True
        place = self._place
        if half_replaced(path):
            self.stale[path] = INTERRUPTED, record.scan
        elif place is None or place.verdict < Standing.UNFETCHED:
            return True  # the features may be all that is left
        elif changed := place.changed_file(record):
            self.stale[path] = CHANGED, changed
        elif place.standing(record) < Standing.UNFETCHED:
            self.stale[path] = LEFT, record.scan
        return path not in self.stale

    @property
    def datasets(self) -> list[Path]:
        """The folders that the features came from, the nearest first."""
        if not self._extracted.first:
            return list(linked_datasets(self._extracted.folder))
        return [*self._place.holders, *linked_datasets(self._place.folder)] if self._place else []

    def find_table(self) -> Path | None:
        """Return the participants.tsv that describes the features' people."""
        folder, extracted = self._extracted.folder, self._extracted
        if own := find_participants_table([folder], above=False):
            return own
        # Features that name their source may lie in the derivatives of an unrelated dataset.
        stated = [self._stated] if self._stated else []
        table = find_participants_table(
            [*self.datasets, *stated, *([] if self.datasets else [folder])]
        )
        vouched_for = self._place and self._place.verdict > Standing.ABSENT
        if table and table.exists() and not vouched_for and extracted.had_another_table(table):
            raise UsageError(
                f"The scans behind {folder} are not to be found, and {table} is not the table that "
                "they had, so it may be another dataset's. If it describes these people, give it "
                "with --phenotypes."
            )
        return table

    @cached_property
    def _place(self) -> Place | None:
        extracted, stated = self._extracted, self._stated
        if not extracted.first:
            return None
        linked = Place(extracted.link, extracted) if extracted.link else None
        if stated and not (
            linked and _within(linked.folder, stated) and linked.verdict == Standing.SAME
        ):
            given = Place(stated, extracted)
            if given.verdict == Standing.CHANGED:
                raise self._not_theirs(stated, "its scans have their names, but none is the same")
            if given.verdict > Standing.ABSENT:
                return given
            if example := self._other_data(stated):
                raise self._not_theirs(stated, f"it has none of their scans, but has {example}")
        if linked is None or not linked.folder.is_dir():
            return None
        if linked.verdict == Standing.CHANGED:
            if stated or _within(linked.folder, self._mounted):
                return None
            raise self._not_theirs(linked.folder, "none of its scans is the same any more")
        is_taken = linked.verdict == Standing.ABSENT and self._other_data(linked.folder)
        return None if is_taken else linked

    def _other_data(self, folder: Path) -> str | None:
        """Name a file that the participant level would have read, or features made elsewhere."""
        extracted = self._extracted
        assert extracted.first
        like_theirs = re.sub(r"\d+", "", Path(extracted.first.scan).name)
        walk = (name for _, _, names in os.walk(folder) for name in names if ".nii" in name)
        for name in islice(walk, FILES_SAMPLED):
            is_ours = "_res-3_label-GM_desc-" in name
            if re.sub(r"\d+", "", name) == like_theirs or (
                extracted.rules.preprocessed.search(name) and not is_ours
            ):
                return name
        patterns = [
            f"sub-*/{level}func/*_{end}.tsv"
            for level in ("", "ses-*/")
            for end in ("*mat", "timeseries")
        ]
        tables = (path.name for pattern in patterns for path in folder.glob(pattern))
        features = (name for name in tables if re.search("_(atlas|seg)-", name))
        return next(features, None) if extracted.kind == "connectome" else None

    def _not_theirs(self, folder: Path, evidence: str) -> InputError:
        return UsageError(
            f"The features in {self._extracted.folder} were not extracted from what is in "
            f"{folder}: {evidence}. Run the participant level on it with an OUTPUT_DIR of its own, "
            "or give the dataset that these features came from."
        )


def _within(inner: Path, outer: Path) -> bool:
    return inner.resolve().is_relative_to(outer.resolve())


def claim_output(output_dir: Path, source: Path, kind: str, people: Collection[str]) -> SourceLink:
    """Return the link to write for `source`, or refuse a folder that is another dataset's."""
    kinds = {name: Extracted(output_dir, name) for name in FEATURE_KINDS}
    own = kinds.pop(kind)
    others = [extracted for extracted in kinds.values() if extracted.first]
    datasets = [source]
    with suppress(InputError):  # extraction does not need the input's description
        datasets += linked_datasets(source)
    table = find_participants_table(datasets)
    table = table if table and table.exists() else None
    if own.first:
        objection = _objection(own, source, people, table)
    else:
        objection = next(filter(None, (_lists_nobody(table, other) for other in others)), None)
    if objection:
        raise CannotCreate(
            f"{output_dir} holds the features of another dataset than {source}: {objection}. "
            "Give each dataset an OUTPUT_DIR of its own, also one that was preprocessed anew, and "
            "join them at the group level with --datasets."
        )
    # Scans and gray-matter maps come from different programs, so each kind has its own link.
    name = own.first.link if own.first else SOURCE_LINK + (str(len(others) + 1) if others else "")
    return SourceLink(source, name, crc32(table) if table else None)


def _objection(
    earlier: Extracted, source: Path, people: Collection[str], table: Path | None
) -> str | None:
    verdict = Place(source, earlier).verdict
    if verdict not in (Standing.CHANGED, Standing.ABSENT):
        return None
    done = {person for person, _ in earlier.records()}
    if verdict == Standing.CHANGED:
        is_one_new_scan = (
            len(done) == 1 and earlier.link == source and not earlier.had_another_table(table)
        )
        return None if is_one_new_scan else "its scans have the same names, but none is the same"
    if earlier.link and Place(earlier.link, earlier).verdict == Standing.SAME:
        return f"they were extracted from {earlier.link}"
    if both := done.intersection(people):
        return f"none of their scans is there, and {min(both)} has others"
    # The dataset may come in batches, each removed once it is done.
    return _lists_nobody(table, earlier)


def _lists_nobody(table: Path | None, earlier: Extracted) -> str | None:
    with suppress(InputError):  # the group level says what is wrong with a table
        files = open_tables([table], None, ()) if table else []
        listed = {loose_label(person) for file in files for person, _ in file.cells.index}
        if listed and not any(loose_label(person) in listed for person, _ in earlier.records()):
            return f"{table} lists none of their people"
    return None
