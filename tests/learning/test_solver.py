"""The solver against its optimality conditions, known answers and LIBSVM."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from benchmarks.training_data import simulated
from benchmarks.training_reference import Clean, pipeline
from bids_app import InputError
from bids_app.learning.svm.grid import Candidate
from bids_app.learning.svm.search import GramSearch


def search_of(features, labels, confounds=None, **options):
    centred = features - features.mean(axis=0)
    return GramSearch(centred @ centred.T, labels, confounds, **options)


def kernel_of(features, gamma):
    if gamma is None:
        return features @ features.T
    return np.exp(-gamma * cdist(features, features, "sqeuclidean"))


@settings(max_examples=200)
@given(
    seed=st.integers(0, 2**31),
    n=st.integers(8, 200),
    n_features=st.integers(1, 40),
    n_confounds=st.integers(0, 3),
    share=st.floats(0.05, 0.95),
    log_costs=st.lists(st.floats(-3, 2), min_size=1, max_size=4),
    gamma=st.sampled_from([None, 1e-4, 0.05, 1, 30]),
    copies=st.booleans(),
)
def test_solutions_meet_the_kkt_conditions(
    seed, n, n_features, n_confounds, share, log_costs, gamma, copies
):
    random = np.random.default_rng(seed)
    labels = np.r_[True, False, random.random(n - 2) < share]
    data = random.normal(size=(n, n_features + n_confounds)) + random.random() * labels[:, None]
    if copies:
        data[-n // 4 :] = data[: len(data[-n // 4 :])]
    choices = [Candidate("rbf" if gamma else "linear", 10**log, gamma) for log in log_costs]
    search = search_of(data[:, :n_features], labels, data[:, n_features:])
    _, solutions, intercepts, _ = search.fit_splits(labels[None], np.ones(n), 1, choices)

    kernel = kernel_of(Clean(n_confounds).fit_transform(data), gamma)
    signs = np.where(labels, 1, -1)
    for choice, coefficients, intercept in zip(choices, solutions, intercepts, strict=True):
        bounds = choice.C * (n / (2 * np.where(labels, labels.sum(), (~labels).sum())))
        alphas, margins = signs * coefficients, signs * (kernel @ coefficients + intercept)
        # The solver's tolerance, and what holding the kernel in float32 can add.
        slack = 1e-3 + 1e-6 * np.linalg.norm(coefficients) * max(1, gamma or 0)
        assert (alphas >= 0).all() and (alphas <= bounds).all()
        assert abs(coefficients.sum()) < 1e-9 * alphas.sum()
        assert (margins[alphas < bounds] > 1 - slack).all()
        assert (margins[alphas > 0] < 1 + slack).all()


def test_two_points_get_the_widest_margin():
    points = np.array([[0.0], [4.0], [3.0]])
    search = search_of(points, np.array([False, True, True]), normalize=False)
    fit = search.fit(Candidate("linear", 100), train=np.array([True, True, False]))
    np.testing.assert_allclose(fit.coefficients, [-1 / 8, 1 / 8, 0], atol=1e-4)
    assert fit.decisions[2] == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("n_positive", range(47, 57))
def test_an_intercept_that_is_not_unique_is_libsvms(n_positive):
    features = np.random.default_rng(0).normal(size=(50 + n_positive, 30))
    labels = np.arange(len(features)) < n_positive
    expected = pipeline(0).set_params(svm__kernel="linear", svm__C=0.01).fit(features, labels)
    fit = search_of(features, labels).fit(Candidate("linear", 0.01))
    assert fit.intercept == pytest.approx(expected["svm"].intercept_[0], abs=2e-3)


@pytest.mark.parametrize("extrapolate", [False, True])
@pytest.mark.parametrize("n_confounds", [0, 1, 3])
def test_every_candidate_decides_as_libsvm(n_confounds, extrapolate):
    parcel = simulated(150, n_edges=40, share=0.45)
    # The third confound is the first in other units, and the oldest people are held out.
    confounds = np.column_stack([parcel.ages, parcel.edges[:, 0] > 0.2, 12 * parcel.ages + 5])
    confounds, train = confounds[:, :n_confounds], parcel.ages < 65
    gammas = (2, 0.03, None, 0.3, 0.7)  # unsorted, and only some ten times another
    choices = [Candidate("rbf" if g else "linear", C, g) for g in gammas for C in (30, 2)]
    search = search_of(parcel.edges, parcel.labels, confounds, extrapolate=extrapolate)
    decisions = search.fit_splits(parcel.labels[None], train, 1, choices)[0][0]

    X = np.column_stack([parcel.edges, confounds])
    for (kernel, C, gamma), found in zip(choices, decisions, strict=True):
        model = pipeline(n_confounds, extrapolate)
        model["svm"].set_params(kernel=kernel, C=C, gamma=gamma or 1, tol=1e-6)
        expected = model.fit(X[train], parcel.labels[train]).decision_function(X[~train])
        np.testing.assert_allclose(found[~train], expected, atol=0.01)


@pytest.mark.parametrize("gamma", [1e-6, 1e-3, 10])
def test_unscaled_features_with_extreme_gammas(gamma):
    parcel = simulated(120, n_edges=200)
    features, train = 8.0 * parcel.edges, np.arange(120) < 91
    fit = search_of(features, parcel.labels, normalize=False).fit(
        Candidate("rbf", 99, gamma), train
    )
    svm = SVC(C=99, gamma=gamma, class_weight="balanced").fit(features[train], parcel.labels[train])
    expected = svm.decision_function(features[~train])
    np.testing.assert_allclose(fit.decisions[~train], expected, atol=0.01)


def test_a_huge_cost_converges_on_inseparable_data():
    parcel, train = simulated(1120, seed=2, n_edges=20), np.arange(1120) < 120
    model = pipeline(0).set_params(svm__kernel="linear", svm__C=1e4)
    model.fit(parcel.edges[train], parcel.labels[train])
    assert model.score(parcel.edges[train], parcel.labels[train]) < 0.9
    fit = search_of(parcel.edges, parcel.labels).fit(Candidate("linear", 1e4), train)
    expected = model.decision_function(parcel.edges[~train])
    assert np.abs(fit.decisions[~train] - expected).mean() < 0.01 * expected.std()
    assert ((fit.decisions[~train] > 0) == (expected > 0)).mean() >= 0.995


def test_features_beyond_float32_are_refused():
    with pytest.raises(InputError, match="too large"):
        search_of(1e17 * np.eye(4), np.arange(4) < 2)
