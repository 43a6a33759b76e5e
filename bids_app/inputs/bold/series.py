"""A BOLD image, read piece by piece so that its length does not matter to memory."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.cifti2 import BrainModelAxis, SeriesAxis

from bids_app.errors import InputError
from bids_app.formats.volumes import check_placement, reading_image

MAX_VOXELS = 30_000_000  # in one volume; the MNI box at 0.7 mm has 21 million
MAX_VOLUMES = 20_000

_BLOCK_VALUES = 2**20
_REPETITION_SECONDS = (0.03, 25)  # under a factor of 1,000 apart, so only one unit fits


@dataclass(frozen=True, kw_only=True, eq=False)
class Series:
    """A NIfTI image, which has an affine, or a CIFTI one, which has grayordinates."""

    path: Path
    stored: Any  # nibabel's proxy: where the values lie, their type and their scaling
    shape: tuple[int, ...]  # of one volume
    length: int
    repetition_time: float | None
    affine: np.ndarray | None = None
    grayordinates: BrainModelAxis | None = None

    def scale(self, values: np.ndarray) -> np.ndarray:
        """Turn stored values, or means of them, into real ones."""
        return values * float(self.stored.slope) + float(self.stored.inter)

    def volumes(self) -> Iterator[np.ndarray]:
        """Yield a NIfTI's stored volumes, flat in Fortran order."""
        return self._pieces(math.prod(self.shape))

    def blocks(self) -> Iterator[np.ndarray]:
        """Yield a CIFTI's stored values in the file's order, as (some grayordinates, volumes)."""
        size = max(_BLOCK_VALUES // self.length, 1) * self.length
        return (piece.reshape(-1, self.length) for piece in self._pieces(size))

    def _pieces(self, size: int) -> Iterator[np.ndarray]:
        # Not through nibabel: isal inflates about three times as fast.
        data_file = Path(self.stored.file_like)
        total = math.prod(self.shape) * self.length
        dtype = self.stored.dtype
        opener: Any = igzip.open if data_file.suffix.lower() == ".gz" else open
        with reading_image(data_file), opener(data_file, "rb") as file:
            try:
                file.seek(self.stored.offset)
                for start in range(0, total, size):
                    wanted = min(size, total - start) * dtype.itemsize
                    if len(piece := file.read(wanted)) < wanted:
                        raise EOFError("it is shorter than its header says")
                    yield np.frombuffer(piece, dtype)
                file.read(1)  # reaching the end is what checks gzip's checksum
            except isal_zlib.error as error:  # type: ignore[misc]
                raise ValueError(error) from error


def open_series(path: Path) -> Series:
    """Read an image's header, and refuse at once what could not be used."""
    with reading_image(path):
        image: Any = nib.load(path)
        if isinstance(image, nib.Cifti2Image):
            series = _dense_series(path, image)
        elif isinstance(image, nib.Nifti1Pair) and path.suffix not in (".bz2", ".zst"):
            series = _volume_series(path, image)
        else:
            raise InputError(f"{path} is neither NIfTI nor CIFTI. Convert it to .nii or .nii.gz.")
    if not (0 < math.prod(series.shape) <= MAX_VOXELS and 0 < series.length <= MAX_VOLUMES):
        raise InputError(
            f"{path} has {series.length:,} volumes of shape {series.shape}. The limits are "
            f"{MAX_VOLUMES:,} volumes of {MAX_VOXELS:,} voxels. Split it or resample it."
        )
    if series.stored.dtype.kind not in "iuf":
        raise InputError(f"{path} holds {series.stored.dtype} values. Give the magnitude image.")
    return series


def stated_repetition_time(sidecar: Path) -> float | None:
    """Return the RepetitionTime of a sidecar, if it can be read."""
    try:
        return _seconds(float(json.loads(sidecar.read_bytes())["RepetitionTime"]))
    except OSError, ValueError, LookupError, TypeError:
        return None


def _volume_series(path: Path, image: nib.Nifti1Pair) -> Series:
    if len(image.shape) != 4:
        raise InputError(f"{path} has the shape {image.shape}. Give the run as one 4-D image.")
    header = image.header
    check_placement(image, path)
    # Without a unit, the step is most often a default of 1 that nobody set.
    step = float(header.get_zooms()[3]) if header.get_xyzt_units()[1] in ("sec", "msec") else 0
    return Series(
        path=path,
        stored=image.dataobj,
        shape=image.shape[:3],
        length=image.shape[3],
        repetition_time=_seconds(step),
        affine=image.affine,
    )


def _dense_series(path: Path, image: nib.Cifti2Image) -> Series:
    axes = [image.header.get_axis(dimension) for dimension in range(image.ndim)]
    if [type(axis) for axis in axes] != [SeriesAxis, BrainModelAxis]:
        raise InputError(f"{path} is not a dense time series. Give a .dtseries.nii file.")
    time, grayordinates = axes
    return Series(
        path=path,
        stored=image.dataobj,
        shape=image.shape[1:],
        length=image.shape[0],
        repetition_time=_seconds(time.step),
        grayordinates=grayordinates,
    )


def _seconds(step: float) -> float | None:
    """Take a repetition time in whichever unit makes it one, as files often state the wrong one.

    >>> _seconds(0.72), _seconds(2000), _seconds(0)
    (0.72, 2.0, None)
    """
    shortest, longest = _REPETITION_SECONDS
    return next((round(s, 6) for s in (float(step), step / 1000) if shortest <= s <= longest), None)
