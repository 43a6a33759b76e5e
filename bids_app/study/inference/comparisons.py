"""Compounds against single samples, always on the same people."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bids_app.study.evaluation import CV, Evaluation
from bids_app.study.inference.intervals import Spread, difference_test, score_spread, spread_of_sum
from bids_app.study.inference.learning_curve import Curve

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
    training_variance: float  # had other people been trained on; NaN if that is not known
    largest: float

    def row(self, **key: Any) -> dict[str, Any]:
        difference = self.accuracy - self.reference_accuracy
        covered = np.isfinite(self.training_variance)
        spread = Spread(
            self.spread.variance + np.nan_to_num(self.training_variance), self.spread.df
        )
        values = vars(self) | {"difference": difference, "covers_training": covered}
        return key | values | difference_test(difference, spread, self.largest)


def comparisons(
    evaluations: Sequence[Evaluation], curves: Mapping[str, Curve | None]
) -> pd.DataFrame:
    tests = [
        test for test in evaluations if test.test != CV and np.isfinite(test.scores.credit).all()
    ]
    rows: list[dict[str, Any]] = []
    for model in dict.fromkeys(test.trained.model for test in tests):
        own = [test for test in tests if test.trained.model == model]
        rows += ({"model": model, **row} for row in _compare_training_sets(own, curves[model]))
    return pd.DataFrame(rows)


def is_decisive(kind: str, on_external: bool) -> bool:
    """Whether a compound is the largest that has not seen a sample. Each sample has one such."""
    return kind == ("compound" if on_external else "leave-one-out")


def _compare_training_sets(
    tests: Sequence[Evaluation], curve: Curve | None
) -> Iterator[dict[str, Any]]:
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
            if pair := _compare(compound, [reference], curve):
                yield pair.row(scope="pair", reference=reference.trained.train, **key)
        singles = [test for test in references if test.trained.kind == "single"]
        if singles and (mean := _compare(compound, singles, curve)):
            yield mean.row(scope="mean", **key)
            if is_decisive(kind, compound.test in external):
                on_unseen_samples.append(mean)
    if parts := [part for part in on_unseen_samples if np.isfinite(part.spread.variance)]:
        yield _Comparison(
            n=sum(part.n for part in parts),
            accuracy=float(np.mean([part.accuracy for part in parts])),
            reference_accuracy=float(np.mean([part.reference_accuracy for part in parts])),
            spread=spread_of_sum([part.spread for part in parts], 1 / len(parts)),
            training_variance=float(np.mean([part.training_variance for part in parts])),
            largest=parts[0].largest,
            unseen=True,
        ).row(scope="overall", people="sample")


def _compare(
    compound: Evaluation, references: Sequence[Evaluation], curve: Curve | None
) -> _Comparison | None:
    seats = np.array(
        [pd.Index(one.people.index).get_indexer(compound.people.index) for one in references]
    )
    shared, target = seats.min(axis=0) >= 0, compound.trained.target
    people = compound.people.take(shared)
    if not target.counts(people.labels).all():
        return None
    credit = target.rescore(compound.scores, shared, people)
    rivals = [
        target.rescore(test.scores, seat[shared], people)
        for test, seat in zip(references, seats, strict=True)
    ]
    rival = np.mean(rivals, axis=0)
    if np.isnan(credit - rival).any():
        return None
    variances = [
        curve.training_variance(one.trained.size) if curve else np.nan
        for one in (compound, *references)
    ]
    return _Comparison(
        training_variance=variances[0] + float(np.mean(variances[1:])) / len(references),
        largest=1 - target.lowest,
        n=len(people),
        accuracy=target.mean(credit, people.labels),
        reference_accuracy=target.mean(rival, people.labels),
        spread=score_spread(credit - rival, people, target),
        unseen=all(test.unseen for test in (compound, *references)),
    )
