"""From a study's evaluations to its answers: how each model does at a new site, and why."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bids_app.formats.tables import stack
from bids_app.study.evaluation import Evaluation, everyone_in
from bids_app.study.inference.beyond import allowed_for, beyond_confounds, measured_confounds
from bids_app.study.inference.confounding import confound_rows
from bids_app.study.inference.intervals import above_chance
from bids_app.study.inference.pooling import RandomEffects, own_test, pool, pooled_row, unseen_tests
from bids_app.study.inference.subgroups import subgroup_table
from bids_app.study.results import FEWEST_TO_QUOTE
from bids_app.study.study import Study


def with_verdicts(
    evaluations: Sequence[Evaluation], study: Study, advance: Callable[[float], None]
) -> list[Evaluation]:
    """Return them with the test of going beyond the confounds. Each counts as 1 of progress."""
    tested, alike = list(evaluations), defaultdict(list)
    for number, evaluation in enumerate(evaluations):
        if has_score(evaluation):
            alike[evaluation.people.index.tobytes()].append(number)
    confounds = measured_confounds(study.cohort)
    for numbers in alike.values():
        own = [tested[number] for number in numbers]
        by_table = [
            beyond_confounds(own, allowed, study.settings.seed)
            for allowed in allowed_for(confounds, own[0].people, study.cohort.target)
        ]
        for number, *tails in zip(numbers, *by_table, strict=True):
            weakest = max(filter(None, tails), key=lambda tail: tail.p, default=None)
            tested[number] = replace(tested[number], beyond=weakest)
        advance(len(numbers))
    return tested


def answers(
    evaluations: Sequence[Evaluation], samples: Sequence[str], study: Study
) -> dict[str, pd.DataFrame]:
    """Return the tables that sum up each model. `samples` are those that were trained on."""
    target, confounds = study.cohort.target, measured_confounds(study.cohort)
    pooled_rows, site_rows, confounding, subgroups = [], [], [], []
    for model in dict.fromkeys(evaluation.trained.model for evaluation in evaluations):
        own = [evaluation for evaluation in evaluations if evaluation.trained.model == model]
        unseen, row = (
            unseen_tests(own, samples),
            {"model": model, "metric": target.metric, "samples": 0, "n": 0},
        )
        scored = list(filter(has_score, unseen))
        if tests := scored or list(filter(has_score, own_test(own))):
            allowed = allowed_for(confounds, everyone_in(tests), target)
            confounding += confound_rows(tests, confounds, allowed)
        if scored:
            pooled = pool(scored, samples)
            row |= pooled_row(scored, pooled)
            if confounds.iloc[everyone_in(scored).index].isna().any(axis=None):
                # Each test allowed for what its own people have. The pool needs one rule for all.
                row["p_beyond_confounds"] = max(
                    _pooled_beyond(scored, pooled, table, study.settings.seed) for table in allowed
                )
            site_rows += [
                {**test.key, "weight": weight}
                for test, weight in zip(scored, pooled.weights, strict=True)
            ]
        pooled_rows.append(row)
        if study.settings.subgroups:
            # Flint et al. set further groups beside the hold-out of the training sample.
            is_left_out = any(test.test in samples for test in unseen)
            subgroups.append(
                subgroup_table(unseen if is_left_out else own_test(own) + unseen, study)
            )
    generalization = pd.DataFrame(pooled_rows, columns=None if pooled_rows else ["model"])
    generalization = generalization.reindex(
        columns=generalization.columns.union(["score", "ci_low"], sort=False)
    )
    return {
        "generalization": generalization.assign(
            above_chance=above_chance(generalization, target.chance)
        ),
        "weights": pd.DataFrame(site_rows, columns=["model", "train", "test", "weight"]),
        "confounds": pd.DataFrame(confounding),
        "subgroups": stack(subgroups),
    }


def _pooled_beyond(
    tests: Sequence[Evaluation], pooled: RandomEffects, allowed: pd.DataFrame, seed: int
) -> float:
    tails = [beyond_confounds([test], allowed, seed)[0] for test in tests]
    return pooled.p(tails, [np.isin(test.people.index, allowed.index).mean() for test in tests])


def summary_verdicts(
    summary: pd.DataFrame,
    evaluations: Sequence[Evaluation],
    pooled_tests: pd.DataFrame,
    refits: int = 0,
) -> np.ndarray:
    """Judge the rows that stand for a model without a pooled score apart from all the others.

    Those rows are fixed beforehand. Among the thousands of rows of a study with many sites, not
    even the smallest p-value of a permutation test might pass.
    """
    leading = [
        tuple(test.key.values())
        for model in set(summary["model"]) - set(pooled_tests["model"])
        for test in own_test([one for one in evaluations if one.trained.model == model])
    ]
    leads = pd.MultiIndex.from_frame(summary[["model", "train", "test"]]).isin(leading)
    verdicts = np.zeros(len(summary), bool)
    for family in (leads, ~leads):
        verdicts[family] = above_chance(
            summary[family], evaluations[0].trained.target.chance, refits
        )
    return verdicts & (summary["n"] >= FEWEST_TO_QUOTE).to_numpy()


def has_score(evaluation: Evaluation) -> bool:
    return bool(np.isfinite(evaluation.scores.headline))
