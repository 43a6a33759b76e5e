"""Single 3-D images, read whole: atlases, masks and tissue maps."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.parsers.expat import ExpatError

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError

from bids_app.errors import InputError, MissingInput
from bids_app.formats.files import atomic

MAX_VOXELS = 100_000_000  # a 0.5 mm template has 70 million
TEMPLATE_CODES = (3, 4, 5)  # NIfTI's Talairach, MNI152 and other template
DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    zlib.error,
    isal_zlib.error,
    ExpatError,
    ImageFileError,
    HeaderDataError,
    WrapStructError,
)


@contextmanager
def reading_image(path: Path) -> Iterator[None]:
    """Turn the many ways in which nibabel fails on a damaged file into one message."""
    if not path.is_file():
        raise MissingInput(
            f"{path} is not a file. Check the path; in a DataLad clone, fetch it first."
        )
    try:
        yield
    except InputError:
        raise
    except DAMAGE as error:  # type: ignore[misc]
        cause = " ".join(str(error).split())
        raise InputError(
            f"{path} cannot be read as an image ({cause}). Copy or make it again."
        ) from error


def read_volume(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return a NIfTI volume and its affine, in RAS order however the file stores it."""
    with reading_image(path):
        image = nib.load(path)
        if not isinstance(image, nib.Nifti1Image | nib.Nifti2Image):
            raise InputError(f"{path} is not a NIfTI volume. Give a .nii or .nii.gz image.")
        shape = image.shape
        if len(shape) < 3 or math.prod(shape[3:]) > 1 or not 0 < math.prod(shape) <= MAX_VOXELS:
            raise InputError(
                f"{path} has the shape {shape}. Give one 3-D volume of at most "
                f"{MAX_VOXELS:,} voxels."
            )
        check_placement(image, path)
        values = _read_values(path, type(image)).reshape(shape[:3])
        orientation = nib.io_orientation(image.affine)
    affine = image.affine @ nib.orientations.inv_ornt_aff(orientation, shape[:3])
    return nib.apply_orientation(values, orientation), affine


def check_placement(image: nib.Nifti1Pair, path: Path) -> None:
    """Refuse an image whose header does not say, or says in two ways, where its voxels lie."""
    remedy = "Save it with the affine of its template, as both the sform and the qform."
    header = image.header
    (sform, sform_code), (qform, qform_code) = header.get_sform(True), header.get_qform(True)
    placed = sform_code or qform_code
    if not (placed and np.isfinite(image.affine).all() and np.linalg.det(image.affine)):
        raise InputError(
            f"{path} does not say where its voxels lie (no usable sform or qform), so left and "
            f"right are unknown. {remedy}"
        )
    if not (sform_code and qform_code):
        return
    directions = ["".join(map(str, nib.aff2axcodes(affine))) for affine in (sform, qform)]
    if directions[0] != directions[1]:
        raise InputError(
            f"{path} runs in the directions {directions[0]} by its sform and {directions[1]} by "
            f"its qform, so left and right are uncertain. {remedy}"
        )
    # Registration rightly moves the sform away from a qform that is the scanner's.
    corners = np.array([[0, 0, 0], image.shape[:3]])
    shift = np.abs(nib.affines.apply_affine(sform - qform, corners)).max()
    if qform_code in TEMPLATE_CODES and shift > min(header.get_zooms()[:3]) / 2:
        raise InputError(
            f"{path} has its qform in a template's space, but its sform lies {shift:.1f} mm from "
            f"that, and either may be the right one. {remedy}"
        )


def _read_values(path: Path, kind: type[nib.Nifti1Image]) -> np.ndarray:
    # nibabel stops short of gzip's checksum, and so reads some damaged files without complaint.
    with igzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        values = np.asarray(kind.from_stream(file).dataobj, dtype=np.float64)
        file.read(1)
    return values


def write_volume(path: Path, values: np.ndarray, affine: np.ndarray) -> None:
    """Save a volume that lies in a template's space."""
    image = nib.Nifti1Image(values, affine)
    image.header.set_xyzt_units("mm")
    with atomic(path) as partial:
        nib.save(image, partial)


def label_centres(labels: np.ndarray, affine: np.ndarray, count: int) -> np.ndarray:
    """Return the centres of mass of the labels 1 to `count` in mm, as (count, 3); NaN if absent."""
    voxels = np.nonzero(labels)
    owners = labels[voxels].astype(int)
    sums = np.transpose([np.bincount(owners, axis, count + 1) for axis in voxels])
    with np.errstate(invalid="ignore"):
        means = sums / np.bincount(owners, minlength=count + 1)[:, None]
    return nib.affines.apply_affine(affine, means[1:])
