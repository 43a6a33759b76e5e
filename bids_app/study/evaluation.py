"""One model's result on one test, with its uncertainty."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bids_app.study.cohort import Cohort
from bids_app.study.draws import generator
from bids_app.study.intervals import (
    CV_VARIANCE_FACTOR,
    TOP_PARCELS_CV_VARIANCE_FACTOR,
    jackknife,
    proportion_interval,
)
from bids_app.study.permutations import (
    TEST_PERMUTATIONS,
    Significance,
    permute_labels,
    permuted_accuracies,
    significance,
)
from bids_app.study.scoring import Scores, score_test
from bids_app.study.training_sets import labels_of

CV = "cv"


@dataclass(frozen=True)
class Classifiers:
    """One kind of model, trained on one training set."""

    model: str
    train: str
    kind: str  # of the training set
    parcels: tuple[str, ...]  # empty for a model of the whole brain
    top: np.ndarray  # the units that did best in training
    cv_accuracy: np.ndarray | None

    @property
    def trained(self) -> np.ndarray:
        """False for the parcels that the training set lacked."""
        if self.cv_accuracy is None or np.isnan(self.cv_accuracy).all():
            return np.ones(len(self.parcels) or 1, bool)
        return ~np.isnan(self.cv_accuracy)


@dataclass(frozen=True)
class Evaluation:
    classifiers: Classifiers
    test: str
    people: pd.Index
    labels: np.ndarray
    families: np.ndarray
    scores: Scores
    significance: Significance | None
    unseen: bool | None = False  # None for a saved model, which does not say whom it saw
    n_outside_range: int | None = None
    n_related: int = 0
    probability: np.ndarray | None = None

    @property
    def key(self) -> dict[str, str]:
        return {"model": self.classifiers.model, "train": self.classifiers.train, "test": self.test}

    def interval(
        self, estimate: float, by_person: np.ndarray, weights: tuple[float, float] = (0.5, 0.5)
    ) -> tuple[float, float]:
        """For an estimate that varies as a weighted sum of the classes' means of `by_person`."""
        spread = jackknife(by_person, self.labels, self.families, weights)
        chosen = len(self.classifiers.parcels) > 1
        in_cv = TOP_PARCELS_CV_VARIANCE_FACTOR if chosen else CV_VARIANCE_FACTOR
        return proportion_interval(estimate, spread, in_cv if self.test == CV else 1)


def evaluate_test(
    classifiers: Classifiers,
    test: str,
    decisions: np.ndarray,
    people: pd.Index,
    cohort: Cohort,
    seed: int,
) -> Evaluation:
    """Score (units, people) decisions, and permute the test labels within each sample."""
    labels, rows = labels_of(cohort, people), cohort.people.loc[people]
    families = rows["family"].to_numpy()
    usable = classifiers.trained & cohort.has_parcels(people, classifiers.parcels)
    decisions = np.where(usable[:, None], decisions, np.nan)
    tested = None
    if labels.any() and not labels.all():
        rng = generator(seed, "permute")
        permuted = permute_labels(
            labels, families, rows["sample"].to_numpy(), TEST_PERMUTATIONS, rng
        )
        tested = significance(permuted_accuracies(decisions, permuted), classifiers.top)
    scores = score_test(decisions, labels, classifiers.top)
    return Evaluation(classifiers, test, people, labels, families, scores, tested)


def count_outside(confounds: np.ndarray, training_range: np.ndarray) -> int:
    low, high = training_range
    return int(((confounds < low) | (confounds > high)).any(axis=1).sum())
