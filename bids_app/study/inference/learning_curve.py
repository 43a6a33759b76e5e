"""Size or variety: scores on unseen samples at growing training sizes, from one sample or many."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from bids_app.learning.folds import generator
from bids_app.learning.model import Model
from bids_app.learning.split import FoldPlan, People, Split
from bids_app.progress import progress
from bids_app.study.evaluation import Evaluation
from bids_app.study.inference import intervals
from bids_app.study.inference.intervals import Spread
from bids_app.study.inference.pooling import RandomEffects
from bids_app.study.study import Study

MOST_PEOPLE = 4_000  # a larger cohort is thinned for the draws
SIZES = (10, 20, 40, 80, 160, 320, 640, 1280)
MOST_OF_A_SOURCE = 0.8  # so that draws from one sample still differ
MOST_GROUPS = 6  # of test samples, each with draws of its own from the samples outside it
DRAWS = 48  # at each size, and fewer where they are large
PEOPLE_DRAWN = 8_000


@dataclass(frozen=True)
class Point:
    source: str
    n: int
    credit: np.ndarray  # of each tested person, averaged over the draws
    training_variance: float  # of the score, had other people been trained on


@dataclass(frozen=True)
class Curve:
    table: pd.DataFrame
    variances: dict[int, float]  # between the scores of training sets of a size that share nobody

    def training_variance(self, size: int) -> float:
        """It falls as training sets grow, so that of a smaller size is on the safe side."""
        smaller = [variance for n, variance in self.variances.items() if n <= size]
        return float(np.mean((smaller or list(self.variances.values())[:1] or [np.nan])[-2:]))


def learning_curve(
    model: Model,
    features: np.ndarray,
    whole: Split,
    tests: Sequence[Evaluation],
    pooled: RandomEffects,
    study: Study,
) -> Curve | None:
    """`whole` is everyone trained on, and `tests` are those on unseen samples."""
    design = _Design(whole, tests, pooled, study)
    if not design.tests or not design.sizes:
        return None
    with threadpool_limits(study.settings.nprocs if len(design.people) > 1000 else 1):
        outputs = model.draws(features, design.people)
    points, curve = [], Curve(pd.DataFrame(), {})
    with threadpool_limits(1), progress("Learning curve", len(design.sizes)) as advance:
        for n in design.sizes:
            for source, plan in design.plans(n):
                credit, variance, share = design.measure(outputs, plan, n, source)
                if source == "single":
                    curve.variances[n] = variance
                own = curve.variances.get(n, curve.training_variance(n))
                points.append(Point(source, n, credit, share * own))
            advance()
    size = round(np.average([test.trained.size for test in design.tests], weights=design.weights))
    points.append(
        Point(design.richest, size, design.final_credit(), curve.training_variance(size) / 2)
    )
    return Curve(pd.DataFrame(design.rows(points)).assign(model=model.name), curve.variances)


class _Design:
    """Who is drawn, and who is tested. Positions are in `people`."""

    def __init__(
        self, whole: Split, tests: Sequence[Evaluation], pooled: RandomEffects, study: Study
    ) -> None:
        cohort, self._target, self._seed = study.cohort, whole.target, study.settings.seed
        sources = set(whole.samples)
        mixed = [len(sources - {test.test}) > 1 for test in tests]
        self.richest, used = ("mixed", mixed) if any(mixed) else ("single", [True] * len(tests))
        self.tests = [test for test, is_used in zip(tests, used, strict=True) if is_used]
        self.weights, self._dependence = (
            pooled.weights[used] / pooled.weights[used].sum(),
            pooled.dependence,
        )

        index = np.unique(
            np.concatenate([whole.index, *(test.people.index for test in self.tests)])
        )
        index = _thinned(cohort.people.loc[index], self._seed)
        people = cohort.select(pd.Index(index), study.settings.confounds or (), whole.levels)
        self.people = Split(
            **vars(people), target=whole.target, folds=FoldPlan.search_only(index), n_site_terms=1
        )
        self._tested = [np.flatnonzero(np.isin(index, test.people.index)) for test in self.tests]
        self._scored = [
            People(**vars(own) | {"weights": self._target.weights(own.labels, own.sites)})
            for own in map(people.take, self._tested)
        ]
        # A family with members in two samples is never drawn.
        stays = pd.Series(people.samples).groupby(people.families).transform("nunique") == 1
        drawable = np.isin(index, whole.index) & stays.to_numpy()
        self._sources = {
            name: np.flatnonzero(drawable & (people.samples == name)) for name in sorted(sources)
        }
        self._groups = (
            np.array_split(np.arange(len(self.tests)), min(len(self.tests), MOST_GROUPS))
            if self.tests
            else []
        )
        self._largest_single, self.sizes = self._sizes()

    def _sizes(self) -> tuple[int, list[int]]:
        """Return the most that one sample can give for every test, and all the sizes to draw."""
        if not self.tests:
            return 0, []
        others = [
            max(len(own) for name, own in self._sources.items() if name != test.test)
            for test in self.tests
        ]
        fewest_outside = min(len(self._outside(group)) for group in self._groups)
        single = min(int(MOST_OF_A_SOURCE * min(*others, fewest_outside)), SIZES[-1])
        least = 5 * max(len(self._target.classes), 2) * (2 if single >= 40 else 1)
        usual = [
            n for n in SIZES if n <= 0.7 * fewest_outside and not 0.7 < n / (single or 1) < 1.4
        ]
        return single, sorted(n for n in [*usual, single] if n >= least)

    def plans(self, n: int) -> Iterator[tuple[str, list[tuple[np.ndarray, Sequence[int]]]]]:
        """For each source: the people to draw from, each with the tests that they serve."""
        if n <= self._largest_single:
            yield (
                "single",
                [
                    (own, served)
                    for name, own in self._sources.items()
                    if n <= MOST_OF_A_SOURCE * len(own)
                    and (
                        served := [
                            number for number, test in enumerate(self.tests) if test.test != name
                        ]
                    )
                ],
            )
        if self.richest == "mixed":
            yield "mixed", [(self._outside(group), list(group)) for group in self._groups]

    def measure(
        self,
        outputs: Callable[..., np.ndarray],
        plan: list[tuple[np.ndarray, Sequence[int]]],
        n: int,
        source: str,
    ) -> tuple[np.ndarray, float, float]:
        """Return the people's credit, the variance between draws, and its share in their mean."""
        rng = generator(self._seed, f"curve {source} {n}")
        repeats = max(min(DRAWS, PEOPLE_DRAWN // n) // len(plan), 2)
        credits, shares, variances = defaultdict(list), defaultdict(list), []
        for candidates, served in plan:
            tested = [self._tested[number] for number in served]
            draws = np.array([self._draw(candidates, n, rng) for _ in range(repeats)])
            ends = np.cumsum([len(own) for own in tested])[:-1]
            by_test = []
            for number, part in zip(
                served, np.split(outputs(draws, np.concatenate(tested)), ends, axis=1), strict=True
            ):
                credits[number].append(self._target.credit(part, self._scored[number]))
                shares[number].append(len(candidates))
                by_test.append(self._target.unit_scores(part, self._scored[number]))
            scores = np.average(np.nan_to_num(by_test), axis=0, weights=self.weights[served])
            variances.append(
                np.var(scores, ddof=1) / max(1 - n / len(candidates), 1 - MOST_OF_A_SOURCE)
            )
        drawn_from = len(np.unique(np.concatenate([own for own, _ in plan])))
        credit = np.concatenate(
            [np.average(credits[number], 0, shares[number]) for number in sorted(credits)]
        )
        return credit, float(np.mean(variances)), n / drawn_from + 1 / (repeats * len(plan))

    def final_credit(self) -> np.ndarray:
        """That of the models which were trained on everyone."""
        return np.concatenate(
            [
                self._target.rescore(test.scores, np.isin(test.people.index, own.index), own)
                for test, own in zip(self.tests, self._scored, strict=True)
            ]
        )

    def rows(self, points: Sequence[Point]) -> Iterator[dict[str, Any]]:
        lowest = self._target.lowest
        for number, point in enumerate(points):
            score, spread = self._estimate(point.credit, point.training_variance)
            row = {"source": point.source, "n": point.n, "score": score}
            row["ci_low"], row["ci_high"] = intervals.score_interval(
                np.clip(score, lowest, 1), spread, lowest
            )
            earlier = points[:number]
            rivals = {
                "variety": [
                    one for one in earlier if one.n == point.n and one.source != point.source
                ],
                "rise": [
                    one for one in earlier if one.n <= 0.7 * point.n and one.source == point.source
                ],
            }
            for name, rival in ((name, found[-1]) for name, found in rivals.items() if found):
                gap, spread = self._estimate(
                    point.credit - rival.credit, point.training_variance + rival.training_variance
                )
                test = intervals.difference_test(gap, spread, 1 - lowest)
                row |= {name: gap, f"{name}_low": test["ci_low"], f"{name}_high": test["ci_high"]}
            yield row

    def _estimate(self, credit: np.ndarray, training_variance: float) -> tuple[float, Spread]:
        parts = np.split(credit, np.cumsum([len(own) for own in self._tested])[:-1])
        means = np.array([self._mean(part, number) for number, part in enumerate(parts)])
        spreads = [
            intervals.score_spread(part, own, self._target)
            for part, own in zip(parts, self._scored, strict=True)
        ]
        known = np.isfinite(means + [spread.variance for spread in spreads])
        if not known.any():
            return np.nan, Spread(np.nan, np.nan)
        weights = self.weights[known] / self.weights[known].sum()
        spread = intervals.spread_of_sum(
            [spreads[number] for number in np.flatnonzero(known)], weights
        )
        return weights @ means[known], Spread(
            self._dependence * spread.variance + training_variance, spread.df
        )

    def _mean(self, credit: np.ndarray, test: int) -> float:
        return self._target.mean(credit, self._scored[test].labels)

    def _outside(self, group: np.ndarray) -> np.ndarray:
        names = {self.tests[number].test for number in group}
        return np.concatenate(
            [np.empty(0, int), *(own for name, own in self._sources.items() if name not in names)]
        )

    def _draw(self, candidates: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
        """Evenly spaced among those in order of class, which keeps the classes' shares."""
        shuffled = rng.permutation(candidates)
        ordered = shuffled[
            np.argsort(self._target.strata(self.people.labels[shuffled]), kind="stable")
        ]
        return ordered[((np.arange(n) + rng.random()) * len(ordered) / n).astype(int)]


def _thinned(people: pd.DataFrame, seed: int) -> np.ndarray:
    """Cut the largest samples down, until the cohort has at most MOST_PEOPLE."""
    places = (
        people.sample(frac=1, random_state=generator(seed, "curve")).groupby("sample").cumcount()
    )
    return np.sort(places.sort_values(kind="stable").index[:MOST_PEOPLE])
