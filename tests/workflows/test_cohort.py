"""Who enters a study, in which sample and family, and with which values."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from bids_app.errors import ExitCode, InputError
from bids_app.formats.feature_space import FeatureSpace
from bids_app.formats.gray_matter_maps import GRID_SHAPE, map_path, write_map
from bids_app.learning.saving import ModelDescription
from tests.cohort_files import (
    PARCELS,
    UPPER,
    connectome,
    edges,
    load,
    save_columns,
    save_dataset,
    save_matrix,
    save_people,
)

SPACE = FeatureSpace(kind="connectome", name="Toy", parcels=tuple(PARCELS))
MODEL = ModelDescription(SPACE, "all", "sex", ("female", "male"))


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


def with_other(root, **columns):
    return "--datasets", f"other={save_dataset(root.parent / 'other', seed=100, **columns)}"


def link(root, source):
    links = {"DatasetLinks": {"preprocessed": source.as_uri()}}
    (root / "dataset_description.json").write_text(json.dumps(links))


def test_everyone_left_out_has_a_reason(root):
    save_dataset(root, 12)
    save_people(
        root,
        11,
        sex=["F", "F", "n/a", "other", *"FMFMFMF"],
        age=[30, 30, 30, 30, 30, 19, "n/a", 30, 30, 30, 20],
        Group=[*["Control"] * 4, "patient", *["control"] * 6],
        mean_fd=[*[0.1] * 7, 0.6, 0.1, 0.1, 0.5],
    )
    shutil.rmtree(root / "sub-02")
    for person, missing in (("09", 3), ("10", 2)):
        matrix = connectome(int(person))
        matrix[:missing] = matrix[:, :missing] = np.nan
        save_matrix(root, f"sub-{person}_task-rest", matrix)
    options = "--min-age", 20, "--keep", "group=control", "--max-mean-fd", 0.5
    cohort = load(root, *options)
    assert list(cohort.people.reason) == [
        "",
        "no scan",
        "unknown sex",
        "sex is not given as either female or male",
        "group is not control (--keep)",
        "younger than 20 (--min-age)",
        "no value for age (--min-age)",
        "mean FD over 0.5 (--max-mean-fd)",
        "over 10% of parcels missing",
        "",
        "",
        "not in the table",
    ]
    assert cohort.features.shape == (5, 190)
    assert np.isnan(edges(cohort, "sub-10")).sum() == 19 + 18
    assert cohort.failures == []


def test_covariates_are_numbers_or_text(root):
    save_dataset(root, BMI=["20,5", "n/a", "22", "23"], Scanner=["GE", "ge", "Trio", "Trio"])
    cohort = load(root, covariates=["bmi", "scanner", "sample", "Age"])
    assert cohort.covariates.loc[0].tolist() == [20.5, "ge", "data", 21]
    assert cohort.covariates.bmi.dtype == float
    assert list(cohort.people.reason) == ["", "no value for bmi", "", ""]


@pytest.mark.parametrize(
    ("columns", "options", "covariates", "message"),
    [
        ({}, (), ["tiv"], "no values for 'tiv'.*participants.tsv.*--confounds"),
        ({}, (), ["bmi"], "no column 'bmi'"),
        ({}, (), ["sex"], "sex is the target"),
        ({}, ("--max-mean-fd", 1), [], "no values for 'mean_fd'.*--max-mean-fd"),
        ({"age": None, "age_ses-1": 3, "age_ses-2": 4}, (), ["age"], "--age-column"),
        ({"tiv": [1400, 1500, 1.4e6, 1.5e6]}, (), ["tiv"], "not in one unit"),
        ({}, ("--keep", "sex=x"), [], "Nobody.*'F', 'M'"),
        ({}, ("--min-age", 90), [], r"Everyone.*younger than 90 \(--min-age\): 4"),
        ({}, ("--sample-column", "site"), [], "no column 'site'"),
        ({}, ("--external", "Oulu"), [], "The samples are data"),
        ({"participant_id": list("wxyz")}, (), [], "Nobody.*--id-column"),
        ({"kin": "n/a"}, ("--family-column", "kin"), [], "'kin'.*is empty"),
        ({"group": list("1231")}, ("--target", "group"), [], "'1', '2', '3'.*--target-type"),
    ],
)
def test_what_cannot_work_names_the_remedy(root, columns, options, covariates, message):
    with pytest.raises(InputError, match=message):
        load(save_dataset(root, **columns), *options, covariates=covariates)


def test_an_external_sample_needs_no_matching_column(root):
    options = *with_other(root), "--match", "bmi", "--confounds", "age", "--external", "other"
    cohort = load(save_dataset(root, bmi=22), *options, covariates=["age", "bmi"])
    assert set(cohort.people.reason) == {""}


def test_any_two_valued_column_can_be_the_target(root):
    save_dataset(root, group=["Patient", "control", "patient", "sibling"])
    cohort = load(root, "--target", "group", "--keep", "group=patient", "Group=control")
    assert cohort.target.classes == ("control", "patient")
    assert list(cohort.people.label.fillna("")) == ["patient", "control", "patient", ""]
    assert list(cohort.people.sex) == ["female", "male"] * 2


def test_gender_is_said_to_stand_in(root):
    cohort = load(save_dataset(root, sex=None, Gender=list("WMWM")))
    assert cohort.datasets[0]["gender_used"]
    assert list(cohort.people.label) == list(cohort.people.sex) == ["female", "male"] * 2


def test_applying_a_model_needs_no_labels_or_table(root):
    save_dataset(root, sex=["F", "n/a", "M", "x"])
    assert set(load(root, model=MODEL).people.reason) == {""}
    (root / "participants.tsv").unlink()
    cohort = load(root, covariates=[], model=MODEL)
    assert list(cohort.people.row) == [0, 1, 2, 3]
    assert cohort.people.label.isna().all()
    with pytest.raises(InputError, match=r"no values for 'age'.*--phenotypes"):
        load(root, model=MODEL)
    with pytest.raises(InputError, match="--phenotypes") as error:
        load(root)
    assert error.value.exit_code == ExitCode.MISSING_INPUT


def test_the_order_of_rows_and_lost_zeros_change_nothing(root):
    first = load(save_dataset(root))
    save_people(root, participant_id=[4, 3, 2, 1], sex=list("MFMF"), age=[24, 23, 22, 21])
    pd.testing.assert_frame_equal(load(root).people, first.people)


def test_the_table_is_found_in_the_raw_root_of_the_source(root, tmp_path):
    source = tmp_path / "raw data/derivatives/fmriprep"
    source.mkdir(parents=True)
    features = save_dataset(root / "derivatives/features")
    (features / "participants.tsv").rename(tmp_path / "raw data/participants.tsv")
    save_people(root, age=99)  # another dataset's, in whose derivatives the features happen to lie
    link(features, source)
    assert list(load(source, output=features).people.age) == [21, 22, 23, 24]


def test_a_sidecar_that_is_not_json_is_invalid_bids(root):
    (save_dataset(root) / "participants.json").write_text("{")
    with pytest.raises(InputError, match=r"participants\.json is not valid JSON") as error:
        load(root)
    assert error.value.exit_code == ExitCode.INVALID_BIDS


def test_two_datasets_that_link_to_one_table_are_refused(root, tmp_path):
    options = with_other(root)
    (tmp_path / "other/participants.tsv").unlink()
    link(tmp_path / "other", save_dataset(root))
    for own_table in ([], ["--phenotypes", save_people(tmp_path / "elsewhere")]):
        with pytest.raises(InputError, match="both lead to"):
            load(root, *options, *own_table)


@pytest.mark.parametrize("form", ["rows", "sessions", "columns"])
def test_visits_at_different_ages_are_not_mixed(root, form):
    save_matrix(root, "sub-01_ses-01_task-rest", connectome(1))
    save_matrix(root, "sub-01_ses-02_task-rest", connectome(2))
    if form == "rows":
        save_people(root, 2, participant_id=["01", "01"], ses=[1, 2], sex="F", age=[20, 25])
    elif form == "columns":
        save_people(root, 1, age=20, age_ses02=25)
    else:
        save_people(root, 1, age=20)
        ages = {"session_id": ["ses-01", "ses-02"], "age": [20, 25]}
        save_columns(root / "sub-01/sub-01_sessions.tsv", ages)
    with pytest.raises(InputError, match=r"different ages.*--session-label"):
        load(root)
    cohort = load(root, "--session-label", "02")
    assert cohort.people.age[0] == 25
    np.testing.assert_allclose(edges(cohort, "sub-01"), connectome(2)[UPPER], atol=1e-6)
    assert load(root, "--session-label", "01", "02").people.age[0] == 22.5


def test_an_empty_session_column_leaves_the_ages(root):
    assert list(load(save_dataset(root, age_ses02="n/a")).people.age) == [21, 22, 23, 24]


def test_samples_with_our_own_names_are_renamed(root):
    sites = ["cv", "Compound 2", "../x", "=1+1", "Ulm", "ULM", "Ulm", "n/a"]
    cohort = load(save_dataset(root, 8, site=sites), "--sample-column", "Site", "--external", "cv")
    renamed = ["sample-cv", "sample-Compound 2", "../x", "=1+1", "Ulm", "Ulm", "Ulm"]
    assert list(cohort.people["sample"][:7]) == renamed
    assert cohort.people.reason[7] == "no value for Site (--sample-column)"
    assert cohort.external == ("sample-cv",)
    assert any("sample-cv" in note for note in cohort.notes)


def test_equal_site_codes_of_two_datasets_are_different_samples(root):
    options = *with_other(root, site=[1, 1, 3, 3]), "--sample-column", "site"
    cohort = load(save_dataset(root, site=[1, 1, 2, 2]), *options, "--external", "other")
    assert set(cohort.people["sample"]) == {"data-1", "2", "other-1", "3"}
    assert cohort.external == ("3", "other-1")


def test_ids_and_families_hold_within_a_dataset_unless_scans_are_equal(root, tmp_path):
    families = {"family_id": ["a", "a", "n/a", "n/a"]}
    options = with_other(root, **families)
    cohort = load(save_dataset(root, **families), *options)
    assert list(cohort.people.family) == [0, 0, 1, 2, 3, 3, 4, 5]
    assert cohort.duplicates.empty
    save_matrix(tmp_path / "other", "sub-02_task-rest", connectome(3))
    cohort = load(root, *options)
    assert list(cohort.people.family) == [0, 0, 1, 2, 1, 1, 3, 4]
    assert cohort.duplicates[["first", "second"]].to_numpy().tolist() == [[2, 5]]
    assert any("labels differ" in note for note in cohort.notes)


def test_hcp_needs_a_word_on_families(root):
    for seed, person in enumerate((100206, 100307)):
        save_matrix(root, f"sub-{person}_task-rest_dir-LR_run-1", connectome(seed))
    save_people(root, 2, participant_id=[100206, 100307], Mother_ID=[7, 7])
    with pytest.raises(InputError, match="--family-column none"):
        load(root)
    assert load(root, "--family-column", "none").people.family.nunique() == 2
    assert load(root, "--family-column", "Mother_ID").people.family.nunique() == 1


def test_gray_matter_takes_tiv_from_its_files_and_then_the_table(root):
    save_people(root, 3, tiv=[1, 1500, 1600])
    for person, (seed, tiv) in enumerate([(1, 1400), (2, np.nan), (1, np.nan)], 1):
        values = np.random.default_rng(seed).random(GRID_SHAPE)
        write_map(map_path(root, f"sub-0{person}", "MNI152NLin2009cAsym", "mwp1"), values, tiv, {})
    cohort = load(root, "--features", "gray-matter", covariates=["tiv"])
    assert list(cohort.covariates.tiv) == [1400, 1500, 1600]
    assert list(cohort.people.family) == [0, 1, 0]


def test_fcp_loads_as_it_is_without_duplicates(shared, real_dataset, tmp_path):
    options = "--sample-column", "site", "--external", "NewYork"
    cohort = load(real_dataset("fcp"), *options, output=tmp_path)
    table = pd.read_csv(shared / "data/fcp/participants.tsv", sep="\t")
    rows = cohort.people.set_index("participant_id").row[table.participant_id]
    expected = np.load(shared / "data/fcp/connectomes.npy")
    np.testing.assert_allclose(cohort.features[rows], expected, atol=1e-6)
    assert cohort.people["sample"].nunique() == 6
    assert list(cohort.duplicates.certainty) in ([], ["likely"])


def test_abide_has_two_duplicates_and_four_people_with_constant_parcels(real_dataset, tmp_path):
    cohort = load(real_dataset("abide"), "--sample-column", "site", output=tmp_path)
    ids = cohort.people.participant_id.to_numpy()[cohort.duplicates[["first", "second"]]]
    assert ids.tolist() == [["sub-0050279", "sub-0050286"], ["sub-0050578", "sub-0050602"]]
    assert np.isnan(cohort.features).any(axis=1).sum() == 4
    assert any("constant signal count as missing, in 4 of 177" in note for note in cohort.notes)
    assert cohort.people.mean_fd[0] == pytest.approx(0.1281, abs=1e-4)


@pytest.mark.parametrize("column", ["sex", "Gender"])
def test_codes_of_sex_are_classes_only_where_they_meet_no_others(root, column):
    save_dataset(root, 5)
    table = root / "participants.tsv"
    people = pd.read_csv(table, sep="\t").drop(columns="sex")
    people.assign(**{column: [1, 2, 2, 1, -9999]}).to_csv(table, sep="\t", index=False)
    named = ("--target", column)
    cohort = load(root, *named)
    assert (cohort.target.name, cohort.target.classes) == ("sex", ("1", "2"))
    assert list(cohort.people.label[:4]) == ["1", "2", "2", "1"]
    assert cohort.people.reason[4] == "unknown sex" and cohort.people.sex.isna().all()
    assert any("--sex-coding" in note for note in cohort.notes)

    shutil.copy(table, save_dataset(root.parent / "other", 5, seed=100))
    second = ("--datasets", f"other={root.parent / 'other'}")
    for options, model in [((), None), ((*named, *second), None), (named, MODEL)]:
        with pytest.raises(InputError, match="say which is which with --sex-coding"):
            load(root, *options, model=model)
