"""From a census and everyone's features to a Cohort, wherever the features came from."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from bids_app.formats.feature_space import FeatureSpace
from bids_app.study.cohort.cohort import Cohort
from bids_app.study.cohort.duplicates import find_duplicates, number_families
from bids_app.study.cohort.inclusion import reasons_from_features, require_anyone
from bids_app.workflows.loading.census import Census

PEOPLE_COLUMNS = [
    *("dataset", "participant_id", "sample", "label", "sex", "age", "mean_fd", "tiv"),
    *("missing_fraction", "family", "reason", "row", "digest"),
]


def assemble(
    census: Census,
    features: np.ndarray,
    space: FeatureSpace,
    datasets: list[dict[str, Any]],
    homes: Mapping[str, str],
    failures: Sequence[str] = (),
) -> Cohort:
    """Apply the rules that wait for the features. Datasets with one of `homes` share their ids."""
    people = census.people
    require_anyone(people["reason"], "the study", *failures[:1])
    census.require_values(measured=True)
    for name, members in people.groupby("dataset"):
        criteria = census.datasets[name].inclusion
        people.loc[members.index, "reason"] = reasons_from_features(members, criteria)
    require_anyone(people["reason"], "the study")
    for sample in census.external:
        require_anyone(people["reason"][people["sample"] == sample], f"the sample {sample}")
    duplicates = _link_people(people, features, homes, space)
    return Cohort(
        people=people[PEOPLE_COLUMNS],
        covariates=census.covariates(),
        features=features,
        space=space,
        target=census.target,
        datasets=datasets,
        warnings=list(census.warnings),
        notes=[*census.notes, *_feature_notes(people, duplicates)],
        failures=list(failures),
        duplicates=duplicates,
        external=census.external,
    )


def describe_dataset(census: Census, name: str) -> dict[str, Any]:
    """Return its entry in settings.json."""
    dataset, table = census.datasets[name], census.tables[name]
    return {
        "name": name,
        "sample": dataset.sample,
        "phenotypes": [str(path) for path in table.tables],
        "sex_column": table.sex_column,
        "gender_used": (table.sex_column or "").casefold() == "gender",
        "inclusion": asdict(dataset.inclusion),
    }


def row_digest(values: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(values, np.float32).data).hexdigest()[:32]


def _link_people(
    people: pd.DataFrame, features: np.ndarray, homes: Mapping[str, str], space: FeatureSpace
) -> pd.DataFrame:
    """Add `family` to `people`, and return the duplicates."""
    included = people.index[people["reason"] == ""]
    rows = people.loc[included, "row"].to_numpy()
    found = find_duplicates(features, rows, mixed_units=space.rules.has_mixed_units)
    duplicates = pd.DataFrame(
        [(included[one], included[other], r) for one, other, r in found],
        columns=["first", "second", "similarity"],
    )
    folders = people["dataset"].map(dict(homes))
    keys = [
        pd.Series(list(zip(folders, people[column], strict=True))).where(people[column].notna())
        for column in ("participant_id", "family_id")
    ]
    people["family"] = number_families(keys, duplicates[["first", "second"]].to_numpy(int))
    return duplicates


def _feature_notes(people: pd.DataFrame, duplicates: pd.DataFrame) -> list[str]:
    """These go into the report, so they count people and name none."""
    notes = []
    for name, members in people[people["row"] >= 0].groupby("dataset"):
        constant = members["constant_parcels"]
        if constant.any():
            notes.append(
                f"{name}: Parcels with a constant signal count as missing, in "
                f"{(constant > 0).sum()} of {len(members)} people (up to {constant.max():.0f})."
            )
        if gaps := ((members["missing_fraction"] > 0) & (members["reason"] == "")).sum():
            notes.append(
                f"{name}: The training mean stands in for missing parcels in {gaps} of "
                f"{len(members)} people."
            )
    if len(duplicates):
        notes.append(f"Pairs of ids with the same scan: {len(duplicates)}. Each is used once.")
        first, second = (
            people["label"][duplicates[side]].to_numpy() for side in ("first", "second")
        )
        if differ := (pd.notna(first) & pd.notna(second) & (first != second)).sum():
            notes.append(f"In {differ} of those pairs the labels differ, so one of them is wrong.")
    return notes
