"""The ridge models against scikit-learn, refitted from nothing in every fold."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import null_space
from sklearn.linear_model import LinearRegression, Ridge

from bids_app import (
    ParcelwiseRidge,
    ParcelwiseRidgeClassifier,
    WholeBrainRegressor,
    nested_cv,
    run_study,
)
from bids_app.learning.folds import plan_folds
from bids_app.learning.models.whole_brain import WholeBrainBase
from bids_app.learning.parcels import parcel_edges
from bids_app.learning.ridge.tridiagonal import Tridiagonal
from bids_app.learning.runner import Runner
from bids_app.learning.tangent import log_connectomes
from bids_app.targets.choice import recorded_target
from tests.splits import split_of

CLASSES = {"continuous": (), "two": ("a", "b"), "three": ("a", "b", "c")}


def simulate(n, n_features, kind, seed=0):
    random = np.random.default_rng(seed)
    confounds = np.column_stack([random.uniform(20, 80, n), random.random(n) < 0.4])
    trait = random.normal(size=n) + confounds[:, 0] / 40
    X = random.normal(size=(n, n_features)) + np.outer(trait, random.normal(0, 0.4, n_features))
    X += confounds / (30, 1) @ random.normal(size=(2, n_features))
    if classes := CLASSES[kind]:
        trait = np.digitize(trait, np.quantile(trait, (0.35, 0.7)[: len(classes) - 1]))
    return np.tanh(X / 20).astype(np.float32), trait, confounds


def least_gcv(X, Y, Z, lean=0):
    """Return the penalty, and each column's fit in people left out, from explicit hat matrices."""
    keep = null_space(np.column_stack([np.ones(len(Z)), Z]).T)
    gram, rotated = keep.T @ X @ X.T @ keep, keep.T @ Y
    middle, tried = round(2 * np.log10(gram.trace() / len(X))), {}
    for alpha in 10 ** ((middle + np.arange(-4, 6)) / 2):
        maker = alpha * np.linalg.inv(gram + alpha * np.eye(len(gram)))
        tried[alpha] = maker @ rotated / np.diag(maker).mean()
    alpha = min(tried, key=lambda a: a**lean * ((tried[a] ** 2).sum(0) / (rotated**2).sum(0)).sum())
    return alpha, keep @ rotated, keep @ (rotated - tried[alpha])


def oracle(X, y, Z, families, train, test, kind, standardise=False, test_confounds=None, lean=0):
    """The method as docs/models.md states it."""
    X, classes = X.astype(float), np.arange(len(CLASSES[kind]))
    X = X / X[train].std(axis=0) if standardise else X
    Y = (y[:, None] == classes[kind == "two" :]).astype(float) if len(classes) else y[:, None]
    searched = train[np.unique(families[train], return_index=True)[1]]
    alpha, truth, left_out = least_gcv(X[searched], Y[searched], Z[searched], lean)
    cleaning = LinearRegression().fit(Z[train], X[train])
    known = Z[test] if test_confounds is None else test_confounds
    new = X[test] - cleaning.predict(known.clip(Z[train].min(axis=0), Z[train].max(axis=0)))
    ridge = Ridge(alpha).fit(X[train] - cleaning.predict(Z[train]), Y[train])
    fits, share = ridge.predict(new).reshape(len(test), -1), Y[train].mean(axis=0)
    if kind == "continuous":
        return fits[:, 0]
    cross = (truth * left_out).mean(axis=0)
    if kind == "two":
        return (fits - share - (cross / share - cross / (1 - share)) / 2)[:, 0]
    return (fits - share - cross / share / 2) / share


def assert_agree(found, expected, kind):
    """Decision values are log odds, so they differ from the oracle's by a positive factor."""
    factor = 1 if kind == "continuous" else np.vdot(found, expected) / np.vdot(expected, expected)
    assert factor > 0
    np.testing.assert_allclose(found, factor * expected, atol=2e-3 * found.std())


@pytest.mark.parametrize("related", [False, True])
@pytest.mark.parametrize("kind", CLASSES)
@pytest.mark.parametrize(
    ("model", "n_features"),
    [
        ("parcel", 66),
        ("parcel", 4950),
        ("gray-matter", 25),
        ("gray-matter", 300),
        ("table", 25),
        ("table", 120),
    ],
)
def test_every_fold_is_decided_as_by_scikit_learn(model, n_features, kind, related):
    X, y, Z = simulate(90, n_features, kind)
    families, target = np.arange(90) // (1 + related), recorded_target("y", CLASSES[kind])
    labels = y.astype(bool) if kind == "two" else y
    plan = plan_folds(target.strata(labels), families, folds=3, repeats=2, inner_folds=2, seed=0)
    split = split_of(np.arange(90), labels, Z, plan, target, families=families)
    if model == "parcel":
        ours, used = ParcelwiseRidge(parcels=[3]), X[:, parcel_edges(3, n_features)]
    else:
        ours, used = WholeBrainBase.variant(kind != "continuous")(features=model), X
        ours.read(X, fitting=True)
    outputs = ours.train(X, split, Runner()).outputs[0]
    for repeat, fold in np.ndindex(2, 3):
        train, test = (np.flatnonzero((plan.outer[repeat] == fold) == side) for side in (0, 1))
        found = outputs[repeat, test]
        # Of two penalties whose errors tie to four digits, single precision may take either.
        either = [
            oracle(used, y, Z, families, train, test, kind, model == "table", lean=lean)
            for lean in (-2e-4, 2e-4)
        ]
        nearest = max(either, key=lambda one: np.corrcoef(one.ravel(), found.ravel())[0, 1])
        assert_agree(found, nearest, kind)
    everyone = np.arange(90)
    expected = oracle(used, y, Z, families, everyone, everyone, kind, model == "table", 1.2 * Z)
    assert_agree(ours.predict_rows(X, replace(split, confounds=1.2 * Z))[0], expected, kind)


