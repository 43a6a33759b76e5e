"""The paper's t-tests over parcels."""

import warnings
from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import ttest_ind

from bids_app.study.evaluation import CV, Evaluation
from bids_app.study.scoring import top_tenth

MOST_SAMPLES = 8  # the number of tests grows with the cube of theirs
PAPERS_TRAINING_SETS = ("single", "compound")
PARCEL_SETS: dict[str, Callable[[Evaluation], np.ndarray | slice]] = {
    "all": lambda evaluation: slice(None),
    "top10": lambda evaluation: evaluation.classifiers.top,
    "top10_optimistic": lambda evaluation: top_tenth(evaluation.scores.accuracy),
}
# What is compared, and what the compared have in common.
FAMILIES = {"tests": ("test", "train"), "trains": ("train", "test")}


def ttests(evaluations: Sequence[Evaluation]) -> pd.DataFrame:
    maps = [
        evaluation
        for evaluation in evaluations
        if evaluation.classifiers.parcels
        and evaluation.classifiers.kind in PAPERS_TRAINING_SETS
        and evaluation.test != CV
        and np.isfinite(evaluation.scores.headline)
    ]
    if len({evaluation.test for evaluation in maps}) > MOST_SAMPLES:
        return pd.DataFrame()
    rows = [
        {
            "between": between,
            "within": first.key[shared],
            "parcels": parcels,
            "first": first.key[varied],
            "second": second.key[varied],
            **_ttest(*(side.scores.accuracy[choose(side)] for side in (first, second))),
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
