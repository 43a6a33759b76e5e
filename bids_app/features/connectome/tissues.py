"""Masks of white matter and CSF, for runs whose confounds must come from the image itself."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from scipy import ndimage

from bids_app.errors import InputError
from bids_app.features.connectome.regions import mask_on_grid
from bids_app.formats.volumes import read_volume
from bids_app.inputs.bold.run import RunInputs
from bids_app.inputs.bold.series import Series

MIN_PROBABILITY = 0.9
OWN_EROSION_MM = 2
# A template is further from any one brain. The ventricles are too thin to lose more.
TEMPLATE_EROSION_MM = {"white_matter": 3, "csf": 2}
FREESURFER_LABELS = {
    "white_matter": (2, 41, *range(251, 256), *range(3000, 3036), *range(4000, 4036), 5001, 5002),
    "csf": (4, 43),  # the lateral ventricles
}
_VENTRICLE_BOX_MM = ((-35, -55, 2), (35, 35, 32))

_Mask = tuple[np.ndarray, np.ndarray]  # and its affine


def tissue_mask(tissue: str, run: RunInputs, space: str, series: Series) -> np.ndarray:
    """Return `white_matter` or `csf` on a run's grid: the person's own, or else the template's."""
    if probabilities := getattr(run, tissue):
        values, affine = read_volume(probabilities)
        return _own_mask(values > MIN_PROBABILITY, affine, series)
    if run.segmentation:
        values, affine = read_volume(run.segmentation)
        return _own_mask(np.isin(values, FREESURFER_LABELS[tissue]), affine, series)
    if not space.startswith("MNI152"):
        raise InputError(
            f"{run.image} has no {tissue} map of its own, and the template's does not fit "
            f"{space}. Put SPM's wc2 and wc3 maps beside it, or use --denoise none."
        )
    return mask_on_grid(*template_masks()[tissue], series)


def _own_mask(mask: np.ndarray, affine: np.ndarray, series: Series) -> np.ndarray:
    eroded = mask_on_grid(_erode(mask, affine, OWN_EROSION_MM), affine, series)
    # A young person's ventricles can be too thin to survive erosion.
    return eroded if eroded.any() else mask_on_grid(mask, affine, series)


@cache
def template_masks() -> dict[str, _Mask]:
    """Return deep white matter and the lateral ventricles of the ICBM 152 template."""
    gray, _ = _template("gm")
    white, affine = _template("wm")
    # Inside this box, whatever is neither gray nor white is CSF.
    low, high = apply_affine(np.linalg.inv(affine), _VENTRICLE_BOX_MM).astype(int)
    box = tuple(map(slice, low, high, strict=True))
    fluid = np.zeros(white.shape, bool)
    fluid[box] = 1 - gray[box] - white[box] > 0.7
    pieces, _ = ndimage.label(_erode(fluid, affine, TEMPLATE_EROSION_MM["csf"])[box])
    sizes = np.bincount(pieces.ravel())
    sizes[0] = 0
    fluid[box] = (sizes > sizes.max() / 2)[pieces]  # the two ventricles, without the cisterns
    deep = _erode(white > MIN_PROBABILITY, affine, TEMPLATE_EROSION_MM["white_matter"])
    return {"white_matter": (deep, affine), "csf": (fluid, affine)}


def _template(tissue: str) -> tuple[np.ndarray, np.ndarray]:
    # The files behind nilearn's load_mni152_*_template, without the seconds that its import takes.
    nilearn = find_spec("nilearn")
    assert nilearn and nilearn.origin
    name = f"datasets/data/mni_icbm152_{tissue}_tal_nlin_sym_09a_converted.nii.gz"
    image = nib.Nifti1Image.from_filename(Path(nilearn.origin).parent / name)
    values = np.asarray(image.dataobj, np.float32)
    return values / values.max(), image.affine


def _erode(mask: np.ndarray, affine: np.ndarray, millimetres: float) -> np.ndarray:
    steps = round(millimetres / voxel_sizes(affine).max())
    return ndimage.binary_erosion(mask, iterations=steps, mask=mask) if steps else mask
