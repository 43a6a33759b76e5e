"""A user's own scikit-learn estimator, as a model of a study."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import clone, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils.metadata_routing import get_routing_for_object

from bids_app.errors import InputError, ModelFailure
from bids_app.formats.feature_space import FeatureSpace
from bids_app.learning.cleaning import Cleaning, gather
from bids_app.learning.fingerprints import fingerprint
from bids_app.learning.model import Model
from bids_app.learning.split import People, Split
from bids_app.settings import StudySettings

_LONGEST_MESSAGE = 600


class OwnModel(Model):
    """Each fit is of a clone, on (people, features) with the confounds removed as for ours.

    Classes are numbered from 0. Through metadata routing, it can ask for `groups` and `sample`.
    """

    def __init__(self, name: str, estimator: Any) -> None:
        self.name, self.estimator = name, estimator
        if isinstance(estimator, type) or not all(
            hasattr(estimator, m) for m in ("fit", "get_params")
        ):
            raise InputError(
                f"The model {name} is not a scikit-learn estimator, but {estimator!r:.100}. Give "
                "an instance, such as LogisticRegression()."
            )
        self._seed, self._extrapolate = 0, False
        self._fingerprint = fingerprint(estimator)  # now, before any of its code has run

    def for_study(self, settings: StudySettings, space: FeatureSpace, split: Split) -> Self:
        model = copy(self)
        model._seed, model._extrapolate = settings.seed, settings.extrapolate_confounds
        return model

    def fingerprint(self) -> Any:
        return self._fingerprint, self._seed, self._extrapolate

    def fit_rows(self, features: np.ndarray, training: Split) -> None:
        self._target = training.target
        self._range = training.confounds.min(axis=0), training.confounds.max(axis=0)
        self._cleaning = Cleaning.fit(features, training, np.arange(features.shape[1]))
        with self._its_own_code():
            if training.target.classes and is_regressor(self.estimator):
                raise TypeError(f"it is a regressor, and {training.target.name} has classes")
            self._fitted = clone(self.estimator)
            # Otherwise a resumed study would differ from one that ran through.
            unseeded = [
                k
                for k, v in self._fitted.get_params().items()
                if k.endswith("random_state") and v is None
            ]
            self._fitted.set_params(**dict.fromkeys(unseeded, self._seed))
            labels = training.labels.astype(int if training.target.classes else float)
            self._call("fit", training, self._cleaned(features, training), labels)

    def predict_rows(self, features: np.ndarray, people: People) -> np.ndarray:
        cleaned = self._cleaned(features, people)
        with self._its_own_code():
            predicted = np.reshape(self._call("predict", people, cleaned), len(people))
            outputs = (
                self._decisions(people, cleaned, predicted) if self._target.classes else predicted
            )
            if not np.isfinite(outputs).all():
                raise ValueError("its predictions are not all finite")
        return outputs[None].astype(float)

    def methods(self, split: Split) -> str:
        with config_context(print_changed_only=True):
            described = " ".join(repr(self.estimator).split())
        return f"The model {self.name} was {described}, fitted on all features."

    def caveats(self) -> list[str]:
        parts = (self.estimator, *self.estimator.get_params().values())
        if not any(isinstance(part, FrozenEstimator) for part in parts):
            return []
        return [
            f"The model {self.name}, or a part of it, was fitted beforehand. If that was on any of "
            "these people, its scores are too high."
        ]

    def _cleaned(self, features: np.ndarray, people: People) -> np.ndarray:
        cleaning = self._cleaning
        if not people.confounds.shape[1]:  # then the values stay as they are, and are not centred
            block = gather(features, people.rows, cleaning.columns)
            return np.where(np.isnan(block), np.nan_to_num(cleaning.means), block).astype(float)
        confounds = people.confounds if self._extrapolate else people.confounds.clip(*self._range)
        return cleaning.apply(features, people.rows, confounds, cleaning.columns).astype(float)

    def _decisions(self, people: People, cleaned: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Return its decision values or probabilities, made to agree with its predictions."""
        if not np.isin(predicted, range(len(self._target.classes))).all():
            raise ValueError("its predictions are not the classes that it was fitted to")
        called = predicted[:, None] == np.arange(len(self._target.classes))
        scores = called.astype(float)
        for method in ("predict_proba", "decision_function"):
            if hasattr(self._fitted, method):
                values = np.array(self._call(method, people, cleaned), float)
                values = np.column_stack([0 * values, values]) if values.ndim == 1 else values
                scores = values if values.shape == called.shape else scores
        scores = np.nan_to_num(scores, nan=np.nan)  # some give infinite log odds
        overruled = scores.argmax(axis=1) != predicted
        scores[called & overruled[:, None]] = np.nextafter(scores[overruled].max(axis=1), np.inf)
        return scores[:, 1] - scores[:, 0] if self._target.is_binary else scores

    def _call(self, method: str, people: People, *arguments: np.ndarray) -> Any:
        offered = {"groups": people.families, "sample": people.samples}
        with config_context(enable_metadata_routing=True):
            try:
                wanted = get_routing_for_object(self._fitted).consumes(method, list(offered))
            except NotImplementedError:  # it has a part that cannot route metadata
                wanted = set()
            if wanted:
                return getattr(self._fitted, method)(*arguments, **{k: offered[k] for k in wanted})
        return getattr(self._fitted, method)(*arguments)

    @contextmanager
    def _its_own_code(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = " ".join(str(error).split())[:_LONGEST_MESSAGE]
            raise ModelFailure(f"{type(error).__name__}: {cause}") from error
