"""Known places in the brain appear at the right places in the pictures."""

import base64
import io

import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from bids_app.formats.feature_space import FeatureSpace
from bids_app.reports.drawing.brain import draw_brain
from bids_app.reports.drawing.raster import ORANGE, atlas_slices
from bids_app.reports.group.charts import voxel_pattern

RAS = nib.affines.from_matvec(np.diag([4, 4, 4]), [-90, -126, -72])
LAS = nib.affines.from_matvec(np.diag([-4, 4, 4]), [90, -126, -72])
PLACES = {
    "left lateral frontal": (-46, 30, 20),
    "right lateral occipital": (44, -78, 10),
    "left precuneus": (-10, -60, 44),
    "left thalamus": (-14, -18, 6),
    "right thalamus": (14, -18, 6),
}


def atlas(affine, template="MNI152NLin6Asym"):
    points = nib.affines.apply_affine(affine, np.moveaxis(np.indices((46, 55, 46)), 0, -1))
    image = np.zeros(points.shape[:3], int)
    for label, centre in enumerate(PLACES.values(), 1):
        image[np.linalg.norm(points - centre, axis=-1) < 11] = label
    names = {"parcels": tuple(PLACES), "networks": ("",) * len(PLACES)}
    return FeatureSpace(
        kind="connectome", name="Own", template=template, image=image, affine=affine, **names
    )


def centre_of(brain, place):
    """Where a parcel painted red lies: across and down, as fractions of the picture's width."""
    colours = np.full((len(PLACES), 3), np.nan)
    colours[list(PLACES).index(place)] = 1, 0, 0
    picture = brain.paint(colours)
    return np.median(np.argwhere(picture[..., 1] == 0), axis=0)[::-1] / picture.shape[1]


@pytest.mark.parametrize("affine", [RAS, LAS], ids=["RAS", "LAS"])
def test_left_is_on_the_left_however_the_atlas_is_stored(affine):
    brain = draw_brain(atlas(affine))
    for place, (across, down) in {
        "left lateral frontal": ((0, 0.25), (0, 0.33)),
        "right lateral occipital": ((0.5, 0.75), (0, 0.33)),
        "left precuneus": ((0, 0.25), (0.33, 0.5)),
    }.items():
        x, y = centre_of(brain, place)
        assert across[0] < x < across[1] and down[0] < y < down[1], place
    left, right = centre_of(brain, "left thalamus"), centre_of(brain, "right thalamus")
    assert left[0] < right[0]
    assert min(left[1], right[1]) > 0.68


def test_an_atlas_in_another_space_is_only_sliced():
    brain = draw_brain(atlas(RAS, template="UNCInfant"))
    assert not brain.has_surface
    assert len(brain.shown) == len(PLACES)


def test_an_atlas_without_an_image_has_no_picture():
    assert draw_brain(FeatureSpace(kind="connectome", name="Own", parcels=("a", "b"))) is None


def test_every_real_schaefer_parcel_lies_on_its_own_hemisphere(shared):
    name = "Schaefer2018_400Parcels_17Networks_order_FSLMNI152_2mm.nii.gz"
    image = nib.load(shared / "data/atlases" / name)
    labels = np.asarray(image.dataobj).astype(int)
    space = FeatureSpace(
        kind="connectome", name="Schaefer", parcels=("",) * 400, image=labels, affine=image.affine
    )
    left, right = np.array_split(draw_brain(space).view.parcels, 2, axis=1)
    assert set(np.unique(left)) == set(range(201))
    assert set(np.unique(right)) == {0, *range(201, 401)}


@pytest.mark.parametrize("affine", [RAS, LAS], ids=["RAS", "LAS"])
def test_a_missing_left_parcel_is_on_the_left_of_the_participants_slices(affine):
    labels = atlas(affine).image
    uncovered = np.array([name.startswith("left") for name in PLACES])
    found = []
    for cut in atlas_slices(np.ones(labels.shape), labels, affine, uncovered):
        picture = np.array(Image.open(io.BytesIO(base64.b64decode(cut.uri.partition(",")[2]))))
        if cut.sides == "LR":
            found += list(np.nonzero((picture == ORANGE).all(axis=2))[1] / picture.shape[1])
    assert found
    assert max(found) < 0.5


@pytest.mark.parametrize("affine", [RAS, LAS], ids=["RAS", "LAS"])
def test_a_left_frontal_pattern_is_at_the_top_left(affine):
    labels = atlas(affine).image
    pattern = np.select([labels == 1, labels == 2], [1.0, -1.0])
    (figure,) = voxel_pattern(nib.Nifti1Image(pattern, affine), "Pattern")
    slices = np.array([image.get_array() for image in figure.axes[0].images], int)
    _, down, across = np.nonzero(slices[..., 0] > slices[..., 2] + 50)
    assert down.max() < slices.shape[1] / 2
    assert across.max() < slices.shape[2] / 2
