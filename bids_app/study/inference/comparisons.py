"""Compounds against single samples, always on the same people."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bids_app.study.evaluation import CV, Evaluation
from bids_app.study.inference.intervals import Spread, difference_test, score_spread, spread_of_mean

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
    for model in dict.fromkeys(test.trained.model for test in tests):
        own = [test for test in tests if test.trained.model == model]
        rows += ({"model": model, **row} for row in _compare_training_sets(own))
    return pd.DataFrame(rows)


def is_decisive(kind: str, on_external: bool) -> bool:
    """Whether a compound is the largest that has not seen a sample. Each sample has one such."""
    return kind == ("compound" if on_external else "leave-one-out")


def _compare_training_sets(tests: Sequence[Evaluation]) -> Iterator[dict[str, Any]]:
    external = {test.test for test in tests if test.trained.kind == "compound" and test.unseen}
    on_unseen_samples = []
    for compound in tests:
        kind = compound.trained.kind
        references = [
            test
            for test in tests
            if test.test == compound.test and test.trained.kind in REFERENCES.get(kind, ())
        ]
        key = {**compound.key, "people": "sample" if compound.unseen else "compound-test"}
        for reference in references:
            if pair := _compare(compound, [reference]):
                yield pair.row(scope="pair", reference=reference.trained.train, **key)
        singles = [test for test in references if test.trained.kind == "single"]
        if singles and (mean := _compare(compound, singles)):
            yield mean.row(scope="mean", **key)
            if is_decisive(kind, compound.test in external):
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
    seats = np.array(
        [pd.Index(one.people.index).get_indexer(compound.people.index) for one in references]
    )
    shared, target = seats.min(axis=0) >= 0, compound.trained.target
    people = compound.people.take(shared)
    if not target.counts(people.labels).all():
        return None
    credit = target.rescore(compound.scores, shared, people.labels, people.samples)
    rivals = [
        target.rescore(test.scores, seat[shared], people.labels, people.samples)
        for test, seat in zip(references, seats, strict=True)
    ]
    rival = np.mean(rivals, axis=0)
    if np.isnan(credit - rival).any():
        return None
    return _Comparison(
        n=len(people),
        accuracy=target.mean(credit, people.labels),
        reference_accuracy=target.mean(rival, people.labels),
        spread=score_spread(credit - rival, people, target),
        unseen=all(test.unseen for test in (compound, *references)),
    )
