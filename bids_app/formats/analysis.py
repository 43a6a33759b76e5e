"""The folder of one group analysis: its record, tables and maps."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any, TypedDict

import nibabel as nib
import numpy as np
import pandas as pd

from bids_app.formats.feature_space import FeatureSpace
from bids_app.formats.files import atomic, write_json

FORMAT_VERSION = 1
RECORD = "settings.json"
REPORT = "report.html"
SPACE_IMAGE = "maps/desc-features_dseg.nii.gz"
MAX_LABEL = 60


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
    target_type: str  # classes or continuous
    classes: list[str]  # of two, the second is the positive one
    features: dict[str, Any]  # kind, name (of the atlas or kind of map) and template
    models: list[str]
    methods: dict[str, dict[str, list[str]]]  # by model: its sentences, and whom they hold for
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


def read_space(folder: Path, record: Record, parcels: pd.DataFrame) -> FeatureSpace:
    path = folder / SPACE_IMAGE
    image = nib.Nifti1Image.from_filename(path) if path.exists() else None
    about: dict[str, Any] = record["features"].copy()
    about["columns"] = tuple(about.get("columns", ()))
    return FeatureSpace(
        **about,
        parcels=tuple(parcels["parcel"]),
        networks=tuple(parcels["network"].fillna("")),
        image=None if image is None else np.asarray(image.dataobj),
        affine=None if image is None else image.affine,
    )


def read_record(folder: Path) -> Record:
    record = json.loads((folder / RECORD).read_bytes())
    return {
        "warnings": [],
        "methods": {},
        "target_type": "classes",
    } | record  # which 0.1.0 did not record


def write_record(folder: Path, record: Record) -> None:
    write_json(folder / RECORD, record)


def map_path(folder: Path, model: str, train: str, test: str | None, stat: str) -> Path:
    """`stat` is accuracy, significant (accuracy where p_fwe < 0.05) or pattern (no `test`)."""
    name = entity_name(model=model, train=train, test=test, stat=stat)
    return folder / "maps" / f"{name}_statmap.nii.gz"


def write_map(path: Path, space: FeatureSpace, values: np.ndarray) -> None:
    """Paint one value for each parcel, or each voxel of the mask. Missing values become 0."""
    if space.image is not None:
        values = np.nan_to_num(values).astype(np.float32)
        _write_image(path, space.rules.paint(space, space.image, values), space)


def write_space_image(folder: Path, space: FeatureSpace) -> None:
    if space.image is not None:
        _write_image(folder / SPACE_IMAGE, space.image.astype(np.int16), space)


def _write_image(path: Path, volume: np.ndarray, space: FeatureSpace) -> None:
    image = nib.Nifti1Image(volume, space.affine)
    image.header.set_xyzt_units("mm")
    with atomic(path) as partial:
        image.to_filename(partial)


def file_label(text: str) -> str:
    """Return text that is safe in a file name, and different for different texts.

    >>> file_label("NewYork"), file_label("../x")
    ('NewYork', 'x-d6b96a97')
    """
    if re.fullmatch(rf"[A-Za-z0-9][A-Za-z0-9_-]{{0,{MAX_LABEL}}}", text):
        return text
    readable = re.sub(r"[^A-Za-z0-9]+", "", text)[:MAX_LABEL] or "x"
    return f"{readable}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def entity_name(**entities: str | None) -> str:
    """Join entities as BIDS does, leaving out those that are None.

    >>> entity_name(model="whole-brain", train="all", test=None)
    'model-whole-brain_train-all'
    """
    return "_".join(f"{key}-{file_label(text)}" for key, text in entities.items() if text)
