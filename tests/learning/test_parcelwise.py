"""The estimator: what it must learn, what it must not, and its scikit-learn face."""

import os
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from benchmarks.training_data import simulated
from benchmarks.training_reference import grid_search, pipeline
from bids_app import InputError, ParcelwiseSVC, nested_cv
from bids_app.learning.folds import plan_folds
from bids_app.learning.parcels import parcel_edges
from bids_app.learning.runner import Runner
from tests.splits import split_of

N_PARCELS, N_EDGES = 12, 66
RUNNER = Runner(1)


def study(n=120, seed=0):
    """Return triangles, labels and ages, with an effect in the edges of parcel 3."""
    random = np.random.default_rng(seed)
    y, ages = random.permutation(n) < n // 2, random.uniform(20, 70, n)
    X = random.normal(size=(n, N_EDGES)) + np.outer(ages, random.normal(size=N_EDGES)) / 50
    X[:, parcel_edges(3, N_EDGES)] += 0.7 * y[:, None]
    return (X / 10).astype(np.float32), y, ages


def training_set(y, ages, rows=None, repeats=1):
    rows = np.arange(len(y)) if rows is None else rows
    plan = plan_folds(y[rows], None, folds=4, repeats=repeats, inner_folds=5, seed=0)
    return split_of(rows, y[rows], ages[rows, None], plan)


def assert_same_arrays(first, second):
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)


def test_the_planted_parcel_wins_and_shuffled_labels_give_chance():
    X, y, ages = study(200)
    scores = nested_cv(ParcelwiseSVC(), X, y, ages, folds=5, repeats=1).mean(axis=1)
    assert scores.argmax() == 3 and scores[3] > 0.8
    random = np.random.default_rng(1)
    shuffled = [
        nested_cv(ParcelwiseSVC(), X, random.permutation(y), ages, folds=5, repeats=1)
        for _ in range(6)
    ]
    assert np.mean(shuffled) == pytest.approx(0.5, abs=0.02)


def test_an_effect_carried_only_by_age_vanishes():
    random = np.random.default_rng(0)
    y = np.arange(300) % 2 == 0
    ages = random.normal(40 + 15 * y, 8)
    X = random.normal(size=(300, N_EDGES)) + np.outer(ages, random.normal(size=N_EDGES)) / 10
    X /= abs(X).max()
    assert nested_cv(ParcelwiseSVC(), X, y, folds=5, repeats=1).mean() > 0.75
    cleaned = nested_cv(ParcelwiseSVC(), X, y, ages, folds=5, repeats=1).mean()
    assert cleaned == pytest.approx(0.5, abs=0.04)


def test_rows_outside_the_training_set_change_nothing():
    X, y, ages = study()
    X[0, :5] = np.nan
    training = training_set(y, ages, rows=np.arange(0, 120, 2))
    first, second, changed = ParcelwiseSVC(), ParcelwiseSVC(), X.copy()
    changed[1::2] = 100
    outcomes = first.train(X, training, RUNNER), second.train(changed, training, RUNNER)
    assert_same_arrays(*map(vars, outcomes))
    assert_same_arrays(first.to_arrays(), second.to_arrays())


def test_an_outer_fold_does_not_reach_its_own_model():
    X, y, ages = study()
    training = training_set(y, ages)
    held = training.folds.outer[0] == 2
    before = ParcelwiseSVC().train(X, training, RUNNER)
    flipped = ParcelwiseSVC().train(X, replace(training, labels=y ^ held), RUNNER)
    np.testing.assert_array_equal(before.outputs[..., held], flipped.outputs[..., held])
    assert (before.outputs[..., ~held] != flipped.outputs[..., ~held]).any()

    # Features move the common centre, and with it the rounding: only the tolerance may show.
    moved, kept = np.array_split(np.flatnonzero(held), 2)
    model = ParcelwiseSVC(grid={"kernel": "rbf", "gamma": 1, "C": 1})
    before = model.train(X, training, RUNNER)
    X[moved] += 3
    training.confounds[moved] = 500
    after = model.train(X, training, RUNNER)
    np.testing.assert_allclose(before.outputs[..., kept], after.outputs[..., kept], atol=3e-3)


def test_results_do_not_depend_on_workers_or_other_parcels():
    X, y, ages = study()
    one, many = (ParcelwiseSVC(n_jobs=n_jobs).fit(X, y, ages) for n_jobs in (1, 3))
    assert_same_arrays(one.to_arrays(), many.to_arrays())
    some = ParcelwiseSVC(parcels=[7, 2]).fit(X, y, ages).decision_function(X, ages)
    np.testing.assert_allclose(some, one.decision_function(X, ages)[:, [7, 2]], atol=1e-6)


