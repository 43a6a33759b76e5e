"""One picture of the whole brain, made once for an atlas and coloured for each map."""

from dataclasses import dataclass
from typing import cast

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from nibabel.arrayproxy import ArrayProxy
from scipy.ndimage import gaussian_filter, map_coordinates

from bids_app.formats.feature_space import FeatureSpace
from bids_app.reports.drawing.surface import View, label_vertices, load_hemispheres, view_hemisphere

SLICES = 4
GAP = 4  # pixels between views
MARGIN_MM = 5
# A cortical parcel has about 60 mm3 for each vertex of fsaverage5.
DEEP_MM3_PER_VERTEX = 200
UNCOLOURED = (0.86, 0.86, 0.86)


@dataclass(frozen=True)
class Brain:
    """Lateral above medial views, then axial slices. The left of the brain is on the left."""

    view: View
    has_surface: bool
    slice_heights: tuple[int, ...]  # z in mm, from left to right

    def paint(self, colours: np.ndarray) -> np.ndarray:
        """Turn (parcels, 3) colours from 0 to 1, NaN for none, into (height, width, 3) bytes."""
        palette = np.vstack([UNCOLOURED, np.where(np.isnan(colours), UNCOLOURED, colours)])
        picture = palette[self.view.parcels] * self.view.shade[..., None]
        return (255 * np.nan_to_num(picture, nan=1)).astype(np.uint8)

    @property
    def shown(self) -> np.ndarray:
        """The 0-based positions of the parcels that can be seen."""
        return np.setdiff1d(self.view.parcels, 0) - 1


def draw_brain(space: FeatureSpace, width: int = 400) -> Brain | None:
    """Lay out the views of an atlas, if it has an image. Only MNI atlases fit the surface."""
    if space.image is None or space.affine is None or not space.parcels:
        return None
    atlas = nib.as_closest_canonical(nib.Nifti1Image(space.image.astype(np.int32), space.affine))
    image, affine = np.asarray(atlas.dataobj), atlas.affine
    in_mni = "MNI152" in (space.template or "MNI152")
    volumes = np.bincount(image.ravel()) * voxel_sizes(affine).prod()
    # The hippocampus touches the surface, but readers look for it in the slices.
    below = [n for n, name in enumerate(space.networks, 1) if "subcort" in name.lower()]
    cortex = np.where(np.isin(image, below), 0, image)
    vertices = np.zeros(len(volumes), int)
    rows = []
    if in_mni:
        halves = [(half, label_vertices(half, cortex, affine)) for half in load_hemispheres()]
        vertices = np.bincount(np.hstack([labels for _, labels in halves]), minlength=len(volumes))
        if vertices[1:].any():
            size = (width - GAP) // 2
            rows = [
                [view_hemisphere(*half, lateral=lateral, width=size) for half in halves]
                for lateral in (True, False)
            ]
    has_surface = bool(rows)
    deep = np.where((volumes > DEEP_MM3_PER_VERTEX * vertices)[image], image, 0)
    heights: list[int] = []
    if deep.any():
        size = (width - GAP * (SLICES - 1)) // SLICES
        slices, heights = _slice(deep, affine, _anatomy(atlas, in_mni), size)
        rows.append(slices)
    return Brain(_arrange(rows, width), has_surface, tuple(heights)) if rows else None


def _anatomy(atlas: nib.Nifti1Image, in_mni: bool) -> nib.Nifti1Image:
    """Return what lies behind the slices, from 0 to 255: the template, or the atlas's outline."""
    if not in_mni:
        return nib.Nifti1Image(np.uint8(200) * (np.asarray(atlas.dataobj) > 0), atlas.affine)
    from nilearn.datasets import MNI152_FILE_PATH

    template = nib.Nifti1Image.from_filename(MNI152_FILE_PATH)
    return nib.Nifti1Image(cast(ArrayProxy, template.dataobj).get_unscaled(), template.affine)


def _slice(
    deep: np.ndarray, affine: np.ndarray, anatomy: nib.Nifti1Image, width: int
) -> tuple[list[View], list[int]]:
    """Cut the parcels that lie off the surface at the heights that show most of them."""
    voxels = np.argwhere(deep)
    points = apply_affine(affine, voxels)
    half_width = np.abs(points[:, 0]).max() + MARGIN_MM
    x, step = np.linspace(-half_width, half_width, width, retstep=True)
    y = np.arange(points[:, 1].max() + MARGIN_MM, points[:, 1].min() - MARGIN_MM, -step)
    heights = _best_heights(deep[tuple(voxels.T)], points[:, 2].round().astype(int))
    views = []
    for z in heights:
        plane = np.stack(np.broadcast_arrays(x, y[:, None], z), axis=-1)
        parcels = _smooth(_sample(deep, affine, plane, order=0), voxel_sizes(affine)[0] / step / 2)
        tissue = _sample(np.asarray(anatomy.dataobj), anatomy.affine, plane, order=1) / 255
        shade = np.where(tissue > 0.1, 0.72 + 0.44 * tissue, np.nan)
        views.append(View(parcels, np.where(parcels > 0, 0.97, shade)))
    return views, heights


def _best_heights(labels: np.ndarray, z: np.ndarray) -> list[int]:
    levels, level = np.unique(z, return_inverse=True)
    areas = np.zeros((len(levels), labels.max() + 1))
    np.add.at(areas, (level, labels), 1)
    # The root makes a glimpse of a new parcel worth more than a better view of one already seen.
    seen = (areas / np.maximum(areas.max(axis=0), 1)) ** 0.25
    chosen: list[int] = []
    for _ in range(min(SLICES, len(levels))):
        gains = np.maximum(seen, seen[chosen].max(axis=0, initial=0)).sum(axis=1)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
    return sorted(levels[chosen].tolist())


def _sample(volume: np.ndarray, affine: np.ndarray, plane: np.ndarray, order: int) -> np.ndarray:
    indices = np.moveaxis(apply_affine(np.linalg.inv(affine), plane), -1, 0)
    return map_coordinates(volume, indices, order=order, mode="grid-constant")


def _smooth(parcels: np.ndarray, sigma: float) -> np.ndarray:
    """Round off the voxels' corners."""
    labels = np.unique(parcels)
    masks = (parcels == labels[:, None, None]).astype(np.float32)
    return labels[gaussian_filter(masks, sigma, axes=(1, 2)).argmax(axis=0)]


def _arrange(rows: list[list[View]], width: int) -> View:
    heights = [max(len(view.parcels) for view in row) + GAP for row in rows]
    shape = (sum(heights) - GAP, width)
    whole = View(np.zeros(shape, int), np.full(shape, np.nan))
    for row, top in zip(rows, np.cumsum([0, *heights]), strict=False):
        for position, view in enumerate(row):
            tall, wide = view.parcels.shape
            left = position * (wide + GAP)
            whole.parcels[top : top + tall, left : left + wide] = view.parcels
            # Few levels of shade keep the PNG small.
            whole.shade[top : top + tall, left : left + wide] = (view.shade * 64).round() / 64
    return whole
