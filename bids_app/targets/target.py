"""What every kind of target has to say for itself. `registry.py` lists the kinds.

A unit is a parcel, or the one whole brain. A model's outputs are (units, people), with a third
axis where there are more than two classes. scikit-learn's metrics take one unit at a time, and a
study has a million such scores.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd


class Scored(Protocol):
    """The people whose outputs are scored. Telling their sites apart must earn nothing."""

    @property
    def labels(self) -> np.ndarray: ...
    @property
    def sites(self) -> np.ndarray: ...
    @property
    def weights(self) -> np.ndarray: ...


@dataclass(frozen=True)
class Scores:
    """How every unit did on some people, and how the top units did on each of them."""

    by_unit: dict[str, np.ndarray]  # `score`, and further measures by their names in accuracy.tsv
    headline: float  # the top units' mean score
    # `credit`, whose mean over the strata's means is the headline, the top units' mean `output`,
    # and whatever else an interval needs.
    by_person: dict[str, np.ndarray]
    curves: dict[str, np.ndarray] = field(default_factory=dict)
    beside: dict[str, float] = field(default_factory=dict)  # further columns of summary.tsv
    top_outputs: np.ndarray = field(default_factory=lambda: np.empty(0))  # if `rescore` needs them

    @property
    def score(self) -> np.ndarray:
        return self.by_unit["score"]

    @property
    def credit(self) -> np.ndarray:
        return self.by_person["credit"]


class Readout(NamedTuple):
    """An output is `gain * fit + offset`. Times `sharpness`, a class's output is its log odds."""

    gain: np.ndarray
    offset: np.ndarray
    sharpness: np.ndarray | float = 1.0


@dataclass(frozen=True)
class Target(ABC):
    """`labels` are always the people's values as `encode` returns them."""

    kind: ClassVar[str]  # as in --target-type
    metric: ClassVar[str]  # the headline's column in the tables
    title: ClassVar[str]  # and its name in a sentence
    lowest: ClassVar[float]  # the worst score; the best is 1
    fewest_in_a_fold: ClassVar[int] = 1  # of each stratum
    name: str
    classes: tuple[str, ...] = ()  # sorted; of two, the second is the positive one

    @classmethod
    @abstractmethod
    def is_evident(cls, values: Collection[str]) -> bool:
        """Whether a column with these distinct values can only be a target of this kind."""

    @classmethod
    @abstractmethod
    def of(cls, name: str, values: Collection[str]) -> Self:
        """Return the target with these distinct values, or raise a ValueError that says why not."""

    @abstractmethod
    def parse(self, cells: pd.Series) -> pd.Series:
        """Turn the tables' text into the people's values. What is none of them is missing."""

    @property
    def is_binary(self) -> bool:
        """Matching, the SVMs, ROC curves and the paper's overlap need exactly two classes."""
        return len(self.classes) == 2

    @property
    @abstractmethod
    def chance(self) -> float:
        """The score of a model that knows nothing."""

    @abstractmethod
    def encode(self, values: pd.Series) -> np.ndarray:
        """Turn the people's values into the numbers that models are fitted to."""

    @abstractmethod
    def strata(self, labels: np.ndarray) -> np.ndarray:
        """Number the groups that every fold must hold, and that count equally in a score."""

    @abstractmethod
    def design(self, labels: np.ndarray) -> np.ndarray:
        """Return the (..., columns, people) that least squares is fitted to."""

    @abstractmethod
    def readout(self, means: np.ndarray, cross: np.ndarray, spread: np.ndarray) -> Readout:
        """Say how centred least-squares fits of the design's columns become outputs.

        Each argument is (..., columns): a column's mean, its covariance with its fit in people
        who were left out, and that fit's variance.
        """

    def as_outputs(self, columns: np.ndarray) -> np.ndarray:
        """Turn (..., columns, people) into (..., people), with a last axis for many classes."""
        return columns[..., 0, :] if columns.shape[-2] == 1 else columns.swapaxes(-1, -2)

    @abstractmethod
    def unit_scores(self, outputs: np.ndarray, people: Scored) -> np.ndarray:
        """Return each unit's score alone."""

    @abstractmethod
    def score(self, outputs: np.ndarray, people: Scored, top: np.ndarray) -> Scores:
        """Score the units. What needs a class that is absent, or outputs that are NaN, is NaN."""

    @abstractmethod
    def permuted_scores(
        self, outputs: np.ndarray, permuted: np.ndarray, people: Scored
    ) -> np.ndarray:
        """Return (units, label vectors) scores of fixed outputs."""

    @abstractmethod
    def predictions(self, outputs: np.ndarray) -> dict[str, object]:
        """Return the columns of predictions.tsv that follow from one output a row."""

    @abstractmethod
    def per_person(self, outputs: np.ndarray, labels: np.ndarray) -> tuple[str, np.ndarray]:
        """Name a measure that any group has, and return the people's values, whose mean it is."""

    @abstractmethod
    def leanings(self, terms: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Model the labels from (people, terms), and return (people, columns) natural parameters.

        A person's labels have a log probability of their `design` times these, up to constants.
        """

    def weights(self, labels: np.ndarray, sites: np.ndarray) -> np.ndarray:
        """How much each person counts in a score."""
        return np.ones(len(labels))

    @abstractmethod
    def information(self, people: Scored) -> float:
        """The number of people that a score rests on, so that its variance goes as 1 over it."""

    @abstractmethod
    def credit(self, outputs: np.ndarray, people: Scored) -> np.ndarray:
        """Return each person's `credit` for these units, without the rest of their `Scores`."""

    def rescore(self, scores: Scores, chosen: np.ndarray, people: Scored) -> np.ndarray:
        """Return the `credit` of some of the people who were scored, had they been alone."""
        return scores.credit[chosen]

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
