"""The scikit-learn face that our models share, and nested cross-validation of any estimator."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bids_app.errors import InputError, UsageError
from bids_app.formats.feature_space import FeatureSpace
from bids_app.learning import validation
from bids_app.learning.folds import plan_folds
from bids_app.learning.model import CrossValidation, Model, fold_scores
from bids_app.learning.models.own import OwnModel
from bids_app.learning.runner import Arrays, Runner
from bids_app.learning.split import People, Split
from bids_app.settings import StudySettings
from bids_app.targets.choice import recorded_target
from bids_app.targets.classes import Classes
from bids_app.targets.target import Target

FEWEST_TO_SHARE = 5


class Estimator(Model, ABC):
    """A model of ours: it has a fast path, a scikit-learn face, and a file that it is saved to."""

    inner_folds: int | None = None  # where its search needs none
    n_jobs: int | None
    random_state: int | None
    extrapolate_confounds: bool = False
    description_: Any  # a `ModelDescription` or None, once it is saved or loaded

    @abstractmethod
    def train(self, features: np.ndarray, training: Split, runner: Runner) -> CrossValidation:
        """Cross-validate on `training.folds`, fit the final model and call `_record_fit`."""

    @classmethod
    def variant(cls, has_classes: bool) -> type[Estimator]:
        """Return the class that serves this kind of target."""
        return cls

    def run(
        self, features: np.ndarray, split: Split, runner: Runner
    ) -> tuple[CrossValidation, Arrays]:
        outcome = self.train(features, replace(split, tests={}), runner)
        if not split.tests:
            return outcome, {}
        # In one call, as each has a cost of its own that 50 small tests would multiply.
        everyone = People.joined(list(split.tests.values()))
        everyone = replace(
            everyone, confounds=everyone.confounds[:, : self.confound_range_.shape[1]]
        )
        ends = np.cumsum([len(people) for people in split.tests.values()])
        outputs = np.split(self.predict_rows(features, everyone), ends[:-1], axis=1)
        return outcome, dict(zip(split.tests, outputs, strict=True))

    def for_study(self, settings: StudySettings, space: FeatureSpace, split: Split) -> Any:
        return self.variant(bool(split.target.classes))().set_params(
            random_state=settings.seed, extrapolate_confounds=settings.extrapolate_confounds
        )

    def fingerprint(self) -> Any:
        return self.get_params() | {"n_jobs": None, "parcels": None}  # no task depends on these

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        confounds: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose hyperparameters by cross-validation, then fit on everyone.

        X is (people, parcels, parcels) or (people, features), `confounds` is (people,) or
        (people, confounds), and people with equal `groups` are never on both sides of a search.
        """
        features = self.read(X, fitting=True)
        training, classes = _as_split(self, len(features), y, confounds, groups, folds=0, repeats=0)
        self.train(features, training, Runner(self.n_jobs))
        if len(classes):
            self.classes_ = classes
        return self

    def read(self, X: ArrayLike, *, fitting: bool) -> np.ndarray:
        """Check a user's X, and return what `train` and `predict_rows` take."""
        return self.embed(validation.as_features(X, self, fitting=fitting), self.n_jobs)

    @property
    def holds_people_(self) -> str:
        """What the fitted model holds of single people, or "" if it is fit to share."""
        return "a confound or its training set singles out a person" if self._singles_out else ""

    def keep_private(self) -> None:
        """Mark a fitted model that would give people away if shared beside others."""
        self._singles_out = True

    def to_arrays(self) -> Arrays:
        """Return the fitted state as plain arrays. A model adds its own to these."""
        check_is_fitted(self)
        return {
            "classes": np.array(self.classes_.tolist() if self._target.classes else []),
            "n_features": np.array(self.n_features_in_),
            "confound_range": self.confound_range_,
            "extrapolate_confounds": np.array(self.extrapolate_confounds),
            "singles_out": np.array(self._singles_out),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Any:
        """Return the fitted model that `to_arrays` described."""
        classes = arrays["classes"]
        model = cls.variant(len(classes) > 0)()
        if len(classes):
            model.classes_ = classes
        model._target = recorded_target("y", classes.tolist())
        model.n_features_in_ = int(validation.stored(arrays, "n_features"))
        model.confound_range_ = validation.stored(arrays, "confound_range", 2, None)
        model.extrapolate_confounds = bool(arrays["extrapolate_confounds"])
        model._singles_out = bool(arrays.get("singles_out", False))
        wrong_classes = len(classes) == 1 or (cls.needs_two_classes and len(classes) != 2)
        if classes.ndim != 1 or wrong_classes or (np.diff(model.confound_range_, axis=0) < 0).any():
            raise ValueError("its classes or the ranges of its confounds are wrong")
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def _outputs(self, X: ArrayLike, confounds: ArrayLike | None) -> np.ndarray:
        check_is_fitted(self)
        features = self.read(X, fitting=False)
        known = validation.as_confounds(confounds, len(features))
        if known.shape[1] != self.confound_range_.shape[1]:
            raise InputError(
                f"The model was fitted with {self.confound_range_.shape[1]} confounds a person, "
                f"got {known.shape[1]}. Pass the same confounds as to fit()."
            )
        outputs = self.predict_rows(features, People.in_order(known))
        return outputs.swapaxes(0, 1) if self.per_parcel else outputs[0]

    def _mean_over_units(self, metric: Any, predicted: np.ndarray, y: ArrayLike) -> float:
        truth = validation.one_per_person(y, len(predicted), "y")
        return float(np.mean([metric(truth, one) for one in predicted.reshape(len(truth), -1).T]))

    def _record_fit(self, features: np.ndarray, training: Split) -> None:
        """Set the attributes that every fitted model has. New people need no sample."""
        self._target: Target = training.target
        if training.target.classes:
            self.classes_ = np.array(training.target.classes)
        self.n_features_in_ = features.shape[1]
        confounds = training.confounds[:, : training.confounds.shape[1] - training.n_site_terms]
        self.confound_range_ = np.stack([confounds.min(axis=0), confounds.max(axis=0)])
        self._singles_out = len(training) < FEWEST_TO_SHARE

    def _limit_confounds(self, confounds: np.ndarray) -> np.ndarray:
        """Hold new people's confounds to the training range, unless asked to extrapolate."""
        low, high = self.confound_range_
        return confounds if self.extrapolate_confounds else np.clip(confounds, low, high)


class Classifier(ClassifierMixin, Estimator):
    """A parcelwise model's predictions have an axis for the parcels, after that of the people."""

    def decision_function(self, X: ArrayLike, confounds: ArrayLike | None = None) -> np.ndarray:
        """Return values that are positive for `classes_[1]`, or one for each of more classes."""
        return self._outputs(X, confounds)

    def predict(self, X: ArrayLike, confounds: ArrayLike | None = None) -> np.ndarray:
        """Return the classes."""
        decisions = self.decision_function(X, confounds)
        return self.classes_[Classes("y", self._target.classes).called(decisions)]

    def score(self, X: ArrayLike, y: ArrayLike, confounds: ArrayLike | None = None) -> float:
        """Return the balanced accuracy, averaged over the parcels if there are any."""
        predicted, classes = self.predict(X, confounds), self.classes_.tolist()
        if unknown := set(np.ravel(y).tolist()) - set(classes):
            raise InputError(
                f"y holds {unknown.pop()!r}, which is not one of the classes {classes}."
            )
        return self._mean_over_units(
            balanced_accuracy_score, predicted, np.asarray(y, predicted.dtype)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = not self.needs_two_classes
        return tags


class Regressor(RegressorMixin, Estimator):
    def predict(self, X: ArrayLike, confounds: ArrayLike | None = None) -> np.ndarray:
        """Return (people,) predictions, or (people, parcels)."""
        return self._outputs(X, confounds)

    def score(self, X: ArrayLike, y: ArrayLike, confounds: ArrayLike | None = None) -> float:
        """Return R², as scikit-learn's regressors do, averaged over any parcels."""
        return self._mean_over_units(r2_score, self.predict(X, confounds), y)


def is_users_subclass(model: object) -> bool:
    """Such a one runs as any other estimator, as our fast path would pass over its own methods."""
    return isinstance(model, Estimator) and not type(model).__module__.startswith("bids_app.")


def nested_cv(
    model: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike,
    confounds: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    folds: int = 10,
    repeats: int = 5,
) -> np.ndarray:
    """Return (units, folds * repeats) scores, one repeat after another.

    `model` is one of ours or any scikit-learn estimator, and is left as it was. A score is the
    balanced accuracy, or Pearson's r, of a model whose search and fit never saw that fold.
    """
    if repeats == 0:
        raise UsageError("repeats must be at least 1, got 0.")
    runs: Model
    if isinstance(model, Estimator) and not is_users_subclass(model):
        runs = ours = clone(model)
        features, runner = ours.read(X, fitting=True), Runner(ours.n_jobs)
    else:
        runs, runner = OwnModel(type(model).__name__, model), Runner()
        features = validation.finite(validation.as_features(X, BaseEstimator(), fitting=True))
    split, _ = _as_split(
        runs, len(features), y, confounds, groups, folds, repeats, is_classifier(model)
    )
    return fold_scores(runs.run(features, split, runner)[0], split)


def _as_split(
    model: Model,
    n_people: int,
    y: ArrayLike,
    confounds: ArrayLike | None,
    groups: ArrayLike | None,
    folds: int,
    repeats: int,
    has_classes: bool = False,
) -> tuple[Split, np.ndarray]:
    """Return a split that trains on everyone, and the classes as `y` has them."""
    values, classes = validation.as_target(
        y, n_people, has_classes or isinstance(model, Classifier)
    )
    if model.needs_two_classes and len(classes) > 2:
        raise InputError(
            "Only binary classification is supported. y must have two classes, got "
            f"{len(classes)}: {classes[:5].tolist()}."
        )
    target = recorded_target("y", classes.tolist())
    labels, families = target.encode(pd.Series(values)), validation.as_groups(groups, n_people)
    if not target.classes and isinstance(folds, int) and n_people < folds * target.fewest_in_a_fold:
        raise InputError(
            f"{target.title} needs {target.fewest_in_a_fold} people in each fold, and {n_people} "
            f"cannot fill {folds}. Use fewer folds."
        )
    ours = model if isinstance(model, Estimator) else None
    plan = plan_folds(
        target.strata(labels),
        families,
        folds=folds,
        repeats=repeats,
        inner_folds=ours.inner_folds if ours else None,
        seed=ours.random_state if ours else 0,
    )
    people = People.in_order(
        validation.as_confounds(confounds, n_people), labels=labels, families=families
    )
    return Split(**vars(people), target=target, folds=plan), classes
