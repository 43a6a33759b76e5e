"""What a study asks of a model. `registry.py` lists ours."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bids_app.formats.feature_space import FeatureSpace
from bids_app.learning.runner import Arrays, InOrder, Runner
from bids_app.learning.split import FoldPlan, People, Split
from bids_app.settings import StudySettings
from bids_app.targets.target import Target


@dataclass(frozen=True)
class CrossValidation:
    """The outcome of nested cross-validation. A unit is a parcel, or the one whole brain."""

    outputs: np.ndarray  # (units, repeats, people)
    inner_scores: np.ndarray  # (units, repeats, folds): the winner's score in each search


class Memory(NamedTuple):
    """Estimates, in bytes."""

    per_task: int
    held: int = 0  # throughout a fit, whatever the number of threads
    fitted: int = 0  # by the fitted model, which results keep if it is saved


class Model(BaseEstimator):
    """A new model needs only a `name`, `fit_rows` and `predict_rows`.

    They take rows of a (people, features) matrix. A model with a faster way than one fit after
    another overrides `run`.
    """

    name: str
    feature_kinds: ClassVar[tuple[str, ...]] = ()  # those that it can take; none stands for any
    per_parcel: ClassVar[bool] = False  # one unit for each of `parcels_`, or else just one
    needs_two_classes: ClassVar[bool] = False
    is_quick: ClassVar[bool] = False  # so that it leaves out each sample without being asked
    has_learning_curve: ClassVar[bool] = False  # so that it has `draws`

    parcels_: np.ndarray
    search_scores_: np.ndarray  # of each parcel, which rank them where there is no cross-validation

    @classmethod
    def is_default(cls, target: Target) -> bool:
        """Whether it is trained, where it can be, unless other models are named."""
        return True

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

        task, part = partial(fit_and_predict, self, split.alone), 1 / len(fits)
        held_out = runner.map(task, range(1, len(fits)), share, progress=1 - part)
        tested = list(split.tests.values())
        final = runner.map(task, [0] if tested else [], share, given=tested, progress=part)
        more_axes = held_out[0]["0"].shape[2:] if held_out else ()
        outputs = np.empty((1, repeats, len(split), *more_axes))
        for (repeat, fold), result in zip(np.ndindex(repeats, folds), held_out, strict=True):
            outputs[:, repeat, split.folds.outer[repeat] == fold] = result["0"]
        tests = {name: final[0][str(number)] for number, name in enumerate(split.tests)}
        return CrossValidation(outputs, np.zeros((1, repeats, folds))), tests

    def permutation_scores(
        self, features: np.ndarray, split: Split, labels: np.ndarray, runner: Runner
    ) -> np.ndarray:
        """Return (units, P): a cross-validated score for each of the (P, people) label vectors."""
        final = split.folds.final
        inner = np.where(final == np.arange(final.max() + 1)[:, None], -1, final)
        once = replace(split.alone, folds=FoldPlan(final[None], inner[None], final), tests={})
        task = partial(score_permutation, self, replace(once, rows=np.arange(len(once))), labels)
        results = runner.map(
            task, range(len(labels)), lambda _: features[split.rows], given=[labels]
        )
        return np.column_stack([result["scores"] for result in results])

    def draws(self, features: np.ndarray, everyone: Split) -> Callable[..., np.ndarray]:
        """Return a quick function from (draws, n) and tested positions to the latter's outputs."""
        raise NotImplementedError

    def for_study(self, settings: StudySettings, space: FeatureSpace, split: Split) -> Self:
        """Return an unfitted copy that is set up as a study's options ask."""
        return copy(self)

    def embed(self, features: np.ndarray, threads: int | None = None) -> np.ndarray:
        """Turn each person's features, on their own, into what the other methods take."""
        return features

    def embedding_bytes(self, features: np.ndarray) -> int:
        return 0

    def fingerprint(self) -> Any:
        """Whatever a stored task's result depends on, besides its people and our code."""
        return self.get_params()

    def seconds(self, split: Split, n_features: int, permutations: int = 0) -> float:
        """Estimate the CPU time of `run`, or else that of so many permutations."""
        n_fits = permutations * (split.folds.final.max() + 1) or split.folds.n_fits
        return n_fits * (0.01 + 2e-8 * len(split) * n_features)

    def memory(self, split: Split, n_features: int) -> Memory:
        n_people = len(split) + sum(map(len, split.tests.values()))
        return Memory(per_task=32 * n_people * n_features)

    # What a fitted model says about itself.

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return its rows of hyperparameters.tsv or search.tsv, by the table's name."""
        return {}

    def candidates(self) -> list[dict[str, Any]]:
        """Return the grid that it chose from, if users can set that."""
        return []

    def caveats(self) -> list[str]:
        """What a reader must know before they believe its scores."""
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


def score_permutation(
    model: Model, split: Split, labels: np.ndarray, item: int, block: np.ndarray
) -> Arrays:
    split = replace(
        split, labels=labels[item], weights=split.target.weights(labels[item], split.sites)
    )
    return {"scores": fold_scores(model.run(block, split, InOrder(1))[0], split).mean(axis=1)}


def fold_scores(validation: CrossValidation, split: Split) -> np.ndarray:
    """Return (units, repeats x folds) scores, one repeat after another."""
    scores = []
    for repeat, fold in np.ndindex(validation.inner_scores.shape[1:]):
        held = np.flatnonzero(split.folds.outer[repeat] == fold)
        outputs = validation.outputs[:, repeat, held]
        scores.append(split.target.unit_scores(outputs, split.take(held)))
    return np.column_stack(scores)
