"""What a study asks of a model. `registry.py` lists ours."""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bids_app.formats.feature_space import FeatureSpace
from bids_app.learning.runner import Arrays, Runner
from bids_app.learning.split import People, Split
from bids_app.settings import StudySettings


@dataclass(frozen=True)
class CrossValidation:
    """The outcome of nested cross-validation. A unit is a parcel, or the one whole brain."""

    outputs: np.ndarray  # (units, repeats, people)
    inner_scores: np.ndarray  # (units, repeats, folds): the winner's score in each search


class Model(BaseEstimator):
    """A new model needs only a `name`, `fit_rows` and `predict_rows`.

    They take rows of a (people, features) matrix. A model with a faster way than one fit after
    another overrides `run`.
    """

    name: str
    feature_kinds: ClassVar[tuple[str, ...]] = ()  # those that it can take; none stands for any
    per_parcel: ClassVar[bool] = False  # one unit for each of `parcels_`, or else just one
    parcels_: np.ndarray

    def fit_rows(self, features: np.ndarray, training: Split) -> None:
        """Fit on the split's training people."""
        raise NotImplementedError

    def predict_rows(self, features: np.ndarray, people: People) -> np.ndarray:
        """Return (units, people) outputs, as the target scores them."""
        raise NotImplementedError

    def run(
        self, features: np.ndarray, split: Split, runner: Runner
    ) -> tuple[CrossValidation, Arrays]:
        """Cross-validate within a split, and return that and the outputs for each of its tests."""
        repeats, folds, _ = split.folds.inner.shape
        fits = [split, *map(split.outer_fold, range(repeats * folds))]

        def share(item: int) -> np.ndarray:
            return features[
                np.concatenate([fits[item].rows, *(t.rows for t in fits[item].tests.values())])
            ]

        task, part = partial(fit_and_predict, self, split), 1 / len(fits)
        held_out = runner.map(task, range(1, len(fits)), share, progress=1 - part)
        (final,) = runner.map(task, [0], share, given=list(split.tests.values()), progress=part)
        more_axes = held_out[0]["0"].shape[2:] if held_out else ()
        outputs = np.empty((1, repeats, len(split), *more_axes))
        for (repeat, fold), result in zip(np.ndindex(repeats, folds), held_out, strict=True):
            outputs[:, repeat, split.folds.outer[repeat] == fold] = result["0"]
        tests = {name: final[str(number)] for number, name in enumerate(split.tests)}
        return CrossValidation(outputs, np.zeros((1, repeats, folds))), tests

    def permutation_scores(
        self, features: np.ndarray, split: Split, labels: np.ndarray, runner: Runner
    ) -> np.ndarray:
        """Return (units, P): a cross-validated score for each of the (P, people) label vectors."""
        raise NotImplementedError

    def for_study(self, settings: StudySettings, space: FeatureSpace, split: Split) -> Self:
        """Return an unfitted copy that is set up as a study's options ask."""
        return copy(self)

    def embed(self, features: np.ndarray, threads: int | None = None) -> np.ndarray:
        """Turn each person's features, on their own, into what the other methods take."""
        return features

    def fingerprint(self) -> Any:
        """Whatever a stored task's result depends on, besides its people and our code."""
        return self.get_params()

    def work(self, split: Split, n_features: int) -> float:
        """The relative cost of one fit, for the progress bar."""
        return (len(split) + 50) ** 2

    def memory(self, n_people: int, n_features: int) -> tuple[int, int]:
        """Estimate the bytes that it holds throughout a fit, and those of each task."""
        return 0, 24 * n_people * n_features

    # What a fitted model says about itself.

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return its rows of hyperparameters.tsv or search.tsv, by the table's name."""
        return {}

    def candidates(self) -> list[dict[str, Any]]:
        """Return the grid that it chose from, if users can set that."""
        return []

    def pattern(self) -> np.ndarray | None:
        """Return each feature's change with the model's output, if it has such a thing."""
        return None

    def probabilities(self, outputs: np.ndarray) -> np.ndarray | None:
        """Turn one unit's outputs into probabilities, if it is calibrated."""
        return None

    def methods(self, split: Split) -> str:
        """Return its sentences for the methods text."""
        return f"The model {self.name} was fitted on all features."


def fit_and_predict(model: Model, split: Split, item: int, block: np.ndarray) -> Arrays:
    """Fit on a split (item 0) or an outer fold. `block` has its training, then its test people."""
    split = split.outer_fold(item - 1) if item else split
    fitted, start = copy(model), len(split)
    fitted.fit_rows(block[:start], replace(split, rows=np.arange(start), tests={}))
    outputs = {}
    for number, people in enumerate(split.tests.values()):
        rows = start + np.arange(len(people))
        outputs[str(number)] = fitted.predict_rows(block, replace(people, rows=rows))
        start += len(people)
    return outputs
