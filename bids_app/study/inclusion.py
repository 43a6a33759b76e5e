"""Who is left out, and why. A person keeps the first reason that applies.

Reasons are counted in the report, so they hold no id, path or value of a person's own.
"""

import pandas as pd

from bids_app.errors import ExitCode, InputError
from bids_app.settings import Inclusion

MOST_PARCELS_MISSING = 0.1


def reasons_from_tables(
    people: pd.DataFrame, criteria: Inclusion, target: str | None, sample_column: str | None
) -> pd.Series:
    """Apply what is known before features are read. Without a `target`, nobody needs a label."""
    unscanned = ~people["scanned"]
    rules = [
        (unscanned & (people["stale"] == why), why) for why in people["stale"].dropna().unique()
    ]
    rules.append((unscanned, "no scan"))
    if target:
        rules.append((~people["listed"], "not in the table"))
    rules += [
        (people["unkept"] == column, f"{column} is not {' or '.join(values)} (--keep)")
        for column, values in criteria.keep.items()
    ]
    if target:
        unlabelled = people["label"].isna()
        rules += [
            (unlabelled & people["other_sex"], "sex is not given as either female or male"),
            (unlabelled, f"unknown {target}"),
        ]
    rules.append((people["sample"].isna(), f"no value for {sample_column} (--sample-column)"))
    if criteria.min_age is not None:
        rules += [
            (people["age"].isna(), "no value for age (--min-age)"),
            (people["age"] < criteria.min_age, f"younger than {criteria.min_age:g} (--min-age)"),
        ]
    reasons = pd.Series("", people.index, object)
    for applies, reason in rules:
        reasons = add_reason(reasons, applies, reason)
    return reasons


def reasons_from_features(people: pd.DataFrame, criteria: Inclusion) -> pd.Series:
    reasons = add_reason(
        people["reason"],
        people["missing_fraction"] > MOST_PARCELS_MISSING,
        f"over {MOST_PARCELS_MISSING:.0%} of parcels missing",
    )
    if (limit := criteria.max_mean_fd) is None:
        return reasons
    reasons = add_reason(reasons, people["mean_fd"].isna(), "no value for mean_fd (--max-mean-fd)")
    return add_reason(reasons, people["mean_fd"] > limit, f"mean FD over {limit:g} (--max-mean-fd)")


def add_reason(reasons: pd.Series, applies: pd.Series, reason: str) -> pd.Series:
    return reasons.mask(applies & (reasons == ""), reason)


def count_reasons(reasons: pd.Series) -> str:
    """Sum up the reasons for a message, the most frequent first."""
    counts = reasons[reasons != ""].value_counts()
    return "; ".join(f"{reason}: {count}" for reason, count in counts.head(6).items())


def require_anyone(reasons: pd.Series, where: str, first_failure: str = "") -> None:
    if (reasons != "").all():
        raise InputError(
            f"Everyone in {where} is left out ({count_reasons(reasons)}). "
            + (first_failure or "Check the table of people and the options that select them."),
            ExitCode.NOTHING_SELECTED,
        )
