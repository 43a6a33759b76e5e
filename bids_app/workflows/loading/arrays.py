"""From features in memory and a DataFrame of people to a study."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bids_app.atlases import atlas_name
from bids_app.atlases.found import atlas_for_drawing
from bids_app.atlases.identity import UNNAMED
from bids_app.errors import InputError
from bids_app.formats.feature_space import FeatureSpace
from bids_app.formats.text_tables import find_column
from bids_app.inputs.connectomes.source import connectome_space
from bids_app.inputs.phenotypes.dataset_people import describe_frame
from bids_app.inputs.phenotypes.values import listing, loose_label, participant_id
from bids_app.inputs.tables.columns import feature_columns, in_order_of
from bids_app.learning import validation
from bids_app.learning.saving import ModelDescription
from bids_app.resources import release
from bids_app.settings import ArraySettings
from bids_app.study.cohort.cohort import lacking_parcels
from bids_app.study.study import Study
from bids_app.workflows.execution.memory import feature_store
from bids_app.workflows.loading.assembly import assemble, describe_dataset, row_digest
from bids_app.workflows.loading.census import Census, table_columns
from bids_app.workflows.loading.saved_model import load_for_model

ROWS_AT_ONCE = 64


def load_arrays(features: Any, people: pd.DataFrame, settings: ArraySettings) -> Study:
    if not isinstance(people, pd.DataFrame):
        raise InputError(f"`people` must be a DataFrame, got {type(people).__name__}.")
    load = partial(_load, features, people.rename(columns=str))
    return load_for_model(settings, load) if settings.apply else load(settings, None)


def _load(
    features: Any, people: pd.DataFrame, settings: ArraySettings, model: ModelDescription | None
) -> Study:
    (dataset,) = settings.datasets
    ids = _ids(people, dataset.table.id_column)
    if isinstance(features, pd.DataFrame):
        values, space = _table(features.rename(columns=str), people, ids, settings, model)
    else:
        values, space = _connectomes(features, len(people), settings, model)
    if model:
        model.check(space)
        space = model.space
    settings = replace(settings, features=space.kind)
    # In the command's order, on which the draws depend.
    rows = np.array(sorted(range(len(ids)), key=lambda row: participant_id(ids[row])))
    if asked := set(map(loose_label, dataset.scans.participant_label)):
        rows = rows[[loose_label(ids[row]) in asked for row in rows]]
    table = describe_frame(
        dataset, people.set_axis(ids).iloc[rows], table_columns(settings), labels_required=not model
    )
    census = Census(settings, {dataset.name: table}, model)
    rows = np.where(census.people["reason"] == "", rows, -1)
    census.people["row"], census.people["constant_parcels"] = rows, 0
    census.people[["digest", "missing_fraction"]] = pd.DataFrame(
        [_summarise(values, row, space) if row >= 0 else ("", np.nan) for row in rows]
    )
    about = [describe_dataset(census, dataset.name)]
    return Study(assemble(census, values, space, about, {dataset.name: ""}), census.settings)


def _ids(people: pd.DataFrame, id_column: str | None) -> pd.Index:
    column = find_column(people.columns, id_column or "participant_id")
    if id_column and not column:
        raise InputError(f"`people` has no column {id_column!r}; it has {listing(people, 20)}.")
    if len(twice := people.columns[people.columns.duplicated()]):
        raise InputError(f"`people` has two columns named {twice[0]!r}. Rename one.")
    given = pd.Index(people[column]) if column else people.index.to_flat_index()
    ids, where = given.map(str), f"column {column!r}" if column else "index"
    if given.hasnans or ids.has_duplicates or ids.empty:
        cause = f"has {ids[ids.duplicated()][0]!r} twice" if ids.has_duplicates else "lacks an id"
        raise InputError(
            f"The {where} of `people` {cause}. Give every row an id of its own. If a person has "
            "several rows, keep them together with --family-column."
        )
    return ids


def _table(
    features: pd.DataFrame,
    people: pd.DataFrame,
    ids: pd.Index,
    settings: ArraySettings,
    model: ModelDescription | None,
) -> tuple[np.ndarray, FeatureSpace]:
    _require_rows(len(features), len(people))
    (dataset,) = settings.datasets
    column = find_column(features.columns, dataset.table.id_column or "participant_id")
    if column or not features.index.equals(people.index):
        own = pd.Index(features[column]) if column else features.index
        _require_one_order(own, ids, people.index)
    columns = feature_columns(features, settings, "`features`")
    columns = in_order_of(model.space, columns) if model else columns
    values = validation.finite(features[columns].to_numpy(np.float32, na_value=np.nan))
    return values, FeatureSpace(kind="table", name="table", columns=tuple(columns))


def _require_one_order(of_features: pd.Index, *of_people: pd.Index) -> None:
    """Rows are paired by position, so refuse ids, however spelt, that pair them otherwise."""
    own, *theirs = (
        np.array([loose_label(participant_id(str(id_))) for id_ in ids])
        for ids in (of_features, *of_people)
    )
    for ids, given in zip(theirs, of_people, strict=True):
        shared = np.isin(own, ids)
        # Row numbers are no ids, and some of them overlap with any numbered ids.
        needed = 1 if _may_number_rows(of_features) or _may_number_rows(given) else 0.5
        is_shuffled = shared.mean() >= needed and (own != ids)[shared].any()
        if is_shuffled and not (own == theirs[0]).all():
            raise InputError(
                "`features` and `people` list the same people in different orders. Put them in one "
                "order, such as with features.loc[people.index]. If the rows already belong "
                "together, give both the same index."
            )


def _may_number_rows(index: pd.Index) -> bool:
    return index.name is None and index.dtype.kind in "iu"


def _connectomes(
    features: Any, n_people: int, settings: ArraySettings, model: ModelDescription | None
) -> tuple[np.ndarray, FeatureSpace]:
    values = validation.as_numbers(features, "`features`")
    if values.ndim not in (2, 3) or values.shape[1] != values.shape[-1] or values.shape[1] < 2:
        raise InputError(
            f"`features` has the shape {values.shape}. Pass (people, parcels, parcels), (people, "
            "edges), or a DataFrame with a column for each feature."
        )
    _require_rows(len(values), n_people)
    if values.ndim == 3:
        size = values.shape[1]
        store = feature_store((n_people, size * (size - 1) // 2), settings)
        values = validation.upper_triangles(values, store)
    try:
        size = validation.count_parcels(values.shape[1])
    except InputError as error:
        raise InputError(f"{error} Any other features go in a DataFrame.") from error
    validation.finite(values, correlations=True)
    release(values)
    if settings.atlas:
        atlas = atlas_for_drawing(settings.atlas, settings.atlas_space)
        if len(atlas.names) != size:
            raise InputError(
                f"{atlas.path} has {len(atlas.names)} parcels, and `features` has {size}. Give "
                "--atlas the image and table that they were made with."
            )
        return values, connectome_space(atlas_name(settings.atlas), atlas.names, atlas, True)
    if model and len(model.space.parcels) == size:  # arrays have no names to disagree with it
        return values, model.space
    return values, connectome_space(UNNAMED, tuple(map(str, range(1, size + 1))), None, True)


def _require_rows(n_rows: int, n_people: int) -> None:
    if n_rows != n_people:
        raise InputError(
            f"`features` has {n_rows} rows and `people` has {n_people}. Give one row for each "
            "person, in the same order."
        )


def _summarise(values: np.ndarray, row: int, space: FeatureSpace) -> tuple[str, float]:
    """Return a person's digest, and the share of parcels or columns that they lack."""
    own = np.array(values[row])
    if row % ROWS_AT_ONCE == 0:
        release(values)
    missing = np.isnan(own)
    lacking = lacking_parcels(own) if space.parcels and missing.any() else missing
    return row_digest(own), float(lacking.mean())
