"""The participant level's results, for each layout."""

import json
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from bids_app.errors import InputError
from bids_app.workflows.participant.run import run_participant
from tests.bold_scans import (
    AFFINE,
    LABELS,
    NAMES,
    SHAPE,
    SPACE,
    Scan,
    read_results,
    save_atlas,
    save_dense_atlas,
    save_fmriprep,
    save_hcp,
    save_image,
    settings_for,
)

SPM = {"bold_pattern": "{subject}/wclean.nii", "assume_space": SPACE, "cleaned": "fix"}
# Nothing like the template's white matter, so that only a person's own masks can be right.
OWN_WHITE = np.indices(SHAPE)[2] < 6


def extract(tmp_path, atlas=None, ending="relmat.tsv", **options):
    atlas = atlas or save_atlas(tmp_path)
    run_participant(settings_for(tmp_path / "in", tmp_path / "out", atlas, **options))
    (result,) = read_results(tmp_path / "out", ending).values()
    return result


def sidecar(tmp_path):
    return next(iter(read_results(tmp_path / "out", "relmat.json").values()))


def as_fmriprep(root, scan):
    save_fmriprep(root, scan)
    return {"denoise": "wm-csf"}


def as_aroma(root, scan):
    image = save_fmriprep(root, scan)
    image.rename(image.with_name(image.name.replace("preproc", "smoothAROMAnonaggr")))
    return {}


def as_fmriprep_cifti(root, scan):
    folder = save_fmriprep(root, scan).parent
    scan.save_dense(folder / "sub-01_task-rest_space-fsLR_den-91k_bold.dtseries.nii")
    return {"denoise": "wm-csf", "atlas": save_dense_atlas(root)}


def as_fmriprep_then_fix(root, scan):
    save_fmriprep(root, Scan(seed=9), voxels=scan.voxels(OWN_WHITE))  # the table is from before
    for label, mask in (("WM", OWN_WHITE), ("CSF", ~OWN_WHITE)):
        name = f"sub-01/anat/sub-01_space-{SPACE}_label-{label}_probseg.nii.gz"
        save_image(root / name, mask.astype("f4"))
    return {"cleaned": "fix"}


def as_hcp(root, scan):
    save_hcp(root, scan)
    return {}


def as_hcp_2025_with_wmparc(root, scan):
    standard = save_hcp(root, scan, ending="clean_rclean_tclean", white=OWN_WHITE).parent.parent
    save_image(standard / "ROIs/wmparc.2.nii.gz", np.where(OWN_WHITE, 3007, 43).astype("i2"))
    return {}


def as_hcp_cifti(root, scan):
    save_hcp(root, scan)
    return {"atlas": save_dense_atlas(root)}


def as_spm(root, scan):
    voxels = scan.voxels()[1:-1, 2:-2, 3:]
    voxels[:, 0] = voxels[2, 5, 10] = np.nan
    shift = nib.affines.from_matvec(np.eye(3), [1, 2, 3])
    save_image(root / "01/wclean.nii", voxels, AFFINE @ shift)
    return SPM


def as_spm_with_own_maps(root, scan):
    save_image(root / "01/wclean.nii", scan.voxels(OWN_WHITE))
    save_image(root / "01/wc2T1.nii", OWN_WHITE.astype("f4"))
    save_image(root / "01/wc3T1.nii", (~OWN_WHITE).astype("f4"))
    return SPM


@pytest.mark.parametrize(
    "write",
    [
        *(as_fmriprep, as_aroma, as_fmriprep_cifti, as_fmriprep_then_fix),
        *(as_hcp, as_hcp_2025_with_wmparc, as_hcp_cifti, as_spm, as_spm_with_own_maps),
    ],
)
def test_every_layout_gives_the_known_connectome(tmp_path, write):
    scan = Scan()
    assert np.abs(np.corrcoef(scan.signals.T) - scan.connectome).max() > 0.3
    matrix = extract(tmp_path, **write(tmp_path / "in", scan))
    assert list(matrix.index) == list(matrix.columns) == NAMES
    np.testing.assert_allclose(matrix, scan.connectome, atol=1e-4)
    assert sidecar(tmp_path)["Denoising"] == "wm-csf"


