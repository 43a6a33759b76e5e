"""Images and confounds whose headers or columns are not what they should be."""

import json

import nibabel as nib
import numpy as np
import pytest

from bids_app import InputError
from bids_app.formats.volumes import read_volume
from bids_app.inputs.bold.series import open_series
from tests.bold_scans import AFFINE, Scan, save_atlas, save_fmriprep
from tests.workflows.test_participant import extract, sidecar

MIRRORED = np.diag([-1, 1, 1, 1]) @ AFFINE
SHIFTED = nib.affines.from_matvec(np.eye(3), [0, 12, 0]) @ AFFINE


@pytest.mark.parametrize(
    ("desc", "denoise"), [("smoothAROMAnonaggr", "auto"), ("preproc", "motion")]
)
def test_drift_is_removed_though_the_table_has_no_cosines(tmp_path, desc, denoise):
    scan = Scan(volumes=120)
    image = save_fmriprep(tmp_path / "in", scan)
    renamed = image.rename(image.with_name(image.name.replace("preproc", desc)))
    expected = extract(tmp_path, denoise=denoise)
    scan.signals += 300 * np.cos(3 * np.pi * (np.arange(120) + 0.5) / 120)[:, None]
    save_fmriprep(tmp_path / "in", scan).rename(renamed)
    np.testing.assert_allclose(extract(tmp_path, denoise=denoise), expected, atol=1e-4)
    assert "cosine02" in sidecar(tmp_path)["Regressors"]


@pytest.mark.parametrize("empty", [np.nan, 0])
def test_an_empty_displacement_column_is_computed(tmp_path, empty):
    scan = Scan(volumes=80)
    scan.confounds.loc[40:, "trans_x"] += 3
    scan.confounds["framewise_displacement"] = empty
    save_fmriprep(tmp_path / "in", scan)
    assert extract(tmp_path, ending="relmat.json", denoise="scrubbing")["DroppedVolumes"] == [40]


def placed(tmp_path, shape, sform, qform, qform_code):
    image = nib.Nifti1Image(np.ones(shape, "f4"), sform)
    image.set_qform(qform, qform_code)
    image.set_sform(sform, "aligned")
    nib.save(image, tmp_path / "image.nii")
    return tmp_path / "image.nii"


@pytest.mark.parametrize(
    ("read", "shape"), [(read_volume, (3, 3, 3)), (open_series, (3, 3, 3, 20))]
)
def test_sform_and_qform_must_not_contradict_each_other(tmp_path, read, shape):
    for qform, code in ((MIRRORED, "scanner"), (SHIFTED, "mni")):
        with pytest.raises(InputError, match="qform"):
            read(placed(tmp_path, shape, AFFINE, qform, code))
    assert read(placed(tmp_path, shape, AFFINE, SHIFTED, "scanner"))


@pytest.mark.parametrize(("step", "unit"), [(2, "sec"), (2000, "sec"), (2000, "msec"), (2, "msec")])
def test_the_repetition_time_is_read_in_the_unit_that_fits(tmp_path, step, unit):
    image = nib.Nifti1Image(np.ones((3, 3, 3, 20), "f4"), AFFINE)
    image.header.set_zooms((8, 8, 8, step))
    image.header.set_xyzt_units("mm", unit)
    nib.save(image, tmp_path / "run.nii")
    assert open_series(tmp_path / "run.nii").repetition_time == 2


def test_a_sidecar_in_milliseconds_gives_seconds(tmp_path):
    folder = save_fmriprep(tmp_path / "in", Scan()).parent
    next(folder.glob("*bold.json")).write_text(json.dumps({"RepetitionTime": 2000}))
    assert extract(tmp_path, ending="relmat.json")["RepetitionTime"] == 2


def test_a_templates_cohort_is_part_of_the_space(tmp_path):
    for cohort in (1, 5):
        save_fmriprep(tmp_path / "in", Scan(cohort), space=f"MNIPediatricAsym_cohort-{cohort}")
    with pytest.raises(InputError, match=r"--atlas-space MNIPediatricAsym\+1"):
        extract(tmp_path, save_atlas(tmp_path, "MNIPediatricAsym"))
    atlas = save_atlas(tmp_path, "MNIPediatricAsym_cohort-5")
    assert "cohort-5" in extract(tmp_path, atlas, "relmat.json")["Sources"][0]