def test_a_person_is_decided_alone():
    X, y, ages = study(230)
    X[150:, 4] = np.nan
    model = ParcelwiseSVC().fit(X[:120], y[:120], ages[:120])
    assert {choice.kernel for choice in model.hyperparameters_} == {"linear", "rbf"}
    together = model.decision_function(X, ages)
    for rows in ([229], [5, 200, 17], list(range(229, 20, -1))):
        np.testing.assert_array_equal(model.decision_function(X[rows], ages[rows]), together[rows])


@pytest.mark.parametrize("extrapolate", [False, True])
@pytest.mark.parametrize("choice", [{"kernel": "linear"}, {"kernel": "rbf", "gamma": 0.5}])
def test_new_people_with_missing_edges_are_decided_as_by_scikit_learn(choice, extrapolate):
    X, y, ages = study(160)
    X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan
    train, edges = ages < 50, parcel_edges(3, N_EDGES)
    model = ParcelwiseSVC([3], grid=choice | {"C": 5}, extrapolate_confounds=extrapolate)
    found = model.fit(X[train], y[train], ages[train]).decision_function(X, ages)[:, 0]
    filled = np.where(np.isnan(X), np.nanmean(X[train], axis=0), X)
    with_ages, reference = np.column_stack([filled[:, edges], ages]), pipeline(1, extrapolate)
    reference["svm"].set_params(C=5, tol=1e-6, **choice)
    expected = reference.fit(with_ages[train], y[train]).decision_function(with_ages)
    np.testing.assert_allclose(found, expected, atol=0.01)


@pytest.mark.parametrize("value", [np.nan, 0.3])
def test_a_parcel_without_information_scores_one_half(value):
    X, y, ages = study(61)
    empty = X.copy()
    empty[:, parcel_edges(0, N_EDGES)] = value
    scores = nested_cv(ParcelwiseSVC([0, 3]), empty, y, ages, folds=3, repeats=1)
    assert (scores[0] == 0.5).all() and scores[1].mean() > 0.6
    model = ParcelwiseSVC().fit(empty, y, ages)
    decisions = model.decision_function(X, ages)
    assert np.isfinite(decisions).all() and np.ptp(decisions[:, 0]) == 0


def test_permutation_scores_are_those_of_separate_searches():
    X, y, ages = study(80)
    training, random = training_set(y, ages, repeats=0), np.random.default_rng(0)
    labels = np.tile(y, (131, 1))
    for fold in range(5):
        members = training.folds.final == fold
        labels[1:, members] = random.permuted(labels[1:, members], axis=1)
    scores = ParcelwiseSVC([0, 3]).permutation_scores(X, training, labels, RUNNER)
    assert scores.shape == (2, 131) and scores[1].argmax() == 0
    with_ages = np.column_stack([X[:, parcel_edges(3, N_EDGES)], ages])
    for row in (0, 1, 130):
        search = grid_search(pipeline(), training.folds.final).fit(with_ages, labels[row])
        assert scores[1, row] == pytest.approx(search.cv_results_["mean_test_score"].max())


def test_plain_arrays_restore_the_model_exactly(tmp_path):
    X, y, ages = study()
    names = np.where(y, "male", "female").astype(object)
    model = ParcelwiseSVC(extrapolate_confounds=True).fit(X, names, ages)
    np.savez(tmp_path / "model.npz", **model.to_arrays())
    with np.load(tmp_path / "model.npz", allow_pickle=False) as arrays:
        restored = ParcelwiseSVC.from_arrays(dict(arrays))
    for method in ("decision_function", "predict"):
        found, expected = (getattr(each, method)(X, 2 * ages) for each in (restored, model))
        np.testing.assert_array_equal(found, expected)
    assert restored.hyperparameters_ == model.hyperparameters_


def test_edges_are_stored_once_and_only_for_rbf_parcels():
    X, y, ages = study()
    linear = ParcelwiseSVC(grid={"kernel": "linear", "C": 1}).fit(X, y, ages).to_arrays()
    assert linear["support"].size == linear["coefficients"].size == 0
    rbf = ParcelwiseSVC([0, 1], grid={"kernel": "rbf", "C": 1, "gamma": 1}).fit(X, y, ages)
    assert rbf.to_arrays()["support"].shape[1] == 2 * (N_PARCELS - 1) - 1


