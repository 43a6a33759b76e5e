"""Who belongs to which sample, and who is left out. A person keeps the first reason that applies.

Reasons are counted in the report, so they hold no id, path or value of a person's own.
"""

import re
from collections.abc import Sequence

import pandas as pd

from bids_app.errors import NothingSelected, UsageError
from bids_app.inputs.phenotypes.values import code
from bids_app.settings import Inclusion

MOST_PARCELS_MISSING = 0.1
RESERVED = re.compile(r"cv|all|holdout|compound.*", re.IGNORECASE | re.DOTALL)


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
    rules += [
        (people["dropped"] == column, f"{column} is {' or '.join(values)} (--drop)")
        for column, values in criteria.drop.items()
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


def reasons_from_features(people: pd.DataFrame, criteria: Inclusion, unit: str) -> pd.Series:
    reasons = add_reason(
        people["reason"],
        people["missing_fraction"] > MOST_PARCELS_MISSING,
        f"over {MOST_PARCELS_MISSING:.0%} of {unit} missing",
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
        raise NothingSelected(
            f"Everyone in {where} is left out ({count_reasons(reasons)}). "
            + (first_failure or "Check the table of people and the options that select them.")
        )


def name_samples(groups: pd.Series, sites: pd.Series, split: pd.Series) -> pd.Series:
    """Return each person's sample: their group's name, or their site where the group is `split`.

    A group is the datasets that are pooled. Site 1 of two groups is two samples.
    """
    keys = sites.where(split, groups).map(code, na_action="ignore")
    spellings = sites.where(split, groups).groupby(keys).agg(lambda names: names.mode().iloc[0])
    names = keys.map(spellings).astype(object)
    clash = split & (groups.groupby(keys).transform("nunique") > 1)
    names[clash] = [f"{g}-{name}" for g, name in zip(groups[clash], names[clash], strict=True)]
    return names


def safe_names(names: Sequence[str]) -> dict[str, str]:
    """Give new names to the samples that are named like one of our training or test sets."""
    renamed: dict[str, str] = {}
    for name in filter(RESERVED.fullmatch, names):
        new = f"sample-{name}"
        while new in names or new in renamed.values():
            new = f"sample-{new}"
        renamed[name] = new
    return renamed


def external_samples(people: pd.DataFrame, asked: Sequence[str]) -> set[str]:
    """Resolve each name as a sample's, before or after renaming, or else as a dataset's."""
    external: set[str] = set()
    named = people.dropna(subset="sample")
    for name in asked:
        matches = (
            named["sample"][named[column].map(code) == code(name)]
            for column in ("sample", "given_sample", "dataset")
        )
        samples = next((match for match in matches if len(match)), None)
        if samples is None:
            raise UsageError(
                f"--external {name} is not a sample. The samples are "
                f"{', '.join(sorted(set(named['sample']))[:40])}. To split a dataset into samples, "
                "use --sample-column."
            )
        external.update(samples)
    return external
