"""Bringing an atlas to the data's grid or to another template. The data are never resampled."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from nibabel.cifti2 import BrainModelAxis

from bids_app.atlases.atlas import GRAYORDINATE_SPACE, Atlas
from bids_app.atlases.label_images import (
    LabelVolume,
    is_dlabel,
    read_dense_labels,
    read_label_volume,
)
from bids_app.errors import InputError

# In voxels; above the rounding error of a float32 affine. A point midway between two voxels
# always takes the right, anterior or superior one, however either image is stored.
TIE_MARGIN = 1e-3


def label_volume(atlas: Atlas) -> tuple[np.ndarray, np.ndarray] | None:
    """Return 1-based parcel positions on the atlas's own grid and its affine; None for a dlabel."""
    if is_dlabel(atlas.path):
        return None
    volume = read_label_volume(atlas.path)
    return _positions(volume.labels, atlas), volume.affine


def labels_on_grid(atlas: Atlas, shape: Sequence[int], affine: np.ndarray) -> np.ndarray:
    """Return each voxel's 1-based position in `atlas.names`, and 0 outside the parcels."""
    if is_dlabel(atlas.path):
        raise InputError(
            f"{atlas.path} labels grayordinates and cannot be applied to a volume. "
            "Give --atlas a NIfTI label image, or use CIFTI data."
        )
    return _positions(resample_labels(read_label_volume(atlas.path), shape, affine), atlas)


def labels_on_grayordinates(atlas: Atlas, brain_model_axis: BrainModelAxis) -> np.ndarray:
    """Return each grayordinate's 1-based position in `atlas.names`, and 0 outside the parcels."""
    if not is_dlabel(atlas.path):
        raise InputError(
            f"{atlas.path} is a volume and cannot be applied to {GRAYORDINATE_SPACE} data. "
            "Give --atlas a .dlabel.nii file."
        )
    dense = read_dense_labels(atlas.path)
    source, target = dense.grayordinates, brain_model_axis
    labels = np.zeros(len(target), np.int32)
    for structure in source.nvertices.keys() & target.nvertices.keys():
        if source.nvertices[structure] != target.nvertices[structure]:
            raise InputError(
                f"{atlas.path} is on a mesh of {source.nvertices[structure]} vertices, and the "
                f"data on one of {target.nvertices[structure]}. Give an atlas of that density."
            )
        known, wanted = source.name == structure, target.name == structure
        by_vertex = np.zeros(source.nvertices[structure], np.int32)
        by_vertex[source.vertex[known]] = dense.labels[known]
        labels[wanted] = by_vertex[target.vertex[wanted]]
    known, wanted = source.volume_mask, target.volume_mask
    if known.any() and wanted.any():
        subcortex = np.zeros(source.volume_shape, np.int32)
        subcortex[tuple(source.voxel[known].T)] = dense.labels[known]
        points = apply_affine(target.affine, target.voxel[wanted])
        labels[wanted] = labels_at(LabelVolume(subcortex, source.affine), points)
    return _positions(labels, atlas)


def resample_labels(volume: LabelVolume, shape: Sequence[int], affine: np.ndarray) -> np.ndarray:
    """Return the nearest label for each voxel of another grid."""
    # Not nilearn: importing it takes seconds, and its ties depend on the storage order.
    i, j, k = np.ogrid[: shape[0], : shape[1], : shape[2]]
    to_volume = (np.linalg.inv(volume.affine) @ affine)[:3]
    return _nearest(volume.labels, [a * i + b * j + (c * k + d) for a, b, c, d in to_volume])


def labels_at(volume: LabelVolume, points: np.ndarray) -> np.ndarray:
    """Return the nearest label for each of (points, 3) world coordinates."""
    return _nearest(volume.labels, list(apply_affine(np.linalg.inv(volume.affine), points).T))


def _nearest(labels: np.ndarray, coordinates: list[np.ndarray]) -> np.ndarray:
    # A border of zeros catches every point outside the image.
    return np.pad(labels, 1)[
        tuple(
            (along + (1.5 + TIE_MARGIN)).clip(0, size + 1).astype(np.intp)
            for along, size in zip(coordinates, labels.shape, strict=True)
        )
    ]


def _positions(labels: np.ndarray, atlas: Atlas) -> np.ndarray:
    return np.searchsorted(atlas.indices, labels, side="right").astype(np.int16)


def warp_labels(
    volume: LabelVolume, transform: Path, shape: Sequence[int], affine: np.ndarray
) -> np.ndarray:
    """Resample onto a grid, as `antsApplyTransforms -n NearestNeighbor -t TRANSFORM` does."""
    from nitransforms.io.base import TransformIOError
    from nitransforms.manip import TransformChain

    try:
        chain = TransformChain.from_filename(transform, fmt="itk")
    except (OSError, KeyError, IndexError, ValueError, NotImplementedError, TransformIOError) as e:
        raise InputError(
            f"{transform} cannot be read as an ANTs composite transform ({e}). "
            "Give a whole copy of the .h5 file."
        ) from e
    points = apply_affine(affine, np.indices(shape).reshape(3, -1).T)
    # Where all points are nodes of a field, nitransforms indexes it with no check of its bounds.
    # One point between the nodes makes it interpolate, and leave points outside undisplaced.
    off_grid = [[np.pi, np.e, np.euler_gamma]]
    return labels_at(volume, chain.map(np.vstack([points, off_grid]))[:-1]).reshape(shape)
