"""Gray-matter maps, averaged onto a coarser grid."""

from collections.abc import Sequence

import numpy as np
from nibabel.affines import apply_affine

from bids_app.errors import InputError

# Wide enough for any modulation, and for the ringing of an interpolated map.
LOWEST, HIGHEST = -1.0, 30.0
MNI_GRAY_MATTER_CENTRE = (0, -22, 5)
CENTRE_TOLERANCE_MM = 20


def reslice(
    values: np.ndarray, affine: np.ndarray, shape: Sequence[int], target: np.ndarray
) -> np.ndarray:
    """Give each target voxel the mean of the source, weighted by the volume that they share.

    Both grids run along the RAS axes. What lies outside the source counts as 0, so the amount of
    tissue inside the target is kept.

    >>> halves = np.diag([1.0, 2, 2, 1])
    >>> reslice(np.array([4.0, 8, 0]).reshape(3, 1, 1), halves, (2, 1, 1), np.diag([2, 2, 2, 1]))
    array([[[4.]],
    <BLANKLINE>
           [[2.]]])
    """
    for axis in range(3):
        old = _edges(values.shape[0], affine, axis)
        new = _edges(shape[axis], target, axis)
        overlap = np.minimum.outer(old[1:], new[1:]) - np.maximum.outer(old[:-1], new[:-1])
        values = np.tensordot(values, overlap.clip(0) / target[axis, axis], axes=(0, 0))
    return values


def checked_map(values: np.ndarray, affine: np.ndarray, name: str) -> np.ndarray:
    """Return a tissue map with its NaN background as 0, or refuse what cannot be one in MNI."""
    values = np.where(np.isnan(values), 0, values)
    lowest, highest = values.min(), values.max()
    if not LOWEST <= lowest < highest <= HIGHEST or values.sum() <= 0:
        raise InputError(
            f"{name} runs from {lowest:.3g} to {highest:.3g}, where a gray-matter map runs from 0 "
            "to about 1. Segment this scan again."
        )
    rotation = affine[:3, :3]
    if not np.allclose(rotation, np.diag(rotation.diagonal()), atol=1e-4):
        raise InputError(f"{name} is on an oblique grid. Give the map in MNI space.")
    profiles = [values.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1))]
    middle = [np.average(np.arange(len(profile)), weights=profile) for profile in profiles]
    offset = np.linalg.norm(apply_affine(affine, middle) - MNI_GRAY_MATTER_CENTRE)
    if offset > CENTRE_TOLERANCE_MM:
        raise InputError(
            f"{name} has its gray matter centred {offset:.0f} mm from where it is in MNI space. "
            "Check this scan's normalisation, and that the map holds the whole brain."
        )
    return values


def _edges(size: int, affine: np.ndarray, axis: int) -> np.ndarray:
    return affine[axis, 3] + affine[axis, axis] * (np.arange(size + 1) - 0.5)
