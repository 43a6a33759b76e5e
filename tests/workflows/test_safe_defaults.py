"""Under the defaults, a group run loses nothing, leaks nothing and mixes nothing silently."""

import json
import logging

import numpy as np
import pandas as pd
import pytest

from bids_app import InputError, load_model, run_study
from bids_app.cli.main import run
from bids_app.formats.analysis import read_record
from bids_app.formats.tables import read_table
from bids_app.reports.group.charts import _pooled_counts
from bids_app.simulation.connectomes import simulate_connectomes
from bids_app.simulation.people import Site, simulate_people
from tests.cohort_files import (
    PARCELS,
    RELMAT,
    UPPER,
    connectome,
    func_file,
    load,
    save_columns,
    save_dataset,
    save_matrix,
    save_people,
    series,
)

QUICK = ["--folds", 2, "--repeats", 1, "--inner-folds", 2, "--nprocs", 1]
PAIRED_AGES = 20 + np.arange(24) // 2
SERIES = "atlas-Toy_timeseries.tsv"


def group(data, *options, out="out", report=False):
    words = [
        data,
        data.with_name(out),
        "group",
        *QUICK,
        *options,
        *["--skip-reports"] * (not report),
    ]
    run(list(map(str, words)))
    return data.with_name(out) / "group/main"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def model(root):
    save_dataset(root, 24, age=PAIRED_AGES, ill=[1, 2] * 12)

    def train(*options):
        return next(group(root, "--models", "whole-brain", *options).glob("models/*train-all*"))

    return train


