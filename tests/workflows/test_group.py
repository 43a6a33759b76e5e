"""The group level, through the command line, on simulated connectomes."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bids_app import InputError, ParcelwiseSVC, load_model, nested_cv
from bids_app.cli.main import run
from bids_app.formats.analysis import read_record
from bids_app.formats.tables import read_table
from bids_app.learning.models import parcelwise
from bids_app.simulation.connectomes import parcel_names, simulate_connectomes, write_connectomes
from bids_app.simulation.people import Site, simulate_people
from bids_app.simulation.signals import SexEffect

PARCELS, PLANTED = 20, [3, 14]
SITES = [Site("A", 80, (20, 40)), Site("B", 60, (30, 70)), Site("C", 50), Site("X", 41)]
QUICK = ["--folds", "4", "--repeats", "2", "--inner-folds", "3", "--skip-reports"]
BY_SITE = ["--sample-column", "site", "--external", "X"]


def group(data, out, *options):
    run([str(data), str(out), "group", *QUICK, *map(str, options)])
    return out / "group" / "main"


def contents(folder, pattern="*.tsv"):
    found = {path.name: path.read_bytes() for path in folder.glob(pattern)}
    assert found
    return found


@pytest.fixture(scope="module")
def simulated():
    people = simulate_people(SITES)
    return people, simulate_connectomes(people, PARCELS, SexEffect(planted=PLANTED, size=5)).round(
        6
    )


@pytest.fixture(scope="module")
def data(simulated, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "study"
    write_connectomes(folder, *simulated)
    return folder


@pytest.fixture(scope="module")
def results(data, tmp_path_factory):
    return group(data, tmp_path_factory.mktemp("out"), *BY_SITE, "--save-training-data")


def test_every_table_has_its_columns_and_a_dictionary(results):
    promised = {
        "participants": "dataset participant_id sample sex age status reason compound",
        "accuracy": "model train test parcel balanced_accuracy auc recall_female recall_male n",
        "hyperparameters": "model train parcel kernel C gamma",
        "summary": "model train test n mean_accuracy mean_auc top10_accuracy top10_optimistic "
        "wmdice top10_dice ci_low ci_high",
        "predictions": "participant_id",
    }
    for name, columns in promised.items():
        assert list(read_table(results, name))[: len(columns.split())] == columns.split()
    for path in results.glob("*.tsv"):
        dictionary = json.loads(path.with_suffix(".json").read_text())
        assert list(dictionary) == list(read_table(results, path.stem))
    assert (results / "models" / "model-whole-brain_train-all.npz").exists()


def test_the_command_line_gives_the_python_apis_answers(simulated, results):
    people, edges = simulated
    roster = read_table(results, "participants")
    trained = ((roster["sample"] == "A") & (roster["status"] == "matched")).to_numpy()
    tested = (roster["sample"] == "X").to_numpy()
    training = edges[trained], people.sex[trained], people.age[trained]
    model = ParcelwiseSVC(inner_folds=3)
    accuracy = read_table(results, "accuracy").query("model == 'parcelwise' and train == 'A'")
    expected = nested_cv(model, *training, folds=4, repeats=2).mean(axis=1)
    assert list(accuracy.query("test == 'cv'").balanced_accuracy) == pytest.approx(expected, 1e-5)
    predicted = model.fit(*training).predict(edges[tested], confounds=people.age[tested])
    recall = (predicted[people.sex[tested] == "male"] == "male").mean(axis=0)
    assert list(accuracy.query("test == 'X'").recall_male) == pytest.approx(recall, 1e-5)


def test_the_summary_and_the_ttests_follow_from_the_accuracies(results):
    maps = read_table(results, "accuracy").query("model == 'parcelwise' and train == 'compound'")
    cv, first, second = (
        maps[maps.test == name].balanced_accuracy.values for name in ("cv", "A", "X")
    )
    top = np.argsort(-cv, kind="stable")[:2]
    assert sorted(top) == PLANTED
    row = read_table(results, "summary").set_index(["model", "train", "test"]).T
    row = row["parcelwise", "compound", "X"]
    assert row.top10_accuracy == pytest.approx(second[top].mean(), abs=1e-5)
    assert row.top10_optimistic == pytest.approx(np.sort(second)[-2:].mean(), abs=1e-5)
    assert 0.5 < row.ci_low < row.top10_accuracy < row.ci_high
    assert row.unseen and row.p < 0.01
    tests = read_table(results, "ttests").query("within == 'compound' and parcels == 'all'")
    test = tests.query("first == 'A' and second == 'X'").iloc[0]
    assert test.t == pytest.approx(stats.ttest_ind(first, second).statistic, abs=1e-3)
    assert test.p_bonferroni == pytest.approx(min(1, 6 * test.p), rel=1e-4)


def test_comparisons_are_on_the_same_people(results):
    predictions = read_table(results, "predictions").query("model == 'whole-brain' and test == 'B'")
    held = predictions[predictions.train == "compound"].participant_id
    rival = predictions[(predictions.train == "A") & predictions.participant_id.isin(held)]
    expected = (rival.predicted == rival.observed).groupby(rival.observed).mean().mean()
    table = read_table(results, "comparisons").query(
        "model == 'whole-brain' and train == 'compound'"
    )
    row = table.query("reference == 'A' and test == 'B'").iloc[0]
    assert (row.n, row.people, row.unseen) == (len(held), "compound-test", False)
    assert row.reference_accuracy == pytest.approx(expected, abs=1e-5)
    assert table.query("reference == 'B' and test == 'B'").empty


def test_workers_and_row_order_change_nothing(simulated, results, tmp_path):
    people, edges = simulated
    order = np.random.default_rng(0).permutation(len(people))
    write_connectomes(tmp_path / "study", people.iloc[order], edges[order])
    again = group(tmp_path / "study", tmp_path / "out", *BY_SITE, "--nprocs", 1)
    assert contents(again) == contents(results)


def test_a_datasets_name_changes_no_score(data, tmp_path):
    options = ["--models", "whole-brain", "--age-caliper", 0.5, "--dataset-name"]
    first, second = (group(data, tmp_path / name, *options, name) for name in ("data", "Leipzig"))
    assert read_table(first, "summary").mean_auc.equals(read_table(second, "summary").mean_auc)


def test_changing_the_test_people_changes_no_model(simulated, results, tmp_path):
    people, edges = simulated
    people, edges = people.copy(), edges.copy()
    external = (people.site == "X").to_numpy()
    held = (read_table(results, "participants")["compound"] == "test").to_numpy()
    edges[external | held] *= np.random.default_rng(0).uniform(0, 1, edges.shape)[external | held]
    people.loc[external, "age"] += 17
    people.loc[external, "sex"] = people.sex[external].sample(frac=1, random_state=0).values
    write_connectomes(tmp_path / "study", people[:-3], edges[:-3])
    changed = group(tmp_path / "study", tmp_path / "out", *BY_SITE, "--save-training-data")
    for pattern in ("*/*train-compound.npz", "*/*train-compound-matched.npz"):
        assert contents(changed, pattern) == contents(results, pattern)
    assert contents(changed, "summary.tsv") != contents(results, "summary.tsv")


def test_a_rerun_trains_only_what_changed(simulated, tmp_path, monkeypatch):
    people, edges = simulated
    trained, original = [], parcelwise.train_parcel

    def train_parcel(training, *rest):
        trained.append(len(training))
        return original(training, *rest)

    def rerun(*options, out="out"):
        trained.clear()
        options = [*BY_SITE, "--models", "parcelwise", "--match", "none", *options]
        return contents(group(tmp_path / "study", tmp_path / out, *options))

    monkeypatch.setattr(parcelwise, "train_parcel", train_parcel)
    names = parcel_names(PARCELS)
    write_connectomes(tmp_path / "study", people, edges)
    rerun("--parcels", names[0])
    first = rerun("--parcels", *names[:2])
    assert len(trained) == 5  # one more parcel for each training set
    next((tmp_path / "out").glob("work/fits/*/*.npz")).write_bytes(b"PK\3\4cut")
    assert (rerun("--parcels", *names[:2]), len(trained)) == (first, 1)
    write_connectomes(tmp_path / "study", people, np.vstack([edges[:1] / 2, edges[1:]]))
    changed = rerun("--parcels", *names[:2])
    assert 80 in trained and 60 not in trained
    assert changed == rerun("--parcels", *names[:2], out="fresh")
    rerun("--parcels", *names[:2], "--extrapolate-confounds")
    assert len(trained) == 10


def test_a_killed_run_resumes_to_the_same_tables(data, results, tmp_path):
    command = [sys.executable, "-m", "bids_app", data, tmp_path, "group", *QUICK, *BY_SITE]
    with subprocess.Popen(command) as process:
        while len(done := list(tmp_path.glob("work/fits/*/t*.npz"))) < 10:
            assert process.poll() is None
            time.sleep(0.005)
        process.send_signal(signal.SIGKILL)
    assert not (tmp_path / "group" / "main").exists()
    before = [path.stat().st_mtime_ns for path in done]
    assert contents(group(data, tmp_path, *BY_SITE)) == contents(results)
    assert [path.stat().st_mtime_ns for path in done] == before
    assert not [*tmp_path.rglob(".partial-*"), *tmp_path.rglob("run-*")]


def test_a_dask_cluster_that_loses_a_worker_gives_the_same_tables(data, results, tmp_path):
    distributed = pytest.importorskip("distributed")
    killed = tmp_path / "killed"

    class DieOnce(distributed.WorkerPlugin):
        def setup(self, worker):
            self.worker = worker

        def transition(self, key, start, finish, **kwargs):
            if finish == "executing" and self.worker.state.executed_count > 12:
                try:
                    killed.mkdir()
                except FileExistsError:
                    return
                os.kill(os.getpid(), signal.SIGKILL)

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        with cluster.get_client() as client:  # closed again, as a user's command has no other
            client.register_plugin(DieOnce())
        folder = group(
            data, tmp_path / "out", *BY_SITE, "--dask-scheduler", cluster.scheduler_address
        )
    assert killed.exists()
    assert contents(folder) == contents(results)


def test_refitting_on_permuted_labels_finds_the_planted_parcels(data, tmp_path):
    folder = group(data, tmp_path, "--keep", "site=A", "--permutations", 39)
    table = read_table(folder, "significance").query("model == 'parcelwise' and test == 'cv'")
    assert list(table.p_fwe.iloc[PLANTED]) == [1 / 40] * 2
    assert (table.p_fwe >= table.p).all()
    assert table.p_fwe.max() > 0.5


def test_twins_inflate_accuracy_unless_their_families_are_known(tmp_path):
    rng = np.random.default_rng(0)
    people = simulate_people([Site("A", 240)])
    people = people.assign(family_id=people.index // 2, sex=np.repeat(people.sex[:120].values, 2))
    shared = np.repeat(rng.normal(size=(120, 190)), 2, axis=0)
    write_connectomes(tmp_path / "twins", people, 0.1 * (shared + rng.normal(size=shared.shape)))
    scores = {}
    for column in ("none", "family_id"):
        options = ["--family-column", column, "--match", "none", "--models", "parcelwise"]
        folder = group(tmp_path / "twins", tmp_path / column, *options)
        scores[column] = read_table(folder, "summary").mean_accuracy[0]
    assert scores["none"] > scores["family_id"] + 0.05
    assert scores["family_id"] == pytest.approx(0.5, abs=0.04)


def test_a_baseline_shows_what_motion_predicts_alone(simulated, tmp_path):
    people, edges = simulated
    noise = np.random.default_rng(0).normal(0, 0.03, len(people))
    write_connectomes(
        tmp_path / "study", people.assign(mean_fd=0.2 + 0.1 * (people.sex == "male") + noise), edges
    )
    folder = group(tmp_path / "study", tmp_path / "out", *BY_SITE, "--models", "whole-brain")
    table = read_table(folder, "baselines").query("train == 'compound' and test == 'cv'")
    accuracy = table.set_index("baseline").balanced_accuracy
    assert accuracy["motion"] > 0.9 and accuracy[["age", "sample"]].max() < 0.6
    assert read_table(folder, "balance").query("measure == 'mean_fd'").p.max() < 1e-6
    assert list(read_table(folder, "quality")["sample"]) == list("ABCX")


def test_any_two_valued_target_and_text_confounds(simulated, tmp_path):
    people, edges = simulated
    people = people.assign(hand=people.sex.map({"female": "left", "male": "right"}))
    write_connectomes(tmp_path / "study", people, edges)
    options = ["--target", "hand", "--confounds", "age", "site", "--models", "whole-brain"]
    folder = group(
        tmp_path / "study", tmp_path / "out", *BY_SITE, *options, "--leave-one-sample-out"
    )
    assert "recall_left" in read_table(folder, "accuracy")
    overall = read_table(folder, "comparisons").query("scope == 'overall'").iloc[0]
    assert overall.n == (read_table(folder, "participants").status != "excluded").sum()


def test_external_samples_of_one_class_or_three_people_are_explained(simulated, tmp_path):
    people, edges = simulated
    site = people.site.mask((people.site == "X") & (people.sex == "female"), "women")
    site[people.index[people.site == "C"][:3]] = "three"
    write_connectomes(tmp_path / "study", people.assign(site=site), edges)
    options = ["--sample-column", "site", "--external", "women", "three", "--models", "whole-brain"]
    folder = group(tmp_path / "study", tmp_path / "out", *options)
    notes = " ".join(read_record(folder)["notes"])
    assert "Everyone in women is female" in notes and "three has only 1 labelled male" in notes
    assert "Everyone in X is male" in notes
    women = read_table(folder, "accuracy").query("test == 'women'")
    assert women.recall_female.notna().all() and women.balanced_accuracy.isna().all()


def test_hostile_sample_names_do_no_harm(simulated, tmp_path):
    people, edges = simulated
    names = {"A": "../x", "B": "compound", "C": "=1+1", "X": "cv"}
    write_connectomes(tmp_path / "study", people.assign(site=people.site.map(names)), edges)
    options = ["--sample-column", "site", "--external", "cv", "--models", "whole-brain"]
    folder = group(tmp_path / "study", tmp_path / "out", *options)
    summary = read_table(folder, "summary")
    assert not summary.duplicated(["train", "test"]).any()
    assert {"../x", "=1+1"} < set(summary.train) and summary.test.nunique() == 5
    assert len(list(tmp_path.rglob("model-*"))) == len(list(folder.glob("models/*"))) == 9
    assert "\t=" not in (folder / "summary.tsv").read_text()


def test_a_users_grid_applies_to_the_training_set_it_names(data, tmp_path):
    (tmp_path / "rbf.json").write_text('{"kernel": ["rbf"], "C": [3], "gamma": [0.5]}')
    options = ["--grid", f"compound={tmp_path / 'rbf.json'}", "--parcels", "vis"]
    table = read_table(group(data, tmp_path / "out", *BY_SITE, *options), "hyperparameters")
    assert set(table[table.C == 3].train) == {"compound"}
    assert list(table.query("model == 'parcelwise' and train == 'compound'").C) == [3] * 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--mem-mb", "100"], r"needs about [\d,]+ MB"),
        (["--parcels", "Viss"], "no parcel or network 'Viss'.*Vis"),
        (["--models", "gray-matter"], "needs --features gray-matter"),
        (["--analysis", "../up"], "cannot name a folder"),
        (["--confounds", "none", "age"], "not both"),
        (["--grid", "nowhere.json"], "no such file"),
    ],
)
def test_what_cannot_work_is_refused_before_training(data, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        group(data, tmp_path, *options)
    assert not (tmp_path / "work" / "fits").exists()


class TestApply:
    @pytest.fixture
    def new_people(self, simulated, tmp_path):
        people, edges = simulated
        chosen = (people.site == "X").to_numpy()

        def write(*dropped):
            write_connectomes(
                tmp_path / "X", people[chosen].drop(columns=list(dropped)), edges[chosen]
            )
            return tmp_path / "X"

        return write

    @pytest.mark.parametrize("model", ["parcelwise", "whole-brain"])
    def test_it_repeats_the_external_test(self, results, new_people, tmp_path, model):
        (path,) = results.glob(f"*/model-{model}_train-compound.npz")
        folder = group(new_people(), tmp_path / "out", "--apply", path)
        for name in ("accuracy", "summary"):
            original = read_table(results, name).drop(columns=["unseen", "weight"], errors="ignore")
            original = original.query("model == @model and train == 'compound' and test == 'X'")
            applied = read_table(folder, name)[original.columns]
            pd.testing.assert_frame_equal(
                applied, original.reset_index(drop=True), check_dtype=False
            )

    def test_it_needs_no_labels(self, simulated, results, new_people, tmp_path):
        people, edges = simulated
        path = results / "private" / "model-parcelwise_train-A.npz"
        folder = group(new_people("sex"), tmp_path / "out", "--apply", path)
        expected = load_model(path).predict(edges[-41:], confounds=people.age[-41:])
        assert list(read_table(folder, "predictions").predicted) == list(expected.ravel())
        assert read_table(folder, "summary").empty

    def test_parcels_in_another_order_are_aligned(self, results, new_people, tmp_path):
        path = results / "private" / "model-parcelwise_train-A.npz"
        expected = contents(group(new_people(), tmp_path / "same", "--apply", path))
        for matrix in (tmp_path / "X").rglob("*_relmat.tsv"):
            pd.read_table(matrix, index_col=0).iloc[::-1, ::-1].to_csv(matrix, sep="\t")
        assert contents(group(tmp_path / "X", tmp_path / "turned", "--apply", path)) == expected

    def test_a_missing_confound_is_refused(self, results, new_people, tmp_path):
        path = results / "models" / "model-whole-brain_train-all.npz"
        with pytest.raises(InputError, match=r"train-all\.npz, which needs .*age"):
            group(new_people("age"), tmp_path / "out", "--apply", path)

    def test_another_atlas_is_refused(self, simulated, results, tmp_path):
        people = simulated[0][:8]
        write_connectomes(tmp_path / "other", people, simulate_connectomes(people, 12))
        path = results / "models" / "model-whole-brain_train-all.npz"
        with pytest.raises(InputError, match="20 parcels and Simulated with 12"):
            group(tmp_path / "other", tmp_path / "out", "--apply", path)

    def test_it_never_replaces_the_analysis_that_trained_it(self, data, results):
        path = results / "models" / "model-whole-brain_train-all.npz"
        with pytest.raises(InputError, match="--analysis"):
            group(data, results.parents[1], "--apply", path)
        assert path.exists()
