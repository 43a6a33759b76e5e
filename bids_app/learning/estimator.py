"""The scikit-learn face that every model shares, and nested cross-validation."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bids_app.errors import ExitCode, InputError
from bids_app.learning import grid, validation
from bids_app.learning.cleaning import singles_out
from bids_app.learning.folds import plan_folds
from bids_app.learning.search import balanced_accuracies
from bids_app.learning.threads import ThreadRunner
from bids_app.learning.training import Arrays, CrossValidation, Runner, TrainingSet


class Classifier(ClassifierMixin, BaseEstimator, ABC):
    """One binary classifier for each unit: a parcel, or the one whole brain.

    A model implements the abstract methods, which take rows of a (people, features) matrix and
    never copy the whole of it. The command line calls those directly.
    """

    name: ClassVar[str]  # as in --models and the tables
    feature_kind: ClassVar[str] = "connectome"  # as in --features
    single_unit: ClassVar[bool] = False  # if so, predictions are (people,)
    inner_folds: int
    n_jobs: int | None
    random_state: int | None
    extrapolate_confounds: bool = False

    @abstractmethod
    def fit_rows(
        self, features: np.ndarray, training: TrainingSet, runner: Runner
    ) -> CrossValidation:
        """Cross-validate on `training.folds`, fit the final model and call `_record_fit`."""

    @abstractmethod
    def decide_rows(
        self, features: np.ndarray, rows: np.ndarray, confounds: np.ndarray
    ) -> np.ndarray:
        """Return (people, units) decision values. `confounds` has one row for each of `rows`."""

    @abstractmethod
    def permutation_scores(
        self, features: np.ndarray, training: TrainingSet, labels: np.ndarray, runner: Runner
    ) -> np.ndarray:
        """Return (units, P): a search's best score for each of the (P, people) label vectors."""

    @abstractmethod
    def task_bytes(self, n_people: int, n_features: int) -> int:
        """Estimate the peak memory of one task."""

    @abstractmethod
    def fitted_bytes(self, n_people: int, n_features: int) -> int:
        """Estimate the most memory that the fitted model can hold."""

    def embed(self, features: np.ndarray) -> np.ndarray:
        """Turn each person's features, on their own, into what the `*_rows` methods take."""
        return features

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        confounds: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose hyperparameters by cross-validation, then fit on everyone.

        X is (people, parcels, parcels) or (people, features), y has two classes, `confounds` is
        (people,) or (people, confounds), and people with equal `groups` share a fold.
        """
        self._train(X, y, confounds, groups, folds=0, repeats=0)
        return self

    def decision_function(self, X: ArrayLike, confounds: ArrayLike | None = None) -> np.ndarray:
        """Return (people, units) values, positive for `classes_[1]`."""
        check_is_fitted(self)
        features = self.embed(self._as_features(X))
        known = validation.as_confounds(confounds, len(features))
        for name, expected, received in (
            ("features", self.n_features_in_, features.shape[1]),
            ("confounds", self.confound_range_.shape[1], known.shape[1]),
        ):
            if expected != received:
                raise InputError(
                    f"The model was fitted with {expected} {name} a person, got {received}. "
                    f"Pass the same {name} as to fit()."
                )
        decisions = self.decide_rows(features, np.arange(len(features)), known)
        return decisions[:, 0] if self.single_unit else decisions

    def predict(self, X: ArrayLike, confounds: ArrayLike | None = None) -> np.ndarray:
        """Return (people, units) classes."""
        positive = self.decision_function(X, confounds) > 0
        return self.classes_[positive.astype(int)]

    def score(self, X: ArrayLike, y: ArrayLike, confounds: ArrayLike | None = None) -> float:
        """Return the balanced accuracy, averaged over the units."""
        decisions = self.decision_function(X, confounds)
        truth = validation.one_per_person(y, len(decisions), "y")
        classes, labels = self.classes_.tolist(), truth == self.classes_[1]
        if unknown := set(truth.tolist()) - set(classes):
            raise InputError(
                f"y holds {unknown.pop()!r}, which is not one of the classes {classes}."
            )
        return float(balanced_accuracies(decisions.T, labels, np.zeros(len(labels), int)).mean())

    @property
    def holds_people_(self) -> str:
        """What the fitted model holds of single people, or "" if it is fit to share."""
        if any(choice.gamma for choice in self.hyperparameters_):
            return "an RBF kernel needs its training people's features"
        return "a confound or its small size singles out a person" if self._singles_out else ""

    def to_arrays(self) -> Arrays:
        """Return the fitted state as plain arrays. A model adds its own to these."""
        check_is_fitted(self)
        return {
            "classes": np.array(self.classes_.tolist()),
            "n_features": np.array(self.n_features_in_),
            "confound_range": self.confound_range_,
            "extrapolate_confounds": np.array(self.extrapolate_confounds),
            "hyperparameters": grid.to_table(self.hyperparameters_),
            "singles_out": np.array(self._singles_out),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Return the fitted model that `to_arrays` described."""
        model = cls()
        model.classes_ = arrays["classes"]
        model.n_features_in_ = int(validation.stored(arrays, "n_features"))
        model.confound_range_ = validation.stored(arrays, "confound_range", 2, None)
        model.extrapolate_confounds = bool(arrays["extrapolate_confounds"])
        chosen = validation.stored(arrays, "hyperparameters", 1 if cls.single_unit else None, 2)
        model.hyperparameters_ = grid.from_table(chosen)
        if model.classes_.shape != (2,) or (np.diff(model.confound_range_, axis=0) < 0).any():
            raise ValueError("it needs two classes, and a range for each confound")
        model._singles_out = bool(arrays.get("singles_out", False))
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def _as_features(self, X: ArrayLike) -> np.ndarray:
        """Check a user's X and return it as (people, features)."""
        return validation.as_features(X)

    def _record_fit(
        self, features: np.ndarray, training: TrainingSet, winners: list[grid.Candidate]
    ) -> None:
        """Set the attributes that every fitted model has."""
        self.classes_ = np.array([False, True])
        self.n_features_in_ = features.shape[1]
        self.confound_range_ = np.stack([training.confounds.min(0), training.confounds.max(0)])
        self.hyperparameters_ = winners
        self._singles_out = singles_out(training.confounds)

    def _limit_confounds(self, confounds: np.ndarray) -> np.ndarray:
        """Hold new people's confounds to the training range, unless asked to extrapolate."""
        low, high = self.confound_range_
        return confounds if self.extrapolate_confounds else np.clip(confounds, low, high)

    def _train(
        self,
        X: ArrayLike,
        y: ArrayLike,
        confounds: ArrayLike | None,
        groups: ArrayLike | None,
        folds: int,
        repeats: int,
    ) -> tuple[TrainingSet, CrossValidation]:
        features = self.embed(self._as_features(X))
        n_people = len(features)
        classes, labels = validation.as_labels(y, n_people)
        plan = plan_folds(
            labels,
            validation.as_groups(groups, n_people),
            folds=folds,
            repeats=repeats,
            inner_folds=self.inner_folds,
            seed=self.random_state,
        )
        known = validation.as_confounds(confounds, n_people)
        training = TrainingSet(np.arange(n_people), labels, known, plan)
        outcome = self.fit_rows(features, training, ThreadRunner(self.n_jobs))
        self.classes_ = classes
        return training, outcome


def nested_cv(
    model: Classifier,
    X: ArrayLike,
    y: ArrayLike,
    confounds: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    folds: int = 10,
    repeats: int = 5,
) -> np.ndarray:
    """Return (units, folds * repeats) balanced accuracies, one repeat after another.

    Each is of a model whose search and fit never saw that fold. `model` is left as it was.
    """
    if repeats == 0:
        raise InputError("repeats must be at least 1, got 0.", ExitCode.USAGE)
    training, outcome = clone(model)._train(X, y, confounds, groups, folds, repeats)
    return np.hstack(
        [
            balanced_accuracies(outcome.decisions[:, repeat], training.labels, outer)
            for repeat, outer in enumerate(training.folds.outer)
        ]
    )
