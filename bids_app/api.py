"""`run_study`: the group level, on arrays and a table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from bids_app.cli.keywords import KEYWORDS, study_settings
from bids_app.errors import InputError
from bids_app.study.results import Results
from bids_app.workflows.loading.arrays import load_arrays
from bids_app.workflows.loading.own_models import named_models
from bids_app.workflows.study import carry_out


def run_study(
    features: ArrayLike | pd.DataFrame,
    people: pd.DataFrame,
    *,
    models: Sequence[str] | Mapping[str, Any] | None = None,
    **options: Any,
) -> Results:
    """Train models on some samples, test them on the others, and return every table.

    Parameters
    ----------
    features : correlations, as (people, parcels, parcels) or as upper triangles (people, edges),
        memory-mapped or not. A DataFrame is a table of features in any units. NaN is missing.
    people : a row for each, in the same order. Without a `participant_id` column, its index gives
        the ids.
    models : names of our models, or a dict from names to scikit-learn estimators, in which None
        stands for our model of that name.
    **options : the group level's options, with underscores and the same defaults, such as `target`,
        `sample_column` and `confounds`. An empty list stands for `none`.

    Nothing is written until `Results.save`, unless there is a `work_dir` to keep finished fits in.
    """
    try:
        names, own = named_models(models)
        settings = study_settings(options | {"models": names or None})
        return carry_out(replace(load_arrays(features, people, settings), own=own))
    except InputError as error:
        error.args = (re.sub(r"--([a-z-]+)", _as_keyword, str(error)),)
        raise


def _as_keyword(flag: re.Match[str]) -> str:
    keyword = flag[1].replace("-", "_")
    return f"`{keyword}`" if keyword in KEYWORDS else flag[0]
