"""One model's result on one test, with its uncertainty."""

from dataclasses import dataclass

import numpy as np

from bids_app.learning.folds import generator
from bids_app.learning.model import CrossValidation
from bids_app.learning.split import People, Split
from bids_app.study.inference import intervals
from bids_app.study.inference.permutations import (
    AT_ONCE,
    TEST_PERMUTATIONS,
    Significance,
    permute_labels,
    significance,
)
from bids_app.targets.target import Scores, Target, top_tenth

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

    @property
    def has_learnt(self) -> np.ndarray:
        """False for the parcels that the training set lacked."""
        if self.cv_scores is None or np.isnan(self.cv_scores).all():
            return np.ones(len(self.parcels) or 1, bool)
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

    @property
    def key(self) -> dict[str, str]:
        return {"model": self.trained.model, "train": self.trained.train, "test": self.test}

    def interval(self) -> tuple[float, float]:
        """The headline's."""
        spread = intervals.score_spread(self.scores.credit, self.people, self.trained.target)
        return intervals.proportion_interval(self.scores.headline, spread, self._variance_factor)

    def auc_interval(self) -> tuple[float, float]:
        placement, people = self.scores.by_person["placement"], self.people
        spread = intervals.jackknife(placement, people.labels, people.families, (1, 1))
        return intervals.proportion_interval(
            self.scores.by_unit["auc"][0], spread, self._variance_factor
        )

    @property
    def _variance_factor(self) -> float:
        if self.test != CV:
            return 1
        chosen = len(self.trained.parcels) > 1
        return intervals.TOP_PARCELS_CV_VARIANCE_FACTOR if chosen else intervals.CV_VARIANCE_FACTOR


def score_cv(validation: CrossValidation, split: Split) -> Scores:
    """Average over the outer folds, each scored with the units that were best inside it."""
    folds = []
    by_person: dict[str, np.ndarray] = {}
    for repeat, fold in np.ndindex(validation.inner_scores.shape[1:]):
        held = split.folds.outer[repeat] == fold
        top = top_tenth(validation.inner_scores[:, repeat, fold])
        outputs = validation.outputs[:, repeat, held]
        folds.append(split.target.score(outputs, split.labels[held], split.samples[held], top))
        for name, values in folds[-1].by_person.items():
            by_person.setdefault(name, np.zeros((len(split), *values.shape[1:])))[held] += values
    return Scores(
        by_unit={
            name: np.mean([one.by_unit[name] for one in folds], axis=0) for name in folds[0].by_unit
        },
        headline=float(np.mean([one.headline for one in folds])),
        by_person={name: total / len(split.folds.outer) for name, total in by_person.items()},
        curves={
            name: np.mean([one.curves[name] for one in folds], axis=0) for name in folds[0].curves
        },
    )


def evaluate_test(
    trained: Trained, test: str, outputs: np.ndarray, people: People, usable: np.ndarray, seed: int
) -> Evaluation:
    """Score the `usable` units' outputs, and permute the test labels within each sample."""
    target, usable = trained.target, usable & trained.has_learnt
    outputs = outputs.copy()
    outputs[~usable] = np.nan
    scores = target.score(outputs, people.labels, people.samples, trained.top[usable[trained.top]])
    tested = None
    if target.counts(people.labels).all():
        rng = generator(seed, "permute")
        permuted = permute_labels(
            people.labels, people.families, people.samples, TEST_PERMUTATIONS, rng
        )
        blocks = np.split(permuted, range(AT_ONCE, len(permuted), AT_ONCE))
        statistics = [target.permuted_scores(outputs, block, people.samples) for block in blocks]
        tested = significance(np.hstack(statistics), trained.top)
    return Evaluation(trained, test, people, scores, tested)


def count_outside(confounds: np.ndarray, training_range: np.ndarray) -> int:
    low, high = training_range
    return int(((confounds < low) | (confounds > high)).any(axis=1).sum())
