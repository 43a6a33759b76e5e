import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import apply_affine, from_matvec

from bids_app.errors import InputError
from bids_app.features.gray_matter.reslicing import reslice
from bids_app.formats.volumes import read_volume

HALF_MM = st.tuples(*[st.integers(1, 8)] * 3)


def grid(sizes, corner):
    """Sizes and corner are in half millimetres."""
    sizes = np.array(sizes) / 2
    return from_matvec(np.diag(sizes), np.array(corner) / 2 + sizes / 2)


@given(HALF_MM, HALF_MM)
def test_reslicing_equals_a_plain_mean_over_small_cubes(sizes, corner):
    values = np.random.default_rng(0).random((5, 4, 3))
    cubes = np.zeros((54, 54, 54))
    fine = np.kron(values, np.ones(sizes))
    cubes[tuple(slice(c, c + n) for c, n in zip(corner, fine.shape, strict=True))] = fine
    expected = cubes.reshape(9, 6, 9, 6, 9, 6).mean(axis=(1, 3, 5))
    found = reslice(values, grid(sizes, corner), (9, 9, 9), grid((6, 6, 6), (0, 0, 0)))
    np.testing.assert_allclose(found, expected, atol=1e-12)
    assert found.sum() * 27 == pytest.approx(values.sum() * np.prod(sizes) / 8)


@pytest.mark.parametrize("byte_order", "<>")
def test_a_volume_is_read_in_ras_order_with_its_scaling(tmp_path, byte_order):
    values = np.zeros((3, 4, 5))
    values[0, 1, 4] = 0.37
    affine = from_matvec([[0, 0, -2], [1.5, 0, 0], [0, -3, 0]], [7, 8, 9])
    image = nib.Nifti1Image(values, affine, nib.Nifti1Header(endianness=byte_order), dtype="int16")
    nib.save(image, tmp_path / "map.nii.gz")
    found, found_affine = read_volume(tmp_path / "map.nii.gz")
    assert nib.aff2axcodes(found_affine) == ("R", "A", "S")
    assert found.max() == pytest.approx(0.37, abs=1e-4)
    peak = np.unravel_index(found.argmax(), found.shape)
    np.testing.assert_allclose(apply_affine(found_affine, peak), apply_affine(affine, (0, 1, 4)))


def test_a_changed_byte_in_a_gzipped_volume_is_noticed(tmp_path):
    path = tmp_path / "map.nii.gz"
    noise = np.random.default_rng(0).integers(256, size=(60, 60, 60), dtype=np.uint8)
    nib.save(nib.Nifti1Image(noise, np.eye(4)), path)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"map\.nii\.gz cannot be read"):
        read_volume(path)


def test_a_volume_past_the_limit_is_refused_from_its_header(tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(4))
    with pytest.raises(InputError, match="at most 100,000,000 voxels"):
        read_volume(tmp_path / "huge.nii")


def test_a_volume_without_an_affine_is_refused(tmp_path):
    nib.save(nib.Nifti1Image(np.ones((3, 3, 3)), None), tmp_path / "map.nii")
    with pytest.raises(InputError, match="left and right are unknown"):
        read_volume(tmp_path / "map.nii")
