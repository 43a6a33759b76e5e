"""What age, motion, head size, the sample and the confounds predict without the brain."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bids_app.learning.models.baseline import Baseline
from bids_app.learning.runner import InOrder
from bids_app.learning.split import FoldPlan, People, Split
from bids_app.study.cohort.cohort import encode, text_levels
from bids_app.study.evaluation import CV, Evaluation, Trained, score_cv
from bids_app.study.study import Study
from bids_app.targets.target import Target

ALWAYS_TRIED = {"age": "age", "mean_fd": "motion", "tiv": "tiv", "sample": "sample"}
MIN_KNOWN_PER_CLASS = 2


def baselines(splits: Sequence[Split], study: Study) -> pd.DataFrame:
    """Each is a model like any other, on the others' own folds and tests."""
    cohort, confounds = study.cohort, study.settings.confounds or ()
    predictors = {name: cohort.people[[column]] for column, name in ALWAYS_TRIED.items()}
    predictors |= {
        name: cohort.covariates[[name]] for name in confounds if name not in ALWAYS_TRIED
    }
    predictors = {
        name: own for name, own in predictors.items() if not cohort.is_target(own.iloc[:, 0])
    }
    if len(confounds) > 1:
        predictors["confounds"] = cohort.covariates[list(confounds)]
    rows = [
        {"baseline": name, "train": split.name, "test": result.test, "n": len(result.people)}
        | {name: values[0] for name, values in result.scores.by_unit.items()}
        | {cohort.target.metric: result.scores.headline}
        | dict(zip(("ci_low", "ci_high"), result.interval(), strict=True))
        for name, columns in predictors.items()
        for split in splits
        for result in _evaluate(
            columns, _where_known(split, columns.notna().all(axis=1).to_numpy())
        )
    ]
    return pd.DataFrame(rows)


def _where_known(split: Split, is_known: np.ndarray) -> Split:
    """Keep the people whose values are known, with the table's rows in place of the features'."""
    known, plan, counts = is_known[split.index], split.folds, split.target.counts
    people = _weighted(replace(split.take(known), rows=split.index[known]), split.target)
    folds = FoldPlan(plan.outer[:, known], plan.inner[..., known], plan.final[known])
    if not all(
        counts(people.labels[inner < 0]).all() for repeat in folds.inner for inner in repeat
    ):
        folds = FoldPlan.search_only(folds.final)
    tests = {
        name: _weighted(replace(own, rows=own.index).take(is_known[own.index]), split.target)
        for name, own in split.tests.items()
    }
    tests = {name: own for name, own in tests.items() if counts(own.labels).all()}
    return replace(split.alone, **vars(people), folds=folds, tests=tests)


def _weighted(people: People, target: Target) -> People:
    return (
        replace(people, weights=target.weights(people.labels, people.sites))
        if len(people)
        else people
    )


def _evaluate(columns: pd.DataFrame, split: Split) -> Iterator[Evaluation]:
    training, target, only = columns.iloc[split.index], split.target, np.array([0])
    if target.counts(split.labels).min() < MIN_KNOWN_PER_CLASS or training.nunique().max() < 2:
        return
    validation, outputs = Baseline().run(encode(columns, text_levels(training)), split, InOrder(1))
    trained = Trained(Baseline.name, split.name, split.kind, target, (), only, None)
    if split.cross_validated:
        yield Evaluation(trained, CV, split, score_cv(validation, split))
    for name, people in split.tests.items():
        yield Evaluation(trained, name, people, target.score(outputs[name], people, only))
