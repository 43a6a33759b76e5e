"""Every release must open the files of earlier formats, and predict as they did.

Each version is spelt out here, without the product's writer, and so is what its arrays mean. Never
change one: for a new format version, add another.
"""

import json
import zipfile

import numpy as np
import pytest
from scipy.linalg import logm
from scipy.spatial.distance import cdist, squareform
from scipy.special import expit

from bids_app import load_model

RANDOM = np.random.default_rng(0)
EDGES = np.array([squareform(np.corrcoef(x), checks=False) for x in RANDOM.normal(size=(8, 6, 20))])
AGE = np.linspace(10, 80, 8)  # beyond the training range at both ends
MEANS, SLOPES, *SUPPORT = RANDOM.normal(0, 0.2, (6, 15)).astype(np.float32)
SLOPES, SUPPORT = SLOPES / 50, np.array(SUPPORT)
WEIGHTS, COEFFICIENTS = RANDOM.normal(size=15), np.array([1.5, -0.5, 1, -2])
INTERCEPT, GAMMA, SLOPE = 0.1, 0.5, 2.0
CLASSES = np.array(["female", "male"])
SHARED = {
    "classes": CLASSES,
    "n_features": 15,
    "confound_range": [[20.0], [60.0]],
    "extrapolate_confounds": False,
    "columns": np.arange(15),
    "means": MEANS,
    "slopes": SLOPES[None],
    "confound_means": [40.0],
}
LINEAR = {
    "hyperparameters": [[1.0, 0.0]],
    "weights": WEIGHTS,
    "intercept": INTERCEPT,
    "calibration_slope": SLOPE,
    "pattern": MEANS,
}


def cleaned(features):
    return features - MEANS - np.outer(AGE.clip(20, 60) - 40, SLOPES)


def rbf(points, support):
    return np.exp(-GAMMA * cdist(points, support, "sqeuclidean")) @ COEFFICIENTS + INTERCEPT


def parcelwise():
    first, third, scale = [0, 1, 2, 3, 4], [1, 5, 9, 10, 11], 0.8
    arrays = {
        "parcels": [0, 2],
        "hyperparameters": [[1.0, 0.0], [1.0, GAMMA]],
        "intercepts": [INTERCEPT] * 2,
        "scales": [scale] * 2,
        "weights": [WEIGHTS[:5], np.zeros(5)],
        "coefficients": [np.zeros(4), COEFFICIENTS],
        "support": SUPPORT[:, third],
        "support_edges": third,
    }
    linear = cleaned(EDGES)[:, first] @ WEIGHTS[:5] / scale**2 + INTERCEPT
    radial = rbf(cleaned(EDGES)[:, third] / scale, SUPPORT[:, third] / scale)
    return "parcelwise", arrays, np.column_stack([linear, radial])


def whole_brain():
    logs = [squareform(logm(0.6 * squareform(row) + np.eye(6)), checks=False) for row in EDGES]
    return "whole-brain", LINEAR, cleaned(np.array(logs)) @ WEIGHTS + INTERCEPT


def gray_matter_linear():
    arrays = LINEAR | {"trace": [[1.0, 0.0, 0.9]]}
    return "gray-matter", arrays, cleaned(EDGES) @ WEIGHTS + INTERCEPT


def gray_matter_rbf():
    maps = SUPPORT.astype(float)
    arrays = LINEAR | {
        "hyperparameters": [[1.0, GAMMA]],
        "trace": [[1.0, GAMMA, 0.9]],
        "weights": np.empty(0),
        "maps": SUPPORT,
        "norms": np.square(maps).sum(axis=1),
        "coefficients": COEFFICIENTS,
        "span": np.linalg.cholesky(maps @ maps.T),
    }
    return "gray-matter", arrays, rbf(cleaned(EDGES) @ np.linalg.pinv(maps) @ maps, maps)


VERSION_1 = [parcelwise, whole_brain, gray_matter_linear, gray_matter_rbf]


def load_spelt_out(folder, name, fitted, version=1):
    arrays = {f"model/{key}": value for key, value in (SHARED | fitted).items()}
    arrays |= {"cv_accuracy": np.empty(0), "top_units": np.empty(0, int)}
    space = {"kind": "connectome", "parcels": list("abcdef"), "networks": [""] * 6}
    if name == "gray-matter":
        space = {"kind": name, "parcels": [], "networks": []}
        arrays |= {"space/image": np.ones((1, 3, 5), bool), "space/affine": np.eye(4)}
    header = {
        "format": "parcelwise-model",
        "format_version": version,
        "written_by": "0.1.0",
        "model": name,
        "arrays": sorted(arrays),
        "description": {
            "space": space | {"name": "Simulated", "template": None},
            "train": "simulated",
            "target": "sex",
            "classes": CLASSES.tolist(),
            "confounds": ["age"],
            "confound_levels": {},
            "denoising": [],
        },
    }
    path = folder / f"{name}.npz"
    np.savez(path, **{key: np.asarray(value, order="C") for key, value in arrays.items()})
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("model.json", json.dumps(header))
    return load_model(path)


@pytest.mark.parametrize("kind", VERSION_1)
def test_a_version_1_model_predicts_as_it_did(tmp_path, kind):
    name, arrays, expected = kind()
    model = load_spelt_out(tmp_path, name, arrays)
    decisions = model.decision_function(EDGES, AGE)
    np.testing.assert_allclose(decisions, expected, atol=1e-4)
    assert model.predict(EDGES, AGE).tolist() == CLASSES[(expected > 0).astype(int)].tolist()
    assert model.description_.confounds == ("age",)
    assert model.description_.describes(model)
    if "calibration_slope" in arrays:
        np.testing.assert_allclose(model.probabilities(decisions), expit(SLOPE * expected), 1e-3)


def test_version_2_ridge_models_predict_as_they_did(tmp_path):
    terms, third = np.array([INTERCEPT, 0.01]), [1, 5, 9, 10, 11]
    by_age = INTERCEPT + 0.01 * AGE.clip(20, 60)
    logs = [squareform(logm(0.6 * squareform(row) + np.eye(6)), checks=False) for row in EDGES]
    arrays = {"kind": "connectome", "alpha": 1.0, "weights": [WEIGHTS], "on_terms": [terms]}
    arrays |= {"calibration_slope": 1.0, "pattern": MEANS}
    model = load_spelt_out(tmp_path, "whole-brain", arrays, version=2)
    expected = (logs - MEANS) @ WEIGHTS + by_age
    np.testing.assert_allclose(model.decision_function(EDGES, AGE), expected, atol=1e-4)

    arrays = {"parcels": [2], "alphas": [1.0], "means": [MEANS[third]], "on_terms": [[terms]]}
    model = load_spelt_out(tmp_path, "parcelwise-ridge", arrays | {"weights": [[WEIGHTS[:5]]]}, 2)
    expected = (EDGES - MEANS)[:, third] @ WEIGHTS[:5] + by_age
    np.testing.assert_allclose(model.decision_function(EDGES, AGE)[:, 0], expected, atol=1e-4)
