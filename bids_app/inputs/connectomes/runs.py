"""Which tables of a folder to use: one for each run, of one task, atlas and denoising."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from bids_app.atlases import DEFAULT_ATLAS, atlas_name
from bids_app.errors import InputError, NothingSelected, UsageError
from bids_app.formats.derivatives import SOURCE_CHECKSUMS
from bids_app.inputs.bold.fmriprep import modern_name
from bids_app.inputs.bold.run import AROMA
from bids_app.inputs.connectomes.sidecars import denoising, run_metadata
from bids_app.inputs.entities import Entities, file_entities, full_space
from bids_app.inputs.origins.origin import Origin
from bids_app.inputs.origins.records import Record
from bids_app.inputs.phenotypes.values import listing
from bids_app.inputs.selection import person_folders, scan_filter
from bids_app.settings import GroupSettings, ScanSelection

TABLE_NAME = re.compile(
    r"sub-.*_(?:atlas|seg)-(?P<atlas>[^_]+)_(?:.*_)?(relmat|conmat|timeseries|desc-correlation_matrix)\.tsv"
)
MEASURE = re.compile(r"_(?:stat|meas|measure)-([^_]+)")
SCAN_ENTITIES = ("session", "task", "acquisition", "ceagent", "reconstruction", "direction", "run")
BY_FILTER = 'a --bids-filter-file such as {{"bold": {{"{}": ["VALUE"]}}}}'
STRATEGIES = ("desc", "feature", "hash")  # as giga_connectome, HALFpipe and XCP-D tell theirs apart
NEVER_MIXED = {
    "task": "--task",
    **{
        key: BY_FILTER.format(key)
        for key in ("acquisition", "ceagent", "reconstruction", *STRATEGIES)
    },
}
# What else all of a dataset's runs must share: how to say that they do not, and what to do then.
MADE_ALIKE = {
    "space": ("are in different spaces", "Choose one with --space, or extract all in one space"),
    "denoise": ("were denoised differently", "Compute them again with one --denoise strategy"),
    "prior_cleaning": (
        "were cleaned differently beforehand",
        f"Extract all from one kind of image, chosen with {BY_FILTER.format('desc')}",
    ),
    "min_coverage": ("have different coverage rules", "Extract all with one --min-coverage"),
}
UNCLEANED = "none"


@dataclass(frozen=True, eq=False)
class RunTable:
    path: Path
    person: str
    atlas: str
    entities: Entities

    @cached_property
    def scan(self) -> frozenset[tuple[str, str]]:
        return frozenset(pair for pair in self.entities.items() if pair[0] in SCAN_ENTITIES)

    @cached_property
    def metadata(self) -> dict[str, Any]:
        with suppress(InputError, OSError):  # reported when the person is read
            return run_metadata(self.path)
        return {}

    @cached_property
    def is_ours(self) -> bool:
        return "Denoising" in self.metadata

    @cached_property
    def selected_by(self) -> Entities:
        """Our own tables also answer for the entities of their image, such as `desc` and `echo`."""
        record = Record.of(self.metadata) if self.is_ours else None
        image = file_entities(modern_name(Path(record.scan).name)) if record else {}
        template, _, cohort = self.entities.get("space", "").partition("+")
        return image | self.entities | ({"space": template, "cohort": cohort} if cohort else {})

    @cached_property
    def making(self) -> dict[str, str | None]:
        """How the table was made, with None for what nothing states."""
        metadata, coverage = self.metadata, self.metadata.get("MinimumCoverage")
        cleaning = metadata.get("PriorCleaning") or (UNCLEANED if self.is_ours else None)
        # 0.1.0, which kept no checksums, removed no drift after AROMA.
        is_old = SOURCE_CHECKSUMS not in metadata
        if cleaning == AROMA and is_old and metadata.get("Denoising") == "wm-csf":
            cleaning += " (with scanner drift left in)"
        return {
            "task": self.entities.get("task"),
            "acquisition": self.entities.get("acquisition"),
            "space": full_space(self.selected_by),
            "denoise": denoising(self.path, metadata)
            or self.entities.get("feature")
            or self.entities.get("desc"),
            "prior_cleaning": cleaning,
            "min_coverage": None if coverage is None else str(coverage),
        }


def is_series(path: Path) -> bool:
    return path.name.endswith("_timeseries.tsv")


def is_shrunk(path: Path) -> bool:
    """giga_connectome's matrices, the ones with `meas-`, are not plain correlations."""
    return "_meas-" in path.name and not is_series(path)


