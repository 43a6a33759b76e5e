"""Reading connectomes at the group level."""

import json
import os

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bids_app.atlases import load_atlas, write_atlas
from bids_app.atlases.identity import parcel_positions
from bids_app.errors import ExitCode, InputError
from bids_app.formats import numbers
from bids_app.inputs.sources import rows as feature_rows
from tests.cohort_files import (
    PARCELS,
    RELMAT,
    UPPER,
    connectome,
    edges,
    func_file,
    load,
    save_columns,
    save_dataset,
    save_matrix,
    save_people,
    series,
)

GIGA = "seg-Toy_desc-denoiseSimple_timeseries.tsv"
SHRUNK = "seg-Toy_meas-PearsonCorrelation_desc-denoiseSimple_relmat.tsv"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


def assert_edges(cohort, person, matrix, dataset=None):
    assert_allclose(edges(cohort, person, dataset), matrix[UPPER], atol=1e-6)


def fisher_mean(matrices, weights):
    return np.tanh(np.average([np.arctanh(m - np.eye(len(m))) for m in matrices], 0, weights))


def save_atlas(folder, labels=None, names=PARCELS):
    labels = np.arange(1, 21) if labels is None else labels
    path = folder / "tpl-MNI152NLin6Asym_atlas-Toy_dseg.nii.gz"
    table = {"index": range(1, len(names) + 1), "name": names, "network": "Vis"}
    save_columns(folder / path.name.replace(".nii.gz", ".tsv"), table)
    nib.save(nib.Nifti1Image(labels.reshape(2, 2, 5).astype("i2"), np.eye(4)), path)
    return path


def bids_filter(root, **entities):
    (root / "filter.json").write_text(json.dumps({"bold": entities}))
    return "--bids-filter-file", root / "filter.json"


@pytest.mark.parametrize(
    "ending",
    [
        RELMAT,
        "space-fsLR_seg-Toy_den-91k_stat-pearsoncorrelation_relmat.tsv",
        "space-MNI152NLin6Asym_atlas-Toy_measure-pearsoncorrelation_conmat.tsv",
    ],
)
def test_every_name_that_xcpd_has_used(root, ending):
    save_people(root, 1)
    save_matrix(root, "sub-01_task-rest", connectome(1), ending=ending)
    cohort = load(root)
    assert_edges(cohort, "sub-01", connectome(1))
    assert (cohort.space.name, cohort.space.parcels) == ("Toy", tuple(PARCELS))
    assert cohort.features.dtype == np.float32


def test_runs_are_combined_by_fisher_z_and_volumes(root):
    save_people(root, 1)
    first, second = connectome(1), connectome(2)
    expected = fisher_mean([first, second], [100, 300])
    expected[0], second[0], second[:, 0] = first[0], np.nan, np.nan
    for run, matrix, volumes, fd in ((1, first, 100, 0.1), (2, second, 300, 0.5)):
        sidecar = {"NumberOfVolumes": volumes, "MeanFramewiseDisplacement": fd}
        save_matrix(root, f"sub-01_task-rest_run-{run}", matrix, **sidecar)
    cohort = load(root)
    assert_edges(cohort, "sub-01", expected)
    assert cohort.people.mean_fd[0] == pytest.approx(0.4)
    assert cohort.people.missing_fraction[0] == 0


def test_xcpd_runs_count_once_with_their_retained_volumes_and_motion(root):
    save_people(root, 1)
    for seed, direction, kept in ((1, "AP", 10), (2, "PA", 30)):
        run = f"sub-01_task-rest_dir-{direction}_run-01"
        save_matrix(root, run, connectome(seed))
        save_matrix(root, run, connectome(7), ending=RELMAT.replace("_rel", "_desc-9volumes_rel"))
        save_matrix(root, run, connectome(8), ending=RELMAT.replace("MNI152NLin6Asym", "fsLR"))
        for name, fd in (("outliers", [0] * kept + [1] * 5), ("motion", [0, seed, seed])):
            save_columns(func_file(root, run, f"{name}.tsv"), {"framewise_displacement": fd})
    save_matrix(root, "sub-01_task-rest", connectome(9))
    cohort = load(root)
    assert_edges(cohort, "sub-01", fisher_mean([connectome(1), connectome(2)], [10, 30]))
    assert cohort.people.mean_fd[0] == 1.75


def test_xcpd_series_are_censored_before_they_are_correlated(root):
    save_people(root, 1)
    run, ending = "sub-01_task-rest", "space-fsLR_atlas-Toy_stat-mean_timeseries.tsv"
    save_columns(func_file(root, run, ending), pd.DataFrame(series(1), columns=PARCELS))
    outliers = {"framewise_displacement": [1] * 5 + [0] * 35}
    save_columns(func_file(root, run, "outliers.tsv"), outliers)
    assert_edges(load(root), "sub-01", np.corrcoef(series(1)[5:].T))


