import numpy as np
import pandas as pd
import pytest
from scipy.linalg import logm
from scipy.spatial.distance import squareform
from sklearn.linear_model import LinearRegression

from bids_app import (
    InputError,
    WholeBrainClassifier,
    WholeBrainRegressor,
    load_model,
    nested_cv,
    save_model,
)
from bids_app.learning.folds import plan_folds
from bids_app.learning.parcels import parcel_edges
from bids_app.learning.runner import Runner
from bids_app.learning.svm.calibration import calibrated, calibration_slope
from bids_app.learning.tangent import SHRINKAGE, log_connectomes
from bids_app.simulation.connectomes import simulate_connectomes
from bids_app.simulation.people import Site, simulate_people
from bids_app.simulation.signals import SexEffect
from tests.splits import split_of

PLANTED = [3, 11, 20]
TRAIN, TEST = slice(0, 120), slice(120, None)


@pytest.fixture(scope="module")
def study():
    people = simulate_people([Site("A", 400)])
    effect = SexEffect(planted=PLANTED, size=2.5, widespread=0)
    edges = simulate_connectomes(people, parcels=30, effect=effect, seed=0)
    return edges, (people.sex == "male").to_numpy(), people[["age"]].to_numpy()


@pytest.fixture(scope="module")
def model(study):
    return WholeBrainClassifier().fit(*(part[TRAIN] for part in study))


def training_set(study, repeats):
    _, male, age = study
    plan = plan_folds(male[TRAIN], None, folds=3, repeats=repeats, inner_folds=5, seed=0)
    return split_of(np.arange(120), male[TRAIN], age[TRAIN], plan)


def test_the_embedding_is_scipys_logarithm_of_the_shrunk_matrix(study):
    for edges, embedded in zip(study[0][:20], log_connectomes(study[0][:20]), strict=True):
        shrunk = (1 - SHRINKAGE) * squareform(edges.astype(float)) + np.eye(30)
        np.testing.assert_allclose(embedded, squareform(logm(shrunk), checks=False), atol=1e-6)


def test_a_missing_parcel_stays_missing_and_the_rest_is_as_without_it(study):
    edges, lost = study[0][:3].copy(), parcel_edges(7, 435)
    edges[:, lost] = np.nan
    embedded = log_connectomes(edges)
    assert np.isnan(embedded[:, lost]).all()
    expected = log_connectomes(np.delete(edges, lost, axis=1))
    np.testing.assert_allclose(np.delete(embedded, lost, axis=1), expected, atol=1e-6)


def test_singular_and_indefinite_matrices_are_embedded():
    assert np.isfinite(log_connectomes(np.array([[1.0] * 45, [-1.0] * 45]))).all()


def test_a_prediction_depends_on_nobody_else_nor_on_the_threads(study, model):
    edges, _, age = study
    together = model.decision_function(edges, age)
    other = WholeBrainClassifier(n_jobs=1).fit(*(part[TRAIN] for part in study))
    for row in (0, 97, 399):
        assert other.decision_function(edges[[row]], age[[row]]) == together[row]


def test_unequal_classes_do_not_pull_predictions_to_the_larger(study):
    edges, male, age = study
    rows = np.r_[np.flatnonzero(male[TRAIN])[:15], np.flatnonzero(~male[TRAIN])]
    model = WholeBrainClassifier().fit(edges[rows], male[rows], age[rows])
    assert 0.35 < model.predict(edges[TEST], age[TEST]).mean() < 0.65


def test_probabilities_agree_with_predictions_and_with_the_hit_rate(study, model):
    edges, male, age = (part[TEST] for part in study)
    probabilities, predicted = model.predict_proba(edges, age), model.predict(edges, age)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (model.classes_[probabilities.argmax(axis=1)] == predicted).all()
    assert (predicted == male).mean() > 0.7
    assert probabilities.max(axis=1).mean() == pytest.approx((predicted == male).mean(), abs=0.07)


