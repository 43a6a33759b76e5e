"""One model's result on one test, with its uncertainty."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bids_app.learning.folds import generator
from bids_app.learning.model import CrossValidation
from bids_app.learning.split import People, Split
from bids_app.study.inference import intervals
from bids_app.study.inference.permutations import (
    AT_ONCE,
    TEST_PERMUTATIONS,
    Significance,
    Tail,
    permute_labels,
    significance,
)
from bids_app.targets.target import Scores, Target, known_mean, top_tenth

CV = "cv"


@dataclass(frozen=True)
class Trained:
    """What tests need to know of one model, trained on one training set."""

    model: str
    train: str
    kind: str  # of the training set
    target: Target
    parcels: tuple[str, ...]  # empty for a model of the whole brain
    top: np.ndarray  # the units that did best in training
    cv_scores: np.ndarray | None
    lacked: np.ndarray | None = None  # by the training set, where no `cv_scores` say so
    size: int = 0  # of the training set

    @property
    def has_learnt(self) -> np.ndarray:
        """False for the parcels that the training set lacked."""
        if self.cv_scores is None or np.isnan(self.cv_scores).all():
            return np.ones(len(self.parcels) or 1, bool) if self.lacked is None else ~self.lacked
        return ~np.isnan(self.cv_scores)


@dataclass(frozen=True)
class Evaluation:
    trained: Trained
    test: str
    people: People
    scores: Scores
    significance: Significance | None = None
    unseen: bool | None = False  # None for a saved model, which does not say whom it saw
    n_outside_range: int | None = None
    n_related: int = 0
    probability: np.ndarray | None = None
    beyond: Tail | None = None  # the test of going beyond the confounds

    @property
    def key(self) -> dict[str, str]:
        return {"model": self.trained.model, "train": self.trained.train, "test": self.test}

    @property
    def tail(self) -> Tail | None:
        """The headline's permutation test."""
        return self.significance.headline if self.significance else None

    @cached_property
    def spread(self) -> intervals.Spread:
        return intervals.score_spread(self.scores.credit, self.people, self.trained.target)

    def interval(self) -> tuple[float, float]:
        """The headline's."""
        lowest = self.trained.target.lowest
        return intervals.score_interval(
            self.scores.headline, self.spread, lowest, self.variance_factor
        )

    def auc_interval(self) -> tuple[float, float]:
        placement, people = self.scores.by_person["placement"], self.people
        spread = intervals.jackknife(placement, people.labels, people.families, (1, 1))
        return intervals.proportion_interval(
            self.scores.by_unit["auc"][0], spread, self.variance_factor
        )

    @property
    def variance_factor(self) -> float:
        if self.test != CV:
            return 1
        chosen = len(self.trained.parcels) > 1
        return intervals.TOP_PARCELS_CV_VARIANCE_FACTOR if chosen else intervals.CV_VARIANCE_FACTOR


def everyone_in(tests: Sequence[Evaluation]) -> People:
    """Join the tests' people, without confounds, which each training set encodes its own way."""
    return People.joined(
        [replace(one.people, confounds=one.people.confounds[:, :0]) for one in tests]
    )


def score_cv(validation: CrossValidation, split: Split) -> Scores:
    """Average over the outer folds, each scored with the units that were best inside it."""
    folds = []
    n_repeats = len(split.folds.outer)
    by_person: dict[str, np.ndarray] = {}
    for repeat, fold in np.ndindex(validation.inner_scores.shape[1:]):
        held = split.folds.outer[repeat] == fold
        top = top_tenth(validation.inner_scores[:, repeat, fold])
        outputs = validation.outputs[:, repeat, held]
        folds.append(split.target.score(outputs, split.take(held), top))
        for name, values in folds[-1].by_person.items():
            shape = n_repeats, len(split), *values.shape[1:]
            by_person.setdefault(name, np.zeros(shape))[repeat, held] = values

    def mean(values: list[Any]) -> np.ndarray:
        return known_mean(np.array(values))  # a fold in which everyone has one value has no r

    headline = float(mean([one.headline for one in folds]))
    by_person = {name: known_mean(values) for name, values in by_person.items()}
    by_person["credit"] = np.nan_to_num(by_person["credit"], nan=headline)
    return Scores(
        by_unit={name: mean([one.by_unit[name] for one in folds]) for name in folds[0].by_unit},
        headline=headline,
        by_person=by_person,
        curves={name: mean([one.curves[name] for one in folds]) for name in folds[0].curves},
        beside={name: float(mean([one.beside[name] for one in folds])) for name in folds[0].beside},
    )


def evaluate_test(
    trained: Trained, test: str, outputs: np.ndarray, people: People, usable: np.ndarray, seed: int
) -> Evaluation:
    """Score the `usable` units' outputs, and permute the test labels within each site."""
    target, usable = trained.target, usable & trained.has_learnt
    outputs = outputs.copy()
    outputs[~usable] = np.nan
    scores = target.score(outputs, people, trained.top[usable[trained.top]])
    tested = None
    if target.counts(people.labels).all() and people.weights.any():
        rng = generator(seed, "permute")
        # Codes, as a number for each of 5,000 permutations of 12,000 people would take 480 MB.
        values, codes = np.unique(people.labels, return_inverse=True)
        codes = codes.astype(np.min_scalar_type(len(values)))
        permuted = permute_labels(codes, people.families, people.sites, TEST_PERMUTATIONS, rng)
        blocks = np.split(permuted, range(AT_ONCE, len(permuted), AT_ONCE))
        statistics = [target.permuted_scores(outputs, values[block], people) for block in blocks]
        tested = significance(np.hstack(statistics), trained.top)
    return Evaluation(trained, test, people, scores, tested)


def count_outside(confounds: np.ndarray, training_range: np.ndarray) -> int:
    low, high = training_range
    return int(((confounds < low) | (confounds > high)).any(axis=1).sum())
