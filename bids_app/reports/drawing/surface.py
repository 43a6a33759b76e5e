"""Which parcel each pixel of a cortical view shows.

nilearn's surface plots take seconds for one map and a report can hold hundreds, so each view is
rasterised once and every map is then coloured by indexing.
"""

from dataclasses import dataclass
from functools import cache

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine
from scipy.spatial import KDTree

# fsaverage lies in MNI305. The matrix is from FreeSurfer's page "CoordinateSystems".
MNI305_TO_MNI152 = np.array(
    [
        [0.9975, -0.0073, 0.0176, -0.0429],
        [0.0146, 1.0009, -0.0024, 1.5496],
        [-0.0130, -0.0093, 0.9971, 1.1840],
        [0, 0, 0, 1],
    ]
)
REACH_MM = 6.0  # a vertex farther than this from every parcel stays grey
VOTERS = 12
LIGHT = np.array([-0.25, -0.35, 0.9])  # towards the picture's left, its top and the viewer


@dataclass(frozen=True)
class View:
    """A picture that is yet to be coloured."""

    parcels: np.ndarray  # (height, width): 1-based, 0 for tissue in no parcel
    shade: np.ndarray  # (height, width): brightness from 0 to 1, NaN outside the brain


@dataclass(frozen=True)
class Hemisphere:
    """One half of fsaverage5."""

    side: int  # the sign of x: -1 is left
    faces: np.ndarray  # (triangles, 3)
    inflated: np.ndarray  # (vertices, 3)
    midthickness: np.ndarray  # (vertices, 3), in MNI152 mm
    sulcal_depth: np.ndarray  # (vertices,)
    is_cortex: np.ndarray  # (vertices,): False on the medial wall


@cache
def load_hemispheres() -> tuple[Hemisphere, Hemisphere]:
    """Return the left and the right hemisphere, from files that are part of nilearn."""
    from nilearn.datasets import fetch_surf_fsaverage

    files = fetch_surf_fsaverage("fsaverage5")

    def load(name: str, side: int) -> Hemisphere:
        def read(kind: str) -> np.ndarray:
            return nib.GiftiImage.from_filename(files[f"{kind}_{name}"]).agg_data()

        (inflated, faces), white, pial = read("infl"), read("white")[0], read("pial")[0]
        middle = apply_affine(MNI305_TO_MNI152, (white + pial) / 2)
        return Hemisphere(side, faces, inflated, middle, read("sulc"), read("thick") > 0.5)

    return load("left", -1), load("right", 1)


def label_vertices(hemisphere: Hemisphere, image: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """Give each vertex the parcel that the nearest voxels on its own side of the brain vote for."""
    voxels = np.argwhere(image > 0)
    points = apply_affine(affine, voxels)
    own_side = points[:, 0] * hemisphere.side > 0
    labels = np.append(image[tuple(voxels[own_side].T)], 0).astype(int)
    reach = max(REACH_MM, *nib.affines.voxel_sizes(affine))
    distances, nearest = KDTree(points[own_side]).query(
        hemisphere.midthickness, k=VOTERS, distance_upper_bound=reach
    )
    return _vote(labels[nearest], 1 / (1 + distances)) * hemisphere.is_cortex


def view_hemisphere(
    hemisphere: Hemisphere, labels: np.ndarray, *, lateral: bool, width: int
) -> View:
    """Look at the inflated surface from its own side of the head, or from the other."""
    towards = hemisphere.side if lateral else -hemisphere.side
    x, y, z = hemisphere.inflated.T
    points = np.column_stack([towards * y, -z, towards * x])  # column, row, nearness
    points -= points.min(axis=0)
    points *= (width - 1) / points[:, 0].max()
    shape = (int(points[:, 1].max()) + 2, width)
    pixels, corners, weights = _rasterise(points, hemisphere.faces, width)

    lit = np.abs(_vertex_normals(points, hemisphere.faces) @ LIGHT)
    folds = np.clip(hemisphere.sulcal_depth, 0, 1)
    brightness = (0.68 + 0.32 * lit) * (1 - 0.1 * folds)
    view = View(np.zeros(shape, int), np.full(shape, np.nan))
    view.parcels.flat[pixels] = _vote(labels[corners], weights)
    view.shade.flat[pixels] = (brightness[corners] * weights).sum(axis=1)
    return view


def _vote(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each row's label of the greatest total weight."""
    totals = ((labels[:, :, None] == labels[:, None, :]) * weights[:, None, :]).sum(axis=2)
    return labels[np.arange(len(labels)), totals.argmax(axis=1)]


def _vertex_normals(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    a, b, c = points[faces.T]
    normals = np.zeros_like(points)
    np.add.at(normals, faces, np.cross(b - a, c - a)[:, None])
    return normals / np.linalg.norm(normals, axis=1, keepdims=True)


def _rasterise(
    points: np.ndarray, faces: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the covered pixels, their nearest triangle's vertices and barycentric weights."""
    triangles = points[faces][:, :, :2]
    first = np.ceil(triangles.min(axis=1)).astype(int)
    extent = np.floor(triangles.max(axis=1)).astype(int) - first + 1
    counts = extent.prod(axis=1)
    face = np.repeat(np.arange(len(faces)), counts)
    within = np.arange(len(face)) - np.repeat(counts.cumsum() - counts, counts)
    row, column = np.divmod(within, extent[face, 0])
    pixel = first[face] + np.column_stack([column, row])

    rays = triangles[face] - pixel[:, None]
    following, previous = rays[:, [1, 2, 0]], rays[:, [2, 0, 1]]
    areas = following[..., 0] * previous[..., 1] - following[..., 1] * previous[..., 0]
    inside = ((areas >= 0).all(axis=1) | (areas <= 0).all(axis=1)) & areas.any(axis=1)
    weights = areas[inside] / areas[inside].sum(axis=1, keepdims=True)
    corners = faces[face[inside]]
    order = np.argsort(-(points[corners, 2] * weights).sum(axis=1))
    pixels, nearest = np.unique((pixel[inside] @ [1, width])[order], return_index=True)
    return pixels, corners[order[nearest]], weights[order[nearest]]
