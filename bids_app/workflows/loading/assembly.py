"""From a census and everyone's features to a Cohort, wherever the features came from."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import orth

from bids_app.errors import InputError
from bids_app.formats.feature_space import FeatureSpace
from bids_app.learning.cleaning import centre
from bids_app.study.cohort.cohort import DUPLICATE_COLUMNS, SAME_AS_TARGET, Cohort
from bids_app.study.cohort.comparability import column_sizes, differences_in_units
from bids_app.study.cohort.duplicates import find_duplicates, number_families
from bids_app.study.cohort.inclusion import reasons_from_features, require_anyone
from bids_app.study.cohort.lookalikes import find_lookalikes
from bids_app.workflows.execution.memory import feature_store
from bids_app.workflows.loading.census import Census

PEOPLE_COLUMNS = [
    *("dataset", "participant_id", "sample", "label", "sex", "age", "mean_fd", "tiv"),
    *("missing_fraction", "site", "family", "reason", "row", "digest"),
]


TWICE = {
    "certain": "Pairs of ids with the same scan: {}. Each is used once.",
    "likely": "Pairs of ids that look like one person, or close relatives: {}. Each pair stays on "
    "one side of every split.",
}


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
        people.loc[members.index, "reason"] = reasons_from_features(
            members, criteria, "features" if space.columns else "parcels"
        )
    require_anyone(people["reason"], "the study")
    for sample in census.external:
        require_anyone(people["reason"][people["sample"] == sample], f"the sample {sample}")
    warnings = list(census.warnings)
    if space.columns and census.settings.design != "apply":
        _refuse_the_target_as_a_feature(census, features, space)
        sizes = column_sizes(features, people[people["reason"] == ""])
        warnings += differences_in_units(sizes, space.columns)
    people["site"] = people.pop("stratum")
    duplicates = _link_people(census, features, homes, space)
    return Cohort(
        people=people[PEOPLE_COLUMNS],
        covariates=census.covariates(),
        subgroups=census.subgroups,
        features=features,
        space=space,
        target=census.target,
        datasets=datasets,
        warnings=warnings,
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
        "site_columns": table.site_columns if name in census.with_sites else [],
        "gender_used": (table.sex_column or "").casefold() == "gender",
        "inclusion": asdict(dataset.inclusion),
    }


def row_digest(values: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(values, np.float32).data).hexdigest()[:32]


def _refuse_the_target_as_a_feature(
    census: Census, features: np.ndarray, space: FeatureSpace
) -> None:
    """A table may well hold the target a second time, in other codes or units."""
    people = census.people[census.people["reason"] == ""]
    design = pd.DataFrame(census.target.design(census.target.encode(people["label"])).T)
    values = np.array(features[people["row"]], float)
    centre(values)
    basis, total = orth((design - design.mean()).to_numpy()), np.square(values).sum(axis=0)
    copies = np.flatnonzero(np.square(basis.T @ values).sum(axis=0) > SAME_AS_TARGET * total)
    if len(copies) and len(people) > 2 * basis.shape[1] + 5:
        raise InputError(
            f"The column {space.columns[copies[0]]!r} of the features says the same as "
            f"{census.target.name}, so a model would only read that. Take it out of the "
            "table."
        )


def _link_people(
    census: Census, features: np.ndarray, homes: Mapping[str, str], space: FeatureSpace
) -> pd.DataFrame:
    """Add `family` to the people, and return those who are there twice."""
    people = census.people
    folders = people["dataset"].map(dict(homes))
    keys = [
        pd.Series(list(zip(folders, people[column], strict=True))).where(people[column].notna())
        for column in ("participant_id", "family_id")
    ]
    included = people[people["reason"] == ""]
    rows, is_external = included["row"].to_numpy(), included["sample"].isin(census.external)
    certain = find_duplicates(features, rows, mixed_units=space.rules.has_mixed_units)
    likely = find_lookalikes(
        features,
        rows,
        included["site"].to_numpy(),
        ~is_external.to_numpy(),
        space,
        partial(feature_store, settings=census.settings),
        census.settings.nprocs,
    )
    pairs = pd.DataFrame(
        [(*pair, "certain") for pair in certain] + [(*pair, "likely") for pair in likely],
        columns=DUPLICATE_COLUMNS,
    ).drop_duplicates(["first", "second"])
    sides = included.index.to_numpy()[pairs[["first", "second"]].to_numpy(int)]
    pairs[["first", "second"]] = sides
    known = number_families(keys, sides[pairs["certainty"] == "certain"])
    people["family"] = number_families(keys, sides)
    # Relatives are alike for a known reason.
    return pairs[(pairs["certainty"] == "certain") | (known[sides[:, 0]] != known[sides[:, 1]])]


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
                f"{name}: The training mean stands in for missing values in {gaps} of "
                f"{len(members)} people."
            )
    for certainty, pairs in duplicates.groupby("certainty"):
        first, second = (people["label"][pairs[side]].to_numpy() for side in ("first", "second"))
        differ = (pd.notna(first) & pd.notna(second) & (first != second)).sum()
        notes.append(
            TWICE[certainty].format(len(pairs))
            + (f" The labels differ in {differ} of them: see duplicates.tsv." if differ else "")
        )
    return notes
