"""Everyone in a study, with their features."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bids_app.formats.feature_space import FeatureSpace

DUPLICATE_COLUMNS = ("first", "second", "similarity")


@dataclass(frozen=True, kw_only=True)
class Cohort:
    """People sorted by dataset and id, whatever the order of the input.

    `people` has a RangeIndex and these columns:

    - `dataset`, `participant_id`, `sample`
    - `label`: one of `classes`, or missing
    - `sex`: `female`, `male` or missing
    - `age`, `mean_fd`, `tiv`, `missing_fraction`: floats, NaN where unknown
    - `family`: an integer that relatives and duplicate scans share, and nobody else
    - `reason`: why the person is left out, or ""
    - `row`: their row of `features`, or -1 (everyone without a `reason` has one)
    - `digest`: a hash of that row
    """

    people: pd.DataFrame
    covariates: pd.DataFrame  # the columns asked for as confounds or for matching; same index
    features: np.ndarray  # (rows, features), float32, NaN where missing
    space: FeatureSpace
    target: str = "sex"
    classes: tuple[str, str]  # sorted; the second is the positive class
    datasets: list[dict[str, Any]]  # for settings.json: name, path, denoise, task, gender_used ...
    notes: list[str]  # plain sentences for the terminal and the report
    warnings: list[str] = field(default_factory=list)  # those that belong above the results
    failures: list[str] = field(default_factory=list)  # a message for each unreadable person
    # The same scan twice: `first` < `second` index `people`; `similarity` is their correlation.
    duplicates: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=list(DUPLICATE_COLUMNS))
    )
    external: tuple[str, ...] = ()  # the external samples, spelt as in `people`

    @cached_property
    def lacking(self) -> np.ndarray:
        """(people, parcels): True where a person has no edge of a parcel."""
        size = len(self.space.parcels)
        lacking = np.zeros((len(self.people), size), bool)
        first, second = np.triu_indices(size, 1)
        for person, row in self.people.loc[self.people["missing_fraction"] > 0, "row"].items():
            present = ~np.isnan(self.features[row])
            ends = np.append(first[present], second[present])
            lacking[person] = np.bincount(ends, minlength=size) == 0
        return lacking

    def has_parcels(self, people: pd.Index, parcels: Sequence[str]) -> np.ndarray:
        """Say which parcels at least half of each class has. The rest would score on no data."""
        if not parcels:
            return np.ones(1, bool)
        lacking = pd.DataFrame(self.lacking[people], people, self.space.parcels)[list(parcels)]
        return (lacking.groupby(self.people["label"]).mean() <= 0.5).all().to_numpy()
