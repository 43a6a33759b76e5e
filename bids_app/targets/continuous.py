"""A continuous target, scored by Pearson's r within sites."""

from collections.abc import Collection
from typing import Self

import numpy as np
import pandas as pd

from bids_app.inputs.phenotypes.values import is_number, listing, numbers_or_text
from bids_app.targets.classes import MOST_CLASSES
from bids_app.targets.target import Readout, Scored, Scores, Target, known_mean

_FLAT = 1e-6  # a spread this small beside the values' size is rounding error


class Continuous(Target):
    """Each site is centred on its own, so that telling them apart earns nothing."""

    kind, metric, title, lowest = "continuous", "r", "Pearson's r", -1.0
    fewest_in_a_fold = 3

    @classmethod
    def is_evident(cls, values: Collection[str]) -> bool:
        return len(values) > MOST_CLASSES and all(map(is_number, values))

    @classmethod
    def of(cls, name: str, values: Collection[str]) -> Self:
        if text := [value for value in values if not is_number(value)]:
            raise ValueError(f"must hold numbers to be continuous, but has {listing(text, 3)}")
        if len(values) < 2:
            raise ValueError("has the same value for everyone")
        return cls(name)

    def parse(self, cells: pd.Series) -> pd.Series:
        numbers = cells.where(cells.map(is_number, na_action="ignore").eq(True))
        return numbers_or_text(numbers, f"the column {self.name!r} of the tables")

    @property
    def chance(self) -> float:
        return 0.0

    def encode(self, values: pd.Series) -> np.ndarray:
        return values.to_numpy(float)

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return np.zeros(len(labels), int)

    def design(self, labels: np.ndarray) -> np.ndarray:
        return labels[..., None, :].astype(float)

    def readout(self, means: np.ndarray, cross: np.ndarray, spread: np.ndarray) -> Readout:
        return Readout(np.ones_like(means), means)

    def unit_scores(self, outputs: np.ndarray, people: Scored) -> np.ndarray:
        return self.permuted_scores(outputs, people.labels[None], people)[:, 0]

    def score(self, outputs: np.ndarray, people: Scored, top: np.ndarray) -> Scores:
        labels = people.labels
        r, errors = self.unit_scores(outputs, people), outputs - labels
        r2 = 1 - np.square(errors).mean(axis=1) / (labels.var() or np.nan)
        by_unit = {"score": r, "mae": np.abs(errors).mean(axis=1), "r2": r2}
        by_person = {
            "credit": self.credit(outputs[top], people),
            "output": known_mean(outputs[top]),
        }
        beside = {name: float(known_mean(by_unit[name][top])) for name in ("mae", "r2")}
        headline = float(known_mean(r[top]))
        return Scores(
            by_unit, headline, by_person, beside=beside, top_outputs=outputs[top].astype(np.float32)
        )

    def rescore(self, scores: Scores, chosen: np.ndarray, people: Scored) -> np.ndarray:
        return self.credit(scores.top_outputs[:, chosen], people)

    def permuted_scores(
        self, outputs: np.ndarray, permuted: np.ndarray, people: Scored
    ) -> np.ndarray:
        codes = pd.factorize(people.sites)[0]
        truth = _unit_length(permuted, codes)
        if len(codes) - codes.max() < self.fewest_in_a_fold or not truth[0].any():
            return np.full((len(outputs), len(permuted)), np.nan)
        return (_unit_length(outputs, codes) @ truth.T).clip(-1, 1)

    def credit(self, outputs: np.ndarray, people: Scored) -> np.ndarray:
        """Return r plus each person's influence on it, averaged over the units."""
        codes = pd.factorize(people.sites)[0]
        n, free = len(codes), len(codes) - codes.max() - 1
        x, y = _unit_length(outputs, codes), _unit_length(people.labels[None], codes)
        if free < 2 or not y.any():
            return np.full(n, np.nan)
        r = x @ y.T
        influence = n * (x * y - r * (x**2 + y**2) / 2)
        # Each site's mean uses up one of its people.
        return known_mean(r + influence * np.sqrt(n / free))

    def per_person(self, outputs: np.ndarray, labels: np.ndarray) -> tuple[str, np.ndarray]:
        return "mae", np.abs(outputs - labels)

    def leanings(self, terms: np.ndarray, labels: np.ndarray) -> np.ndarray:
        centred = labels - labels.mean()
        fit = terms @ np.linalg.solve(terms.T @ terms + np.eye(terms.shape[1]), terms.T @ centred)
        return fit[:, None] / max(np.mean(centred * (centred - fit)), 1e-300)

    def information(self, people: Scored) -> float:
        return max(len(people.labels) - len(set(people.sites)) - 1, 0.5)

    def predictions(self, outputs: np.ndarray) -> dict[str, object]:
        return {"predicted": outputs}


def _unit_length(rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Centre each row within sites, and scale it to length 1. A flat one becomes 0."""
    members = (codes == np.arange(codes.max() + 1)[:, None]).astype(float)
    centred = rows - (rows @ members.T / members.sum(axis=1))[:, codes]
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    is_flat = lengths <= _FLAT * np.linalg.norm(rows, axis=1, keepdims=True)
    return centred / np.where(is_flat, np.inf, lengths)
