"""Seeded draws, and shuffled, stratified folds that keep relatives together."""

import hashlib
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from bids_app.errors import InputError, UsageError
from bids_app.learning.split import FoldPlan


def plan_folds(
    labels: np.ndarray,
    groups: np.ndarray | None,
    *,
    folds: int,
    repeats: int,
    inner_folds: int | None,
    seed: int | None,
    strata: np.ndarray | None = None,
) -> FoldPlan:
    """Plan nested cross-validation, or with `repeats=0` only the search for the final model.

    `labels` number the classes, and are all 0 for a continuous target. Folds are stratified by
    them, and within them by `strata`. Each holds every class and whole groups. A search has fewer
    than `inner_folds` folds where a class is too small for that many, and one where that is None.
    """
    _require_count("repeats", repeats, 0)
    if inner_folds is not None:
        _require_count("inner_folds", inner_folds, 2)
    if seed is not None:
        _require_count("seed", seed, 0)
    if repeats:
        _require_count("folds", folds, 2)
    families = _Families.of(np.asarray(labels, dtype=int), groups, strata)
    everyone = np.ones(len(families.kind), dtype=bool)
    # The final search draws first, so that the model does not depend on the number of repeats.
    random = np.random.default_rng(seed)

    def search(included: np.ndarray) -> np.ndarray:
        dealt = families.deal(included, inner_folds, 2, random) if inner_folds else included - 1
        return dealt[families.of_person]

    final = search(everyone)
    outer = np.empty((repeats, len(labels)), dtype=np.int32)
    inner = np.empty((repeats, folds, len(labels)), dtype=np.int32)
    for repeat in range(repeats):
        dealt = families.deal(everyone, folds, folds, random)
        outer[repeat] = dealt[families.of_person]
        for fold in range(folds):
            inner[repeat, fold] = search(dealt != fold)
    return FoldPlan(outer=outer, inner=inner, final=final)


@dataclass(frozen=True)
class _Families:
    """Groups of people, sorted into kinds that have the same make-up."""

    of_person: np.ndarray  # (people,)
    kind: np.ndarray  # (families,)
    makeup: np.ndarray  # (kinds, cells): people of each class, then of each class and stratum
    n_classes: int

    @classmethod
    def of(
        cls, labels: np.ndarray, groups: np.ndarray | None, strata: np.ndarray | None
    ) -> _Families:
        family = np.arange(len(labels)) if groups is None else _codes(groups)
        stratum = np.zeros(len(labels), dtype=int) if strata is None else _codes(strata)
        n_classes = labels.max(initial=0) + 1
        counts = np.zeros((family.max(initial=0) + 1, n_classes * (stratum.max(initial=0) + 2)))
        np.add.at(counts, (family, labels), 1)
        np.add.at(counts, (family, n_classes * (1 + stratum) + labels), 1)
        # Numbered in the order of np.unique(axis=0), which would take longer than a ridge search.
        order = np.lexsort(counts.T[::-1])
        is_new = np.append(True, np.diff(counts[order], axis=0).any(axis=1))
        kind = np.empty(len(counts), int)
        kind[order] = is_new.cumsum() - 1
        return cls(family, kind, counts[order][is_new], n_classes)

    def deal(
        self, included: np.ndarray, most: int, fewest: int, random: np.random.Generator
    ) -> np.ndarray:
        """Give each included family the fold that has least of its like, and the others -1.

        scikit-learn's StratifiedGroupKFold loops over families and folds in Python, which is too
        slow for the 56 splits of a plan. Here all the families of a kind are dealt at once.
        """
        has_class = self.makeup[:, : self.n_classes] > 0
        rarest = int(has_class[self.kind[included]].sum(axis=0).min())
        if rarest < fewest:
            units = "people" if len(self.kind) == len(self.of_person) else "families"
            raise InputError(
                f"Cannot make {fewest} folds that each hold every class: the smallest class has "
                f"only {rarest} {units} in a training set. Add {units}, or use fewer folds."
            )
        folds = min(most, rarest)
        dealt = np.full(len(self.kind), -1, dtype=np.int32)
        load = np.zeros((folds, self.makeup.shape[1]))
        # A stratum's classes go to the same folds where they can. Otherwise what a fold lacks
        # is what its training rows have too much of, and small sites score far below chance.
        by_stratum = self.makeup.reshape(len(self.makeup), -1, self.n_classes)[:, 1:]
        excess = (by_stratum - by_stratum.mean(axis=2, keepdims=True)).reshape(len(by_stratum), -1)
        # Families with both classes go first, which leaves no fold without either class.
        for kind in np.lexsort((-self.makeup.sum(axis=1), ~has_class.all(axis=1))):
            members = random.permutation(np.flatnonzero(included & (self.kind == kind)))
            makeup = self.makeup[kind]
            tie_break = (load.sum(axis=1) + random.random(folds)) / (load.sum() + 1)
            leaning = load[:, self.n_classes :] @ excess[kind]
            cost = load @ makeup + (leaning / (np.ptp(leaning) or 1) + tie_break / 2) / 2
            cost = cost + np.arange(len(members))[:, None] * (makeup @ makeup)
            dealt[members] = np.argsort(cost, axis=None)[: len(members)] % folds
            load += np.outer(np.bincount(dealt[members], minlength=folds), makeup)
        return dealt


def _codes(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _require_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise UsageError(f"{name} must be a whole number of at least {least}, got {value!r}.")


def generator(seed: int, purpose: str) -> np.random.Generator:
    """Adding or renaming a sample then leaves the other draws as they were."""
    digest = hashlib.sha256(purpose.encode()).digest()
    return np.random.default_rng([seed, int.from_bytes(digest[:8])])
