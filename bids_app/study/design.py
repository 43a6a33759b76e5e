"""Who trains each classifier, and who tests it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bids_app.errors import InputError
from bids_app.settings import GroupSettings
from bids_app.study import splits
from bids_app.study.cohort import Cohort
from bids_app.study.draws import generator
from bids_app.study.roster import balance, members, start_roster


@dataclass(frozen=True)
class Training:
    """One training set and its tests, as indices of the roster."""

    name: str
    kind: str  # single, compound, compound-matched, leave-one-out, all or holdout
    people: pd.Index
    tests: dict[str, pd.Index]  # may hold relatives of `people`: see `without_relatives`


@dataclass(frozen=True)
class Design:
    roster: pd.DataFrame  # the cohort's people, with status, reason, compound and holdout
    trainings: list[Training]
    notes: list[str]


def plan_study(cohort: Cohort, settings: GroupSettings) -> Design:
    """Lay out `settings.design`, leaving out training sets too small for `settings.folds`."""
    roster = start_roster(cohort)
    planned, notes = DESIGNS[str(settings.design)](roster, cohort, settings)
    trainings = []
    for training in planned:
        if shortfall := _shortfall(roster.loc[training.people], cohort.classes, settings.folds):
            alone = " alone" if training.kind == "single" else ""
            notes.append(f"No classifier was trained on {training.name}{alone}: {shortfall}.")
        else:
            trainings.append(training)
    if not trainings:
        reasons = roster["reason"][roster["reason"] != ""].value_counts().head(5)
        left_out = "".join(f"\n  {count} left out: {reason}" for reason, count in reasons.items())
        remedy = "Lower --folds, widen --age-caliper or use --match none."
        if (roster["status"][roster["eligible"]] == "external").all():
            remedy = "Name fewer samples in --external."
        if cohort.failures:
            remedy = (
                f"The features of {len(cohort.failures)} could not be read. {cohort.failures[0]}"
            )
        elif (~roster["eligible"]).sum() > roster["eligible"].sum():
            remedy = f"Most were left out, mainly for this reason: {reasons.index[0]}. {remedy}"
        raise InputError(f"Too few people to train on. {' '.join(notes[-1:])} {remedy}{left_out}")
    for sample, people in roster[roster["eligible"]].groupby("sample"):
        if (people["status"] == "excluded").all():
            labels = people["label"].unique()
            cause = f"all are {labels[0]}" if len(labels) == 1 else people["reason"].mode()[0]
            notes.append(f"Nobody from {sample} is included: {cause}. --external would test on it.")
    return Design(roster, trainings, notes)


def without_relatives(roster: pd.DataFrame, tested: pd.Index, trained: pd.Index) -> pd.Index:
    """A family can span two samples, and is then only ever on the training side."""
    families = roster["family"]
    return tested[~families[tested].isin(families[trained]).to_numpy()]


def _cross_sample(
    roster: pd.DataFrame, cohort: Cohort, settings: GroupSettings
) -> tuple[list[Training], list[str]]:
    if settings.match:
        balance(roster, roster.index[roster["status"] == "matched"], cohort, settings)
    samples, external = members(roster, "matched"), members(roster, "external")
    everyone = roster.index[roster["status"] == "matched"]
    trainings, notes = [], []
    for name, people in samples.items():
        others = {other: tested for other, tested in samples.items() if other != name}
        trainings.append(Training(name, "single", people, others | external))
    too_few = _shortfall(roster.loc[everyone], cohort.classes, splits.COMPOUND_PARTS)
    if len(samples) > 1 and not too_few:
        tested = splits.compound_test(roster.loc[everyone], generator(settings.seed, "compound"))
        trained = everyone.difference(tested)
        roster.loc[trained, "compound"], roster.loc[tested, "compound"] = "train", "test"
        tests = members(roster.loc[tested]) | external
        trainings.append(Training("compound", "compound", trained, tests))
        if len(trained) > (largest := max(map(len, samples.values()))):
            rng = generator(settings.seed, "compound-matched")
            subset = splits.proportional_subset(roster.loc[trained], largest, rng)
            trainings.append(Training("compound-matched", "compound-matched", subset, tests))
        else:
            notes.append(
                f"compound-matched was skipped: the compound ({len(trained)} people) is no larger "
                f"than the largest single sample ({largest})."
            )
    if settings.leave_one_sample_out and len(samples) > 2:
        for name, people in samples.items():
            rest, tests = everyone.difference(people), {name: people} | external
            trainings.append(Training(f"compound-without-{name}", "leave-one-out", rest, tests))
    elif settings.leave_one_sample_out:
        notes.append("--leave-one-sample-out was skipped: it needs three training samples.")
    return [*trainings, Training("all", "all", everyone, external)], notes


def _holdout(
    roster: pd.DataFrame, cohort: Cohort, settings: GroupSettings
) -> tuple[list[Training], list[str]]:
    pool = roster[roster["status"] == "matched"]
    if pool.empty:
        return [], []
    tested = splits.holdout(pool, settings.holdout, generator(settings.seed, "holdout"))
    balance(roster, pool.index.difference(tested), cohort, settings)
    trained = roster.index[roster["status"] == "matched"].difference(tested)
    roster.loc[trained, "holdout"], roster.loc[tested, "holdout"] = "train", "test"
    name = pool["sample"].iloc[0] if pool["sample"].nunique() == 1 else "all"
    tests = {"holdout": tested} | members(roster, "external")
    notes = [] if name != "all" else ["The holdout design pools the training samples, as `all`."]
    if settings.leave_one_sample_out:
        notes.append("--leave-one-sample-out was skipped: it needs --design cross-sample.")
    return [Training(name, "holdout", trained, tests)], notes


DESIGNS: dict[
    str, Callable[[pd.DataFrame, Cohort, GroupSettings], tuple[list[Training], list[str]]]
] = {"cross-sample": _cross_sample, "holdout": _holdout}


def _shortfall(people: pd.DataFrame, classes: tuple[str, str], folds: int) -> str:
    counts = [people["family"][people["label"] == name].nunique() for name in classes]
    if min(counts) >= folds:
        return ""
    unit = "people" if people["family"].is_unique else "families"
    smaller = classes[int(np.argmin(counts))]
    return f"--folds needs {folds} {unit} labelled {smaller}, and it has {min(counts)}"
