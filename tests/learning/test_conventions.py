"""What scikit-learn's users expect of our estimators."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import bids_app
from bids_app import (
    GrayMatterSVC,
    InputError,
    WholeBrainClassifier,
    WholeBrainRegressor,
    load_model,
    nested_cv,
    save_model,
)
from bids_app.learning.folds import plan_folds


@parametrize_with_checks(
    [
        WholeBrainClassifier(),
        WholeBrainRegressor(),
        GrayMatterSVC(grid={"kernel": "linear", "C": 1}),
    ],
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(0)
    y = np.arange(60) % 2
    return random.normal(0.05 * y[:, None], 0.15, (60, 21)), y


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("ParcelwiseSVC", {"parcels": [1, 3], "grid": {"kernel": ["rbf"], "C": [3], "gamma": [1]}}),
        ("ParcelwiseRidge", {"parcels": [2], "extrapolate_confounds": True}),
        ("ParcelwiseRidgeClassifier", {"n_jobs": 1}),
        ("WholeBrainClassifier", {"features": "table", "inner_folds": 3}),
        ("WholeBrainRegressor", {"features": "gray-matter"}),
        ("GrayMatterSVC", {"search_steps": 3, "inner_folds": 3}),
    ],
)
def test_parameters_and_predictions_survive_saving(name, parameters, data, tmp_path):
    model = getattr(bids_app, name)(**parameters, random_state=7).fit(*data)
    save_model(model, tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    assert type(loaded) is type(model) and loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.predict(data[0]), model.predict(data[0]))


@pytest.mark.parametrize("name", ["ParcelwiseSVC", "ParcelwiseRidge", "WholeBrainClassifier"])
def test_a_connectome_model_refuses_what_is_no_correlation(name, data):
    model = getattr(bids_app, name)().fit(*data)
    for call in (model.predict, lambda X: model.fit(X, data[1])):
        with pytest.raises(InputError, match="does not hold correlations"):
            call(10 * data[0])


def test_nested_cv_takes_any_estimator(data):
    X, y = data
    folds = plan_folds(y, None, folds=4, repeats=1, inner_folds=None, seed=0).outer[0]
    model = LogisticRegression()
    expected = cross_val_score(model, X, y, cv=PredefinedSplit(folds), scoring="balanced_accuracy")
    np.testing.assert_allclose(nested_cv(model, X, y, folds=4, repeats=1)[0], expected)
    assert nested_cv(Ridge(), X, X[:, :3].sum(axis=1), folds=4, repeats=2).mean() > 0.9