def test_squares_triangles_and_memory_maps_are_the_same_input(tmp_path):
    X, y, ages = study()
    squares, (first, second) = np.ones((120, N_PARCELS, N_PARCELS)), np.triu_indices(N_PARCELS, 1)
    squares[:, first, second] = squares[:, second, first] = X
    np.save(tmp_path / "X.npy", X)
    expected = ParcelwiseSVC().fit(X, y, ages).decision_function(X, ages)
    for data in (squares, list(squares), np.load(tmp_path / "X.npy", mmap_mode="r")):
        model = ParcelwiseSVC().fit(data, pd.Series(y), pd.DataFrame({"age": ages}))
        np.testing.assert_array_equal(model.decision_function(data, ages), expected)
    np.testing.assert_array_equal(X[:, parcel_edges(5, N_EDGES)], np.delete(squares[:, 5], 5, 1))


def test_scikit_learn_conventions():
    X, y, _ = study()
    model, codes = ParcelwiseSVC(parcels=[3], inner_folds=3), np.where(y, 2, 1)
    nested_cv(model, X, codes, folds=2, repeats=1)
    with pytest.raises(NotFittedError):
        model.predict(X)
    assert model.fit(X, codes) is model and model.classes_.tolist() == [1, 2]
    assert model.score(X, codes) == pytest.approx((model.predict(X)[:, 0] == codes).mean())
    assert model.score(X[y], codes[y]) == pytest.approx((model.predict(X[y]) == 2).mean())
    assert clone(model).get_params() == model.get_params()
    with pytest.raises(InputError, match="0 confounds a person, got 1"):
        model.predict(X, np.ones(120))
    with pytest.raises(InputError, match=r"55 features.*expecting 66"):
        model.predict(X[:, :55])
    with pytest.raises(InputError, match="not one of the classes"):
        model.score(X, codes + 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": np.ones((120, 4, 5))}, r"dim 3.*\(people, parcels, parcels\)"),
        ({"X": np.ones((120, 65))}, "not the upper triangle"),
        ({"X": np.full((120, 66), np.inf)}, "infinite value in row 0"),
        ({"X": np.triu(np.ones((120, 5, 5))).transpose(0, 2, 1)}, "not symmetric"),
        ({"y": np.arange(120) % 3}, "two classes, got 3"),
        ({"y": ["f", "m", None] * 40}, "y is missing in row 2"),
        ({"y": [0, 1]}, r"y of shape \(120,\)"),
        ({"confounds": np.full(120, np.nan)}, "confounds are missing"),
        ({"confounds": ["old"] * 120}, "array of numbers"),
        ({"groups": np.zeros(120)}, "only 1 families"),
    ],
)
def test_bad_data_names_the_cause(change, message):
    X, y, _ = study()
    with pytest.raises(InputError, match=message):
        ParcelwiseSVC().fit(**{"X": X, "y": y} | change)


@pytest.mark.parametrize("parcels", [[], [12], [-1], [1, 1], [0.5], ["Vis"], 3])
def test_bad_parcels_are_refused(parcels):
    with pytest.raises(InputError, match="from 0 to 11"):
        ParcelwiseSVC(parcels).fit(*study())


def test_the_memory_estimate_is_a_close_upper_bound():
    parcel = simulated(1500, n_edges=60)
    X, model = parcel.as_connectomes(), ParcelwiseSVC([0], n_jobs=1)
    model.fit(X[:50], parcel.labels[:50])  # the compiler's memory is not the task's
    tracemalloc.start()
    model.fit(X, parcel.labels, parcel.ages)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    training = training_set(parcel.labels, parcel.ages, repeats=0)
    assert peak < sum(model.memory(training, X.shape[1])) < 2 * peak


def test_it_compiles_with_no_cache_folder_and_for_a_plain_cpu(tmp_path):
    X, y, ages = study()
    np.savez(tmp_path / "study.npz", X=X, y=y, confounds=ages)
    script = (
        "import numpy as np, numba.core.caching as caching\n"
        "caching.CacheImpl._locator_classes = []\n"  # what numba finds if nothing is writable
        "from bids_app import ParcelwiseSVC\n"
        "data = np.load('study.npz')\n"
        "model = ParcelwiseSVC(grid=dict(kernel='rbf', C=10, gamma=1)).fit(**data)\n"
        "np.save('found.npy', model.decision_function(data['X'], data['confounds']))\n"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    model = ParcelwiseSVC(grid={"kernel": "rbf", "C": 10, "gamma": 1}).fit(X, y, ages)
    expected = model.decision_function(X, ages)
    np.testing.assert_allclose(np.load(tmp_path / "found.npy"), expected, atol=5e-3)
