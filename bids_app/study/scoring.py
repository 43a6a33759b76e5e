"""From decision values to scores. A unit is a parcel, or the one whole brain.

scikit-learn's metrics take one classifier at a time, and a study has a million such scores.
"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from bids_app.learning.training import CrossValidation

ROC_POINTS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Scores:
    """How every unit did on some people, and how the top 10% did on each of them."""

    recalls: np.ndarray  # (2, units): of the negative class, then the positive
    auc: np.ndarray  # (units,)
    headline: float  # the top units' mean balanced accuracy
    credit: np.ndarray  # (people,): the share of the top units that were right
    decision: np.ndarray  # (people,): their mean decision value
    placement: np.ndarray  # (people,): the share of the other class that it ranks correctly
    roc: np.ndarray  # true positive rates of `decision` at ROC_POINTS

    @property
    def accuracy(self) -> np.ndarray:
        return self.recalls.mean(axis=0)


def top_tenth(scores: np.ndarray) -> np.ndarray:
    """Positions of the best 10% of those with a score, rounded up, with ties in atlas order."""
    return np.argsort(-scores.round(9), kind="stable")[: -(-np.isfinite(scores).sum() // 10)]


def known_mean(values: np.ndarray, axis: int = 0) -> np.ndarray:
    """The mean of the values that are not NaN, and NaN without a warning if there are none."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis) / np.isfinite(values).sum(axis)


def score_test(decisions: np.ndarray, labels: np.ndarray, top: np.ndarray) -> Scores:
    """Score (units, people) decisions. What needs a class that is absent is NaN.

    So are the scores of a unit whose decisions are NaN, which does not count among the `top`.
    """
    correct = np.where(np.isnan(decisions), np.nan, (decisions > 0) == labels)
    top = top[~np.isnan(decisions[top, 0])]
    decision = decisions[top].mean(axis=0) if len(top) else np.full(len(labels), np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        recalls = np.array([correct[:, side].sum(1) / side.sum() for side in (~labels, labels)])
        positives, negatives = labels.sum(), (~labels).sum()
        rank_sums = rankdata(decisions, axis=1)[:, labels].sum(axis=1)
        auc = (rank_sums - positives * (positives + 1) / 2) / (positives * negatives)
        placement = _placements(decision, labels)
    headline = float(recalls[:, top].mean()) if len(top) else np.nan
    credit = known_mean(correct[top])
    return Scores(recalls, auc, headline, credit, decision, placement, _roc(decision, labels))


def score_cv(validation: CrossValidation, outer: np.ndarray, labels: np.ndarray) -> Scores:
    """Average over the outer folds, each scored with the units that were best inside it."""
    folds = []
    by_person = np.zeros((3, len(labels)))
    for repeat, fold in np.ndindex(validation.inner_scores.shape[1:]):
        held = outer[repeat] == fold
        top = top_tenth(validation.inner_scores[:, repeat, fold])
        scores = score_test(validation.decisions[:, repeat, held], labels[held], top)
        by_person[:, held] += [scores.credit, scores.decision, scores.placement]
        folds.append(scores)
    credit, decision, placement = by_person / len(outer)
    return Scores(
        recalls=np.mean([scores.recalls for scores in folds], axis=0),
        auc=np.mean([scores.auc for scores in folds], axis=0),
        headline=float(np.mean([scores.headline for scores in folds])),
        credit=credit,
        decision=decision,
        placement=placement,
        roc=np.mean([scores.roc for scores in folds], axis=0),
    )


def class_mean(values: np.ndarray, labels: np.ndarray) -> float:
    """The mean of the two classes' means: of `credit`, a balanced accuracy."""
    return float(values[labels].mean() + values[~labels].mean()) / 2


def _placements(decision: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """DeLong's placement values, whose mean in either class is the AUC."""
    others_below = rankdata(decision).astype(float)
    for side in (labels, ~labels):
        others_below[side] = (others_below[side] - rankdata(decision[side])) / (~side).sum()
    return np.where(labels, others_below, 1 - others_below)


def _roc(decision: np.ndarray, labels: np.ndarray) -> np.ndarray:
    if labels.all() or not labels.any() or np.isnan(decision).any():
        return np.full(len(ROC_POINTS), np.nan)
    thresholds = np.append(np.inf, np.unique(decision)[::-1])
    false, true = (
        1 - np.searchsorted(np.sort(decision[side]), thresholds) / side.sum()
        for side in (~labels, labels)
    )
    return np.interp(ROC_POINTS + 1e-12, false, true)
