"""One ridge model for each parcel, on that parcel's correlations with all the others."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from bids_app.formats.feature_space import FeatureSpace
from bids_app.learning.cleaning import centre, stored_means
from bids_app.learning.estimator import Classifier, Estimator, Regressor
from bids_app.learning.model import CrossValidation, Memory
from bids_app.learning.parcels import PerParcel, edges_of, parcel_edges
from bids_app.learning.ridge import fitting
from bids_app.learning.ridge.forms import as_weights, form_of_features
from bids_app.learning.ridge.problems import Problems
from bids_app.learning.runner import Arrays, Runner
from bids_app.learning.split import People, Split
from bids_app.learning.validation import count_parcels, stored
from bids_app.settings import StudySettings
from bids_app.targets.target import Target

_PEOPLE_A_TASK = 64


class ParcelwiseRidgeBase(PerParcel):
    """Ridge regression for each parcel of a connectome, tuned by generalised cross-validation.

    Each fit regresses the confounds out of the parcel's edges. Missing edges (NaN) take the
    training mean. A fitted model is linear, and holds nothing about any one person.

    Parameters
    ----------
    parcels : 0-based positions of the parcels to fit, or None for all.
    n_jobs : threads, or None for every CPU that this process is allowed.
    random_state : seed of the folds of `nested_cv`. A fit itself draws nothing.
    extrapolate_confounds : do not hold new people's confounds to the training range.

    Attributes
    ----------
    parcels_ : positions of the fitted parcels, which are the second axis of a prediction.
    alphas_ : each fitted parcel's penalty.
    confound_range_ : (2, confounds), the least and greatest training values.
    """

    name = "parcelwise-ridge"
    is_quick = True

    def __init__(
        self,
        parcels: Sequence[int] | np.ndarray | None = None,
        n_jobs: int | None = None,
        random_state: int | None = 0,
        extrapolate_confounds: bool = False,
    ) -> None:
        self.parcels = parcels
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.extrapolate_confounds = extrapolate_confounds

    @classmethod
    def variant(cls, has_classes: bool) -> type[Estimator]:
        return ParcelwiseRidgeClassifier if has_classes else ParcelwiseRidge

    @classmethod
    def is_default(cls, target: Target) -> bool:
        return not target.is_binary  # which the paper's SVMs serve

    def for_study(self, settings: StudySettings, space: FeatureSpace, split: Split) -> Any:
        return (
            super()
            .for_study(settings, space, split)
            .set_params(parcels=space.positions(settings.parcels))
        )

    def train(self, features: np.ndarray, training: Split, runner: Runner) -> CrossValidation:
        self.parcels_ = self._chosen(features.shape[1])
        task = partial(
            train_parcel, training.alone, Problems.nested(training, self.extrapolate_confounds)
        )
        results = runner.map(
            task, self.parcels_.tolist(), partial(edges_of, features, training.rows)
        )
        found = {
            name: np.stack([result.pop(name) for result in results]) for name in list(results[0])
        }
        self._record_fit(features, training)
        self.alphas_, self.search_scores_ = found["alpha"], found["score"]
        self._means, self._weights, self._on_terms = (
            found["means"],
            found["weights"],
            found["on_terms"],
        )
        return CrossValidation(found["outputs"], found["inner_scores"])

    def predict_rows(self, features: np.ndarray, people: People) -> np.ndarray:
        n_units, n_columns, n_others = self._weights.shape
        edges = np.stack([parcel_edges(parcel, features.shape[1]) for parcel in self.parcels_])
        used, places = np.unique(edges, return_inverse=True)
        means = np.empty(len(used), np.float32)
        means[places] = self._means
        starts = n_others * np.arange(n_units * n_columns + 1)
        places = places.reshape(edges.shape).repeat(n_columns, axis=0).ravel()
        weights = csr_array((self._weights.ravel().astype(float), places, starts))

        def predict(start: int, _: np.ndarray) -> Arrays:
            rows = people.rows[start : start + _PEOPLE_A_TASK]
            block = (
                features[rows] if len(used) == features.shape[1] else features[np.ix_(rows, used)]
            )
            block = block.astype(np.float32, copy=False) - means
            block[np.isnan(block)] = 0
            return {"values": weights @ np.ascontiguousarray(block.T, float)}

        parts = Runner(self.n_jobs).map(predict, range(0, len(people), _PEOPLE_A_TASK))
        values = np.hstack([part["values"] for part in parts]).reshape(n_units, n_columns, -1)
        terms = np.column_stack([np.ones(len(people)), self._limit_confounds(people.confounds)])
        return self._target.as_outputs(values + np.einsum("uct,pt->ucp", self._on_terms, terms))

    def permutation_scores(
        self, features: np.ndarray, split: Split, labels: np.ndarray, runner: Runner
    ) -> np.ndarray:
        task = partial(permute_parcel, Problems.of(split, [], False, labels), len(labels))
        parcels, share = self._chosen(features.shape[1]), partial(edges_of, features, split.rows)
        return np.stack(
            [one["scores"] for one in runner.map(task, parcels.tolist(), share, given=[labels])]
        )

    def seconds(self, split: Split, n_features: int, permutations: int = 0) -> float:
        n, p = len(split), count_parcels(n_features)
        one_fit = 2.5e-4 + 1.2e-11 * min(n, p) ** 3 + 2e-12 * n * p**2
        reading = 1e-3 + n * p * (1.2e-8 + 2e-11 * min(n, p))
        more = (
            permutations * (2e-7 * p + 4e-11 * n * p) + one_fit
            if permutations
            else split.folds.n_fits * one_fit
        )
        return len(self._chosen(n_features)) * (reading + more)

    def memory(self, split: Split, n_features: int) -> Memory:
        n, p, n_units = len(split), count_parcels(n_features), len(self._chosen(n_features))
        columns, terms = len(split.target.classes) or 1, 1 + split.confounds.shape[1]
        per_fit = split.folds.n_fits * n * (terms + 2 * columns)
        task = 24 * n * p + 32 * min(n, p) ** 2 + 16 * per_fit + 24 * _PEOPLE_A_TASK * n_features
        outputs = 16 * len(split.folds.outer) * n * n_units * columns
        return Memory(task, held=16 * per_fit + outputs, fitted=4 * (1 + columns) * n_units * p)

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"hyperparameters": pd.DataFrame({"alpha": self.alphas_})}

    def methods(self, split: Split) -> str:
        return (
            "A ridge model was fitted to each parcel's correlations with all others, with the "
            "penalty chosen by generalised cross-validation."
        )

    def to_arrays(self) -> Arrays:
        own = {"means": self._means, "weights": self._weights, "on_terms": self._on_terms}
        return super().to_arrays() | own | {"parcels": self.parcels_, "alphas": self.alphas_}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Any:
        model = super().from_arrays(arrays)
        n_parcels, n_terms = count_parcels(model.n_features_in_), 1 + model.confound_range_.shape[1]
        model.parcels_ = stored(arrays, "parcels", None, below=n_parcels)
        n_units, n_columns = len(model.parcels_), len(model._target.design(np.zeros(1)))
        model.alphas_ = stored(arrays, "alphas", n_units)
        model._means = stored_means(arrays, n_units, n_parcels - 1)
        model._weights = stored(arrays, "weights", n_units, n_columns, n_parcels - 1)
        model._on_terms = stored(arrays, "on_terms", n_units, n_columns, n_terms)
        return model


class ParcelwiseRidge(Regressor, ParcelwiseRidgeBase):
    __doc__ = ParcelwiseRidgeBase.__doc__


class ParcelwiseRidgeClassifier(Classifier, ParcelwiseRidgeBase):
    __doc__ = ParcelwiseRidgeBase.__doc__


def train_parcel(training: Split, problems: Problems, parcel: int, edges: np.ndarray) -> Arrays:
    """Cross-validate one parcel and fit its final model: the unit of parallel work."""
    means = centre(edges)
    form = form_of_features(edges, problems)
    solved = fitting.fit_all(form, problems, training.target)
    return fitting.cross_validation(solved, training) | {
        "alpha": np.array(solved.alpha[0]),
        "score": np.array(solved.score[0]),
        "means": means,
        "weights": as_weights(form, edges, solved.solution[0]).astype(np.float32),
        "on_terms": fitting.for_new_people(solved.on_terms[0], training),
    }


def permute_parcel(problems: Problems, n_vectors: int, parcel: int, edges: np.ndarray) -> Arrays:
    centre(edges)
    return {
        "scores": fitting.permutation_scores(form_of_features(edges, problems), problems, n_vectors)
    }
