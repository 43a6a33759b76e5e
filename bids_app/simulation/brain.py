"""A made-up parcellation of the MNI152 template's gray matter."""

from functools import cache
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial import KDTree

from bids_app.atlases import Atlas
from bids_app.atlases.atlas import beside
from bids_app.atlases.store import write_parcel_table
from bids_app.features.gray_matter.reslicing import reslice
from bids_app.formats.volumes import write_volume

SPACE = "MNI152NLin2009cAsym"
ATLAS_NAME = "Simulated"
ATLAS_MM = 3
BOX_CORNER, BOX_SIZE = np.array([-78, -114, -72]), np.array([156, 192, 156])

# Rough centres of the right hemisphere's parcels, in mm; the left one mirrors them.
CENTRES = {
    "Vis": {
        "Striate": (10, -88, 2),
        "Lateral": (38, -80, 4),
        "Fusiform": (28, -58, -10),
        "Cuneus": (14, -80, 32),
    },
    "SomMot": {
        "Hand": (38, -24, 58),
        "Face": (54, -8, 32),
        "Foot": (8, -28, 64),
        "Aud": (52, -22, 8),
    },
    "DorsAttn": {"SPL": (24, -60, 56), "FEF": (26, -4, 58), "TempOcc": (52, -60, -4)},
    "SalVentAttn": {"Ins": (40, 10, 0), "Cing": (7, 8, 42), "ParOper": (58, -34, 32)},
    "Limbic": {"OFC": (16, 34, -18), "TempPole": (34, 4, -34)},
    "Cont": {"PFCl": (42, 24, 30), "Pole": (34, 52, 6), "IPS": (44, -50, 46)},
    "Default": {
        "PCC": (7, -52, 30),
        "PFCm": (8, 52, 8),
        "IPL": (48, -64, 28),
        "Temp": (58, -22, -14),
        "PFCd": (18, 34, 46),
    },
    "Subcortex": {"Thalamus": (11, -18, 8), "Striatum": (16, 8, 2), "Hipp": (26, -22, -16)},
}
HINDBRAIN = ((32, -58, -34), (12, -62, -26), (26, -78, -36), (6, -30, -32))  # in no parcel
SIDES = {"LH": -1, "RH": 1}
PARCELS = [
    (f"{side}_{network}_{region}", network, (sign * x, y, z))
    for side, sign in SIDES.items()
    for network, regions in CENTRES.items()
    for region, (x, y, z) in regions.items()
]
NAMES = tuple(name for name, _, _ in PARCELS)
NETWORKS = tuple(network for _, network, _ in PARCELS)
# Where the sexes differ, in connectivity and in gray matter.
PLANTED = (
    "LH_Default_PCC",
    "LH_Default_IPL",
    "LH_Cont_PFCl",
    "LH_SalVentAttn_Ins",
)


def grid(mm: float) -> tuple[tuple[int, ...], np.ndarray]:
    """Return the shape and affine of a box around the brain, symmetric about the midline."""
    shape = np.ceil(BOX_SIZE / mm).astype(int)
    origin = BOX_CORNER + BOX_SIZE / 2 - mm * (shape - 1) / 2
    return tuple(shape), from_matvec(mm * np.eye(3), origin)


@cache
def gray_matter(mm: float) -> np.ndarray:
    """Return the template's share of gray matter in each voxel of `grid(mm)`."""
    from nilearn.datasets import load_mni152_gm_template

    template = load_mni152_gm_template(resolution=1)
    return reslice(template.get_fdata(caching="unchanged"), template.affine, *grid(mm))


def nearest_parcel(mm: float) -> np.ndarray:
    """Return each voxel's 1-based parcel, without regard to tissue; 0 in the hindbrain."""
    shape, affine = grid(mm)
    hindbrain = [(sign * x, y, z) for sign in SIDES.values() for x, y, z in HINDBRAIN]
    points = apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    nearest = KDTree([centre for _, _, centre in PARCELS] + hindbrain).query(points)[1]
    return np.where(nearest < len(PARCELS), nearest + 1, 0).astype(np.int16)


def write_simulated_atlas(folder: Path) -> Path:
    """Write the label image and its table, and return the image's path."""
    path = folder / f"tpl-{SPACE}_atlas-{ATLAS_NAME}_dseg.nii.gz"
    labels = nearest_parcel(ATLAS_MM) * (gray_matter(ATLAS_MM) > 0.25)
    write_volume(path, labels, grid(ATLAS_MM)[1])
    atlas = Atlas(ATLAS_NAME, SPACE, path, tuple(range(1, len(NAMES) + 1)), NAMES, NETWORKS)
    write_parcel_table(beside(path, ".tsv"), atlas)
    return path
