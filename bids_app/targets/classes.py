"""A target of two to ten classes, scored by balanced accuracy."""

from collections.abc import Collection
from typing import Self

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.linear_model import LogisticRegression

from bids_app.inputs.phenotypes.values import is_number
from bids_app.targets.target import Readout, Scored, Scores, Target, known_mean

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

    def unit_scores(self, outputs: np.ndarray, people: Scored) -> np.ndarray:
        return self._recalls(self._correct(outputs, people.labels), people).mean(axis=0)

    def score(self, outputs: np.ndarray, people: Scored, top: np.ndarray) -> Scores:
        labels, weights = people.labels, people.weights
        correct, output = self._correct(outputs, labels), known_mean(outputs[top])
        recalls = self._recalls(correct, people)
        by_class = [outputs] if self.is_binary else np.moveaxis(outputs, -1, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            aucs = [  # each class against the rest
                _share_below(values, weights * ~own) @ (weights * own / (weights @ own))
                for values, own in zip(by_class, self.design(labels) > 0, strict=True)
            ]
            by_person = {"credit": self.credit(outputs[top], people), "output": output}
            curves = {}
            if self.is_binary and len(outputs) == 1:
                below = [_share_below(outputs, weights * own)[0] for own in (~labels, labels)]
                # DeLong's placement values, whose mean in either class is the AUC.
                by_person["placement"] = _as_credit(
                    np.where(labels, below[0], 1 - below[1]), people
                )
                curves["roc"] = _roc(output, people)
        by_unit = {"score": recalls.mean(axis=0), "auc": np.mean(aucs, axis=0)}
        by_unit |= {
            f"recall_{name}": recall for name, recall in zip(self.classes, recalls, strict=True)
        }
        return Scores(by_unit, float(known_mean(by_unit["score"][top])), by_person, curves)

    def permuted_scores(
        self, outputs: np.ndarray, permuted: np.ndarray, people: Scored
    ) -> np.ndarray:
        called, sites = self.called(outputs), pd.factorize(people.sites)[0]
        scores = np.where(called[:, :1] < 0, np.nan, np.zeros(len(permuted)))
        for code in range(len(self.classes)):
            # Labels move within sites, so a class's weight at a site stays what it is.
            own, by_site = people.labels == code, np.zeros(sites.max() + 1)
            by_site[sites[own]] = people.weights[own] / (people.weights[own].max() or 1)
            hits = ((called == code) * by_site[sites]).astype(np.float32)
            scores += (hits @ (permuted == code).T.astype(np.float32)) / np.float64(
                by_site[sites[own]].sum() or np.nan
            )
        return scores / len(self.classes)

    def credit(self, outputs: np.ndarray, people: Scored) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return _as_credit(known_mean(self._correct(outputs, people.labels)), people)

    def per_person(self, outputs: np.ndarray, labels: np.ndarray) -> tuple[str, np.ndarray]:
        return "recall", self._correct(outputs, labels)

    def leanings(self, terms: np.ndarray, labels: np.ndarray) -> np.ndarray:
        with config_context(assume_finite=True, skip_parameter_validation=True):
            odds = LogisticRegression(max_iter=500).fit(terms, labels).decision_function(terms)
        return odds.reshape(len(terms), -1)

    def weights(self, labels: np.ndarray, sites: np.ndarray) -> np.ndarray:
        """Within each site, all classes weigh the same: the harmonic mean of their sizes."""
        codes, strata = pd.factorize(sites)[0], self.strata(labels)
        counts = np.zeros((codes.max(initial=0) + 1, len(self.classes)))
        np.add.at(counts, (codes, strata), 1)
        with np.errstate(divide="ignore"):  # a site that lacks a class weighs nothing
            sizes = 1 / np.mean(1 / counts[:, counts.any(axis=0)], axis=1)
        return (sizes[codes] / counts[codes, strata]).round(12)

    def information(self, people: Scored) -> float:
        sums, squares = (
            np.bincount(self.strata(people.labels), people.weights**power) for power in (1, 2)
        )
        return len(sums) ** 2 / float(np.sum(squares / sums**2))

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

    def _recalls(self, correct: np.ndarray, people: Scored) -> np.ndarray:
        members = (people.labels == np.arange(len(self.classes))[:, None]) * people.weights
        with np.errstate(invalid="ignore"):
            return members @ correct.T / members.sum(axis=1, keepdims=True)


def _as_credit(values: np.ndarray, people: Scored) -> np.ndarray:
    """Return each person's influence on their class's weighted mean, plus that mean."""
    codes, weights = people.labels.astype(int), people.weights
    totals = np.bincount(codes, weights)
    means = (np.bincount(codes, weights * values) / totals)[codes]
    return means + (values - means) * weights * (np.bincount(codes) / totals)[codes]


def _share_below(values: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """For each of (units, people) values, the share of the mass below it. Ties count half."""
    order = values.argsort(axis=1)
    ordered, own = np.take_along_axis(values, order, axis=1), mass[order]
    through, starts = own.cumsum(axis=1), np.ones((len(values), values.shape[1] + 1), bool)
    starts[:, 1:-1] = ordered[:, 1:] != ordered[:, :-1]
    before = np.maximum.accumulate(np.where(starts[:, :-1], through - own, 0), axis=1)
    through = np.minimum.accumulate(np.where(starts[:, 1:], through, np.inf)[:, ::-1], axis=1)
    shares = np.empty(values.shape)
    np.put_along_axis(shares, order, (before + through[:, ::-1]) / (2 * mass.sum()), axis=1)
    return np.where(np.isnan(values), np.nan, shares)


def _roc(decision: np.ndarray, people: Scored) -> np.ndarray:
    ranks = np.unique(-decision, return_inverse=True)[1]
    false, true = (
        np.append(0, np.bincount(ranks, people.weights * own).cumsum() / (people.weights @ own))
        for own in (~people.labels, people.labels)
    )
    if np.isnan([*decision, false[-1], true[-1]]).any():
        return np.full(len(ROC_POINTS), np.nan)
    return np.interp(ROC_POINTS + 1e-12, false, true)