def choose_tables(
    folder: Path, origin: Origin, scans: ScanSelection, settings: GroupSettings
) -> list[RunTable]:
    """Return the tables to use, or none if the folder has no connectomes for these people."""
    found, space = list(_tables(folder, scans)), settings.space
    if not found:
        return []
    wanted = scan_filter(scans)
    # Only a filter file needs the sidecars, which are slow to read for every atlas and strategy.
    tables = [t for t in found if wanted(t.selected_by if scans.bids_filter_file else t.entities)]
    if space:
        tables = [t for t in tables if space in (t.making["space"], t.selected_by.get("space"))]
    if not tables:
        raise NothingSelected(
            f"None of the {len(found)} tables in {folder} is of {wanted}"
            f"{f' in {space}' if space else ''}. They have names such as {found[0].path.name}. "
            "Check --task, --session-label, --space and --bids-filter-file."
        )
    tables = _of_one_atlas(tables, settings.atlas, settings.model_atlas[0], folder)
    whole = [t for t in tables if not re.fullmatch(r"\d+volumes", t.entities.get("desc", ""))]
    named = {entity for entity, _ in wanted.rules}
    tables = _one_for_each_scan(whole or tables)
    tables = [table for table in tables if origin.is_current(table.path, table.metadata)]
    _refuse_mixture(tables, named, folder)
    tables = _without_concatenated(tables)
    for key, (difference, remedy) in MADE_ALIKE.items():
        examples = {table.making[key]: table for table in tables if table.making[key]}
        if len(examples) > 1:
            values = ", ".join(f"{value!r} as in {t.path.name}" for value, t in examples.items())
            raise InputError(
                f"The runs in {folder} {difference} ({values}), which a classifier could tell. "
                f"{remedy}."
            )
    return tables


def _tables(folder: Path, scans: ScanSelection) -> Iterator[RunTable]:
    for person in person_folders(folder, scans):
        usual = [person / "func", *sorted(person.glob("ses-*/func"))]
        of_halfpipe = [task for own in usual for task in sorted(own.glob("task-*/"))]
        for func in usual + of_halfpipe:
            for name in sorted(os.listdir(func)) if func.is_dir() else ():  # noqa: PTH208
                match, measure = TABLE_NAME.fullmatch(name), MEASURE.search(name)
                if match and (not measure or measure[1].lower() in ("pearsoncorrelation", "mean")):
                    entities = file_entities(name.replace("_desc-correlation_matrix", "_matrix"))
                    yield RunTable(func / name, person.name, match["atlas"], entities)


def _of_one_atlas(
    tables: list[RunTable], atlas: str | None, preferred: str, folder: Path
) -> list[RunTable]:
    names = {table.atlas for table in tables}
    # giga_connectome joins TemplateFlow's `atlas` and `desc`.
    described = atlas_name(atlas) + file_entities(Path(atlas or "").name or "_").get("desc", "")
    for wanted in (atlas or preferred, described, atlas_name(atlas)):
        if chosen := [table for table in tables if table.atlas == wanted]:
            return chosen
    if len(names) == 1 and (atlas is None or atlas == DEFAULT_ATLAS or Path(atlas).is_file()):
        return tables
    raise UsageError(
        f"{folder} has the atlases {listing(names, 30)}. Choose one with --atlas NAME"
        + (f"; {atlas} is not among them, nor a file named after one." if atlas else ".")
    )


def _refuse_mixture(tables: Sequence[RunTable], named: set[str], folder: Path) -> None:
    for entity, option in NEVER_MIXED.items():
        values = {table.entities.get(entity, "(none)") for table in tables}
        if len(values) > 1 and (entity not in named or entity in STRATEGIES):
            remedy = "" if entity in STRATEGIES else ", or name several there to combine them"
            raise UsageError(
                f"{folder} has connectomes that differ in {entity}: {listing(values)}. "
                f"Choose one with {option}{remedy}."
            )


def _one_for_each_scan(tables: Sequence[RunTable]) -> list[RunTable]:
    """Prefer the space that most scans are in, and a plain matrix to the series it came from."""
    spaces = Counter(full_space(table.entities) or "" for table in tables)

    def rank(table: RunTable) -> tuple[int, str, bool, bool]:
        space = full_space(table.entities) or ""
        return -spaces[space], space, is_shrunk(table.path), is_series(table.path)

    ranked = sorted(tables, key=rank)[::-1]
    best = {
        (table.person, table.scan, *map(table.entities.get, STRATEGIES)): table for table in ranked
    }
    return sorted(best.values(), key=lambda table: table.path)


def _without_concatenated(tables: Sequence[RunTable]) -> list[RunTable]:
    """XCP-D can join runs and directions into one more file, which would count each twice."""
    scans = defaultdict(list)
    for table in tables:
        scans[table.person].append(table.scan)
    return [
        table
        for table in tables
        if table.is_ours  # which are never joined
        or not any(
            table.scan < other and {key for key, _ in other - table.scan} <= {"run", "direction"}
            for other in scans[table.person]
        )
    ]
