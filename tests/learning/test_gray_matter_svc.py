import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from bids_app import GrayMatterSVC, InputError
from bids_app.learning.folds import plan_folds
from bids_app.learning.runner import Runner
from bids_app.learning.svm.bayesian import maximise
from tests.splits import split_of

LINEAR = {"kernel": "linear", "C": 0.3}
RBF = {"kernel": "rbf", "C": 27.3, "gamma": 0.05}
PUBLISHED = {"kernel": "rbf", "C": 27.3, "gamma": 2.4e-5}
N_TRAIN = 80
TRAIN, TEST = slice(0, N_TRAIN), slice(N_TRAIN, None)


def simulate(voxels=900):
    rng = np.random.default_rng(0)
    male = np.arange(200) % 2 == 1
    size = rng.normal(1 + 0.06 * male, 0.05)[:, None]
    maps = size * rng.uniform(0.2, 0.7, voxels) + rng.normal(0, 0.08, (200, voxels))
    maps[:, :10] += 0.08 * male[:, None]
    return maps, male, 1450 * size


def pipeline(point, components):
    return make_pipeline(PCA(components, svd_solver="full"), SVC(**point, tol=1e-7))


def training_set(male, repeats=0):
    plan = plan_folds(male[TRAIN], None, folds=4, repeats=repeats, inner_folds=4, seed=0)
    return split_of(np.arange(N_TRAIN), male[TRAIN], np.empty((N_TRAIN, 0)), plan)


@pytest.mark.parametrize("point", [LINEAR, RBF, PUBLISHED])
@pytest.mark.parametrize("voxels", [900, 30])
def test_decisions_match_scikit_learns_pca_and_svc(point, voxels):
    maps, male, _ = simulate(voxels)
    expected = pipeline(point, min(N_TRAIN - 1, voxels)).fit(maps[TRAIN], male[TRAIN])
    decisions = expected.decision_function(maps[TEST])
    model = GrayMatterSVC(grid=point).fit(maps[TRAIN], male[TRAIN])
    tolerance = 3e-3 * decisions.std()
    np.testing.assert_allclose(model.decision_function(maps[TEST]), decisions, atol=tolerance)


def test_without_the_projection_rbf_decisions_would_differ():
    maps, male, _ = simulate()
    unprojected = SVC(**RBF).fit(maps[TRAIN], male[TRAIN]).decision_function(maps[TEST])
    model = GrayMatterSVC(grid=RBF).fit(maps[TRAIN], male[TRAIN])
    assert np.abs(model.decision_function(maps[TEST]) - unprojected).max() > 0.1


@pytest.mark.parametrize("point", [LINEAR, RBF])
@pytest.mark.parametrize("extrapolate", [False, True])
def test_confounds_and_repeated_maps_match_scikit_learn(point, extrapolate):
    maps, male, tiv = simulate()
    maps[2], tiv[2], tiv[-1] = maps[0], tiv[0], 2500
    held = tiv if extrapolate else tiv.clip(tiv[TRAIN].min(), tiv[TRAIN].max())
    residuals = maps - LinearRegression().fit(tiv[TRAIN], maps[TRAIN]).predict(held)
    expected = pipeline(point, N_TRAIN - 3).fit(residuals[TRAIN], male[TRAIN])
    model = GrayMatterSVC(grid=point, extrapolate_confounds=extrapolate)
    decisions = model.fit(maps[TRAIN], male[TRAIN], tiv[TRAIN]).decision_function(maps, tiv)
    np.testing.assert_allclose(decisions, expected.decision_function(residuals), atol=3e-3)


@pytest.mark.parametrize("point", [LINEAR, RBF])
def test_the_search_scores_a_pca_fitted_inside_each_fold(point):
    maps, male, _ = simulate()
    training, model = training_set(male), GrayMatterSVC(grid=point)
    model.train(maps, training, Runner())
    folds = PredefinedSplit(training.folds.final)
    aucs = cross_val_score(
        pipeline(point, 59), maps[TRAIN], male[TRAIN], cv=folds, scoring="roc_auc"
    )
    assert model.trace_["inner_auc"].item() == pytest.approx(aucs.mean(), abs=3e-3)
    scores = model.permutation_scores(maps, training, training.labels[None], Runner())
    assert scores.item() == pytest.approx(aucs.mean(), abs=3e-3)


def test_outer_folds_match_scikit_learn_up_to_their_calibration():
    maps, male, _ = simulate()
    training = training_set(male, repeats=1)
    decisions = GrayMatterSVC(grid=RBF).train(maps, training, Runner()).outputs[0, 0]
    for train, test in PredefinedSplit(training.folds.outer[0]).split():
        expected = pipeline(RBF, 59).fit(maps[train], male[train]).decision_function(maps[test])
        found = decisions[test] * expected.std() / decisions[test].std()
        np.testing.assert_allclose(found, expected, atol=3e-3)