def test_hcp_motion_is_read_in_degrees(tmp_path):
    scan = Scan()
    save_hcp(tmp_path / "in", scan)
    described = extract(tmp_path, ending="relmat.json", denoise="motion-gsr")
    expected = scan.confounds.framewise_displacement.mean()
    assert described["MeanFramewiseDisplacement"] == pytest.approx(expected)
    assert len(described["Regressors"]) == 3 + 24 + 1  # 120 s hold one drift slower than 128 s


def test_time_series_agree_with_nilearn(shared, tmp_path):
    from nilearn.interfaces.fmriprep import load_confounds
    from nilearn.maskers import NiftiLabelsMasker

    table = next((shared / "data/confounds/25.2.4_ds006185").glob("*.tsv"))
    scan = Scan()
    scan.confounds = pd.read_csv(table, sep="\t")
    voxels = np.random.default_rng(0).normal(1000, 30, (*SHAPE, len(scan.confounds)))
    image = save_fmriprep(
        tmp_path / "in", scan, voxels=voxels.astype("f4") * (LABELS > 0)[..., None]
    )
    image.with_name("sub-01_task-rest_desc-confounds_timeseries.json").write_text("{}")
    brain = (np.indices(SHAPE).sum(axis=0) % 4 > 0).astype("u1")
    mask = save_image(Path(str(image).replace("preproc_bold", "brain_mask")), brain)

    ours = extract(tmp_path, ending="timeseries.tsv")

    confounds, kept = load_confounds(str(image), ("motion", "high_pass", "wm_csf"), motion="full")
    masker = NiftiLabelsMasker(save_atlas(tmp_path), mask_img=mask, standardize=None)
    expected = masker.fit_transform(image, confounds=confounds, sample_mask=kept)
    np.testing.assert_allclose(ours, expected, atol=2e-3)
    assert sidecar(tmp_path)["NumberOfVolumes"] == len(kept) == len(scan.confounds) - 1


def test_real_connectomes_come_back(shared, real_dataset, tmp_path):
    root = real_dataset("fcp-bold", 3)
    run_participant(settings_for(root, tmp_path, next(root.glob("atlas/*.nii.gz"))))
    expected = np.load(shared / "data/fcp/connectomes.npy")
    people = pd.read_csv(root / "participants.tsv", sep="\t").participant_id
    results = read_results(tmp_path)
    for person, triangle in zip(people, expected[:3], strict=True):
        matrix = results[f"{person}_task-restingstate_acq-seq"].to_numpy()
        np.testing.assert_allclose(matrix[np.triu_indices(177, 1)], triangle, atol=1e-4)


def test_the_default_atlas_on_a_2_mm_run_in_any_orientation(shared, tmp_path, monkeypatch):
    atlases = shared / "data/atlases"
    cortex = next(atlases.glob("Schaefer*17Networks*.nii.gz"))
    subcortex = atlases / "BN_Atlas_246_2mm.nii.gz"
    monkeypatch.setenv("PARCELWISE_ATLAS_DIR", str(tmp_path / "atlas"))
    command = [Path(sys.executable).with_name("parcelwise-atlas"), tmp_path / "atlas", "--offline"]
    options = ["--space", SPACE, "--schaefer", cortex, "--brainnetome", subcortex]
    subprocess.run([*command, *options], check=True, capture_output=True)
    cortex, subcortex = nib.load(cortex), nib.load(subcortex).get_fdata().astype(int)
    labels = cortex.get_fdata().astype(int)
    labels = np.where((labels == 0) & (subcortex > 210), subcortex + 190, labels)
    signals = np.random.default_rng(0).integers(900, 1100, (437, 12), np.int16)
    stored = nib.Nifti1Image(signals[labels], cortex.affine)
    orientations = [[0, 1], [1, 1], [2, 1]], [[0, -1], [1, 1], [2, 1]], [[2, 1], [0, -1], [1, -1]]
    for number, orientation in enumerate(orientations):
        image = stored.as_reoriented(np.array(orientation))
        name = f"sub-{number}/func/sub-{number}_task-rest_space-{SPACE}_desc-preproc_bold.nii"
        save_image(tmp_path / "in" / name, np.asarray(image.dataobj), image.affine)

    run_participant(settings_for(tmp_path / "in", tmp_path / "out", denoise="none"))

    results = read_results(tmp_path / "out", "timeseries.tsv")
    assert len(results) == 3
    for series in results.values():
        np.testing.assert_array_equal(series, signals[1:].T)


