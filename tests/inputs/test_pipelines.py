"""The outputs of XCP-D, giga_connectome, HALFpipe and fMRIPost-AROMA."""

import json
import re

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bids_app import InputError
from bids_app.cli.main import run
from tests.cohort_files import (
    PARCELS,
    UPPER,
    connectome,
    edges,
    func_file,
    load,
    save_columns,
    save_matrix,
    save_people,
    series,
)

LABELS = np.arange(1, 21, dtype="i2").reshape(2, 2, 5)


def fill(root, listing, filtered):
    """Write a small file for each name that matters. A concatenated run gets other values."""
    for name in listing:
        path, is_run = (
            root / name,
            "_run-" in name
            or not any("_run-" in other and "task-rest" in other for other in listing),
        )
        if "." not in path.name:
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if re.search(r"(relmat|conmat)\.tsv", name):
            pd.DataFrame(
                connectome(1 if is_run else 2), pd.Index(PARCELS, name="Node"), PARCELS
            ).to_csv(path, sep="\t")
        elif name.endswith("timeseries.tsv"):
            save_columns(path, dict(zip(PARCELS, series(1 if is_run else 2).T, strict=True)))
        elif name.endswith("motion.tsv"):
            save_columns(
                path,
                {
                    "framewise_displacement": [0, 0.9, 0.9],
                    "framewise_displacement_filtered": [0, 0.2, 0.4],
                }
                if filtered
                else {"framewise_displacement": [0, 0.2, 0.4]},
            )
        elif name.endswith("outliers.tsv"):
            save_columns(path, {"framewise_displacement": [0] * 40})
        elif name.endswith("design.tsv"):
            save_columns(path, {"trans_x": [0], "rot_x": [0], "csf": [0], "a_comp_cor_00": [0]})
        elif name.endswith("dseg.tsv"):
            save_columns(
                path,
                {
                    "index": range(1, 21),
                    "name": [f"long {n}" for n in PARCELS],
                    "label": PARCELS,
                    "network_label": "Vis",
                },
            )
        elif name.endswith("dseg.nii.gz"):
            nib.save(nib.Nifti1Image(LABELS, np.eye(4)), path)
        else:
            path.write_text("{}")


@pytest.mark.parametrize("dataset", ["ds001419_nifti", "nibabies", "pnc_cifti"])
@pytest.mark.parametrize("version", ["0.6.4", "0.7.5", "0.10.7", "26.1.1"])
def test_every_xcpd_listing(shared, tmp_path, version, dataset):
    root, listing = (
        tmp_path / "data",
        (shared / f"data/xcpd/{version}/{dataset}.txt").read_text().split(),
    )
    fill(root, listing, filtered=version in ("0.10.7", "26.1.1"))
    person = re.search(r"sub-\d+", " ".join(listing))[0]
    people = save_columns(root / "people.tsv", {"participant_id": [person], "sex": "F", "age": 1})
    atlases = re.findall(r"task-rest\S*_(?:atlas|seg)-([^_]+)_\S*mat\.tsv", " ".join(listing))
    if not atlases:
        with pytest.raises(InputError, match="No connectome features"):
            load(root, "--phenotypes", people)
        return
    cohort = load(root, "--phenotypes", people, "--task", "rest", "--atlas", atlases[0])
    assert_allclose(edges(cohort, person), connectome(1)[UPPER], atol=1e-6)
    assert cohort.people.mean_fd.item() == pytest.approx(0.3)
    assert cohort.datasets[0]["denoise"] == "2 motion terms + CSF + CompCor"
    has_volume = any(re.search(rf"atlases/.*{atlases[0]}.*dseg\.nii\.gz", name) for name in listing)
    assert (cohort.space.image is not None) == has_volume
    assert cohort.space.parcels == tuple(PARCELS)


def test_hashed_names_of_two_configurations(tmp_path):
    root = tmp_path / "data"
    save_people(root, 1)
    for seed, key in enumerate(["abc", "def"]):
        name = f"sub-01_hash-{key}_task-rest"
        save_matrix(root, name, connectome(seed), [f"{parcel}_hash-{key}" for parcel in PARCELS])
        save_columns(
            func_file(root, name, "motion.tsv"), {f"framewise_displacement_hash-{key}": [0, seed]}
        )
    with pytest.raises(InputError, match="differ in hash"):
        load(root)
    (root / "filter.json").write_text('{"bold": {"hash": "def"}}')
    cohort = load(root, "--bids-filter-file", root / "filter.json")
    assert cohort.space.parcels == tuple(PARCELS) and cohort.people.mean_fd.item() == 1


def test_one_of_giga_connectomes_atlases_is_drawn(tmp_path):
    root, image = (
        tmp_path / "data",
        tmp_path / "tpl-MNI152NLin2009cAsym_atlas-Schaefer2018_desc-20Parcels_dseg.nii.gz",
    )
    save_people(root, 1)
    for size in (10, 20):
        name = f"seg-Schaefer2018{size}Parcels_desc-denoiseSimple_timeseries.tsv"
        save_columns(func_file(root, "sub-01_task-rest", name), series(1)[:, :size])
    nib.save(nib.Nifti1Image(LABELS, np.eye(4)), image)
    cohort = load(root, "--atlas", image)
    assert cohort.space.image.max() == 20
    assert_allclose(edges(cohort, "sub-01"), connectome(1)[UPPER], atol=1e-6)


def test_halfpipes_matrices(tmp_path):
    root = tmp_path / "data"
    save_people(root, 1)
    folder = root / "derivatives/halfpipe/sub-01/func/task-rest"
    folder.mkdir(parents=True)
    stem = str(folder / "sub-01_task-rest_feature-aCompCor_atlas-schaefer")
    np.savetxt(f"{stem}_desc-correlation_matrix.tsv", connectome(1), delimiter="\t")
    np.savetxt(f"{stem}_desc-covariance_matrix.tsv", 9 * connectome(1), delimiter="\t")
    np.savetxt(f"{stem}_timeseries.tsv", series(2), delimiter="\t")
    (folder / f"{stem}_timeseries.json").write_text(json.dumps({"FDMean": 0.25}))
    cohort = load(root)
    assert_allclose(edges(cohort, "sub-01"), connectome(1)[UPPER], atol=1e-6)
    assert (cohort.people.mean_fd.item(), cohort.datasets[0]["denoise"]) == (0.25, "aCompCor")


def test_fmripost_aromas_images(demo, tmp_path):
    image = next(demo.study.glob("sub-0001/func/*desc-preproc_bold.nii.gz"))
    folder = tmp_path / "aroma/sub-0001/func"
    folder.mkdir(parents=True)
    (folder / image.name.replace("preproc", "nonaggrDenoised")).write_bytes(image.read_bytes())
    atlas = next(demo.study.glob("atlas/*.nii.gz"))
    run(
        [
            str(tmp_path / "aroma"),
            str(tmp_path / "out"),
            "participant",
            "--atlas",
            str(atlas),
            "--skip-reports",
        ]
    )
    sidecar = json.loads(next(tmp_path.glob("out/sub-0001/func/*relmat.json")).read_text())
    assert (sidecar["PriorCleaning"], sidecar["Denoising"]) == ("ICA-AROMA", "wm-csf")
    assert {"white_matter", "csf"} < set(sidecar["Regressors"])