@pytest.mark.parametrize("options", [{"search_steps": 14}, {"grid": RBF}])
def test_changing_the_hold_out_or_the_threads_changes_no_model(options):
    maps, male, _ = simulate()
    changed = maps.copy()
    changed[TEST] = 5 * maps[TEST][::-1]
    first, second = GrayMatterSVC(**options), GrayMatterSVC(**options)
    first.train(maps, training_set(male), Runner(1))
    second.train(changed, training_set(male), Runner(2))
    np.testing.assert_equal(first.to_arrays(), second.to_arrays())
    together = first.decision_function(maps)
    assert all(first.decision_function(maps[[row]]) == together[row] for row in (0, 95, 131, 199))


def test_the_trace_holds_every_step_and_the_best_wins():
    maps, male, _ = simulate()
    model = GrayMatterSVC(search_steps=25, inner_folds=4).fit(maps[TRAIN], male[TRAIN])
    trace, (winner,) = model.trace_, model.hyperparameters_
    assert trace["step"].tolist() == list(range(1, 26))
    assert trace["C"].between(1e-2, 1e2).all()
    assert trace["gamma"].between(1e-6, 10).equals(trace["kernel"] == "rbf")
    best = trace.loc[trace["C"] == winner.C, "inner_auc"].max()
    assert best == pytest.approx(trace["inner_auc"].max())
    assert model.score(maps[TEST], male[TEST]) > 0.7
    assert model.pattern_[:10].mean() > 2 * model.pattern_[10:].mean() > 0


@pytest.mark.parametrize("point", [LINEAR, RBF])
def test_the_pattern_is_each_voxels_slope_on_the_decisions(point):
    maps, male, _ = simulate()
    model = GrayMatterSVC(grid=point, inner_folds=2).fit(maps, male)
    expected = LinearRegression().fit(model.decision_function(maps)[:, None], maps).coef_[:, 0]
    np.testing.assert_allclose(model.pattern_, expected, atol=1e-6)


def test_the_optimiser_homes_in_on_a_narrow_peak():
    misses = []

    def score(kernel, C, gamma):
        misses.append(np.hypot(*np.log10([C / 27.3, gamma / 2.4e-5])) if kernel == "rbf" else 2)
        return np.exp(-(misses[-1] ** 2) / 4)

    maximise(score, ["linear", "rbf"], 60, seed=0)
    # A random point comes this close once in 450 tries.
    assert len(misses) == 60
    assert np.sum(np.array(misses) < 0.2) >= 5


def test_the_largest_cost_converges_on_unscaled_classes_that_overlap():
    maps, male, _ = simulate()
    point, maps = {"kernel": "linear", "C": 100}, 30 * maps[:, 10:18]
    expected = SVC(**point).fit(maps[TRAIN] - maps.mean(0), male[TRAIN])
    model = GrayMatterSVC(grid=point, inner_folds=2).fit(maps[TRAIN], male[TRAIN])
    decisions = expected.decision_function(maps - maps.mean(0))
    assert expected.score(maps[TRAIN] - maps.mean(0), male[TRAIN]) < 0.95
    np.testing.assert_allclose(model.decision_function(maps), decisions, atol=0.1)


@pytest.mark.parametrize(("spread", "males", "seed"), [(0.02, 57, 1), (0.1, 40, 0), (0.5, 40, 0)])
def test_a_winner_by_auc_does_not_put_everyone_in_one_class(spread, males, seed):
    male = np.r_[[0] * (60 if males > 50 else 80), [1] * males, [0, 1] * 200]
    noise = np.random.default_rng(seed).normal(size=(len(male), 1500))
    maps = spread * (noise + 0.13 * male[:, None])
    model = GrayMatterSVC(30, 5, random_state=seed).fit(maps[:-400], male[:-400])
    assert model.score(maps[-400:], male[-400:]) > 0.8


def test_true_labels_beat_permuted_ones():
    maps, male, _ = simulate()
    shuffled = np.random.default_rng(0).permuted(np.tile(male[TRAIN], (27, 1)), axis=1)
    labels = np.vstack([male[TRAIN], shuffled, male[TRAIN]])
    (scores,) = GrayMatterSVC().permutation_scores(maps, training_set(male), labels, Runner())
    assert scores[0] == scores[-1] > scores[1:-1].max()


@pytest.mark.parametrize("point", [LINEAR, RBF])
def test_maps_that_are_all_alike_give_even_odds(point):
    maps, male = np.ones((20, 5)), np.arange(20) % 2
    model = GrayMatterSVC(grid=point).fit(maps, male)
    np.testing.assert_allclose(model.predict_proba(maps), 0.5, atol=0.01)


def test_bad_arguments_are_refused():
    maps, male, _ = simulate()
    with pytest.raises(InputError, match="search_steps"):
        GrayMatterSVC(search_steps=0).fit(maps, male)
    with pytest.raises(InputError, match=r"\(people, voxels\)"):
        GrayMatterSVC().fit(maps.reshape(-1, 30, 30), male)
