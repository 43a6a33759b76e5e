"""What the files beside a connectome say about its run: denoising, motion and length."""

import glob
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from bids_app.errors import InputError
from bids_app.formats.files import read_json_object
from bids_app.formats.numbers import read_numbers

STRATEGY_KEYS = ("Denoising", "NuisanceParameters", "nuisance parameters")
# XCP-D no longer names its strategy from 0.10 on. The number of components differs between runs.
REGRESSORS = {
    "motion": r"(trans|rot)_[xyz]",
    "white matter": "white_matter",
    "CSF": "csf",
    "global signal": "global_signal",
    "CompCor": r"\w_comp_cor",
    "AROMA": "aroma",
}
DISPLACEMENT = "framewise_displacement"
ATLAS_KEYS = ("atlas", "seg")
MEASURE_KEYS = ("stat", "meas", "measure")
DERIVED_KEYS = ("space", "cohort", "res", "den", "desc", *ATLAS_KEYS, *MEASURE_KEYS)


def run_metadata(path: Path) -> dict[str, Any]:
    """Return the table's own sidecar, or else the one that it shares with others of its run."""
    own = read_json_object(path.with_suffix(".json"))
    if "Denoising" in own:
        return own
    # XCP-D names the denoising beside the image, whose name can have a grid that the table's lacks.
    run = _start(path, ("desc", "res", "den", *ATLAS_KEYS, *MEASURE_KEYS))
    of_images = path.parent.glob(f"{glob.escape(run)}*desc-denoised_bold.json")
    shared = [
        *(
            sidecar
            for sidecar in sorted(of_images)
            if _start(sidecar, ("desc", "res", "den")) == run
        ),
        # giga_connectome has one sidecar for all atlases or, earlier, for all strategies.
        _beside(path, ATLAS_KEYS, "timeseries.json"),
        _beside(path, ("desc",), "timeseries.json"),  # HALFpipe's too
    ]
    return next(filter(None, map(read_json_object, shared)), {}) | own


def denoising(path: Path, metadata: dict[str, Any]) -> str | None:
    strategy = next(filter(None, map(metadata.get, STRATEGY_KEYS)), None)
    if strategy:
        return str(strategy)
    designs = (
        _beside(path, DERIVED_KEYS, end) for end in ("design.tsv", "desc-preproc_design.tsv")
    )
    if design := next(filter(Path.is_file, designs), None):
        with design.open(errors="replace") as file:
            header = file.readline(2**16).split()
        counts = {
            name: sum(bool(re.match(own, column)) for column in header)
            for name, own in REGRESSORS.items()
        }
        found = [
            f"{count} motion terms" if name == "motion" else name
            for name, count in counts.items()
            if count
        ]
        return " + ".join(found) or None
    return None


def mean_fd(path: Path, metadata: dict[str, Any]) -> float:
    if isinstance(
        stated := metadata.get("MeanFramewiseDisplacement", metadata.get("FDMean")), int | float
    ):
        return float(stated)
    for ending in ("motion.tsv", "desc-filtered_motion.tsv"):
        # With a motion filter, XCP-D censors on the filtered displacement.
        columns = _columns(_beside(path, DERIVED_KEYS, ending))
        fd = columns.get(f"{DISPLACEMENT}_filtered", columns.get(DISPLACEMENT))
        # The first volume has no displacement, though XCP-D writes 0 for it.
        if fd is not None and np.isfinite(fd[1:]).any():
            return float(np.nanmean(fd[1:]))
    return math.nan


def retained_volumes(path: Path) -> np.ndarray | None:
    """Return XCP-D's mask of the volumes that enter the correlations, if there is one."""
    columns = _columns(_beside(path, DERIVED_KEYS, "outliers.tsv"))
    return (columns[DISPLACEMENT] == 0) & (columns.get("denoising", 0) == 0) if columns else None


def count_volumes(matrix: Path, metadata: dict[str, Any]) -> int | None:
    if isinstance(stated := metadata.get("NumberOfVolumes"), int) and stated > 0:
        return stated
    if (retained := retained_volumes(matrix)) is not None:
        return int(retained.sum())
    for series in (
        matrix.with_name(re.sub(r"stat-[^_]+(.*)_relmat", r"stat-mean\1_timeseries", matrix.name)),
        _beside(
            matrix,
            (*MEASURE_KEYS, *["desc"] * matrix.name.endswith("_matrix.tsv")),
            "timeseries.tsv",
        ),
    ):
        if series != matrix and series.exists():
            return len(read_numbers(series).values)
    return None


def _start(path: Path, without: tuple[str, ...]) -> str:
    """Return a name up to its suffix, less some entities. A name of one part is all start."""
    parts = path.name.split("_")[:-1] or [path.stem]
    return "".join(f"{pair}_" for pair in parts if pair.partition("-")[0] not in without)


def _beside(path: Path, without: tuple[str, ...], ending: str) -> Path:
    return path.with_name(_start(path, without) + ending)


def _columns(path: Path) -> dict[str, np.ndarray]:
    """Read one of XCP-D's tables about motion, if it is there."""
    if not path.exists():
        return {}
    table = read_numbers(path)
    if DISPLACEMENT not in table.columns:
        raise InputError(f"{path} has no column {DISPLACEMENT}. Restore or remove it.")
    return dict(zip(table.columns, table.values.T, strict=True))
