"""Does a model do worse in some groups of people? Flint et al. ask this of true-positive rates."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bids_app.learning.folds import generator
from bids_app.study.cohort.quality import FEWEST_TO_DESCRIBE
from bids_app.study.evaluation import Evaluation, everyone_in
from bids_app.study.inference import intervals
from bids_app.study.inference.beyond import within_sites
from bids_app.study.inference.permutations import (
    ALPHA,
    AT_ONCE,
    TEST_PERMUTATIONS,
    permute_labels,
    significance,
)
from bids_app.study.study import Study

MOST_CODES = 10  # more distinct numbers than this are cut into thirds
THIRDS = ("lowest third", "middle third", "highest third")


def subgroup_table(tests: Sequence[Evaluation], study: Study) -> pd.DataFrame:
    """From one model's tests, which share no person."""
    cohort, target = study.cohort, study.cohort.target
    people = everyone_in(tests)
    metric, values = target.per_person(
        np.concatenate([test.scores.by_person["output"] for test in tests]), people.labels
    )
    table = pd.DataFrame(
        {
            "value": values,
            "site": people.sites,
            "family": cohort.people["family"].to_numpy()[people.index],
        }
    )
    table["class"] = np.array(target.classes or [""])[target.strata(people.labels)]
    rows = [
        {"model": tests[0].trained.model, "column": name, "class": label, "metric": metric} | row
        for name, column in cohort.subgroups.iloc[people.index].items()
        for label, own in _large_groups(table.assign(group=_groups(column))).groupby("class")
        for row in _compare(own, bool(target.classes), generator(study.settings.seed, "subgroups"))
    ]
    if (found := pd.DataFrame(rows)).empty:
        return found
    tests_made = found.dropna(subset="p").groupby(["column", "class"]).ngroups
    found["p_fwe"] = (found["p_fwe"] * tests_made).clip(upper=1)
    return found.assign(differs=found["p_fwe"] < ALPHA)


def _large_groups(people: pd.DataFrame) -> pd.DataFrame:
    """A smaller group's row, or its difference from the rest, would describe single people."""
    people = people.dropna()
    return people[
        people.groupby(["class", "group"])["value"].transform("size") >= FEWEST_TO_DESCRIBE
    ]


def _groups(column: pd.Series) -> np.ndarray:
    if column.dtype != float:
        return column.to_numpy(object)
    if column.nunique() <= MOST_CODES:
        return column.map("{:g}".format, na_action="ignore").to_numpy(object)
    thirds = np.searchsorted(column.quantile([1 / 3, 2 / 3]), column)
    return np.array([*THIRDS, None], object)[np.where(column.isna(), -1, thirds)]


def _compare(
    people: pd.DataFrame, is_share: bool, rng: np.random.Generator
) -> Iterator[dict[str, Any]]:
    """Set each group against the rest: within sites, unless the groups never meet at one."""
    codes, names = pd.factorize(people["group"], sort=True)
    values, families = people["value"].to_numpy(), people["family"].to_numpy()
    sites = people["site"].to_numpy()
    members = (codes[:, None] == np.arange(len(names))).astype(float)
    meets = within_sites(members, sites).any(axis=0)
    strata = sites if meets.all() else np.zeros(len(sites))
    contrasts, centred = within_sites(members, strata), within_sites(values[:, None], strata)[:, 0]
    sizes = np.square(contrasts).sum(axis=0)
    sizes[sizes == 0] = np.nan
    seats = np.arange(len(values), dtype=np.min_scalar_type(len(values)))
    permuted = permute_labels(seats, families, strata, TEST_PERMUTATIONS, rng)
    sums = np.hstack(
        [
            contrasts.T @ centred[block].T
            for block in np.split(permuted, range(AT_ONCE, len(permuted), AT_ONCE))
        ]
    )
    tested = significance(np.abs(sums) / (np.sqrt(sizes)[:, None] * (centred.std() or 1)))
    for code in sorted(
        range(len(names)),
        key=lambda code: THIRDS.index(names[code]) if names[code] in THIRDS else 0,
    ):
        own = codes == code
        score, spread = (
            values[own].mean(),
            intervals.jackknife(values[own], 0 * codes[own], families[own], [1]),
        )
        if is_share:
            low, high = intervals.proportion_interval(score, spread)
        else:
            bounds = intervals.difference_test(score, spread)
            low, high = np.maximum(bounds["ci_low"], 0), bounds["ci_high"]
        yield {
            "group": names[code],
            "n": own.sum(),
            "score": score,
            "ci_low": low,
            "ci_high": high,
            "difference": sums[code, 0] / sizes[code],
            "within_sites": meets.all() and len(set(sites)) > 1,
            "p": tested.p[code],
            "p_fwe": tested.p_fwe[code],
        }
