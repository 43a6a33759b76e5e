"""A target of two to ten classes, scored by balanced accuracy."""

from collections.abc import Collection
from typing import Self

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from bids_app.inputs.phenotypes.values import is_number
from bids_app.targets.target import Readout, Scores, Target, known_mean

MOST_CLASSES = 10
ROC_POINTS = np.linspace(0, 1, 101)


class Classes(Target):
    """Two classes have one decision value, positive for the second. More have one for each."""

    kind, metric, title, lowest = "classes", "balanced_accuracy", "balanced accuracy", 0.0

    @classmethod
    def is_evident(cls, values: Collection[str]) -> bool:
        return len(values) <= 2 or not all(map(is_number, values))

    @classmethod
    def of(cls, name: str, values: Collection[str]) -> Self:
        if not 2 <= len(values) <= MOST_CLASSES:
            raise ValueError(f"must have 2 to {MOST_CLASSES} classes, but has {len(values)}")
        return cls(name, tuple(sorted(values)))

    def parse(self, cells: pd.Series) -> pd.Series:
        return cells.where(cells.isin(self.classes))

    @property
    def chance(self) -> float:
        return 1 / len(self.classes)

    def encode(self, values: pd.Series) -> np.ndarray:
        codes = pd.Index(self.classes).get_indexer(values).clip(0)
        return codes.astype(bool if self.is_binary else np.int8)

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return labels.astype(int)

    def design(self, labels: np.ndarray) -> np.ndarray:
        codes = np.arange(self.is_binary, len(self.classes))
        return (labels[..., None, :] == codes[:, None]).astype(float)

    def readout(self, means: np.ndarray, cross: np.ndarray, spread: np.ndarray) -> Readout:
        """Linear discriminant analysis of the fits, with all classes taken as equally common."""
        share = means.clip(1e-9, 1 - 1e-9)
        own, others = cross / share, -cross / (1 - share)  # a fit's mean in its class, and outside
        within = np.maximum(spread - cross**2 / (share * (1 - share)), 1e-3 * spread + 1e-300)
        if self.is_binary:
            gain, offset, sharpness = 2 + 0 * share, -(own + others), (own - others) / within / 2
        else:
            gain, offset = 1 / share, -own / share / 2
            sharpness = own.sum(-1, keepdims=True) / (within / share).sum(-1, keepdims=True)
        # Fits that do worse than chance keep their direction, and claim next to nothing.
        return Readout(gain, offset, sharpness.clip(1e-3, 1e6))

    def unit_scores(
        self, outputs: np.ndarray, labels: np.ndarray, samples: np.ndarray
    ) -> np.ndarray:
        return self._recalls(self._correct(outputs, labels), labels).mean(axis=0)

    def score(
        self, outputs: np.ndarray, labels: np.ndarray, samples: np.ndarray, top: np.ndarray
    ) -> Scores:
        correct, output = self._correct(outputs, labels), known_mean(outputs[top])
        recalls = self._recalls(correct, labels)
        by_class = [outputs] if self.is_binary else np.moveaxis(outputs, -1, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            aucs = list(map(_auc, by_class, self.design(labels) > 0))  # each against the rest
            placement = {"placement": _placements(output, labels)} if self.is_binary else {}
        by_unit = {"score": recalls.mean(axis=0), "auc": np.mean(aucs, axis=0)}
        by_unit |= {
            f"recall_{name}": recall for name, recall in zip(self.classes, recalls, strict=True)
        }
        by_person = {"credit": known_mean(correct[top]), "output": output, **placement}
        curves = {"roc": _roc(output, labels)} if self.is_binary else {}
        return Scores(by_unit, float(known_mean(by_unit["score"][top])), by_person, curves)

    def permuted_scores(
        self, outputs: np.ndarray, permuted: np.ndarray, samples: np.ndarray
    ) -> np.ndarray:
        called, counts = self.called(outputs), self.counts(permuted[0])
        scores = np.where(called[:, :1] < 0, np.nan, np.zeros(len(permuted)))
        for code, count in enumerate(counts):
            hits = (called == code).astype(np.float32) @ (permuted == code).T.astype(np.float32)
            scores += hits.astype(float) / count  # counts, so exact
        return scores / len(counts)

    def predictions(self, outputs: np.ndarray) -> dict[str, object]:
        decision = outputs if self.is_binary else outputs.max(axis=-1)
        return {
            "predicted": np.array([*self.classes, None])[self.called(outputs)],
            "decision": decision,
        }

    def called(self, outputs: np.ndarray) -> np.ndarray:
        """Return the predicted classes' numbers, and -1 where there is no output."""
        if self.is_binary:
            return np.where(np.isnan(outputs), -1, outputs > 0)
        return np.where(np.isnan(outputs[..., 0]), -1, outputs.argmax(axis=-1))

    def _correct(self, outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        called = self.called(outputs)
        return np.where(called < 0, np.nan, called == labels)

    def _recalls(self, correct: np.ndarray, labels: np.ndarray) -> np.ndarray:
        members = labels == np.arange(len(self.classes))[:, None]
        with np.errstate(invalid="ignore"):
            return np.array([correct[:, own].sum(axis=1) / own.sum() for own in members])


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
