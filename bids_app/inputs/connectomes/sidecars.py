"""What the files beside a connectome say about its run: denoising, motion and length."""

import glob
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from bids_app.errors import InputError
from bids_app.formats.files import read_json_object
from bids_app.inputs.connectomes.tables import read_numbers

STRATEGY_KEYS = ("Denoising", "NuisanceParameters", "nuisance parameters")
ATLAS_KEYS = ("atlas", "seg")
MEASURE_KEYS = ("stat", "meas", "measure")
DERIVED_KEYS = ("space", "cohort", "res", "den", "desc", *ATLAS_KEYS, *MEASURE_KEYS)


def run_metadata(path: Path) -> dict[str, Any]:
    """Return the table's own sidecar, or else the one that it shares with others of its run."""
    own = read_json_object(path.with_suffix(".json"))
    if "Denoising" in own:
        return own
    # XCP-D names the denoising beside the image, whose name can have a grid that the table's lacks.
    run = _beside(path, ("desc", "res", "den", *ATLAS_KEYS, *MEASURE_KEYS), "").name
    of_images = path.parent.glob(f"{glob.escape(run)}*desc-denoised_bold.json")
    shared = [
        *(
            sidecar
            for sidecar in sorted(of_images)
            if _beside(sidecar, ("desc", "res", "den"), "").name == run
        ),
        # giga_connectome has one sidecar for all atlases or, earlier, for all strategies.
        _beside(path, ATLAS_KEYS, "timeseries.json"),
        _beside(path, ("desc",), "timeseries.json"),
    ]
    return next(filter(None, map(read_json_object, shared)), {}) | own


def denoising(metadata: dict[str, Any]) -> str | None:
    strategy = next(filter(None, map(metadata.get, STRATEGY_KEYS)), None)
    return str(strategy) if strategy else None


def mean_fd(path: Path, metadata: dict[str, Any]) -> float:
    if isinstance(stated := metadata.get("MeanFramewiseDisplacement"), int | float):
        return float(stated)
    for ending in ("motion.tsv", "desc-filtered_motion.tsv"):
        fd = _displacement_column(_beside(path, DERIVED_KEYS, ending))
        # The first volume has no displacement, though XCP-D writes 0 for it.
        if fd is not None and np.isfinite(fd[1:]).any():
            return float(np.nanmean(fd[1:]))
    return math.nan


def retained_volumes(path: Path) -> np.ndarray | None:
    """Return XCP-D's mask of the volumes that enter the correlations, if there is one."""
    outliers = _displacement_column(_beside(path, DERIVED_KEYS, "outliers.tsv"))
    return None if outliers is None else outliers == 0


def count_volumes(matrix: Path, metadata: dict[str, Any]) -> int | None:
    if isinstance(stated := metadata.get("NumberOfVolumes"), int) and stated > 0:
        return stated
    if (retained := retained_volumes(matrix)) is not None:
        return int(retained.sum())
    for series in (
        matrix.with_name(re.sub(r"stat-[^_]+(.*)_relmat", r"stat-mean\1_timeseries", matrix.name)),
        _beside(matrix, MEASURE_KEYS, "timeseries.tsv"),
    ):
        if series != matrix and series.exists():
            return len(series.read_bytes().strip().splitlines()) - 1
    return None


def _beside(path: Path, without: tuple[str, ...], ending: str) -> Path:
    kept = [pair for pair in path.name.split("_")[:-1] if pair.partition("-")[0] not in without]
    return path.with_name("_".join([*kept, ending]))


def _displacement_column(path: Path) -> np.ndarray | None:
    if not path.exists():
        return None
    table = read_numbers(path)
    if "framewise_displacement" not in table.columns:
        raise InputError(f"{path} has no column framewise_displacement. Restore or remove it.")
    return table.values[:, table.columns.index("framewise_displacement")]
