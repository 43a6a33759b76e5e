"""What every kind of target has to say for itself. `registry.py` lists the kinds.

A unit is a parcel, or the one whole brain. A model's outputs are (units, people), with a third
axis where there are more than two classes. scikit-learn's metrics take one unit at a time, and a
study has a million such scores.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Scores:
    """How every unit did on some people, and how the top units did on each of them."""

    by_unit: dict[str, np.ndarray]  # `score`, and further measures by their names in accuracy.tsv
    headline: float  # the top units' mean score
    # `credit`, whose mean over the strata's means is the headline, the top units' mean `output`,
    # and whatever else an interval needs.
    by_person: dict[str, np.ndarray]
    curves: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def score(self) -> np.ndarray:
        return self.by_unit["score"]

    @property
    def credit(self) -> np.ndarray:
        return self.by_person["credit"]


@dataclass(frozen=True)
class Target(ABC):
    """`labels` are always the people's values as `encode` returns them."""

    metric: ClassVar[str]
    name: str
    classes: tuple[str, ...] = ()  # sorted; of two, the second is the positive one

    @property
    @abstractmethod
    def chance(self) -> float:
        """The score of a model that knows nothing."""

    @abstractmethod
    def encode(self, values: pd.Series) -> np.ndarray:
        """Turn the tables' values into the numbers that models are fitted to."""

    @abstractmethod
    def strata(self, labels: np.ndarray) -> np.ndarray:
        """Number the groups that every fold must hold, and that count equally in a score."""

    @abstractmethod
    def score(
        self, outputs: np.ndarray, labels: np.ndarray, samples: np.ndarray, top: np.ndarray
    ) -> Scores:
        """Score the units. What needs a class that is absent, or outputs that are NaN, is NaN."""

    @abstractmethod
    def permuted_scores(
        self, outputs: np.ndarray, permuted: np.ndarray, samples: np.ndarray
    ) -> np.ndarray:
        """Return (units, label vectors) scores of fixed outputs."""

    @abstractmethod
    def predictions(self, outputs: np.ndarray) -> dict[str, object]:
        """Return the columns of predictions.tsv that follow from one output a row."""

    def counts(self, labels: np.ndarray) -> np.ndarray:
        """How many people each stratum has."""
        return np.bincount(self.strata(labels), minlength=len(self.classes) or 1)

    def mean(self, values: np.ndarray, labels: np.ndarray) -> float:
        """The mean of the strata's means: of `credit`, a score."""
        strata = self.strata(labels)
        return float(np.mean([values[strata == stratum].mean() for stratum in np.unique(strata)]))


def top_tenth(scores: np.ndarray) -> np.ndarray:
    """Positions of the best 10% of those with a score, rounded up, with ties in atlas order."""
    return np.argsort(-scores.round(9), kind="stable")[: -(-np.isfinite(scores).sum() // 10)]


def known_mean(values: np.ndarray) -> np.ndarray:
    """The mean over the first axis of what is not NaN, and NaN without a warning if all is."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, 0) / np.isfinite(values).sum(0, dtype=values.dtype)