def sites(kind):
    X, y, Z = simulate(120, 190, kind)
    site = np.repeat(list("ABCD"), (40, 30, 30, 20))
    X += (
        np.random.default_rng(0).normal(0, 0.03, (4, 190)).astype(np.float32)[pd.factorize(site)[0]]
    )
    label = np.array(CLASSES[kind])[y] if CLASSES[kind] else y
    return (
        X,
        y,
        pd.DataFrame({"y": label, "age": Z[:, 0], "site": site}, [f"{n:03}" for n in range(120)]),
    )


def left_out(X, people, models):
    options = {"sample_column": "site", "folds": 2, "repeats": 1}
    return run_study(X, people, target="y", models=models, **options)


@pytest.mark.parametrize("kind", CLASSES)
def test_leaving_out_a_sample_is_refitting_without_it_with_the_sample_as_a_confound(kind):
    X, y, people = sites(kind)
    results = left_out(X, people, ["whole-brain"])
    for site in "ABCD":
        train, test = np.flatnonzero(people.site != site), np.flatnonzero(people.site == site)
        marks = pd.get_dummies(people.site).drop(columns=site).to_numpy(float)[:, 1:].copy()
        marks[test] = marks[train].mean(axis=0)
        Z = np.column_stack([people.age, marks])
        expected = oracle(log_connectomes(X), y, Z, np.arange(120), train, test, kind)
        model = results.models["whole-brain", f"compound-without-{site}"]
        decide = model.predict if kind == "continuous" else model.decision_function
        assert_agree(decide(X[test], people.age.iloc[test]), expected, kind)


@pytest.mark.parametrize("name", ["whole-brain", "parcelwise-ridge"])
@pytest.mark.parametrize("kind", CLASSES)
def test_changing_the_left_out_sample_changes_no_model(kind, name):
    X, _, people = sites(kind)
    X[::7, parcel_edges(2, 190)] = np.nan
    before = left_out(X, people, [name]).models[name, "compound-without-B"].to_arrays()
    own = (people.site == "B").to_numpy()
    X[own] *= -0.5
    people.loc[own, ["y", "age"]] = (
        people[own].assign(age=people.age + 30)[["y", "age"]][::-1].to_numpy()
    )
    after = left_out(X, people, [name]).models[name, "compound-without-B"].to_arrays()
    for key in ("means", "weights", "on_terms", "confound_range"):
        np.testing.assert_allclose(after[key], before[key], atol=1e-5 * abs(before[key]).max())


@pytest.mark.parametrize("model", [ParcelwiseRidge(), WholeBrainRegressor()])
def test_a_shuffled_target_gives_an_r_of_zero_and_no_less(model):
    X, y, Z = simulate(60, 66, "continuous")
    shuffled = np.random.default_rng(0).permuted(np.tile(y, (150, 1)), axis=1)
    scores = np.array([nested_cv(model, X, own, Z, folds=5, repeats=1).mean() for own in shuffled])
    assert abs(scores.mean()) < 3 * scores.std() / 150**0.5 < 0.05
    assert nested_cv(model, X, y, Z, folds=5, repeats=1).mean() > 0.5


@pytest.mark.parametrize("kind", CLASSES)
def test_a_permutation_scores_as_a_search_of_its_own(kind):
    X, y, Z = simulate(80, 66, kind)
    target = recorded_target("y", CLASSES[kind])
    labels = np.vstack([y, np.random.default_rng(0).permuted(np.tile(y, (5, 1)), axis=1)])
    plan = plan_folds(target.strata(y), None, folds=0, repeats=0, inner_folds=2, seed=0)
    model = (ParcelwiseRidgeClassifier if CLASSES[kind] else ParcelwiseRidge)([1, 4])
    scores = model.permutation_scores(X, split_of(range(80), y, Z, plan, target), labels, Runner())
    expected = [model.fit(X, own, Z).search_scores_ for own in labels]
    np.testing.assert_allclose(scores.T, expected, atol=1e-4)


@pytest.mark.parametrize("size", [1, 2, 15, 16, 17, 50])
def test_the_tridiagonal_form_solves_as_numpy_does(size):
    random = np.random.default_rng(size)
    half, right = random.normal(size=(size, size // 2 + 1)), random.normal(size=(2, size))
    form, alphas, padding = Tridiagonal(2, 60), np.array([0.1, 10.0]), ((0, 0), (0, 60 - size))
    form.matrices(np.array([size]))[0, :size, :size] = half @ half.T
    form.reduce()
    solutions, *_, traces = form.solve(form.rotate(np.pad(right, padding)[None]), alphas[None])
    for position, alpha in enumerate(alphas):
        inverse = np.linalg.inv(half @ half.T + alpha * np.eye(size))
        found = form.rotate(solutions[..., position], back=True)[0]
        np.testing.assert_allclose(found, np.pad(right @ inverse, padding), atol=2e-3)
        assert traces[0, position] == pytest.approx(inverse.trace(), rel=1e-3)
