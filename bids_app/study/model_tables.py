"""What a fitted model says about itself."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import squareform

from bids_app.formats.feature_space import FeatureSpace
from bids_app.learning.estimator import Classifier
from bids_app.learning.saving import ModelDescription
from bids_app.study.comparability import making_of
from bids_app.study.evaluation import Classifiers
from bids_app.study.fitting import Fit


def describe(fit: Fit, classifiers: Classifiers) -> ModelDescription:
    cohort = fit.cohort
    trained_on = set(cohort.people.loc[fit.training.plan.people, "dataset"])
    making = making_of([item for item in cohort.datasets if item["name"] in trained_on])
    return ModelDescription(
        space=cohort.space,
        train=classifiers.train,
        target=cohort.target,
        classes=cohort.classes,
        confounds=fit.settings.confounds or (),
        confound_levels=fit.training.levels,
        top_units=tuple(classifiers.top),
        cv_accuracy=() if classifiers.cv_accuracy is None else tuple(classifiers.cv_accuracy),
        denoising=tuple(filter(None, making.pop("denoise", "").split(", "))),
        made_with=making,
    )


def model_tables(
    estimator: Classifier, classifiers: Classifiers, space: FeatureSpace
) -> dict[str, pd.DataFrame]:
    chosen = pd.DataFrame(estimator.hyperparameters_).astype({"gamma": float})
    tables = {"hyperparameters": chosen.assign(parcel=classifiers.parcels or None)}
    if space.parcels and hasattr(estimator, "pattern_"):
        tables["patterns"] = _pattern_by_parcel(estimator.pattern_, space)
    if hasattr(estimator, "trace_"):
        tables["search"] = estimator.trace_
    return tables


def pattern_map(estimator: Classifier, space: FeatureSpace) -> np.ndarray | None:
    """What drives the model: a signed value for each voxel, or a strength for each parcel."""
    pattern = getattr(estimator, "pattern_", None)
    if pattern is None or not space.parcels:
        return pattern
    return _pattern_by_parcel(pattern, space)["strength"].to_numpy()


def _pattern_by_parcel(edges: np.ndarray, space: FeatureSpace) -> pd.DataFrame:
    matrix, others = squareform(edges, checks=False), len(space.parcels) - 1
    return pd.DataFrame(
        {
            "parcel": space.parcels,
            "strength": np.sqrt(np.square(matrix).sum(axis=1) / others),
            "mean": matrix.sum(axis=1) / others,
        }
    )
