"""The samples' names, and which of them are external."""

import re
from collections.abc import Sequence

import pandas as pd

from bids_app.errors import ExitCode, InputError
from bids_app.inputs.phenotype_values import code

RESERVED = re.compile(r"cv|all|holdout|compound.*", re.IGNORECASE | re.DOTALL)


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
            raise InputError(
                f"--external {name} is not a sample. The samples are "
                f"{', '.join(sorted(set(named['sample']))[:40])}. To split a dataset into samples, "
                "use --sample-column.",
                ExitCode.USAGE,
            )
        external.update(samples)
    return external