def test_uncovered_parcels_keep_their_place(tmp_path):
    scan = Scan()
    voxels = scan.parcels_only()[:, 9:]  # leaves a quarter of parcels 1 and 4 in view
    voxels[:9, 3] = np.nan  # a quarter of parcel 2
    voxels[18:, 9:11] = 5  # half of parcel 6
    shift = nib.affines.from_matvec(np.eye(3), [0, 9, 0])
    image = save_fmriprep(tmp_path / "in", scan, voxels=voxels, affine=AFFINE @ shift)
    save_image(Path(str(image).replace("preproc_bold", "brain_mask")), (LABELS != 5).astype("u1"))

    matrix = extract(tmp_path, denoise="wm-csf")

    (coverage,) = read_results(tmp_path / "out", "coverage_bold.tsv").values()
    assert list(coverage.coverage) == [0.25, 0.75, 1, 0.25, 0, 0.5]
    covered = np.array([0, 1, 1, 0, 0, 1], bool)
    expected = np.where(np.outer(covered, covered), scan.connectome, np.nan)
    np.testing.assert_allclose(matrix, expected, atol=1e-4)
    assert "n/a\tn/a" in next((tmp_path / "out").rglob("*relmat.tsv")).read_text()


@pytest.mark.parametrize(
    "placement",
    [
        nib.affines.from_matvec(nib.eulerangles.euler2mat(x=0.1)),
        nib.affines.from_matvec(np.eye(3), [88, 122, 70]),
    ],
)
def test_an_assumed_space_is_checked(tmp_path, placement):
    save_image(tmp_path / "in/01/wclean.nii", Scan().voxels(), placement @ AFFINE)
    with pytest.raises(InputError, match="native space"):
        extract(tmp_path, **SPM)


def test_an_atlas_is_not_applied_in_another_space(tmp_path):
    save_fmriprep(tmp_path / "in", Scan(), space="MNI152NLin2009cAsym")
    with pytest.raises(InputError, match=f"only in MNI152NLin2009cAsym, and is needed in {SPACE}"):
        extract(tmp_path)
    with pytest.raises(InputError, match="--space is MNI152NLin2009cAsym"):
        extract(tmp_path, space="MNI152NLin2009cAsym")
    assert not (tmp_path / "out").exists()


def test_the_output_is_a_valid_derivative_with_a_page_for_each_person(tmp_path):
    for name in ("sub-01_ses-a_task-rest_run-1", "sub-01_ses-b_task-rest", "sub-02_task-rest"):
        save_fmriprep(tmp_path / "in", Scan(), name)
    before = sorted((tmp_path / "in").rglob("*"))
    output = tmp_path / "out"

    run_participant(settings_for(tmp_path / "in", output, save_atlas(tmp_path), skip_reports=False))

    assert sorted((tmp_path / "in").rglob("*")) == before
    assert sorted(path.name for path in output.glob("*.html")) == ["sub-01.html", "sub-02.html"]
    description = json.loads((output / "dataset_description.json").read_text())
    assert description["DatasetLinks"] == {"preprocessed": (tmp_path / "in").as_uri()}
    assert len(list(output.glob("sub-01/ses-a/func/*"))) == 6
    validator = Path(sys.executable).with_name("bids-validator-deno")
    checked = subprocess.run([validator, output, "--json"], capture_output=True, text=True)
    issues = json.loads(checked.stdout)["issues"]["issues"]
    assert [issue for issue in issues if issue["severity"] == "error"] == []


@pytest.mark.parametrize("turn", [[[0, -1], [1, 1], [2, 1]], [[1, 1], [2, -1], [0, 1]]])
def test_a_mask_is_applied_by_its_affine(tmp_path, turn):
    turned = nib.Nifti1Image(Scan().parcels_only(), AFFINE).as_reoriented(np.array(turn))
    image = save_fmriprep(tmp_path / "in", Scan(), voxels=turned.get_fdata(), affine=turned.affine)
    save_image(Path(str(image).replace("preproc_bold", "brain_mask")), (LABELS != 1).astype("u1"))
    assert list(extract(tmp_path, ending="coverage_bold.tsv").coverage) == [0, 1, 1, 1, 1, 1]
