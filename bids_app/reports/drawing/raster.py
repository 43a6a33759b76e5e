"""The participant page's pictures.

They go from NumPy to PNG through Pillow: importing matplotlib alone would take a quarter of the
time that a run needs.
"""

import io
from dataclasses import dataclass

import nibabel as nib
import numpy as np
from PIL import Image

from bids_app.reports.page import data_uri

BLUE_WHITE_RED = np.array(
    [(5, 48, 97), (67, 147, 195), (247, 247, 247), (214, 96, 77), (103, 0, 31)]
)
BLACK_WHITE = np.array([(0, 0, 0), (255, 255, 255)])
ORANGE = (230, 159, 0)
LEVELS = 63
PIXELS_PER_MM = 1.4
# Where each axis is cut, as fractions of the atlas's extent.
CUTS = {2: (0.2, 0.35, 0.5, 0.65, 0.8), 1: (0.3, 0.6), 0: (0.2, 0.55)}


@dataclass(frozen=True)
class Slice:
    uri: str
    aspect: float  # width over height
    position: str
    sides: str  # the letters for the picture's left and right edges


def heat_map(values: np.ndarray, limit: float, colours: np.ndarray) -> str:
    """Colour values from -limit to limit, one pixel each, and missing ones orange."""
    levels = ((np.clip(values / limit, -1, 1) + 1) / 2 * (LEVELS - 1)).round()
    picture = Image.fromarray(np.nan_to_num(levels, nan=LEVELS).astype(np.uint8))
    stops = np.linspace(0, LEVELS - 1, len(colours))
    ramp = np.column_stack([np.interp(range(LEVELS), stops, channel) for channel in colours.T])
    picture.putpalette(np.vstack([ramp, ORANGE]).astype(np.uint8).tobytes())
    return _encode(picture)


def atlas_slices(
    mean_image: np.ndarray, labels: np.ndarray, affine: np.ndarray, uncovered: np.ndarray
) -> list[Slice]:
    """Outline the parcels on the mean image, and fill those that are `uncovered` (a mask)."""
    orientation = nib.io_orientation(affine)
    affine = affine @ nib.orientations.inv_ornt_aff(orientation, labels.shape)
    labels = nib.apply_orientation(labels, orientation).astype(np.int32)
    grey = _window(nib.apply_orientation(np.nan_to_num(mean_image), orientation), labels > 0)
    inside = np.nonzero(labels)
    sizes = nib.affines.voxel_sizes(affine) * PIXELS_PER_MM
    flagged = np.insert(uncovered, 0, False)
    slices = []
    for axis, share in [(key, share) for key, shares in CUTS.items() for share in shares]:
        index = round(inside[axis].min() + share * np.ptp(inside[axis]))
        width, height = np.delete(sizes * labels.shape, axis).round().astype(int)
        behind = Image.fromarray(np.rot90(grey.take(index, axis)))
        behind = behind.resize((width, height), Image.Resampling.BILINEAR)
        parcels = Image.fromarray(np.rot90(labels.take(index, axis)))
        parcels = parcels.resize((width, height), Image.Resampling.NEAREST)
        picture = _outline(np.array(behind.convert("RGB")), np.asarray(parcels), flagged)
        mm = round(affine[axis, axis] * index + affine[axis, 3])
        position, sides = f"{'xyz'[axis]} = {mm}", "LR" if axis else "PA"
        slices.append(Slice(_encode(picture), width / height, position, sides))
    return slices


def _window(image: np.ndarray, brain: np.ndarray) -> np.ndarray:
    low, high = np.percentile(image[brain], [1, 99])
    low = min(low, 0)
    return (235 * np.clip((image - low) / ((high - low) or 1), 0, 1)).astype(np.uint8)


def _outline(picture: np.ndarray, parcels: np.ndarray, flagged: np.ndarray) -> Image.Image:
    border = (parcels != np.roll(parcels, 1, 0)) | (parcels != np.roll(parcels, 1, 1))
    picture[flagged[parcels]] = ORANGE
    picture[border] = picture[border] // 4 + np.array((0, 86, 134), np.uint8)
    return Image.fromarray(picture)


def _encode(picture: Image.Image) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, "PNG", compress_level=1)
    return data_uri(buffer.getvalue(), "image/png")
