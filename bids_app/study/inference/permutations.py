"""Permutation tests, corrected over parcels by the maximum statistic."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bids_app.targets.target import top_tenth

TEST_PERMUTATIONS = 4_999  # of test labels, which need no refit
ALPHA = 0.05
AT_ONCE = 500
ROUNDING = 1e-6  # a tie counts against the observed value


@dataclass(frozen=True)
class Tail:
    """Where one statistic lies among its permutations."""

    p: float  # one-sided
    z: float  # in their standard deviations, from which samples are pooled

    @classmethod
    def of(cls, values: np.ndarray, variance_factor: float = 1) -> Tail:
        """The first of `values` is the observed, which varies so many times as much as the rest."""
        deviations = values - values.mean()
        observed, spread = deviations[0] / variance_factor**0.5, deviations.std()
        p = (1 + (deviations[1:] >= observed - ROUNDING).sum()) / len(values)
        return cls(float(p), float(observed / spread) if spread > ROUNDING else 0.0)


@dataclass(frozen=True)
class Significance:
    statistic: np.ndarray  # (units,)
    p: np.ndarray
    p_fwe: np.ndarray
    permutations: int
    headline: Tail | None  # of the mean over the top units


def permute_labels(
    labels: np.ndarray,
    families: np.ndarray,
    strata: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return (1 + count, people) labels, of which the first row is the truth.

    Families of one size in one stratum swap their labels as wholes, so that twins who share a
    sex still do, and each family's labels are then shuffled among its members.
    """
    permuted = np.tile(labels, (1 + count, 1))
    for seats in seatings(families, strata):
        # Positions of the smallest type, shuffled in place: this is the study's largest array.
        donors = np.tile(np.arange(len(seats), dtype=np.min_scalar_type(len(seats))), (count, 1))
        rng.permuted(donors, axis=1, out=donors)
        for start in range(0, count, AT_ONCE):
            swapped = labels[seats][donors[start : start + AT_ONCE]]
            if seats.shape[1] > 1:
                swapped = rng.permuted(swapped, axis=2)
            permuted[1 + start : 1 + start + AT_ONCE, seats] = swapped
    return permuted


def seatings(families: np.ndarray, strata: np.ndarray) -> list[np.ndarray]:
    """Return (families, members) positions, for each size of family in each stratum."""
    stratum, family = np.unique(strata, return_inverse=True)[1], pd.factorize(families)[0]
    _, household, sizes = np.unique(
        stratum * len(family) + family, return_inverse=True, return_counts=True
    )
    size = sizes[household]
    order = np.lexsort((family, size, stratum))
    starts = np.flatnonzero(np.diff((stratum * (len(size) + 1) + size)[order])) + 1
    return [alike.reshape(-1, size[alike[0]]) for alike in np.split(order, starts)]


def significance(statistics: np.ndarray, top: np.ndarray | None = None) -> Significance:
    """From (units, 1 + permutations) statistics, of which the first column is the observed.

    Without `top` units, each permutation takes its own best tenth.
    """
    observed = statistics[:, 0].copy()  # a view would keep every permutation alive
    known = ~np.isnan(observed)
    if top is None:
        best = np.sort(statistics[known], axis=0)[-len(top_tenth(observed)) :]
    else:
        best = statistics[top[known[top]]]
    reached = observed[:, None] - ROUNDING
    return Significance(
        statistic=observed,
        p=np.where(known, (statistics >= reached).mean(axis=1), np.nan),
        p_fwe=np.where(known, (np.fmax.reduce(statistics) >= reached).mean(axis=1), np.nan),
        permutations=statistics.shape[1] - 1,
        headline=Tail.of(best.mean(axis=0)) if len(best) else None,
    )
