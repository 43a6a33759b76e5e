"""The paper's comparisons of accuracy maps: their overlap, and t-tests over their parcels."""

import warnings
from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import ttest_ind

from bids_app.study.evaluation import CV, Evaluation
from bids_app.targets.target import top_tenth

THRESHOLDS = np.arange(50, 71, 2) / 100
MOST_SAMPLES = 8  # the number of tests grows with the cube of theirs
PAPERS_TRAINING_SETS = ("single", "compound")
PARCEL_SETS: dict[str, Callable[[Evaluation], np.ndarray | slice]] = {
    "all": lambda evaluation: slice(None),
    "top10": lambda evaluation: evaluation.trained.top,
    "top10_optimistic": lambda evaluation: top_tenth(evaluation.scores.score),
}
# What is compared, and what the compared have in common.
FAMILIES = {"tests": ("test", "train"), "trains": ("train", "test")}


def dice_by_threshold(cv: np.ndarray, test: np.ndarray) -> dict[str, np.ndarray]:
    """One row for each threshold, from two maps of balanced accuracy."""
    # Rounded, as the mean of 0.6 and 0.8 falls just short of 0.7.
    in_cv, in_test = (accuracy.round(9) >= THRESHOLDS[:, None] for accuracy in _in_both(cv, test))
    n_cv, n_test, n_common = in_cv.sum(axis=1), in_test.sum(axis=1), (in_cv & in_test).sum(axis=1)
    return {
        "threshold": THRESHOLDS,
        "dice": 2 * n_common / np.maximum(n_cv + n_test, 1),
        "n_cv": n_cv,
        "n_test": n_test,
        "n_common": n_common,
    }


def weighted_mean_dice(cv: np.ndarray, test: np.ndarray) -> float:
    """The paper's wmDice, whose ceiling is 0.6."""
    return float(np.mean(THRESHOLDS * dice_by_threshold(cv, test)["dice"]))


def top_tenth_dice(cv: np.ndarray, test: np.ndarray) -> float:
    cv, test = _in_both(cv, test)
    return float(np.isin(top_tenth(cv), top_tenth(test)).mean())


def _in_both(cv: np.ndarray, test: np.ndarray) -> np.ndarray:
    return np.array([cv, test])[:, np.isfinite(cv + test)]


def ttests(evaluations: Sequence[Evaluation]) -> pd.DataFrame:
    maps = [
        evaluation
        for evaluation in evaluations
        if evaluation.trained.parcels
        and evaluation.trained.target.is_binary
        and evaluation.trained.kind in PAPERS_TRAINING_SETS
        and evaluation.test != CV
        and np.isfinite(evaluation.scores.headline)
    ]
    if len({evaluation.test for evaluation in maps}) > MOST_SAMPLES:
        return pd.DataFrame()
    # Their rows name no model, so they are the first one's: the paper's, if that was trained.
    maps = [evaluation for evaluation in maps if evaluation.trained.model == maps[0].trained.model]
    rows = [
        {
            "between": between,
            "within": first.key[shared],
            "parcels": parcels,
            "first": first.key[varied],
            "second": second.key[varied],
            **_ttest(*(side.scores.score[choose(side)] for side in (first, second))),
        }
        for between, (varied, shared) in FAMILIES.items()
        for parcels, choose in PARCEL_SETS.items()
        for first, second in combinations(maps, 2)
        if first.key[shared] == second.key[shared]
    ]
    if not rows:
        return pd.DataFrame()
    table = pd.DataFrame(rows).sort_values(["between", "within", "parcels"], kind="stable")
    family_size = table.groupby(["between", "within", "parcels"])["p"].transform("size")
    return table.assign(p_bonferroni=(table["p"] * family_size).clip(upper=1))


def _ttest(first: np.ndarray, second: np.ndarray) -> dict[str, float]:
    first, second = first[~np.isnan(first)], second[~np.isnan(second)]
    # One parcel, or parcels that all score alike, give n/a.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        result = ttest_ind(first, second)
    difference = first.mean() - second.mean()
    return {"difference": difference, "t": result.statistic, "df": result.df, "p": result.pvalue}
