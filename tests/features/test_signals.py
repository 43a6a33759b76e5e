import gzip
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel import cifti2

from bids_app.errors import InputError
from bids_app.features.connectome.signals import region_signals
from bids_app.inputs.bold import series as series_module
from bids_app.inputs.bold.series import open_series
from tests.bold_scans import AFFINE, save_image


def damaged_voxels(rng, volumes=9):
    """Return (60 voxels, volumes), some constant and some NaN or infinite, always or at times."""
    values = rng.normal(100, 10, (60, volumes)).astype(np.float32)
    values[rng.random(60) < 0.2] = 77.7
    values[rng.random(60) < 0.1] = np.nan
    values[rng.random(values.shape) < 0.02] = rng.choice([np.nan, np.inf, -np.inf])
    return values


@pytest.mark.parametrize("name", ["bold.nii.gz", "bold.dtseries.nii"])
@given(seed=st.integers(0, 10**6))
def test_means_are_over_finite_varying_voxels(tmp_path_factory, name, seed):
    rng = np.random.default_rng(seed)
    values, path = damaged_voxels(rng), tmp_path_factory.mktemp("signals") / name
    if "dtseries" in name:
        surface = cifti2.BrainModelAxis.from_surface(np.arange(60), 60, "CortexLeft")
        nib.save(cifti2.Cifti2Image(values.T, (cifti2.SeriesAxis(0, 1, 9), surface)), path)
    else:
        save_image(path, values.reshape((3, 4, 5, 9), order="F"))
    regions = [rng.permutation(60)[: rng.integers(0, 12)] for _ in range(6)]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(series_module, "_BLOCK_VALUES", 100)
        found = region_signals(open_series(path), regions)

    good = np.isfinite(values).all(axis=1) & (values != values[:, :1]).any(axis=1)
    for region, means, usable in zip(regions, found.means.T, found.usable, strict=True):
        rows = values[region[good[region]]].astype(float)
        assert usable == len(rows)
        np.testing.assert_allclose(means, rows.mean(axis=0) if usable else np.nan, rtol=1e-10)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.img"])
@pytest.mark.parametrize("dtype", ["<i2", ">i2", "u1", ">f4", "<f8"])
def test_every_storage_gives_what_nibabel_reads(tmp_path, name, dtype):
    kind = nib.Nifti1Pair if name == "a.img" else nib.Nifti1Image
    header = kind.header_class(endianness=">" if ">" in dtype else "<")
    header.set_data_dtype(dtype)
    values = np.random.default_rng(0).normal(900, 50, (3, 4, 5, 8))
    nib.save(kind(values, AFFINE, header), tmp_path / name)
    image = nib.load(tmp_path / name)
    assert image.get_data_dtype() == np.dtype(dtype)

    found = region_signals(open_series(tmp_path / name), [np.arange(12)], mean_image=True)

    np.testing.assert_allclose(found.means[:, 0], image.get_fdata()[:, :, 0].mean(axis=(0, 1)))
    np.testing.assert_allclose(found.mean_image, image.get_fdata().mean(axis=3), rtol=1e-5)


def test_memory_does_not_hold_the_image(tmp_path):
    values = np.random.default_rng(0).random((30, 30, 30, 300), np.float32)
    series = open_series(save_image(tmp_path / "bold.nii", values))
    tracemalloc.start()
    region_signals(series, [np.arange(5000)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 20


@pytest.mark.parametrize("place", [-6, -3000])
def test_a_changed_byte_is_noticed(tmp_path, place):
    values = np.random.default_rng(0).random((20, 20, 20, 40), np.float32)
    path = save_image(tmp_path / "bold.nii.gz", values)
    content = bytearray(path.read_bytes())
    content[place] ^= 0x55
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"bold\.nii\.gz cannot be read"):
        region_signals(open_series(path), [np.arange(9)])


@pytest.mark.parametrize("shape", [(2000, 2000, 2000, 100), (9, 9, 9, 30_000)])
def test_images_past_the_limits_are_refused_from_their_header(tmp_path, shape):
    header = nib.Nifti1Image(np.zeros((1, 1, 1, 1), np.float32), AFFINE).header
    header.set_data_shape(shape)
    (tmp_path / "big.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(4)))
    with pytest.raises(InputError, match="The limits are"):
        open_series(tmp_path / "big.nii.gz")