def test_giga_connectome_is_recomputed_from_its_series(root):
    save_people(root, 3)
    signals = series(1)
    signals[:, 3] = 0.1
    save_columns(func_file(root, "sub-01_task-rest", GIGA), signals)
    save_columns(func_file(root, "sub-02_task-rest", GIGA), series(2)[:, 1:])
    for person in "123":
        save_columns(func_file(root, f"sub-0{person}_task-rest", SHRUNK), connectome(1) / 2)
    sidecar = func_file(root, "sub-01_task-rest", "desc-denoiseSimple_timeseries.json")
    sidecar.write_text('{"MeanFramewiseDisplacement": 0.25}')
    cohort = load(root)
    expected = connectome(1)
    expected[3] = expected[:, 3] = np.nan
    assert_edges(cohort, "sub-01", expected)
    assert cohort.people.loc[0, ["mean_fd", "missing_fraction"]].tolist() == [0.25, 0.05]
    assert any("constant signal" in note for note in cohort.notes)
    assert "other parcels (19)" in cohort.failures[0]
    assert "shrunk" in cohort.failures[1]


def test_parcels_in_another_order_are_aligned(root, tmp_path):
    order = np.random.default_rng(0).permutation(len(PARCELS))
    shuffled, names = connectome(9)[np.ix_(order, order)], [PARCELS[i] for i in order]
    save_people(tmp_path / "other", 1)
    save_matrix(tmp_path / "other", "sub-01_task-rest", shuffled, names)
    cohort = load(save_dataset(root), "--datasets", f"other={tmp_path / 'other'}")
    assert_edges(cohort, "sub-01", connectome(9), "other")
    assert_edges(cohort, "sub-01", connectome(1), "data")


def test_schaefer_parcels_that_were_renamed_keep_their_places():
    old = tuple(f"17Networks_LH_VisCent_ExStr_{number}" for number in (1, 2, 3, 4, 5))
    new = (*old[:3], "17Networks_LH_VisCent_Striate_1", old[3])
    assert parcel_positions(old, new) == [0, 1, 2, 3, 4]
    assert parcel_positions(tuple("abcde"), tuple("abcdf")) is None


def test_different_atlases_are_refused(root, tmp_path):
    other = tmp_path / "other"
    save_people(other, 1)
    save_matrix(other, "sub-01_task-rest", connectome(1), [f"x{name}" for name in PARCELS])
    with pytest.raises(InputError, match="different atlases"):
        load(save_dataset(root), "--datasets", f"other={other}")


def test_numbered_parcels_do_not_make_two_atlases_one(root, tmp_path):
    for folder, atlas in ((root, "Toy"), (tmp_path / "other", "Else")):
        save_people(folder, 1)
        save_columns(func_file(folder, "sub-01_task-rest", GIGA.replace("Toy", atlas)), series(1))
    with pytest.raises(InputError, match="different atlases"):
        load(root, "--datasets", f"other={tmp_path / 'other'}")


def test_equal_names_for_other_regions_are_refused(root, tmp_path):
    other = tmp_path / "other"
    for folder, labels in ((root, np.arange(1, 21)), (other, np.arange(20, 0, -1))):
        image = save_atlas(save_dataset(folder) / "source", labels)
        write_atlas(load_atlas(str(image), "MNI152NLin6Asym"), folder)
    assert load(root).space.image.shape == (2, 2, 5)
    with pytest.raises(InputError, match="same names to different regions"):
        load(root, "--datasets", f"other={other}")


def test_an_atlas_file_names_and_draws_imported_parcels(root, tmp_path):
    save_people(root, 1)
    save_columns(func_file(root, "sub-01_task-rest", GIGA), series(1))
    cohort = load(root, "--atlas", save_atlas(tmp_path))
    assert_edges(cohort, "sub-01", connectome(1))
    assert (cohort.space.parcels, set(cohort.space.networks)) == (tuple(PARCELS), {"Vis"})
    assert_array_equal(cohort.space.image.ravel(), np.arange(1, 21))
    with pytest.raises(InputError, match="is not the atlas of"):
        load(root, "--atlas", save_atlas(tmp_path, names=[*PARCELS, "K_L"]))


@pytest.mark.parametrize(
    ("run", "ending", "remedy", "choose"),
    [
        ("task-nback", RELMAT, "--task", lambda root: ("--task", "rest")),
        ("task-rest", RELMAT.replace("Toy", "B"), "--atlas", lambda root: ("--atlas", "Toy")),
        ("task-rest_acq-mb", RELMAT, "acquisition", lambda r: bids_filter(r, acquisition=None)),
        ("task-rest", GIGA, "desc", lambda root: bids_filter(root, desc=None)),
    ],
)
def test_variants_are_never_mixed_silently(root, run, ending, remedy, choose):
    save_matrix(save_dataset(root), f"sub-01_{run}", connectome(9), ending=ending)
    with pytest.raises(InputError, match=remedy):
        load(root)
    assert_edges(load(root, *choose(root)), "sub-01", connectome(1))


