"""A target of two classes, scored by balanced accuracy."""

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from bids_app.targets.target import Scores, Target, known_mean

ROC_POINTS = np.linspace(0, 1, 101)


class Classes(Target):
    metric = "balanced_accuracy"

    @property
    def chance(self) -> float:
        return 1 / len(self.classes)

    def encode(self, values: pd.Series) -> np.ndarray:
        return values.isin([self.classes[1]]).to_numpy(bool)

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return labels.astype(int)

    def score(
        self, outputs: np.ndarray, labels: np.ndarray, samples: np.ndarray, top: np.ndarray
    ) -> Scores:
        correct = np.where(np.isnan(outputs), np.nan, (outputs > 0) == labels)
        decision = known_mean(outputs[top])
        with np.errstate(divide="ignore", invalid="ignore"):
            recalls = np.array([correct[:, side].sum(1) / side.sum() for side in (~labels, labels)])
            by_unit = {"score": recalls.mean(axis=0), "auc": _auc(outputs, labels)}
            placement = _placements(decision, labels)
        by_unit |= {
            f"recall_{name}": recall for name, recall in zip(self.classes, recalls, strict=True)
        }
        by_person = {"credit": known_mean(correct[top]), "output": decision, "placement": placement}
        headline = float(known_mean(by_unit["score"][top]))
        return Scores(by_unit, headline, by_person, {"roc": _roc(decision, labels)})

    def permuted_scores(
        self, outputs: np.ndarray, permuted: np.ndarray, samples: np.ndarray
    ) -> np.ndarray:
        called = np.heaviside(outputs, 0).astype(np.float32)
        hits = (called @ permuted.T.astype(np.float32)).astype(float)  # counts, so exact
        false_alarms = called.sum(axis=1, keepdims=True) - hits
        return (1 + hits / permuted[0].sum() - false_alarms / (~permuted[0]).sum()) / 2

    def predictions(self, outputs: np.ndarray) -> dict[str, object]:
        called = np.where(np.isnan(outputs), -1, outputs > 0).astype(np.int8)
        return {"predicted": np.array([*self.classes, None])[called], "decision": outputs}


def _auc(decisions: np.ndarray, labels: np.ndarray) -> np.ndarray:
    positives, negatives = labels.sum(), (~labels).sum()
    rank_sums = rankdata(decisions, axis=1)[:, labels].sum(axis=1)
    return (rank_sums - positives * (positives + 1) / 2) / (positives * negatives)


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
