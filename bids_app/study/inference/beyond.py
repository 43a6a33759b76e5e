"""Does a prediction go beyond the measured confounds? A conditional permutation test.

Labels are swapped between people of a site as often as a model of the label from the confounds
allows (Berrett et al. 2020; Spisak 2022). The statistic is the covariance of the label with what
the confounds leave of the prediction. So it takes two wrong models to make a wrong verdict.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

from bids_app.formats.text_tables import column_key
from bids_app.learning.folds import generator
from bids_app.learning.split import People
from bids_app.study.cohort.cohort import Cohort
from bids_app.study.evaluation import Evaluation
from bids_app.study.inference.permutations import Tail, seatings
from bids_app.targets.target import Target

PERMUTATIONS = 1_999
ROUNDS = 20  # of swaps, from the truth to a hub, and from there to each permutation
VALUES_AT_ONCE = 2**19
PEOPLE_A_TERM = 10  # with fewer, the confounds' squares are left out
PENALTY = 1.0  # on terms with a standard deviation of 1, which keeps a small sample solvable
ALWAYS_MEASURED = ("age", "mean_fd", "tiv", "missing_fraction")
# A confound that some people lack is allowed for if either this share or this number remains.
ENOUGH_SHARE, ENOUGH_PEOPLE = 0.25, 50


def measured_confounds(cohort: Cohort) -> pd.DataFrame:
    """Return those that are named, and those that always count. The target is none of them."""
    named = [
        name for name in cohort.covariates if column_key(name) not in (*ALWAYS_MEASURED, "sample")
    ]
    table = pd.concat([cohort.people[list(ALWAYS_MEASURED)], cohort.covariates[named]], axis=1)
    included = table[cohort.people["reason"] == ""]
    return table[
        [
            name
            for name in table
            if included[name].nunique() > 1 and not cohort.is_target(table[name])
        ]
    ]


def allowed_for(confounds: pd.DataFrame, people: People, target: Target) -> list[pd.DataFrame]:
    """Return the confounds that enough of these people have, in the rows of those who have them.

    Filling in the others' values would pass the confound's effect in them off as the brain's.
    Confounds that too few have together are in several tables, and each must be gone beyond.
    """
    own = confounds.iloc[people.index]
    needed = max(min(ENOUGH_SHARE * _comparable(people, target), ENOUGH_PEOPLE), 1)
    best_known = list(own.count().sort_values(ascending=False, kind="stable").index)

    def together(candidates: list[str]) -> pd.DataFrame:
        names, known = [], np.ones(len(own), bool)
        for name in candidates:
            remaining = known & own[name].notna().to_numpy()
            if remaining.all() or _comparable(people.take(remaining), target) >= needed:
                names.append(name)
                known = remaining
        return own.loc[known, own.columns.isin(names)]

    tables = [together(best_known)]
    for name in best_known:
        if not any(name in table for table in tables) and name in together([name]):
            tables.append(together([name, *best_known]))
    return tables


def _comparable(people: People, target: Target) -> int:
    """Count those who share a site with other labels, as if all classes were the smallest."""
    if not len(people):
        return 0
    varies = within_sites(target.design(people.labels).T, people.sites).any(axis=1)
    counts = target.counts(people.labels[varies])
    return int(len(counts) * counts.min())


def within_sites(values: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Take each site's mean from (people, columns). An unknown value becomes that mean."""
    codes, known = pd.factorize(sites)[0], ~np.isnan(values)
    members = (codes == np.arange(codes.max() + 1)[:, None]).astype(float)
    means = members @ np.where(known, values, 0) / np.maximum(members @ known, 1)
    centred = np.where(known, values - means[codes], 0)
    return np.where(np.abs(centred) > 1e-9 * np.abs(means).max(axis=0), centred, 0)


def as_numbers(column: pd.Series) -> np.ndarray:
    """Return (people, columns): a number as it is, and text as an indicator for each value."""
    if column.dtype == float:
        return column.to_numpy()[:, None]
    return pd.get_dummies(column, drop_first=True, dtype=float).to_numpy().reshape(len(column), -1)


def standardised(values: np.ndarray) -> np.ndarray:
    """Scale centred columns to a standard deviation of 1, and drop those that have none."""
    varying = values[:, values.any(axis=0)]
    return varying / varying.std(axis=0)


