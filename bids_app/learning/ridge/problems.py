"""The side of ridge that knows no features: who each fit is on, and which penalty wins.

A fit removes the confounds from the features and the target's columns, on its own people. Its
penalty is the one with the least generalised cross-validation error (GCV): the residuals, divided
by the mean share of a person's own value that the fit leaves in them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bids_app.learning.compiled.matrices import confound_basis
from bids_app.learning.split import Split

STEPS_PER_DECADE = 2
STEPS = np.arange(-4, 6)  # from a hundredth of the people's mean squared norm to 300 times it


def penalties(mean_squared_norm: float) -> np.ndarray:
    """Return ten round penalties, so that fits on nearly the same people try the same ones."""
    middle = round(STEPS_PER_DECADE * np.log10(mean_squared_norm)) if mean_squared_norm > 0 else 0
    return 10 ** ((middle + STEPS) / STEPS_PER_DECADE)


class Path(NamedTuple):
    """One fit at each of its penalties. y is a column without confounds, and e its residuals."""

    alphas: np.ndarray  # (alphas,)
    y_e: np.ndarray  # (columns, alphas)
    e_e: np.ndarray  # (columns, alphas)
    freedom: np.ndarray  # (alphas,): the residuals' degrees of freedom


class Choice(NamedTuple):
    alpha: float
    score: float  # GCV's estimate of R² in new people, averaged over the columns
    cross: np.ndarray  # (columns,): the covariance of y with its fit in people left out
    spread: np.ndarray  # (columns,): that fit's variance


@dataclass(frozen=True)
class Problem:
    """One fit. Its arrays cover all the people of a training set, with 0 for those held out."""

    held: np.ndarray  # their positions
    basis: np.ndarray  # (terms, people): the intercept and confounds, orthonormal
    held_basis: np.ndarray  # (terms, held): the same terms for the people held out
    transform: np.ndarray  # (terms, terms): makes the basis from the intercept and the confounds
    columns: np.ndarray  # (columns, people): the target's, with the confounds removed
    means: np.ndarray  # (columns,)

    @classmethod
    def of(
        cls, confounds: np.ndarray, columns: np.ndarray, trained: np.ndarray, extrapolate: bool
    ) -> "Problem":
        rows, held = np.flatnonzero(trained), np.flatnonzero(~trained)
        ordered, transform = confound_basis(
            confounds[np.concatenate([rows, held])], len(rows), extrapolate
        )
        basis = np.zeros_like(ordered)
        basis[:, rows] = ordered[:, : len(rows)]
        columns = columns * trained
        residuals = columns - (columns @ basis.T) @ basis
        return cls(
            held,
            basis,
            ordered[:, len(rows) :].copy(),
            transform,
            residuals,
            columns.sum(axis=1) / len(rows),
        )

    @cached_property
    def size(self) -> int:
        return self.basis.shape[1] - len(self.held)

    @cached_property
    def rank(self) -> int:
        return int(self.basis.any(axis=1).sum())

    @cached_property
    def y_y(self) -> np.ndarray:
        return np.einsum("cp,cp->c", self.columns, self.columns)

    def scores(self, path: Path, group: int) -> np.ndarray:
        """Return (label vectors, alphas) scores, where each vector has `group` columns."""
        errors = path.e_e / self._share_left(path) ** 2 / (self.y_y[:, None] + 1e-300)
        return 1 - errors.reshape(-1, group, len(path.alphas)).mean(axis=1)

    def choose(self, path: Path) -> tuple[int, Choice]:
        """Return the best penalty's position, and what is known of the fit with it."""
        scores = self.scores(path, len(self.columns))[0]
        best = int(scores.argmax())
        share = self._share_left(path)[best]
        y_e, e_e = path.y_e[:, best] / share, path.e_e[:, best] / share**2
        cross, spread = (self.y_y - y_e) / self.size, (self.y_y - 2 * y_e + e_e) / self.size
        return best, Choice(path.alphas[best], scores[best], cross, spread)

    def _share_left(self, path: Path) -> np.ndarray:
        return np.maximum(path.freedom / max(self.size - self.rank, 1), 1e-12)


@dataclass(frozen=True)
class Problems:
    """All the fits on one training set. Every parcel shares them.

    A relative would give a left-out person away, so `searches` are on one member of each family.
    """

    fits: list[Problem]
    unrelated: np.ndarray | None  # those members' positions; None if that is everyone
    searches: list[Problem]

    @classmethod
    def of(
        cls,
        split: Split,
        subsets: Sequence[np.ndarray],
        extrapolate: bool,
        labels: np.ndarray | None = None,
    ) -> "Problems":
        """The first fit is on everyone, and then one on each of the masks `subsets`."""
        columns = split.target.design(split.labels if labels is None else labels).reshape(
            -1, len(split)
        )
        masks = [np.ones(len(split), bool), *subsets]
        fits = [Problem.of(split.confounds, columns, mask, extrapolate) for mask in masks]
        # Of each sample, so that who stands for a family never depends on another sample.
        members = split.families * (split.sample_codes.max() + 1) + split.sample_codes
        first = np.sort(np.unique(members, return_index=True)[1])
        if len(first) == len(split):
            return cls(fits, None, fits)
        own = split.confounds[first], columns[:, first]
        return cls(fits, first, [Problem.of(*own, mask[first], extrapolate) for mask in masks])

    def apart(self) -> "list[Problems]":
        pairs = zip(self.fits, self.searches, strict=True)
        return [Problems([fit], self.unrelated, [search]) for fit, search in pairs]

    @classmethod
    def nested(cls, split: Split, extrapolate: bool) -> "Problems":
        return cls.of(split, list(split.folds.inner.reshape(-1, len(split)) >= 0), extrapolate)
