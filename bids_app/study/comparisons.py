"""Compounds against single samples, always on the same people."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bids_app.study.evaluation import CV, Evaluation
from bids_app.study.intervals import Spread, difference_test, jackknife, spread_of_mean
from bids_app.study.scoring import class_mean

# Each kind of compound, and the kinds of training set that it is paired with.
REFERENCES = {
    "compound": ("single", "compound-matched"),
    "compound-matched": ("single",),
    "leave-one-out": ("single",),
}


@dataclass(frozen=True)
class _Comparison:
    n: int
    accuracy: float
    reference_accuracy: float
    spread: Spread
    unseen: bool

    def row(self, **key: Any) -> dict[str, Any]:
        difference = self.accuracy - self.reference_accuracy
        values = {name: value for name, value in vars(self).items() if name != "spread"}
        return key | values | {"difference": difference} | difference_test(difference, self.spread)


def comparisons(evaluations: Sequence[Evaluation]) -> pd.DataFrame:
    tests = [
        test for test in evaluations if test.test != CV and np.isfinite(test.scores.credit).all()
    ]
    rows: list[dict[str, Any]] = []
    for model in dict.fromkeys(test.classifiers.model for test in tests):
        own = [test for test in tests if test.classifiers.model == model]
        rows += ({"model": model, **row} for row in _compare_training_sets(own))
    return pd.DataFrame(rows)


def _compare_training_sets(tests: Sequence[Evaluation]) -> Iterator[dict[str, Any]]:
    external = {test.test for test in tests if test.classifiers.kind == "compound" and test.unseen}
    on_unseen_samples = []
    for compound in tests:
        kind = compound.classifiers.kind
        references = [
            test
            for test in tests
            if test.test == compound.test and test.classifiers.kind in REFERENCES.get(kind, ())
        ]
        key = {**compound.key, "people": "sample" if compound.unseen else "compound-test"}
        for reference in references:
            if pair := _compare(compound, [reference]):
                yield pair.row(scope="pair", reference=reference.classifiers.train, **key)
        singles = [test for test in references if test.classifiers.kind == "single"]
        if singles and (mean := _compare(compound, singles)):
            yield mean.row(scope="mean", **key)
            # Each unseen sample counts once, so that the terms are independent.
            if kind == ("compound" if compound.test in external else "leave-one-out"):
                on_unseen_samples.append(mean)
    if parts := [part for part in on_unseen_samples if np.isfinite(part.spread.variance)]:
        yield _Comparison(
            n=sum(part.n for part in parts),
            accuracy=float(np.mean([part.accuracy for part in parts])),
            reference_accuracy=float(np.mean([part.reference_accuracy for part in parts])),
            spread=spread_of_mean([part.spread for part in parts]),
            unseen=True,
        ).row(scope="overall", people="sample")


def _compare(compound: Evaluation, references: Sequence[Evaluation]) -> _Comparison | None:
    seats = np.array([reference.people.get_indexer(compound.people) for reference in references])
    shared = (seats >= 0).all(axis=0)
    labels, credit = compound.labels[shared], compound.scores.credit[shared]
    if labels.all() or not labels.any():
        return None
    rival = np.mean(
        [test.scores.credit[seat[shared]] for test, seat in zip(references, seats, strict=True)], 0
    )
    return _Comparison(
        n=len(labels),
        accuracy=class_mean(credit, labels),
        reference_accuracy=class_mean(rival, labels),
        spread=jackknife(credit - rival, labels, compound.families[shared]),
        unseen=all(test.unseen for test in (compound, *references)),
    )