def test_calibration_finds_the_true_slope_whatever_the_class_sizes():
    labels = np.arange(40_000) < 4_000
    decisions = np.random.default_rng(0).normal(np.where(labels, 3, -3), 4)
    assert calibration_slope(decisions, labels) == pytest.approx(2 * 3 / 4**2, rel=0.05)
    backwards = calibrated(decisions, calibration_slope(decisions, ~labels))
    np.testing.assert_allclose(backwards, 0.5, atol=0.01)


def test_the_pattern_is_haufes_and_finds_the_planted_parcels(study):
    edges, male, _ = study
    model, features = WholeBrainClassifier().fit(edges, male), log_connectomes(edges)
    decisions = model.decision_function(edges)[:, None]
    expected = LinearRegression().fit(decisions, features.astype(float)).coef_[:, 0]
    np.testing.assert_allclose(model.pattern_, expected, atol=1e-6)
    strength = np.square(squareform(model.pattern_)).sum(axis=1)
    assert sorted(np.argsort(strength)[-3:]) == PLANTED


def test_missing_edges_in_training_and_test_people_cost_little(study, model):
    edges, male, age = study
    holes = edges.copy()
    holes[::7, parcel_edges(5, 435)] = holes[TRAIN, 0] = holes[-1] = np.nan
    patchy = WholeBrainClassifier().fit(holes[TRAIN], male[TRAIN], age[TRAIN])
    full = model.score(edges[TEST], male[TEST], age[TEST])
    assert patchy.score(holes[TEST], male[TEST], age[TEST]) > full - 0.05
    assert np.isfinite(patchy.pattern_).all()


def test_shuffled_labels_score_at_chance(study):
    features, training = log_connectomes(study[0]), training_set(study, 0)
    shuffled = np.random.default_rng(0).permuted(np.tile(training.labels, (30, 1)), axis=1)
    labels = np.vstack([training.labels, shuffled, training.labels])
    (scores,) = (
        WholeBrainClassifier().fit(*study).permutation_scores(features, training, labels, Runner())
    )
    assert scores[0] == scores[-1] > scores[1:-1].max()
    assert scores[1:-1].mean() == pytest.approx(0, abs=0.02)  # of R²
    nested = nested_cv(WholeBrainClassifier(), study[0][TRAIN], shuffled[0], folds=4, repeats=2)
    assert nested.shape == (1, 8)
    assert nested.mean() == pytest.approx(0.5, abs=0.12)


def test_features_that_are_no_connectome_are_refused(study):
    with pytest.raises(InputError, match="upper triangle"):
        WholeBrainClassifier(features="connectome").fit(study[0][:, :-1], study[1])


def test_it_predicts_real_sites_that_it_never_saw(shared):
    from benchmarks.whole_brain import left_out_scores, read_study

    accuracy, auc = left_out_scores(*read_study(shared / "data/fcp"), "sex")
    assert accuracy > 0.697 and auc > 0.815


def test_a_saved_model_knows_its_columns(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 4)), columns=list("abcd"))
    save_model(WholeBrainClassifier().fit(table, table.a > 0), tmp_path / "model.npz")
    with pytest.raises(InputError, match="same order"):
        load_model(tmp_path / "model.npz").predict(table[list("dcba")])


def test_masked_values_are_missing():
    values = np.random.default_rng(0).normal(size=(30, 4))
    masked, y = np.ma.masked_greater(values, 1), values[:, 0] > 0
    one, other = (
        WholeBrainClassifier().fit(X, y).decision_function(X)
        for X in (masked, masked.filled(np.nan))
    )
    np.testing.assert_array_equal(one, other)


def test_folds_too_small_for_a_correlation_are_refused():
    values = np.random.default_rng(0).normal(size=(30, 4))
    with pytest.raises(InputError, match="30 cannot fill 15"):
        nested_cv(WholeBrainRegressor(), values, values[:, 0], folds=15)