def centred_outputs(evaluation: Evaluation, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
    outputs = evaluation.scores.by_person["output"].reshape(len(evaluation.people), -1)
    return within_sites(outputs[chosen], evaluation.people.sites[chosen])


def beyond_confounds(
    evaluations: Sequence[Evaluation], allowed: pd.DataFrame, seed: int
) -> list[Tail | None]:
    """Test evaluations that all have the same people, in those of them who are in `allowed`."""
    target, known = (
        evaluations[0].trained.target,
        np.isin(evaluations[0].people.index, allowed.index),
    )
    people = evaluations[0].people.take(known)
    if not _comparable(people, target):
        return [None] * len(evaluations)
    terms = _terms(allowed.loc[people.index], people.sites)
    solver = np.linalg.solve(terms.T @ terms + PENALTY * np.eye(terms.shape[1]), terms.T)
    outputs = np.stack([centred_outputs(evaluation, known) for evaluation in evaluations])
    left = (outputs - terms @ (solver @ outputs)).reshape(len(outputs), -1)
    left /= np.maximum(np.linalg.norm(left, axis=1, keepdims=True), 1e-300)

    design = target.design(people.labels).T
    leanings = np.zeros(design.shape)
    if terms.size:
        sites = as_numbers(pd.Series(people.sites))
        leanings = target.leanings(np.hstack([terms, 3 * sites]), people.labels)
    scale = design.std()
    labels = _Labels(
        ((design - design.mean(axis=0)) / scale).astype(np.float32),
        (leanings * scale).astype(np.float32),
        seatings(people.families, people.sites),
    )
    blocks = labels.permutations(generator(seed, "beyond"))
    statistics = np.hstack(
        [left.astype(np.float32) @ block.reshape(left.shape[1], -1) for block in blocks]
    )
    # The model of the label has seen these labels, so its permutations vary a little too little.
    free = len(people) - len(set(people.sites))
    overfit = free / max(free - np.vdot(solver, terms.T), 1)
    return [
        Tail.of(own, max(overfit, 1) * evaluation.variance_factor)
        for own, evaluation in zip(statistics, evaluations, strict=True)
    ]


def _terms(confounds: pd.DataFrame, sites: np.ndarray) -> np.ndarray:
    values = np.hstack(
        [np.empty((len(sites), 0)), *(as_numbers(own) for _, own in confounds.items())]
    )
    terms = standardised(within_sites(values, sites))
    graded = terms[:, [len(np.unique(term)) > 2 for term in terms.T]]
    if len(sites) < PEOPLE_A_TERM * (terms.shape[1] + graded.shape[1]):
        # A straight line fits skewed motion so badly that the errors of many small sites add up.
        normal_scores = special.ndtri(stats.rankdata(values, axis=0) / (len(values) + 1))
        return standardised(within_sites(normal_scores, sites))
    # Flattened far out, where one person would otherwise have a term of their own.
    return np.hstack([terms, standardised(within_sites(np.log1p(graded**2), sites))])


@dataclass(frozen=True)
class _Labels:
    design: np.ndarray  # (people, columns)
    leanings: np.ndarray
    seats: list[np.ndarray]  # (families, members), for each size of family at each site

    def permutations(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Yield (people, columns, permutations) blocks, of which the very first is the truth."""
        rounds = [self._pairs(rng) for _ in range(ROUNDS)]
        yield self.design[..., None]
        # The same rounds backwards make the truth one more permutation, as far from the hub.
        hub = self._swap(self.design[..., None].copy(), rounds[::-1], rng)
        count = max(VALUES_AT_ONCE // self.design.size, 1)
        for start in range(0, PERMUTATIONS, count):
            yield self._swap(hub.repeat(min(count, PERMUTATIONS - start), axis=2), rounds, rng)

    def _pairs(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Pair families at random: (2, pairs, members) positions for each size of family."""
        by_size: dict[int, list[np.ndarray]] = {}
        for seats in self.seats:
            paired = rng.permutation(seats)[len(seats) % 2 :]
            by_size.setdefault(seats.shape[1], []).append(paired.reshape(2, -1, seats.shape[1]))
        return [np.hstack(pairs) for pairs in by_size.values()]

    def _swap(
        self, labels: np.ndarray, rounds: list[list[np.ndarray]], rng: np.random.Generator
    ) -> np.ndarray:
        for first, second in (pairs for one in rounds for pairs in one):
            own, theirs = labels[first], labels[second]
            change = theirs - own
            log_odds = np.einsum(
                "fmck,fmc->fk", change, self.leanings[first] - self.leanings[second]
            )
            with np.errstate(over="ignore", invalid="ignore"):
                swaps = rng.random(log_odds.shape, np.float32) * (1 + np.exp(-log_odds)) < 1
            change *= swaps[:, None, None]
            labels[first], labels[second] = own + change, theirs - change
        return labels
