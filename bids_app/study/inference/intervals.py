"""Uncertainty from resampling: the jackknife, leaving out one family (or person) at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

from bids_app.learning.split import People
from bids_app.targets.target import Target

LEVEL = 0.95
# In cross-validation everyone is also trained on, which resampling test people cannot see. Two
# people's errors then depend on each other both ways, and at chance that doubles the variance.
CV_VARIANCE_FACTOR = 2.0
# Choosing the top parcels uses everyone once more. This factor comes from simulated null studies.
TOP_PARCELS_CV_VARIANCE_FACTOR = 3.0


@dataclass(frozen=True)
class Spread:
    variance: float  # NaN unless each class has two families
    df: float  # also about the number of independent people behind it


def jackknife(
    values: np.ndarray, strata: np.ndarray, families: np.ndarray, weights: Sequence[float]
) -> Spread:
    """The spread of a weighted sum of the strata's means of `values`."""
    codes, distinct = pd.factorize(families)
    sides = [strata == stratum for stratum in range(len(weights))]
    counts = [np.bincount(codes[side], minlength=len(distinct)) for side in sides]
    fewest = min(int(np.count_nonzero(count)) for count in counts)
    if fewest < 2:
        return Spread(np.nan, np.nan)
    left_out = np.zeros(len(distinct))
    for weight, side, count in zip(weights, sides, counts, strict=True):
        sums = np.bincount(codes[side], values[side], len(distinct))
        left_out += weight * (sums.sum() - sums) / (count.sum() - count)
    variance = (len(distinct) - 1) * left_out.var()
    return Spread(float(variance), max(min(len(distinct), len(weights) * fewest) - 2, 1))


def score_spread(credit: np.ndarray, people: People, target: Target) -> Spread:
    """The spread of a score, in which all strata count equally."""
    n_strata = len(target.counts(people.labels))
    return jackknife(
        credit, target.strata(people.labels), people.families, [1 / n_strata] * n_strata
    )


def proportion_interval(
    estimate: float, spread: Spread, variance_factor: float = 1
) -> tuple[float, float]:
    """Wilson's interval at the effective sample size, which stays honest near 0 and 1."""
    binomial = estimate * (1 - estimate)
    if np.isnan(spread.variance + estimate):
        return np.nan, np.nan
    size = binomial / spread.variance if min(binomial, spread.variance) > 1e-12 else spread.df
    shrink = _quantile(spread) ** 2 / size * variance_factor
    centre, half_width = estimate + shrink / 2, np.sqrt(shrink * binomial + shrink**2 / 4)
    return (centre - half_width) / (1 + shrink), (centre + half_width) / (1 + shrink)


def score_interval(
    score: float, spread: Spread, lowest: float, variance_factor: float = 1
) -> tuple[float, float]:
    """The same for a score from `lowest` to 1."""
    width = 1 - lowest
    shrunk = Spread(spread.variance / width**2, spread.df)
    low, high = proportion_interval((score - lowest) / width, shrunk, variance_factor)
    return lowest + width * max(low, 0), lowest + width * min(high, 1)


def difference_test(difference: float, spread: Spread, largest: float = np.inf) -> dict[str, float]:
    """The interval of a difference, held to the `largest` possible, and its two-sided p-value."""
    error = np.sqrt(spread.variance)
    if error < 1e-12:  # everyone differs alike, which leaves nothing to resample
        error = np.nan
    half_width = _quantile(spread) * error
    return {
        "ci_low": float(np.maximum(difference - half_width, -largest)),
        "ci_high": float(np.minimum(difference + half_width, largest)),
        "p": float(2 * special.stdtr(spread.df, -abs(difference) / error)),
    }


def spread_of_sum(spreads: list[Spread], weights: np.ndarray | float = 1) -> Spread:
    """For a weighted sum of independent estimates, with Satterthwaite's degrees of freedom."""
    variances = np.array([spread.variance for spread in spreads]) * np.square(weights)
    dispersion = np.sum(variances**2 / [spread.df for spread in spreads])
    return Spread(variances.sum(), variances.sum() ** 2 / dispersion if dispersion else np.nan)


def _quantile(spread: Spread) -> float:
    return float(special.stdtrit(spread.df, (1 + LEVEL) / 2))


def above_chance(scores: pd.DataFrame, chance: float, refits: int = 0) -> np.ndarray:
    """Say which rows' `score` is above chance, at a false discovery rate of 5% over all of them.

    Among dozens of tests, some interval would exclude chance by luck. A row without a permutation
    p-value takes one from its interval. That is doubled, to agree with two-sided intervals. A score
    must also go beyond the confounds, so the larger of its two p-values counts. `refits` is the
    number of permutations in cross-validation.
    """
    error = (scores["score"] - scores["ci_low"]) / stats.norm.ppf((1 + LEVEL) / 2)
    from_interval = stats.norm.sf(((scores["score"] - chance) / error).to_numpy(float))
    given = scores.reindex(columns=["p"])["p"].to_numpy(float)
    if refits:
        # If none of them reached the score, they only bound its p-value, and may be too few to
        # pass.
        is_bound = (scores["test"] == "cv").to_numpy() & np.isclose(given, 1 / (1 + refits))
        given = np.where(is_bound, np.fmin(given, from_interval), given)
    p = np.nan_to_num(np.where(np.isnan(given), from_interval, given), nan=1)
    p = np.fmax(2 * p, scores.reindex(columns=["p_beyond_confounds"]).to_numpy(float)[:, 0])
    scored, verdicts = scores["score"].notna().to_numpy(), np.zeros(len(scores), bool)
    verdicts[scored] = stats.false_discovery_control(np.minimum(p[scored], 1)) < 1 - LEVEL
    return verdicts