def test_tasks_are_combined_when_both_are_named(root):
    save_matrix(save_dataset(root), "sub-01_task-nback", connectome(9))
    cohort = load(root, "--task", "rest", "nback")
    assert_edges(cohort, "sub-01", fisher_mean([connectome(1), connectome(9)], [1, 1]))
    assert any("nback, rest" in note for note in cohort.notes)


def test_denoising_strategies_are_not_mixed(root):
    save_people(root, 2)
    save_matrix(root, "sub-01_task-rest", connectome(1), Denoising="motion")
    save_matrix(root, "sub-02_task-rest", connectome(2), Denoising="wm-csf")
    with pytest.raises(InputError, match="denoised differently"):
        load(root)


def replace_with(matrix):
    return lambda path: save_matrix(path.parents[2], "sub-01_task-rest", matrix)


def dangle(path):
    path.unlink()
    path.symlink_to(path.with_name("annex"))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: os.truncate(path, 3000), "cut short"),
        (lambda path: os.truncate(path, path.stat().st_size - 60), "not symmetric"),
        (lambda path: os.truncate(path, 0), "empty"),
        (lambda path: os.truncate(path, 2**20 * numbers.MAX_FILE_MB + 1), "limit"),
        (lambda path: path.write_bytes(bytes(range(256))), "not UTF-8"),
        (lambda path: path.write_text(path.read_text().replace("\t0.", "\tO.", 1)), "line 2"),
        (lambda path: path.with_suffix(".json").write_text("{"), "not valid JSON"),
        (dangle, "DataLad"),
        (replace_with(connectome(1) * 9), "not correlations"),
        (replace_with(np.triu(connectome(1))), "not symmetric"),
    ],
)
def test_a_bad_file_is_named_and_the_rest_go_on(root, damage, cause):
    path = func_file(save_dataset(root), "sub-01_task-rest", RELMAT)
    damage(path)
    cohort = load(root)
    (failure,) = cohort.failures
    assert path.stem in failure
    assert cause in failure
    assert cohort.people.loc[0, ["reason", "row"]].tolist() == ["unreadable features", -1]
    assert_edges(cohort, "sub-02", connectome(2))


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\t\r\n") + "\r\n",
        lambda text: "Connectome\n\n" + text.replace("\t", ";").replace(".", ","),
        lambda text: text.replace("Node", "").replace("\t", ","),
        lambda text: "\n".join([text.split("\n")[0], *text.split("\n")[:0:-1]]),
    ],
)
def test_a_resaved_matrix_gives_the_same_edges(root, resave):
    path = func_file(save_dataset(root), "sub-01_task-rest", RELMAT)
    path.write_bytes(resave(path.read_text()).encode())
    assert_edges(load(root), "sub-01", connectome(1))


def test_the_cache_is_used_and_never_stale(root, tmp_path):
    path = save_matrix(save_dataset(root), "sub-01_task-rest", connectome(1).round(1))
    first = load(root)
    entries = sorted((tmp_path / "out/work/features").iterdir())
    written = [entry.stat().st_ino for entry in entries]
    assert_array_equal(load(root).features, first.features)
    assert len(entries) == 4
    assert [entry.stat().st_ino for entry in entries] == written

    before = path.stat()
    path.write_text(path.read_text().replace("0.1", "0.7"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    sidecar = func_file(root, "sub-02_task-rest", RELMAT).with_suffix(".json")
    sidecar.write_text('{"MeanFramewiseDisplacement": 0.5}')
    again = load(root)
    assert list(again.people.digest == first.people.digest) == [False, True, True, True]
    assert again.people.mean_fd[1] == 0.5

    for entry in entries:
        os.truncate(entry, 500)
    assert_array_equal(load(root).features, again.features)


def test_workers_give_the_same_array(root, tmp_path, monkeypatch):
    alone = load(save_dataset(root), "--nprocs", "1", "--work-dir", tmp_path / "alone")
    monkeypatch.setattr(feature_rows, "BYTES_PER_WORKER", 1)
    monkeypatch.setattr(feature_rows, "PEOPLE_PER_TASK", 1)
    assert_array_equal(load(root, "--nprocs", "2").features, alone.features)


def test_features_are_found_in_the_one_derivative_below(root):
    save_dataset(root / "derivatives/xcp_d")
    (root / "derivatives/xcp_d/dataset_description.json").write_text("{}")
    (root / "derivatives/xcp_d/participants.tsv").rename(root / "participants.tsv")
    assert list(load(root).people.reason) == [""] * 4


def test_a_wrong_folder_says_what_was_found(root):
    func_file(root, "sub-01_task-rest", "bold.nii.gz").touch()
    with pytest.raises(InputError, match=r"bold\.nii\.gz.*participant level first") as error:
        load(root)
    assert error.value.exit_code == ExitCode.MISSING_INPUT
