"""One answer for each model: its score over the samples that it had not seen, and at the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from bids_app.study.evaluation import CV, Evaluation
from bids_app.study.inference.intervals import (
    CV_VARIANCE_FACTOR,
    Spread,
    score_interval,
    spread_of_sum,
)
from bids_app.study.inference.permutations import Tail
from bids_app.targets.target import Target, known_mean

FEWEST_FOR_A_RANGE = 3
# Of the standard deviation between sites, as a share of the metric's range: a half-normal prior.
USUAL_HETEROGENEITY = 0.1
HETEROGENEITIES = np.linspace(0, 0.5, 501)
# The prior bounds what few samples cannot tell. On 1 degree of freedom, a range would hold
# anything.
FEWEST_DF = 3


def unseen_tests(evaluations: Sequence[Evaluation], samples: Sequence[str]) -> list[Evaluation]:
    """Of one model's tests, pick for each sample the one whose training set had all the others."""
    chosen: dict[str, Evaluation] = {}
    for one in sorted(evaluations, key=lambda one: (one.trained.kind == "all", one.trained.size)):
        is_left_out = one.trained.kind == "leave-one-out" or len(samples) == 2
        is_external = one.test not in samples and one.trained.kind != "leave-one-out"
        if one.unseen is not False and (is_left_out if one.test in samples else is_external):
            chosen[one.test] = one
    return [chosen[test] for test in sorted(chosen)]


def own_test(evaluations: Sequence[Evaluation]) -> list[Evaluation]:
    """Pick its best-founded test on people from samples that it had seen, if there is one."""
    own = [one for one in evaluations if one.test in (CV, "holdout")]
    return sorted(
        own, key=lambda one: (one.test != CV, len(set(one.people.samples)), one.trained.size)
    )[-1:]


@dataclass(frozen=True)
class RandomEffects:
    """Samples' scores as true scores, which vary between sites, plus their sampling errors."""

    scores: np.ndarray
    variances: np.ndarray
    df: float  # of the variances, together
    lowest: float
    dependence: float = 1  # how many times the variance of their mean exceeds that of strangers'

    @cached_property
    def heterogeneity(self) -> float:
        """The variance between sites, as its posterior mean.

        The usual estimates are often exactly 0 with small sites, and the range is then too narrow.
        """
        if len(self.scores) < 2:
            return 0.0
        grid = (1 - self.lowest) * HETEROGENEITIES
        weights = 1 / (self.variances + grid[:, None] ** 2)
        means = weights @ self.scores / weights.sum(axis=1)
        misfit = (weights * (self.scores - means[:, None]) ** 2).sum(axis=1)
        log_density = np.log(weights).sum(axis=1) - np.log(weights.sum(axis=1)) - misfit
        # Within a fifth of either end, sites have less room to differ.
        share = self._inside(float(means[0]))
        usual = USUAL_HETEROGENEITY * min(np.sqrt(share * (1 - share) / (0.8 * 0.2)), 1)
        log_density = (log_density - (HETEROGENEITIES / usual) ** 2) / 2
        return float(np.average(grid**2, weights=np.exp(log_density - log_density.max())))

    @cached_property
    def weights(self) -> np.ndarray:
        weights = 1 / (self.variances + self.heterogeneity)
        return weights / weights.sum()

    @property
    def mean(self) -> float:
        return float(self.weights @ self.scores)

    @property
    def spread(self) -> Spread:
        squares = self.weights**2
        within = Spread(self.dependence * squares @ self.variances, self.df)
        return spread_of_sum(
            [within, Spread(squares.sum() * self.heterogeneity, max(len(squares) - 1, FEWEST_DF))]
        )

    def interval(self) -> tuple[float, float]:
        return self._around_mean(self.spread)

    def new_site(self) -> tuple[float, float]:
        if len(self.scores) < FEWEST_FOR_A_RANGE:
            return np.nan, np.nan
        df = max(len(self.scores) - 2, FEWEST_DF)
        return self._around_mean(Spread(self.heterogeneity + self.spread.variance, df))

    def p(self, tails: Sequence[Tail | None], shares: Sequence[float] | float = 1) -> float:
        """Pool the samples' permutation tests, each of which took a share of its people."""
        if len(tails) == 1 and tails[0]:
            return tails[0].p
        weights = self.weights * np.sqrt(self.variances * shares) * list(map(bool, tails))
        z = weights @ [tail.z if tail else 0 for tail in tails] / (np.linalg.norm(weights) or 1)
        return float(stats.norm.sf(z / np.sqrt(self.dependence)))

    def _inside(self, score: float) -> float:
        """Return a score's share of the range, at least one person away from its ends."""
        one = 1 / (self.df + 2)
        return float(np.clip((score - self.lowest) / (1 - self.lowest), one, 1 - one))

    def _around_mean(self, spread: Spread) -> tuple[float, float]:
        centre = self.lowest + (1 - self.lowest) * self._inside(self.mean)
        low, high = score_interval(centre, spread, self.lowest)
        return float(np.clip(self.mean, self.lowest, low)), float(np.clip(self.mean, high, 1))


def pool(tests: Sequence[Evaluation], samples: Sequence[str]) -> RandomEffects:
    """Pool tests that all have a score. `samples` are those that were also trained on."""
    target: Target = tests[0].trained.target
    sizes = np.array([target.information(test.people) for test in tests])
    variances, df = np.array([(test.spread.variance, test.spread.df) for test in tests]).T
    # One variance a person for all samples. A small sample's own is low when its score is extreme,
    # and would give that score too much weight.
    known = np.isfinite(variances)
    each = (
        np.average((variances * sizes)[known], weights=df[known])
        if known.any()
        else (1 - target.lowest) ** 2 / 4
    )
    each = max(each, 1 / sizes.sum())
    # Each sample that is left out trains the models of the others, as in cross-validation.
    left_out = sizes @ [test.test in samples for test in tests] / sizes.sum()
    scores = np.array([test.scores.headline for test in tests])
    return RandomEffects(
        scores,
        each / sizes,
        max(df[known].sum(), 1),
        target.lowest,
        1 + (CV_VARIANCE_FACTOR - 1) * left_out,
    )


def pooled_row(tests: Sequence[Evaluation], pooled: RandomEffects) -> dict[str, Any]:
    beside = [{"auc": _auc(test), **test.scores.beside} for test in tests]
    return {
        "samples": len(tests),
        "n": sum(len(test.people) for test in tests),
        "score": pooled.mean,
        **dict(
            zip(
                ("ci_low", "ci_high"),
                pooled.interval() if len(tests) > 1 else tests[0].interval(),
                strict=True,
            )
        ),
        **dict(zip(("new_low", "new_high"), pooled.new_site(), strict=True)),
        **{name: pooled.weights @ [own[name] for own in beside] for name in beside[0]},
        "p": pooled.p([test.tail for test in tests]),
        "p_beyond_confounds": pooled.p([test.beyond for test in tests]),
    }


def _auc(test: Evaluation) -> float:
    aucs = test.scores.by_unit.get("auc")
    return np.nan if aucs is None else float(known_mean(aucs[test.trained.top]))
