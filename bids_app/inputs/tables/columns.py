"""Which columns of a table are features."""

import logging
import re

import numpy as np
import pandas as pd

from bids_app.errors import InputError
from bids_app.formats.feature_space import FeatureSpace
from bids_app.formats.text_tables import column_key
from bids_app.inputs.phenotypes.files import ID_COLUMNS, SESSION_COLUMNS, USUAL_COLUMNS
from bids_app.inputs.phenotypes.measures import MEASURES, find_measure
from bids_app.inputs.phenotypes.values import listing, names_groups, words
from bids_app.settings import StudySettings

NOT_OF_THE_BRAIN = {"age", "sex", "dx", "diagnosis", "iq", "fiq", "handedness", "id"}
FEWEST_TO_SEE_A_COUNT = 15

logger = logging.getLogger(__name__)


def feature_columns(table: pd.DataFrame, settings: StudySettings, where: str) -> list[str]:
    """Return the columns of numbers, less those that describe people rather than their brains."""
    if len(twice := table.columns[table.columns.duplicated()]):
        raise InputError(f"{where} has two columns named {twice[0]!r}. Rename one.")
    named = [*(settings.confounds or ()), *(settings.match or ()), *settings.subgroups]
    named += filter(None, (find_measure(table.columns, name) for name in MEASURES))
    for dataset in settings.datasets:
        own = dataset.table
        named += filter(None, [own.id_column, own.target, own.age_column, own.family_column])
        named += filter(None, [dataset.sample_column, own.motion_column])
        named += [*dataset.inclusion.keep, *dataset.inclusion.drop]
    about_people = set(map(column_key, (*ID_COLUMNS, *SESSION_COLUMNS, *USUAL_COLUMNS, *named)))
    columns = [
        name
        for name in table.select_dtypes(["number", "bool"])
        if column_key(name) not in about_people
        and not (names_groups(name) or NOT_OF_THE_BRAIN.intersection(words(name)))
        and not re.fullmatch(r"column \d+|unnamed: \d+|index", name.casefold())
        and table[name].notna().any()
        and not _counts_rows(table[name].dropna().to_numpy(float))
    ]
    if not columns:
        raise InputError(
            f"{where} has no column of numbers besides the ids, the target and the confounds; it "
            f"has {listing(table.columns, 20)}. Give one column for each feature."
        )
    logger.info(
        "%s has %d features, from %r to %r. settings.json will list them.",
        where,
        len(columns),
        columns[0],
        columns[-1],
    )
    if others := table.columns.difference(columns, sort=False).tolist():
        logger.info("Columns of %s that are not features: %s.", where, listing(others, 20))
    return columns


def _counts_rows(values: np.ndarray) -> bool:
    """Whether numbers are running ones. Those tell the classes apart where one is listed first."""
    if len(values) < FEWEST_TO_SEE_A_COUNT or (values % 1).any():
        return False
    is_shuffled_count = len(np.unique(values)) == len(values) > np.ptp(values) / 1.5
    return bool(is_shuffled_count or np.mean(np.diff(values) == 1) > 0.75)


def in_order_of(space: FeatureSpace, columns: list[str]) -> list[str]:
    """Return a space's own columns if these include them. Otherwise it will say what differs."""
    return list(space.columns) if space.columns and set(space.columns) <= set(columns) else columns
