"""How each measured confound goes with the target, and how much a prediction leans on it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.linalg import orth

from bids_app.learning.split import People
from bids_app.study.evaluation import Evaluation, everyone_in
from bids_app.study.inference.beyond import as_numbers, centred_outputs, within_sites
from bids_app.targets.target import Target

FEWEST_PEOPLE = 10


def confound_rows(
    tests: Sequence[Evaluation], confounds: pd.DataFrame, allowed: Sequence[pd.DataFrame]
) -> list[dict[str, Any]]:
    """Return rows for each of one model's tests, and then for them all, within sites."""
    target, outputs = tests[0].trained.target, [centred_outputs(test) for test in tests]
    groups = [(test.key, test.people, own) for test, own in zip(tests, outputs, strict=True)]
    everyone = everyone_in(tests)
    groups.append(({"model": tests[0].trained.model}, everyone, np.vstack(outputs)))
    rows = []
    for key, people, own in groups:
        for name, column in confounds.iloc[people.index].items():
            if (known := column.notna().to_numpy()).sum() >= FEWEST_PEOPLE:
                found = _describe(column[known], people.take(known), own[known], target)
                in_verdict = next((table.index for table in allowed if name in table), pd.Index([]))
                sizes = {"n": known.sum(), "n_allowed_for": np.isin(people.index, in_verdict).sum()}
                rows += [{**key, "confound": name, **sizes, **found}] if found else []
    return rows


def _describe(
    column: pd.Series, people: People, outputs: np.ndarray, target: Target
) -> dict[str, float]:
    sites = people.sites
    values, outputs = within_sites(as_numbers(column), sites), within_sites(outputs, sites)
    design = within_sites(target.design(people.labels).T, sites)
    if not (values.any() and design.any()):
        return {}
    # Ranks, as a few people who move a lot would otherwise decide.
    ranks = values
    if column.dtype == float:
        ranks = within_sites(column.groupby(sites).rank(pct=True).to_numpy()[:, None], sites)
    free = len(set(zip(sites, people.families, strict=True))) - len(set(sites))
    row = dict(zip(("r_target", "p_target"), _association(ranks, design, free), strict=True))
    basis = orth(design)
    rest = [own - basis @ (basis.T @ own) for own in (ranks, outputs)]
    row["r_prediction"], row["p_prediction"] = _association(rest[0], rest[1], free - basis.shape[1])
    if target.is_binary and column.dtype == float:
        weighted = People(**vars(people) | {"weights": target.weights(people.labels, sites)})
        row["auc"] = target.score(ranks.T, weighted, np.array([0])).by_unit["auc"][0]
    basis = orth(values)
    if (link := np.vdot(outputs, design)) > 0:
        row["share"] = np.clip(np.vdot(basis.T @ outputs, basis.T @ design) / link, 0, 1)
    return row


def _association(one: np.ndarray, other: np.ndarray, free: int) -> tuple[float, float]:
    """Return r and its two-sided p. Several columns give Pillai's, which has no sign."""
    overlap = orth(one).T @ orth(other) if np.abs(one).max() > 1e-9 else np.empty((0, 0))
    fewer, more = sorted(overlap.shape)
    if not fewer or free <= more:
        return np.nan, np.nan
    squared = min(np.square(overlap).sum() / fewer, 1)
    sign = np.sign(np.vdot(one, other)) if one.shape[1] == other.shape[1] == 1 else 1
    return sign * squared**0.5, stats.beta.sf(squared, fewer * more / 2, fewer * (free - more) / 2)
