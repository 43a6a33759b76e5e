"""The scikit-learn face that every model shares, and nested cross-validation."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, clone
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bids_app.errors import InputError, UsageError
from bids_app.formats.feature_space import FeatureSpace
from bids_app.learning import validation
from bids_app.learning.cleaning import singles_out
from bids_app.learning.folds import plan_folds
from bids_app.learning.model import CrossValidation, Model
from bids_app.learning.runner import Arrays, Runner
from bids_app.learning.split import People, Split
from bids_app.learning.svm import grid
from bids_app.learning.svm.search import balanced_accuracies
from bids_app.settings import StudySettings
from bids_app.targets.classes import Classes


class Estimator(ClassifierMixin, Model, ABC):
    """A model of ours: it has a fast path, a scikit-learn face, and a file that it is saved to."""

    description_: Any = None  # a `ModelDescription`, once it is saved or loaded
    inner_folds: int
    n_jobs: int | None
    random_state: int | None
    extrapolate_confounds: bool = False

    @abstractmethod
    def train(self, features: np.ndarray, training: Split, runner: Runner) -> CrossValidation:
        """Cross-validate on `training.folds`, fit the final model and call `_record_fit`."""

    def run(
        self, features: np.ndarray, split: Split, runner: Runner
    ) -> tuple[CrossValidation, Arrays]:
        validation = self.train(features, split, runner)
        if not split.tests:
            return validation, {}
        # In one call, as each has a cost of its own that 50 small tests would multiply.
        everyone = People.joined(list(split.tests.values()))
        ends = np.cumsum([len(people) for people in split.tests.values()])
        outputs = np.split(self.predict_rows(features, everyone), ends[:-1], axis=1)
        return validation, dict(zip(split.tests, outputs, strict=True))

    def for_study(self, settings: StudySettings, space: FeatureSpace, split: Split) -> Self:
        return clone(self).set_params(
            inner_folds=settings.inner_folds,
            random_state=settings.seed,
            extrapolate_confounds=settings.extrapolate_confounds,
            n_jobs=settings.nprocs,
        )

    def fingerprint(self) -> Any:
        return self.get_params() | {"n_jobs": None, "parcels": None}  # no task depends on these

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"hyperparameters": pd.DataFrame(self.hyperparameters_).astype({"gamma": float})}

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
        features = self.embed(self._as_features(X), self.n_jobs)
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
        outputs = self.predict_rows(features, People.in_order(known))
        return outputs.swapaxes(0, 1) if self.per_parcel else outputs[0]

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
        chosen = validation.stored(arrays, "hyperparameters", None if cls.per_parcel else 1, 2)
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
        self, features: np.ndarray, training: Split, winners: list[grid.Candidate]
    ) -> None:
        """Set the attributes that every fitted model has."""
        self.classes_ = np.array(training.target.classes)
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
    ) -> tuple[Split, CrossValidation]:
        features = self.embed(self._as_features(X), self.n_jobs)
        classes, labels = validation.as_labels(y, len(features))
        families = validation.as_groups(groups, len(features))
        plan = plan_folds(
            labels,
            families,
            folds=folds,
            repeats=repeats,
            inner_folds=self.inner_folds,
            seed=self.random_state,
        )
        known = validation.as_confounds(confounds, len(features))
        people = People.in_order(known, labels=labels, families=families)
        training = Split(**vars(people), target=Classes("y", tuple(classes)), folds=plan)
        outcome = self.train(features, training, Runner(self.n_jobs))
        self.classes_ = classes
        return training, outcome


def nested_cv(
    model: Estimator,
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
        raise UsageError("repeats must be at least 1, got 0.")
    training, outcome = clone(model)._train(X, y, confounds, groups, folds, repeats)
    return np.hstack(
        [
            balanced_accuracies(outcome.outputs[:, repeat], training.labels, outer)
            for repeat, outer in enumerate(training.folds.outer)
        ]
    )
