"""The side of ridge that knows no features: who each fit is on, and which penalty wins.

A fit removes the confounds from the features and the target's columns, on its own people. Its
penalty is the one with the least generalised cross-validation error (GCV): the residuals, divided
by the mean share of a person's own value that the fit leaves in them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bids_app.learning.compiled.matrices import confound_basis
from bids_app.learning.split import Split

STEPS_PER_DECADE = 2
STEPS = np.arange(-4, 6)  # from a hundredth of the people's mean squared norm to 300 times it


def penalties(mean_squared_norms: np.ndarray) -> np.ndarray:
    """Return (fits, 10) round penalties, so that fits on nearly the same people try the same."""
    norms = np.where(mean_squared_norms > 0, mean_squared_norms, 1)
    return 10 ** (
        (np.round(STEPS_PER_DECADE * np.log10(norms))[:, None] + STEPS) / STEPS_PER_DECADE
    )


class Path(NamedTuple):
    """Fits at each of their penalties. y is a column without confounds, and e its residuals."""

    alphas: np.ndarray  # (fits, alphas)
    y_e: np.ndarray  # (fits, columns, alphas)
    e_e: np.ndarray  # (fits, columns, alphas)
    freedom: np.ndarray  # (fits, alphas): the residuals' degrees of freedom


class Choice(NamedTuple):
    position: np.ndarray  # (fits,): of the best penalty
    alpha: np.ndarray
    score: np.ndarray  # GCV's estimate of R² in new people, averaged over the columns
    cross: np.ndarray  # (fits, columns): the covariance of y with its fit in people left out
    spread: np.ndarray  # (fits, columns): that fit's variance


@dataclass(frozen=True)
class Fits:
    """Fits on parts of one training set. They are stacked, as one alone is too little for NumPy."""

    trains: np.ndarray  # (fits, people): False for those held out
    terms: np.ndarray  # (fits, terms, people): the intercept and confounds, orthonormal in training
    basis: np.ndarray  # the same, with 0 for those held out
    transform: np.ndarray  # (fits, terms, terms): makes them from the intercept and the confounds
    columns: np.ndarray  # (fits, columns, people): the target's, without confounds; 0 if held out
    means: np.ndarray  # (fits, columns)
    y_y: np.ndarray  # (fits, columns): the columns' sums of squares
    size: np.ndarray  # (fits,): how many people are trained on
    rank: np.ndarray  # (fits,): how many terms vary among them

    @classmethod
    def of(
        cls, confounds: np.ndarray, design: np.ndarray, trains: np.ndarray, extrapolate: bool
    ) -> Fits:
        n_terms, size = 1 + confounds.shape[1], trains.sum(axis=1)
        terms = np.empty((len(trains), n_terms, len(confounds)))
        transform = np.empty((len(trains), n_terms, n_terms))
        for fit, order in enumerate(np.argsort(~trains, kind="stable")):
            ordered = np.array(confounds[order], np.float64, order="C")
            terms[fit][:, order], transform[fit] = confound_basis(ordered, size[fit], extrapolate)
        basis, columns = terms * trains[:, None], design * trains[:, None]
        means = columns.sum(axis=2) / size[:, None]
        columns -= columns @ basis.mT @ basis
        y_y, rank = np.vecdot(columns, columns), basis.any(axis=2).sum(axis=1)
        return cls(trains, terms, basis, transform, columns, means, y_y, size, rank)

    def __len__(self) -> int:
        return len(self.trains)

    def __getitem__(self, some: slice) -> Fits:
        return Fits(*(getattr(self, item.name)[some] for item in fields(self)))

    @cached_property
    def sides(self) -> np.ndarray:
        """The basis and then the columns, as the features multiply them."""
        return np.concatenate([self.basis, self.columns], axis=1, dtype=np.float32)

    def scores(self, path: Path, group: int) -> np.ndarray:
        """Return (fits, label vectors, alphas) scores, where each vector has `group` columns."""
        errors = path.e_e / self._share_left(path) ** 2 / (self.y_y[..., None] + 1e-300)
        return 1 - errors.reshape(len(self), -1, group, errors.shape[2]).mean(axis=2)

    def choose(self, path: Path) -> Choice:
        scores, each = self.scores(path, self.columns.shape[1])[:, 0], np.arange(len(self))
        best, size = scores.argmax(axis=1), self.size[:, None]
        share = self._share_left(path)[each, :, best]
        y_e, e_e = path.y_e[each, :, best] / share, path.e_e[each, :, best] / share**2
        cross, spread = (self.y_y - y_e) / size, (self.y_y - 2 * y_e + e_e) / size
        return Choice(best, path.alphas[each, best], scores[each, best], cross, spread)

    def _share_left(self, path: Path) -> np.ndarray:
        free = np.maximum(self.size - self.rank, 1)
        return np.maximum(path.freedom / free[:, None], 1e-12)[:, None]


@dataclass(frozen=True)
class Problems:
    """All the fits on one training set. Every parcel shares them.

    A relative would give a left-out person away, so `searches` are on one member of each family.
    """

    fits: Fits
    unrelated: np.ndarray | None  # those members' positions; None if that is everyone
    searches: Fits

    @classmethod
    def of(
        cls,
        split: Split,
        subsets: Sequence[np.ndarray],
        extrapolate: bool,
        labels: np.ndarray | None = None,
    ) -> Problems:
        """The first fit is on everyone, and then one on each of the masks `subsets`."""
        design = split.target.design(split.labels if labels is None else labels)
        design, trains = (
            design.reshape(-1, len(split)),
            np.array([np.ones(len(split), bool), *subsets]),
        )
        fits = Fits.of(split.confounds, design, trains, extrapolate)
        # Of each site, so that who stands for a family never depends on another site.
        members = split.families * (split.site_codes.max() + 1) + split.site_codes
        first = np.sort(np.unique(members, return_index=True)[1])
        if len(first) == len(split):
            return cls(fits, None, fits)
        own = split.confounds[first], design[:, first], trains[:, first]
        return cls(fits, first, Fits.of(*own, extrapolate))

    @classmethod
    def nested(cls, split: Split, extrapolate: bool) -> Problems:
        return cls.of(split, list(split.folds.inner.reshape(-1, len(split)) >= 0), extrapolate)

    def only(self, fit: int) -> Problems:
        return Problems(self.fits[fit : fit + 1], self.unrelated, self.searches[fit : fit + 1])
