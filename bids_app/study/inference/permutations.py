"""Permutation tests, corrected over parcels by the maximum statistic."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

TEST_PERMUTATIONS = 4_999  # of test labels, which need no refit
ALPHA = 0.05
AT_ONCE = 500
ROUNDING = 1e-7  # a tie counts against the observed value


@dataclass(frozen=True)
class Significance:
    statistic: np.ndarray  # (units,)
    p: np.ndarray
    p_fwe: np.ndarray
    permutations: int
    headline_p: float  # of the mean over the top units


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
    people = pd.DataFrame({"stratum": strata, "family": pd.factorize(families)[0]})
    people["size"] = people.groupby(["stratum", "family"])["family"].transform("size")
    permuted = np.tile(labels, (1 + count, 1))
    for _, alike in people.groupby(["stratum", "size"]):
        ordered = alike.sort_values("family", kind="stable")
        seats = ordered.index.to_numpy().reshape(-1, alike["size"].iloc[0])
        # Positions of the smallest type, shuffled in place: this is the study's largest array.
        donors = np.tile(np.arange(len(seats), dtype=np.min_scalar_type(len(seats))), (count, 1))
        rng.permuted(donors, axis=1, out=donors)
        for start in range(0, count, AT_ONCE):
            swapped = labels[seats][donors[start : start + AT_ONCE]]
            if seats.shape[1] > 1:
                swapped = rng.permuted(swapped, axis=2)
            permuted[1 + start : 1 + start + AT_ONCE, seats] = swapped
    return permuted


def significance(statistics: np.ndarray, top: np.ndarray | None = None) -> Significance:
    """From (units, 1 + permutations) statistics, of which the first column is the observed."""
    observed = statistics[:, 0].copy()  # a view would keep every permutation alive
    known = ~np.isnan(observed)
    headline_p = np.nan
    if top is not None and known[top].any():
        headline = statistics[top[known[top]]].mean(axis=0)
        headline_p = float((headline >= headline[0] - ROUNDING).mean())
    reached = observed[:, None] - ROUNDING
    return Significance(
        statistic=observed,
        p=np.where(known, (statistics >= reached).mean(axis=1), np.nan),
        p_fwe=np.where(known, (np.fmax.reduce(statistics) >= reached).mean(axis=1), np.nan),
        permutations=statistics.shape[1] - 1,
        headline_p=headline_p,
    )
