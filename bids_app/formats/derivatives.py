"""The participant level's files: their names and their writing, as XCP-D lays them out."""

import csv
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bids_app import __version__
from bids_app.errors import CannotCreate
from bids_app.formats.checksums import checksum
from bids_app.formats.files import atomic, write_json, write_text

SOURCE_LINK = "preprocessed"
SOURCE_CHECKSUMS, SOURCE_TABLES = "SourceChecksums", "SourceTableChecksums"
TIMESERIES = "_stat-mean_timeseries.tsv"
RELMAT = "_stat-pearsoncorrelation_relmat.tsv"
COVERAGE = "_stat-coverage_bold.tsv"

# The validator knows none of these.
_IGNORED = ("group", "work", "*.html", "*_timeseries.*", "*_relmat.*", "*_stat-coverage_bold.*")


@dataclass(frozen=True)
class SourceLink:
    """The dataset that features are extracted from, as the output's description names it."""

    folder: Path
    name: str = SOURCE_LINK
    table: str | None = None  # the checksum of its participants.tsv

    def describe(self, paths: Sequence[Path]) -> dict[str, Any]:
        """Return a sidecar's entries for the files that a result is made from, the scan first."""
        uris = [f"bids:{self.name}:{path.relative_to(self.folder).as_posix()}" for path in paths]
        checksums = {uri: checksum(path) for uri, path in zip(uris, paths, strict=True)}
        return {"Sources": uris, SOURCE_CHECKSUMS: checksums}


@dataclass(frozen=True)
class RunFiles:
    """Where one run's results go. `source` is its entities, such as sub-01_ses-1_task-rest."""

    output_dir: Path
    source: str
    space: str
    atlas: str

    @property
    def name(self) -> str:
        return f"{self.source}_space-{self.space}_atlas-{self.atlas}"

    @property
    def folder(self) -> Path:
        levels = [part for part in self.source.split("_") if part.startswith(("sub-", "ses-"))]
        return self.output_dir.joinpath(*levels, "func")

    def table(self, ending: str) -> Path:
        """Return the path of TIMESERIES, RELMAT or COVERAGE."""
        return self.folder / f"{self.name}{ending}"

    @property
    def paths(self) -> tuple[Path, ...]:
        """Every file: the tables, then their sidecars."""
        tables = [self.table(ending) for ending in (RELMAT, TIMESERIES, COVERAGE)]
        return (*tables, *(table.with_suffix(".json") for table in tables))


def write_run(
    files: RunFiles,
    parcels: Sequence[str],
    *,
    timeseries: np.ndarray,
    connectome: np.ndarray,
    coverage: np.ndarray,
    metadata: Mapping[str, Any],
) -> None:
    """Write (volumes, parcels), (parcels, parcels) and (parcels,), each with a sidecar."""
    for ending, description in (
        (COVERAGE, "The fraction of each parcel's voxels that hold a signal."),
        (TIMESERIES, "Each parcel's mean signal after denoising, in the volumes retained."),
        (RELMAT, "Pearson correlations between the parcels' denoised signals."),
    ):
        sidecar = files.table(ending).with_suffix(".json")
        write_json(sidecar, {"Description": description, **metadata})
    _write_numbers(files.table(COVERAGE), ["Node", "coverage"], coverage[:, None], "%.6g", parcels)
    _write_numbers(files.table(TIMESERIES), parcels, timeseries, "%.9g")
    write_relmat(files.table(RELMAT), parcels, connectome)


def write_relmat(path: Path, parcels: Sequence[str], connectome: np.ndarray) -> None:
    _write_numbers(path, ["Node", *parcels], connectome, "%.6f", parcels)


def _write_numbers(
    path: Path, header: Sequence[str], values: np.ndarray, number: str, index: Sequence[str] = ()
) -> None:
    # One format call a row: pandas takes a third as long over these tables as a run takes to read.
    row_format = "\t".join([number] * values.shape[1]) + "\n"
    with atomic(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter="\t", lineterminator="\n").writerow(header)
        first_cell = csv.writer(file, delimiter="\t", lineterminator="")
        for position, row in enumerate(values):
            if len(index):
                first_cell.writerow([index[position], ""])
            file.write((row_format % tuple(row.tolist())).replace("nan", "n/a"))


def write_dataset_description(output_dir: Path, source: SourceLink, *, relink: bool = True) -> None:
    """Mark `output_dir` as our derivative of `source`. An earlier link stays unless `relink`."""
    path = output_dir / "dataset_description.json"
    earlier = _own_description(path) if path.exists() else {}
    link = {source.name: source.folder.resolve().as_uri()}
    links = earlier.get("DatasetLinks", {})
    description = {
        "Name": "parcelwise",
        "BIDSVersion": "1.11.0",
        "DatasetType": "derivative",
        **earlier,
        "GeneratedBy": [{"Name": "parcelwise", "Version": __version__}],
        "DatasetLinks": links | link if relink else link | links,
    }
    if source.table:
        description[SOURCE_TABLES] = earlier.get(SOURCE_TABLES, {}) | {source.name: source.table}
    if description != earlier:
        write_json(path, description)
    ignore = output_dir / ".bidsignore"
    lines = ignore.read_text(encoding="utf-8").splitlines() if ignore.exists() else []
    if missing := [pattern for pattern in _IGNORED if pattern not in lines]:
        write_text(ignore, "\n".join([*lines, *missing, ""]))


def _own_description(path: Path) -> dict[str, Any]:
    try:
        description = json.loads(path.read_bytes())
        if description["GeneratedBy"][0]["Name"] == "parcelwise":
            return description
    except ValueError, LookupError, TypeError:
        pass
    raise CannotCreate(
        f"{path} describes a dataset that parcelwise did not write. "
        "Give a new folder, or an earlier output of parcelwise, as OUTPUT_DIR."
    )
