"""Mean signals of regions, in one pass over an image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bids_app.inputs.bold.series import Series


@dataclass(frozen=True, eq=False)
class RegionSignals:
    """Means over each region's usable voxels: those that are always finite, and vary."""

    means: np.ndarray  # (volumes, regions); NaN for a region without such a voxel
    usable: np.ndarray  # (regions,), their number
    mean_image: np.ndarray | None = None


def region_signals(
    series: Series, regions: Sequence[np.ndarray], mean_image: bool = False
) -> RegionSignals:
    """Average regions, each given as flat positions in Fortran order. They may overlap."""
    # Not nilearn's masker, which holds the whole image in memory several times over.
    voxels = np.concatenate(regions)
    owners = np.repeat(np.arange(len(regions)), [len(region) for region in regions])
    sums = np.zeros((series.length, len(regions)))
    total = np.zeros(np.prod(series.shape), np.float32) if mean_image else None
    with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
        if series.affine is None:
            counted, total = _sum_blocks(series, voxels, owners, sums), None
        else:
            counted = _sum_volumes(series, voxels, owners, sums, total)
        usable = np.bincount(counted, minlength=len(regions))
        means = np.where(usable > 0, series.scale(sums / usable), np.nan)
    if total is not None:
        total = np.nan_to_num(series.scale(total / series.length), posinf=0, neginf=0)
        total = total.reshape(series.shape, order="F")
    return RegionSignals(means, usable, total)


def _sum_volumes(
    series: Series,
    voxels: np.ndarray,
    owners: np.ndarray,
    sums: np.ndarray,
    total: np.ndarray | None,
) -> np.ndarray:
    """Fill `sums` from a NIfTI image, and return the owner of each voxel that counted."""
    for time, volume in enumerate(series.volumes()):
        if time == 0:
            finite = np.isfinite(volume[voxels])
            voxels, owners = voxels[finite], owners[finite]
            first = volume[voxels]
            present, starts = np.unique(owners, return_index=True)
            constant = np.arange(len(voxels))
            broken = np.zeros(len(voxels), bool)
        values = volume.take(voxels, mode="wrap")  # the fastest mode; all are in range
        sums[time, present] = np.add.reduceat(values, starts, dtype=np.float64)
        constant = constant[values[constant] == first[constant]]
        if not np.isfinite(sums[time]).all():
            broken |= ~np.isfinite(values)
        if total is not None:
            total += volume
    if broken.any():  # voxels that are NaN only at times are rare enough to cost a second pass
        sums[:] = 0
        return _sum_volumes(series, voxels[~broken], owners[~broken], sums, None)
    sums -= np.bincount(owners[constant], first[constant], minlength=sums.shape[1])
    return np.delete(owners, constant)


def _sum_blocks(
    series: Series, voxels: np.ndarray, owners: np.ndarray, sums: np.ndarray
) -> np.ndarray:
    """The same for CIFTI, which stores each grayordinate's whole series together."""
    from scipy.sparse import csc_array

    shape = (sums.shape[1], series.shape[0])
    membership = csc_array((np.ones(len(voxels)), (owners, voxels)), shape)
    usable = np.zeros(series.shape, bool)
    start = 0
    for block in series.blocks():
        low, high = block.min(axis=1), block.max(axis=1)
        good = start + np.flatnonzero(np.isfinite(low) & np.isfinite(high) & (low < high))
        weights = membership[:, good].tocsr()
        touched = np.flatnonzero(np.diff(weights.indptr))
        sums[:, touched] += (weights[touched] @ block[good - start].astype(np.float64)).T
        usable[good] = True
        start += len(block)
    return owners[usable[voxels]]