def test_another_analysis_moves_the_first_aside_and_a_repeat_does_not(root, caplog):
    caplog.set_level(logging.INFO)
    folder = group(save_dataset(root, 24, age=PAIRED_AGES), "--models", "whole-brain")
    (folder / "notes.txt").touch()
    group(root, "--models", "whole-brain")
    assert [path.name for path in folder.parent.glob("main*")] == ["main"]
    first = {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.[tn]*[vz]")}
    group(root, "--models", "whole-brain", "--seed", 1, "--confounds", "none")
    aside = folder.with_name("main-earlier-1")
    assert {name: (aside / name).read_bytes() for name in first} == first
    assert str(aside) in caplog.text and (folder / "notes.txt").exists()
    assert read_record(aside)["settings"]["seed"] == 0


def test_models_with_training_data_are_saved_only_on_request(root, tmp_path):
    (tmp_path / "rbf.json").write_text('{"kernel": "rbf", "gamma": 1, "C": 1}')
    folder = group(save_dataset(root, 24, age=PAIRED_AGES), "--grid", tmp_path / "rbf.json")
    assert {path.name[:11] for path in folder.rglob("*.npz")} == {"model-whole"}
    assert any(
        "parcelwise" in n and "--save-training-data" in n for n in read_record(folder)["notes"]
    )
    group(root, "--grid", tmp_path / "rbf.json", "--save-training-data")
    assert {path.name[:11] for path in folder.glob("models/*")} == {"model-whole"}
    assert [path.name for path in folder.glob("private/*")] == ["model-parcelwise_train-data.npz"]


def test_a_small_group_is_not_described(root):
    ages = [30] * 24 + [77.25] * 8
    save_dataset(root, 32, site=["A"] * 24 + ["B"] * 8, age=ages, mean_fd=np.array(ages) / 100)
    folder = group(
        root, "--sample-column", "site", "--external", "B", "--models", "whole-brain", report=True
    )
    assert set(read_table(folder, "balance")["sample"]) == {"A"}
    page = (folder / "report.html").read_text()
    assert "30.0 ± 0.0" in page and "77.2 ±" not in page and "0.7725<" not in page


def test_the_age_figure_has_no_step_for_under_five_people():
    heights = _pooled_counts(
        np.array([20, 20, 20, 20, 20, 21, 22, 22, 23, 23, 29]), np.arange(20, 31)
    )
    np.testing.assert_allclose(heights, [5, *[6 / 9] * 9])


@pytest.mark.parametrize(
    ("ending", "sidecar", "cause"),
    [
        (RELMAT.replace("NLin6Asym", "NLin2009cAsym"), {}, "different spaces"),
        (RELMAT.replace("_atlas", "_cohort-2_atlas"), {}, "different spaces"),
        (RELMAT, {"PriorCleaning": "ICA-FIX"}, "cleaned differently"),
        (RELMAT, {"MinimumCoverage": 0.9}, "coverage rules"),
    ],
)
def test_unlike_features_are_refused_in_a_dataset_and_stated_between(root, ending, sidecar, cause):
    usual, other = {"Denoising": "wm-csf", "MinimumCoverage": 0.5}, root.with_name("other")
    for folder in (root, other):
        save_people(folder, 2)
    save_matrix(root, "sub-01_task-rest", connectome(1), **usual)
    save_matrix(other, "sub-01_task-rest", connectome(2), ending=ending, **usual | sidecar)
    (warning,) = load(root, "--datasets", f"other={other}").warnings
    assert "for data; " in warning and "for other" in warning
    save_matrix(root, "sub-02_task-rest", connectome(2), ending=ending, **usual | sidecar)
    with pytest.raises(InputError, match=cause):
        load(root)


@pytest.mark.parametrize("key", ["NuisanceParameters", "nuisance parameters"])
def test_xcpds_strategy_is_found_beside_an_image_with_a_grid(root, key):
    save_dataset(root, 2)
    for person, strategy in (("01", "36P"), ("02", "acompcor")):
        ending = "space-MNI152NLin6Asym_res-2_desc-denoised_bold.json"
        func_file(root, f"sub-{person}_task-rest", ending).write_text(json.dumps({key: strategy}))
    with pytest.raises(InputError, match=r"denoised differently.*acompcor"):
        load(root)


def test_strategies_that_differ_after_a_dot_are_two(root):
    save_people(root, 2)
    for person, desc in (("01", "Scrubbing.2"), ("02", "Scrubbing.5+gsr")):
        save_columns(
            func_file(root, f"sub-{person}_task-rest", f"seg-Toy_desc-{desc}_timeseries.tsv"),
            series(1),
        )
    with pytest.raises(InputError, match=r"Scrubbing\.5\+gsr"):
        load(root)


def as_z(seed, diagonal, gain=1):
    matrix = gain * np.arctanh(connectome(seed) - np.eye(len(PARCELS)))
    np.fill_diagonal(matrix, diagonal)
    return matrix


@pytest.mark.parametrize("diagonal", [np.inf, np.arctanh(0.999999), 18.714974])
def test_fishers_z_is_converted_where_certain_and_never_mixed_with_r(root, diagonal):
    save_people(root, 2)
    save_matrix(root, "sub-01_task-rest", as_z(1, diagonal))
    cohort = load(root)
    np.testing.assert_allclose(cohort.features[0], connectome(1)[UPPER], atol=1e-6)
    assert any("Fisher's z" in note for note in cohort.notes)
    save_matrix(root, "sub-02_task-rest", connectome(2))
    with pytest.raises(InputError, match="sub-01 has Fisher's z"):
        load(root)


@pytest.mark.parametrize("diagonal", [0, np.nan])
def test_one_value_beyond_1_refuses_all_matrices_with_a_blank_diagonal(root, diagonal):
    save_people(root, 2)
    save_matrix(root, "sub-01_task-rest", as_z(1, diagonal))
    save_matrix(root, "sub-02_task-rest", as_z(2, diagonal, gain=3))
    with pytest.raises(InputError, match="look like Fisher's z"):
        load(root)


@pytest.mark.parametrize(
    "save",
    [
        lambda table, path: table.to_csv(path, sep="\t", index_label="Unnamed: 0"),
        lambda table, path: table.set_axis(table.index * 0.72).to_csv(
            path, sep="\t", index_label="s"
        ),
        lambda table, path: table.assign(n=np.delete(np.arange(43), [3, 9, 10])).to_csv(
            path, index=False
        ),
        lambda table, path: table.to_csv(path, sep="\t", header=False, index=False),
        lambda table, path: table.to_csv(path, header=False),
    ],
)
def test_a_counter_is_no_parcel_and_a_header_is_optional(root, save):
    save_people(root, 1)
    save(pd.DataFrame(series(1), columns=PARCELS), func_file(root, "sub-01_task-rest", SERIES))
    np.testing.assert_allclose(load(root).features[0], connectome(1)[UPPER], atol=1e-6)


def test_a_parcel_that_a_sample_lacks_has_no_score(root):
    save_dataset(root, 48, site=["North"] * 24 + ["South"] * 24, age=[30] * 48)
    for number in range(25, 48):  # all of South but one
        matrix = connectome(number)
        matrix[0] = matrix[:, 0] = np.nan
        save_matrix(root, f"sub-{number}_task-rest", matrix)
    folder = group(
        root, "--sample-column", "site", "--models", "parcelwise", "--permutations", 5, report=True
    )
    for name, column in (("accuracy", "balanced_accuracy"), ("significance", "p_fwe")):
        table = read_table(folder, name).query("train in ('North', 'South')")
        lacking = (table.parcel == PARCELS[0]) & (
            (table.train == "South") | (table.test == "South")
        )
        assert list(table[column].isna()) == list(lacking)
    accuracy = read_table(folder, "accuracy").groupby(["train", "test"]).balanced_accuracy.mean()
    summary = read_table(folder, "summary").set_index(["train", "test"])
    np.testing.assert_allclose(summary.mean_accuracy, accuracy[summary.index], rtol=1e-4)
    assert summary.top10_accuracy.notna().all()


def test_applying_a_model_to_another_task_says_so_at_the_top(root, model, caplog):
    path, new = model(), root.with_name("new")
    save_people(new, 12)
    for number in range(1, 13):
        save_matrix(new, f"sub-{number:02}_task-nback", connectome(number + 50))
    page = (group(new, "--apply", path, out="applied", report=True) / "report.html").read_text()
    stated = "differ in task (rest for the model; nback for new)"
    assert stated in caplog.text and stated in page.partition('class="finding"')[0]


def test_training_and_applying_agree_on_the_same_target(root, model):
    path, new = model("--target", "ill"), root.with_name("new")
    save_dataset(new, 12, 50, smoker=[1, 2] * 6, ill=[0, 1] * 6)
    warnings = read_record(group(new, "--apply", path, "--target", "smoker", out="a"))["warnings"]
    assert "ill for the model, smoker for new" in warnings[0] and "without Levels" in warnings[1]
    for options, cause in (
        ([], "as 1 or 2, but there is also 0"),
        (["--target", "sex"], "targets differ"),
    ):
        with pytest.raises(InputError, match=cause):
            group(new, "--apply", path, *options, out="b")
    with pytest.raises(InputError, match="--target-type"):
        load(root, "--datasets", f"new={new}", "--target", "ill")


def test_a_model_of_a_column_named_gender_is_scored_on_sex(root):
    save_dataset(root, 24, age=PAIRED_AGES, sex=None, gender=["F", "M"] * 12)
    path = next(group(root, "--models", "whole-brain", "--target", "gender").glob("models/*"))
    applied = group(save_dataset(root.with_name("new"), 12, 50), "--apply", path, out="applied")
    assert list(read_table(applied, "summary").n) == [12]


def test_an_option_that_would_be_ignored_is_refused(root, model):
    path = model()
    for options in (["--parcels", "A_L"], ["--confounds", "none"], ["--models", "parcelwise"]):
        with pytest.raises(InputError, match=f"{options[0]} cannot change a saved model"):
            group(root, "--apply", path, *options, out="applied")
    with pytest.raises(InputError, match="--models trains none"):
        model("--parcels", "A_L")


def test_too_few_people_names_the_files_that_failed(root):
    save_dataset(root, 8)
    for path in sorted(root.rglob("*relmat.tsv"))[2:]:
        path.write_text("")
    with pytest.raises(InputError, match=r"could not be read.*sub-03.*is empty"):
        group(root)


def test_values_that_print_alike_are_one_sample(root):
    sites = ["New Haven", "new  haven", "New\u00a0Haven", "New Haven\u200b", "7", "7.0"]
    cohort = load(save_dataset(root, 6, site=sites), "--sample-column", "site", "--external", "7.0")
    assert list(cohort.people["sample"]) == ["New Haven"] * 4 + ["7"] * 2
    assert cohort.external == ("7",)


@pytest.mark.parametrize(
    ("column", "is_number"), [("SITE_ID", False), ("scanner", False), ("dose", True)]
)
def test_numeric_site_codes_are_categories(root, column, is_number):
    cohort = load(save_dataset(root, 4, **{column: [1, 2, 3, 999]}), covariates=[column.lower()])
    values = cohort.covariates[column.lower()].dropna().tolist()
    assert values == ([1, 2, 3] if is_number else ["1", "2", "3", "999"])


@pytest.mark.parametrize("unknown", [-9999, -999, 999, -1, "None", "-9999.0"])
def test_a_code_for_unknown_is_no_measurement(root, unknown):
    cohort = load(save_dataset(root, 14, iq=[unknown, *range(90, 129, 3)]), covariates=["iq"])
    assert list(cohort.people.reason) == ["no value for iq"] + [""] * 13
    assert any(f"'{unknown}' is taken to mean unknown" in note for note in cohort.notes)


@pytest.mark.parametrize(
    ("sizes", "withheld"),
    [
        ((40, 40, 40), set()),
        ((40, 40, 2), {"B", "compound-without-B", "compound-without-C"}),
    ],
)
def test_no_sum_of_shared_models_leaves_a_few_people(sizes, withheld, tmp_path):
    people = simulate_people([Site(name, size) for name, size in zip("ABC", sizes, strict=True)])
    options = {"target": "age", "models": ["whole-brain"], "folds": 3, "repeats": 1}
    results = run_study(
        simulate_connectomes(people, 10),
        people,
        sample_column="site",
        save_training_data=True,
        skip_reports=True,
        **options,
    )
    results.save(tmp_path / "main")
    private = {load_model(path).description_.train for path in tmp_path.glob("main/private/*.npz")}
    assert private == withheld
    assert (tmp_path / "main/models/model-whole-brain_train-all.npz").exists()
