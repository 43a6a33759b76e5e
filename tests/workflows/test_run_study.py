"""`run_study` on arrays, against the command."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import squareform

from bids_app import InputError, Results, run_study
from bids_app.cli.main import run
from bids_app.simulation.connectomes import simulate_connectomes, write_connectomes
from bids_app.simulation.people import Site, simulate_people
from bids_app.simulation.signals import SexEffect

QUICK = {"folds": 3, "repeats": 1, "inner_folds": 2, "sample_column": "site"}
FLAGS = ["--folds", "3", "--repeats", "1", "--inner-folds", "2", "--sample-column", "site"]


@pytest.fixture(scope="module")
def study():
    people = simulate_people(
        [Site("A", 50, families=True), Site("B", 40), Site("C", 36), Site("X", 30)]
    )
    edges = simulate_connectomes(people, 12, SexEffect(planted=[3], size=5)).round(6)
    people["group"] = np.where(
        people.sex == "male", "men", np.where(people.age > 33, "older", "younger")
    )
    return edges, people


@pytest.mark.parametrize("target", ["sex", "age", "group"])
def test_it_gives_the_commands_tables_and_folder(target, study, tmp_path):
    edges, people = study
    write_connectomes(tmp_path / "dataset", people, edges)
    options = ["--target", target, "--external", "X", "--permutations", "9", *FLAGS]
    run([str(tmp_path / "dataset"), str(tmp_path / "out"), "group", *options])
    theirs, ours = tmp_path / "out/group/main", tmp_path / "saved"
    order = np.random.default_rng(0).permutation(len(people))
    results = run_study(
        edges[order], people.iloc[order], target=target, external="X", permutations=9, **QUICK
    )
    results.save(ours)
    for pattern in ("*", "models/*"):
        assert {p.name for p in ours.glob(pattern)} == {p.name for p in theirs.glob(pattern)}
    loaded, expected = Results.load(ours), Results.load(theirs)
    for name, table in loaded.tables.items():
        named = ["parcel", "network"]  # arrays have no names
        pd.testing.assert_frame_equal(
            *(t.drop(columns=named, errors="ignore") for t in (table, expected.tables[name]))
        )
        assert table.shape == results.tables[name].shape
    assert loaded.models.keys() == results.models.keys()
    unseen = results.scores.query("train == 'all'")
    assert len(unseen) and (unseen.score > results.target.chance).all()


@pytest.mark.parametrize("target", ["sex", "age", "group"])
def test_a_saved_model_predicts_arrays_as_it_did_in_its_study(target, study, tmp_path):
    edges, people = study
    results = run_study(edges, people, target=target, external="X", models=["whole-brain"], **QUICK)
    results.save(tmp_path / "main")
    new = (people.site == "X").to_numpy()
    applied = run_study(
        edges[new], people[new], apply=tmp_path / "main/models/model-whole-brain_train-all.npz"
    )
    applied.save(tmp_path / "applied")
    expected = results.tables["predictions"].query("train == 'all'")
    assert applied.tables["predictions"].predicted.tolist() == expected.predicted.tolist()
    assert applied.scores.score.item() == results.scores.query("train == 'all'").score.item()


def test_every_form_of_the_arrays_gives_one_answer_and_nothing_is_written(
    study, tmp_path, monkeypatch
):
    edges, people = study
    squares = np.array([squareform(row) + np.eye(12) for row in edges])
    np.save(tmp_path / "edges.npy", edges)
    np.save(tmp_path / "squares.npy", squares)
    monkeypatch.chdir(tmp_path)
    options = QUICK | {"models": ["whole-brain"], "confounds": [], "match": []}
    expected = run_study(edges, people, **options).tables["predictions"]
    for features in (squares, *(np.load(path, mmap_mode="r") for path in tmp_path.iterdir())):
        found = run_study(features, people.set_index("participant_id"), **options)
        pd.testing.assert_frame_equal(found.tables["predictions"], expected)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_table_never_gives_away_the_target_or_a_confound(study, tmp_path):
    people = study[1].assign(iq=lambda p: np.random.default_rng(0).normal(100, 15, len(p)))
    volumes = pd.DataFrame(np.random.default_rng(1).normal(5000, 300, (len(people), 6))).add_prefix(
        "v"
    )
    results = run_study(volumes.join(people), people, target="iq", **QUICK)
    assert set(results.space.columns) == {"twin", *volumes}
    assert not results.scores.above_chance.any()
    results.save(tmp_path / "main")
    model = tmp_path / "main/models/model-whole-brain_train-all.npz"
    first, second = (
        run_study(table, people, apply=model)
        for table in (volumes.join(people), people.join(volumes.iloc[:, ::-1]))
    )
    pd.testing.assert_frame_equal(first.tables["predictions"], second.tables["predictions"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, p: (X[1:], p, {}), "155 rows and `people` has 156"),
        (lambda X, p: (X[:, 1:], p, {}), "go in a DataFrame"),
        (lambda X, p: (3 * X, p, {}), "does not hold correlations"),
        (lambda X, p: (X, p.to_numpy(), {}), "must be a DataFrame"),
        (lambda X, p: (X, p.assign(participant_id="a"), {}), "has 'a' twice"),
        (lambda X, p: (pd.DataFrame(X)[::-1], p, {}), "different orders"),
        (lambda X, p: (X, p, {"confound": ["age"]}), "Did you mean confounds"),
        (lambda X, p: (X, p, {"task": "rest"}), "about folders"),
        (lambda X, p: (X, p, {"folds": 1}), "folds: expected a whole number from 2"),
        (lambda X, p: (X, p, {"target": "iq"}), "no column 'iq'.*`target`"),
        (lambda X, p: (X, p, {"models": {"forest": None}}), "has no 'forest'"),
        (lambda X, p: (X, p, {"models": ["parcelwise"], "target": "age"}), "two classes"),
    ],
)
def test_bad_input_names_the_cause(change, message, study):
    features, people, options = change(*study)
    with pytest.raises(InputError, match=message):
        run_study(features, people, **options)


def test_results_of_0_1_0_open(study, tmp_path):
    results = run_study(*study, models=["parcelwise"], skip_reports=True, **QUICK)
    results.save(tmp_path)
    for name in ("generalization", "confounds", "learning_curve", "subgroups"):
        (tmp_path / f"{name}.tsv").unlink()
    summary = pd.read_table(tmp_path / "summary.tsv")
    added = ["metric", "score", "p_beyond_confounds", "above_chance", "weight"]
    summary.drop(columns=added).to_csv(
        tmp_path / "summary.tsv", sep="\t", index=False, na_rep="n/a"
    )
    record = json.loads((tmp_path / "settings.json").read_text())
    del record["target_type"], record["methods"], record["warnings"]
    (tmp_path / "settings.json").write_text(json.dumps(record))
    loaded = Results.load(tmp_path)
    np.testing.assert_array_equal(loaded.scores.score, summary.top10_accuracy)
    assert loaded.headlines.train.item() == "compound" and loaded.tables["generalization"].empty


@pytest.mark.parametrize("name", ["AGE_AT_SCAN", "months_lived"])
def test_age_under_another_name_is_not_its_own_confound(name, study):
    edges, people = study
    options = QUICK | {"models": ["whole-brain"]}
    expected = run_study(edges, people, target="age", **options).headlines.iloc[0]
    people = people.assign(**{name: people.age * (12 if name == "months_lived" else 1)})
    people = people.drop(columns="age") if name == "AGE_AT_SCAN" else people
    results = run_study(edges, people, target=name, **options)
    found = results.headlines.iloc[0]
    assert found.score == pytest.approx(expected.score, abs=1e-4) and found.score > 0.1
    assert "age" not in {*results.tables["confounds"].confound, *results.baselines.baseline}
    with pytest.raises(InputError, match="age is the target"):
        run_study(edges, people, target=name, confounds=["age"], **options)


@pytest.mark.parametrize(
    "respell",
    [
        lambda ids: "sub-" + ids.astype(str),
        lambda ids: ids.astype(float),
        lambda ids: ids.where(ids != 1000, 7),
    ],
)
@pytest.mark.parametrize("as_column", [False, True])
def test_ids_in_another_order_are_noticed_however_they_are_spelt(respell, as_column):
    random, ids = np.random.default_rng(0), pd.Index(range(1000, 1040), name="subject")
    people = pd.DataFrame({"subject": ids, "sex": ["F", "M"] * 20, "age": 30})
    table = pd.DataFrame(random.normal(size=(40, 3)), respell(ids), ["a", "b", "c"])
    table = table.reset_index() if as_column else table
    options = {"id_column": "subject", "folds": 2, "repeats": 1, "confounds": []}
    assert len(run_study(table, people, **options).scores)
    with pytest.raises(InputError, match="different orders"):
        run_study(table[::-1], people, **options)


@pytest.mark.parametrize("reset", [False, True])
def test_a_filtered_table_with_numbered_ids_is_in_order(reset):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["a", "b", "c"])
    table = table.assign(participant_id=range(1, 61), sex=["F", "M"] * 30).query("a > -1")
    people = table[["participant_id", "sex"]]
    people = people.reset_index(drop=True) if reset else people
    results = run_study(table[["b", "c"]], people, folds=2, repeats=1, confounds=[], match=[])
    assert results.headlines.n.item() == len(table)


def test_a_model_of_sex_by_its_codes_predicts_but_is_not_scored_elsewhere(study, tmp_path):
    edges, people = study
    coded = people.assign(sex=people.sex.map({"female": 1, "male": 2}))
    options = QUICK | {"target": "sex", "models": ["whole-brain"]}
    by_code, by_name = run_study(edges, coded, **options), run_study(edges, people, **options)
    assert by_code.headlines.score.item() == by_name.headlines.score.item()
    by_code.save(tmp_path / "main")
    model = tmp_path / "main/models/model-whole-brain_train-all.npz"
    for table in (people, coded):
        applied = run_study(edges, table, apply=model)
        assert applied.headlines.empty and "not scored" in applied.record["warnings"][0]
        predicted = applied.tables["predictions"].predicted
        assert (predicted == coded.sex.astype(str)).mean() > 0.8


def test_a_sample_that_matching_made_too_small_is_not_said_to_be_that_small(study):
    edges, people = study
    women = people.index[(people.site == "X") & (people.sex == "female")]
    people = people.assign(sex=people.sex.mask(people.index.isin(women[2:]), "male"))
    notes = run_study(edges, people, models=["whole-brain"], **QUICK).record["notes"]
    (note,) = (note for note in notes if "trained on X alone" in note)
    assert note.endswith("and it has 2 after matching.")
