"""The folder of one group analysis: its record, tables and maps."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import nibabel as nib
import numpy as np
import pandas as pd

from bids_app.formats.columns import COLUMNS
from bids_app.formats.feature_space import FeatureSpace
from bids_app.formats.files import atomic, write_json
from bids_app.formats.names import entity_name
from bids_app.formats.tables import read_table

FORMAT_VERSION = 1
RECORD = "settings.json"
REPORT = "report.html"
SPACE_IMAGE = "maps/desc-features_dseg.nii.gz"


class TrainingRecord(TypedDict):
    name: str
    kind: str  # single, compound, compound-matched, leave-one-out, all or holdout
    n: int
    samples: list[str]


class Record(TypedDict):
    """The content of settings.json."""

    format_version: int
    command: list[str]
    versions: dict[str, str]
    design: str  # cross-sample, holdout or apply
    target: str
    classes: list[str]  # the second is the positive class
    features: dict[str, Any]  # kind, name (of the atlas or kind of map) and template
    models: list[str]
    training_sets: list[TrainingRecord]
    samples: list[str]  # those trained on
    external: list[str]
    datasets: list[dict[str, Any]]
    grids: dict[str, list[dict[str, Any]]]  # by training set: each candidate's kernel, C and gamma
    families: bool  # whether anyone included has a relative in the study
    warnings: list[str]  # what readers must know first, such as that datasets differ in their task
    notes: list[str]  # plain sentences, such as what was skipped and why
    settings: dict[str, Any]  # every option as it took effect: confounds, match, folds, seed ...
    seconds: dict[str, float]


@dataclass(frozen=True)
class Analysis:
    record: Record
    tables: dict[str, pd.DataFrame]  # every declared table; empty if it does not apply
    space: FeatureSpace


def read_analysis(folder: Path) -> Analysis:
    """Read everything but the predictions, which can be large and are about single people."""
    record = read_record(folder)
    tables = {
        name: read_table(folder, name)
        if (folder / f"{name}.tsv").exists() and name != "predictions"
        else pd.DataFrame(columns=[column.format(*record["classes"]) for column in columns])
        for name, columns in COLUMNS.items()
    }
    path = folder / SPACE_IMAGE
    image = nib.Nifti1Image.from_filename(path) if path.exists() else None
    space = FeatureSpace(
        **record["features"],
        parcels=tuple(tables["parcels"]["parcel"]),
        networks=tuple(tables["parcels"]["network"].fillna("")),
        image=None if image is None else np.asarray(image.dataobj),
        affine=None if image is None else image.affine,
    )
    return Analysis(record, tables, space)


def read_record(folder: Path) -> Record:
    record = json.loads((folder / RECORD).read_bytes())
    record.setdefault("warnings", [])  # 0.1.0 had none
    return record


def write_record(folder: Path, record: Record) -> None:
    write_json(folder / RECORD, record)


def map_path(folder: Path, model: str, train: str, test: str | None, stat: str) -> Path:
    """`stat` is accuracy, significant (accuracy where p_fwe < 0.05) or pattern (no `test`)."""
    name = entity_name(model=model, train=train, test=test, stat=stat)
    return folder / "maps" / f"{name}_statmap.nii.gz"


def write_map(path: Path, space: FeatureSpace, values: np.ndarray) -> None:
    """Paint one value for each parcel, or each voxel of the mask. Missing values become 0."""
    if space.image is None:
        return
    values = np.nan_to_num(values).astype(np.float32)
    if space.parcels:
        volume = np.insert(values, 0, 0)[space.image]
    else:
        volume = np.zeros(space.image.shape, np.float32)
        volume[space.image > 0] = values
    _write_image(path, volume, space)


def write_space_image(folder: Path, space: FeatureSpace) -> None:
    if space.image is not None:
        _write_image(folder / SPACE_IMAGE, space.image.astype(np.int16), space)


def _write_image(path: Path, volume: np.ndarray, space: FeatureSpace) -> None:
    image = nib.Nifti1Image(volume, space.affine)
    image.header.set_xyzt_units("mm")
    with atomic(path) as partial:
        image.to_filename(partial)
