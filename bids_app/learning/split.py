"""Who a model is trained and tested on, as arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from bids_app.targets.target import Target


@dataclass(frozen=True)
class FoldPlan:
    """The folds of one training set. All parcels and models share them."""

    outer: np.ndarray  # (repeats, people): each person's test fold; no repeats for a plain fit
    inner: np.ndarray  # (repeats, folds, people): the inner fold, or -1 in that outer test fold
    final: np.ndarray  # (people,): the folds of the search for the final model

    @property
    def n_fits(self) -> int:
        """One for each outer fold, and the final one."""
        return 1 + self.inner.shape[0] * self.inner.shape[1]

    @classmethod
    def search_only(cls, folds: np.ndarray) -> Self:
        return cls(np.empty((0, len(folds)), int), np.empty((0, 0, len(folds)), int), folds)


@dataclass(frozen=True, kw_only=True)
class People:
    """Some people, with one entry for each in every array."""

    index: np.ndarray  # in the cohort's table
    rows: np.ndarray  # in the feature matrix
    labels: np.ndarray  # as the target encodes them
    confounds: np.ndarray  # (people, confounds), float64
    families: np.ndarray  # whole numbers from 0
    samples: np.ndarray  # their names
    sites: np.ndarray  # the same, or finer where a sample has several sites or scanners
    weights: np.ndarray  # in a score, as the target gives them for the whole of a test

    @classmethod
    def in_order(cls, confounds: np.ndarray, **known: np.ndarray) -> Self:
        """Everyone in a feature matrix: unrelated and of one sample, unless more is `known`."""
        rows = np.arange(len(confounds))
        usual = {"labels": 0 * rows, "families": rows, "samples": np.full(len(rows), "")}
        usual |= {"sites": usual["samples"], "weights": np.ones(len(rows))}
        return cls(index=rows, rows=rows, confounds=confounds, **usual | known)

    @staticmethod
    def joined(groups: list[People]) -> People:
        names = [item.name for item in fields(People)]
        return People(
            **{name: np.concatenate([getattr(g, name) for g in groups]) for name in names}
        )

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: np.ndarray | slice) -> People:
        return People(**{item.name: getattr(self, item.name)[chosen] for item in fields(People)})


@dataclass(frozen=True, kw_only=True)
class Split(People):
    """The training people and their folds, and who is tested. A fit reads no other row."""

    target: Target
    folds: FoldPlan
    name: str = ""
    kind: str = ""  # single, compound, compound-matched, leave-one-out, all or holdout
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of text confounds
    tests: Mapping[str, People] = field(default_factory=dict)
    n_related: Mapping[str, int] = field(default_factory=dict)  # left out of each test
    # The last confounds may mark the sites. Test people then have the training set's means there.
    n_site_terms: int = 0
    # The split that also has the sample which this one leaves out. It and all such `parts` have
    # one `shared`, which lists them, and in which a model can keep what serves them all.
    whole: Split | None = None
    shared: dict[str, Any] = field(default_factory=dict)

    @property
    def cross_validated(self) -> bool:
        return len(self.folds.outer) > 0

    @property
    def site_codes(self) -> np.ndarray:
        """Number the groups whose means are removed: the sites, or else everyone as one."""
        return np.unique(self.sites, return_inverse=True)[1] if self.n_site_terms else 0 * self.rows

    @property
    def alone(self) -> Split:
        """The split without its ties to others, which a task has no use for."""
        return replace(self, whole=None, shared={})

    def outer_fold(self, number: int) -> Split:
        """Return the split that holds out one fold, counted through all repeats, as its test."""
        inner = self.folds.inner.reshape(-1, len(self))[number]
        folds, tests = FoldPlan.search_only(inner[inner >= 0]), {"fold": self.take(inner < 0)}
        return Split(
            **vars(self.take(inner >= 0)),
            target=self.target,
            folds=folds,
            tests=tests,
            n_site_terms=self.n_site_terms,
        )
