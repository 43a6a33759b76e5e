import os
import subprocess

import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy.ndimage import map_coordinates

from bids_app.atlases.label_images import read_label_volume
from bids_app.atlases.resampling import resample_labels, warp_labels
from bids_app.errors import InputError
from tests.atlases.composite import moved, write_composite

SHAPE, AFFINE = (33, 39, 33), from_matvec(3 * np.eye(3), [-48.5, -66.5, -38.5])
# ANTs registers two images of blocks, so that the layout of the file is ITK's own as well.
ANTS = """
import sys, ants
labels, reference, made, folder = sys.argv[1:]
labels, reference = ants.image_read(labels), ants.image_read(reference)
def warp(transform):
    return ants.apply_transforms(reference, labels, [transform], interpolator="nearestNeighbor")
ants.image_write(warp(made), f"{folder}/made.nii")
ants.registration(
    warp(made), labels, "SyN", outprefix=f"{folder}/own", write_composite_transform=True,
    reg_iterations=(10, 5, 0), aff_iterations=(50, 20, 0, 0),
)
ants.image_write(warp(f"{folder}/ownComposite.h5"), f"{folder}/own.nii")
"""


@pytest.fixture
def blocks(tmp_path):
    labels = np.kron(np.random.default_rng(0).integers(1, 99, (9, 10, 9)), np.ones((4, 4, 4)))
    affine = from_matvec(np.diag([-2.0, 2, 2]), [46, -60, -36])
    nib.save(nib.Nifti1Image(np.pad(labels, 6), affine), tmp_path / "blocks.nii")
    return tmp_path / "blocks.nii"


def agreement(found, expected):
    return (found == expected)[(found > 0) | (expected > 0)].mean()


def by_formula(path, shape, affine):
    image = nib.load(path)
    points = moved(apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1)))
    voxels = apply_affine(np.linalg.inv(image.affine), points)
    return map_coordinates(image.get_fdata(), np.moveaxis(voxels, -1, 0), order=0)


def test_the_warp_follows_the_transforms_formula(blocks, tmp_path):
    volume, expected = read_label_volume(blocks), by_formula(blocks, SHAPE, AFFINE)
    found = warp_labels(volume, write_composite(tmp_path / "xfm.h5"), SHAPE, AFFINE)
    assert agreement(found, expected) > 0.997
    assert agreement(resample_labels(volume, SHAPE, AFFINE), expected) < 0.6


def test_a_grid_on_the_fields_nodes_may_reach_beyond_it(blocks, tmp_path):
    shape, affine = (70, 30, 30), from_matvec(4 * np.eye(3), [-140, -60, -40])
    found = warp_labels(
        read_label_volume(blocks), write_composite(tmp_path / "x.h5"), shape, affine
    )
    assert agreement(found, by_formula(blocks, shape, affine)) > 0.997


@pytest.mark.parametrize("name", ["cut.h5", "cut.mat"])
def test_a_cut_transform_is_named(blocks, tmp_path, name):
    path = write_composite(tmp_path / name)
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(InputError, match=rf"{name} cannot be read"):
        warp_labels(read_label_volume(blocks), path, SHAPE, AFFINE)


def test_the_warp_agrees_with_ants(blocks, tmp_path):
    python = os.environ.get("PARCELWISE_TEST_ANTS_PYTHON")
    if not python:
        pytest.skip("needs ANTs: set PARCELWISE_TEST_ANTS_PYTHON to a Python that has antspyx")
    reference, made = tmp_path / "reference.nii", write_composite(tmp_path / "made.h5")
    nib.save(nib.Nifti1Image(np.zeros(SHAPE, np.float32), AFFINE), reference)
    subprocess.run([python, "-c", ANTS, blocks, reference, made, tmp_path], check=True)
    volume = read_label_volume(blocks)
    for transform, result in ((made, "made.nii"), (tmp_path / "ownComposite.h5", "own.nii")):
        expected = nib.load(tmp_path / result).get_fdata()
        share = agreement(warp_labels(volume, transform, SHAPE, AFFINE), expected)
        print(f"{transform.name}: {share:.2%} of labelled voxels agree")
        assert share > 0.99
        assert agreement(resample_labels(volume, SHAPE, AFFINE), expected) < 0.8
