"""What the participant report shows of one run, kept on disk between runs of the program."""

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from isal import igzip

from bids_app.formats.files import atomic


@dataclass(frozen=True, kw_only=True, eq=False)
class RunQuality:
    """One run, before and after denoising. Uncovered parcels are NaN throughout."""

    name: str  # the output files' entities, such as sub-01_task-rest_space-S_atlas-A
    parcels: tuple[str, ...]
    networks: tuple[str, ...]  # one for each parcel, "" where unknown
    coverage: np.ndarray  # (parcels,), fractions
    kept: np.ndarray  # (volumes,), False where a volume was dropped or censored
    signals: np.ndarray  # (volumes, parcels), before denoising
    denoised: np.ndarray  # (kept volumes, parcels)
    connectome: np.ndarray  # (parcels, parcels)
    strategy: str
    min_coverage: float = 0.5
    repetition_time: float | None = None  # seconds
    framewise_displacement: np.ndarray | None = None  # (volumes,), mm; the first is NaN
    # These four are None for CIFTI.
    mean_image: np.ndarray | None = None  # (x, y, z)
    labels: np.ndarray | None = None  # on the same grid: 1-based parcels, 0 outside
    affine: np.ndarray | None = None
    centres: np.ndarray | None = None  # (parcels, 3), in mm


def save_quality(path: Path, quality: RunQuality) -> None:
    arrays = {key: value for key, value in vars(quality).items() if isinstance(value, np.ndarray)}
    rest = {key: value for key, value in vars(quality).items() if key not in arrays}
    contents: dict[str, Any] = {**arrays, "rest": json.dumps(rest)}
    archive = io.BytesIO()
    np.savez(archive, **contents)
    with atomic(path) as partial:  # NumPy's own compression took longer than drawing the page
        partial.write_bytes(igzip.compress(archive.getbuffer(), 1))


def load_quality(path: Path) -> RunQuality:
    with np.load(io.BytesIO(igzip.decompress(path.read_bytes()))) as archive:
        fields = dict(archive)
    for key, value in json.loads(str(fields.pop("rest"))).items():
        fields[key] = tuple(value) if isinstance(value, list) else value
    return RunQuality(**fields)


def quality_files(folder: Path) -> tuple[Path, ...]:
    """List a person's runs, with those of other sessions or tasks that earlier commands kept."""
    return tuple(sorted(folder.glob("sub-*.npz.gz")))
