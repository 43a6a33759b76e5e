"""Which voxels of a run make up each parcel, and its brain mask."""

import itertools
import math
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from nibabel import orientations
from nibabel.affines import apply_affine, from_matvec

from bids_app.atlases import Atlas, label_volume, labels_on_grayordinates, labels_on_grid
from bids_app.atlases.label_images import LabelVolume
from bids_app.atlases.resampling import resample_labels
from bids_app.errors import InputError
from bids_app.formats.volumes import label_centres, read_volume
from bids_app.inputs.bold.series import MAX_VOXELS, Series


@dataclass(frozen=True, eq=False)
class Parcellation:
    """An atlas on a run's grid."""

    labels: np.ndarray  # 1-based parcels, 0 outside
    sizes: np.ndarray  # (parcels,), with the voxels beyond the field of view
    centres: np.ndarray | None = None  # (parcels, 3), in mm, of the whole parcels

    def regions(self, brain: np.ndarray) -> list[np.ndarray]:
        """List each parcel's voxels inside the mask `brain`."""
        voxels = positions(brain & (self.labels > 0))
        owners = self.labels.ravel(order="F")[voxels]
        ends = np.bincount(owners, minlength=len(self.sizes) + 1).cumsum()[1:-1]
        return np.split(voxels[owners.argsort(kind="stable")], ends)


def positions(mask: np.ndarray) -> np.ndarray:
    """Return a mask's voxels as positions in a stored volume."""
    return np.flatnonzero(mask.ravel(order="F"))


def parcellate(atlas: Atlas, series: Series) -> Parcellation:
    if series.grayordinates is not None:
        labels = labels_on_grayordinates(atlas, series.grayordinates)
        return Parcellation(labels, _sizes(labels, atlas))
    assert series.affine is not None
    version = atlas.path.stat().st_ctime_ns
    return _on_grid(atlas, version, series.shape, tuple(np.ravel(series.affine)))


def brain_mask(path: Path | None, series: Series) -> np.ndarray:
    """Return the mask at `path` on a run's grid. Without one, every voxel may count."""
    if path is None:
        return np.ones(series.shape, bool)
    values, affine = read_volume(path)
    return mask_on_grid(values > 0.5, affine, series)


def mask_on_grid(mask: np.ndarray, affine: np.ndarray, series: Series) -> np.ndarray:
    """Take a mask in RAS order to a run's grid, which is most often its own, turned."""
    assert series.affine is not None
    turn = orientations.io_orientation(np.linalg.inv(series.affine) @ affine)
    turned = orientations.apply_orientation(mask, turn)
    turned_affine = affine @ orientations.inv_ornt_aff(turn, mask.shape)
    if turned.shape == series.shape and np.allclose(turned_affine, series.affine, atol=1e-3):
        return turned
    return resample_labels(LabelVolume(mask, affine), series.shape, series.affine)


@lru_cache(maxsize=1)  # a dataset's runs share their grid
def _on_grid(
    atlas: Atlas, version: int, shape: tuple[int, ...], flat_affine: tuple[float, ...]
) -> Parcellation:
    affine = np.reshape(flat_affine, (4, 4))
    labels = labels_on_grid(atlas, shape, affine)
    # Parcels are measured on the same lattice, carried on to wherever the atlas reaches.
    own_labels, own_affine = label_volume(atlas) or (labels, affine)
    box = [(along.min() - 1, along.max() + 1) for along in np.nonzero(own_labels)]
    corners = apply_affine(np.linalg.inv(affine) @ own_affine, list(itertools.product(*box)))
    low, high = np.floor(corners.min(0)), np.ceil(corners.max(0))
    whole_shape = [int(size) for size in high - low + 1]
    if math.prod(whole_shape) > MAX_VOXELS:
        raise InputError(
            f"On this run's grid the atlas would span {whole_shape} voxels, over the limit of "
            f"{MAX_VOXELS:,}. Check that the image's affine is in millimetres."
        )
    whole = labels_on_grid(atlas, whole_shape, affine @ from_matvec(np.eye(3), low))
    sizes = np.maximum(_sizes(whole, atlas), _sizes(labels, atlas))
    return Parcellation(labels, sizes, label_centres(own_labels, own_affine, len(sizes)))


def _sizes(labels: np.ndarray, atlas: Atlas) -> np.ndarray:
    return np.bincount(labels.ravel(), minlength=len(atlas.names) + 1)[1:]
