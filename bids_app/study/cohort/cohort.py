"""Everyone in a study, with their features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import squareform

from bids_app.formats.feature_space import FeatureSpace
from bids_app.formats.text_tables import column_key
from bids_app.learning.split import People
from bids_app.targets.target import Target

DUPLICATE_COLUMNS = ("first", "second", "similarity", "certainty")
SAME_AS_TARGET = 0.99  # R²
Levels = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True, kw_only=True)
class Cohort:
    """People sorted by dataset and id, whatever the order of the input.

    `people` has a RangeIndex and these columns:

    - `dataset`, `participant_id`, `sample`
    - `site`: the sample, or its part that shares a site or scanner
    - `label`: the target's value, or missing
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
    target: Target
    datasets: list[dict[str, Any]]  # for settings.json: name, path, denoise, task, gender_used ...
    notes: list[str]  # plain sentences for the terminal and the report
    warnings: list[str] = field(default_factory=list)  # those that belong above the results
    failures: list[str] = field(default_factory=list)  # a message for each unreadable person
    subgroups: pd.DataFrame = field(default_factory=pd.DataFrame)  # as `covariates`
    # One person twice, `certain` or `likely`: `first` < `second` index `people`.
    duplicates: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=list(DUPLICATE_COLUMNS))
    )
    external: tuple[str, ...] = ()  # the external samples, spelt as in `people`

    def column(self, name: str) -> np.ndarray:
        """Return a column of `people`. pandas would take longer to index it than a test takes."""
        if name not in self._arrays:
            self._arrays[name] = self.people[name].to_numpy()
        return self._arrays[name]

    def labels(self, people: pd.Index) -> np.ndarray:
        return self._labels[people]

    def select(self, people: pd.Index, confounds: Sequence[str], levels: Levels) -> People:
        """Return some people as arrays, with text confounds encoded by their `levels`."""
        index, key = people.to_numpy(), (tuple(confounds), tuple(levels.items()))
        if key not in self._arrays:
            self._arrays[key] = encode(self.covariates[list(confounds)], levels)
        labels, sites = self._labels[index], self.column("site")[index]
        return People(
            index=index,
            rows=self.column("row")[index],
            labels=labels,
            confounds=self._arrays[key][index],
            families=pd.factorize(self.column("family")[index])[0],  # so outsiders shift no draw
            samples=self.column("sample")[index],
            sites=sites,
            weights=self.target.weights(labels, sites),
        )

    @cached_property
    def _labels(self) -> np.ndarray:
        return self.target.encode(self.people["label"])

    @cached_property
    def _arrays(self) -> dict[object, np.ndarray]:
        return {}

    def is_target(self, column: pd.Series) -> bool:
        return is_target(column, self.people["label"], self.target)

    @cached_property
    def lacking(self) -> np.ndarray:
        """(people, parcels): True where a person has no edge of a parcel."""
        size = len(self.space.parcels)
        lacking = np.zeros((len(self.people), size), bool)
        incomplete = (self.people["missing_fraction"] > 0) & (size > 0)
        for person, row in self.people.loc[incomplete, "row"].items():
            lacking[person] = lacking_parcels(self.features[row])
        return lacking

    def has_parcels(self, people: People, parcels: np.ndarray) -> np.ndarray:
        """Say which parcels at least half of each class has. The rest would score on no data."""
        if not self.lacking[people.index].any():
            return np.ones(len(parcels), bool)
        lacking, strata = (
            self.lacking[np.ix_(people.index, parcels)],
            self.target.strata(people.labels),
        )
        return np.all(
            [lacking[strata == one].mean(axis=0) <= 0.5 for one in np.unique(strata)], axis=0
        )


def is_target(column: pd.Series, labels: pd.Series, target: Target) -> bool:
    """Whether a column is the target, also under another name, rounded or in other units."""
    if column_key(str(column.name)) == column_key(target.name):
        return True
    if not labels.dtype == column.dtype == float:
        return False
    both = pd.concat([column, labels], axis=1).dropna()
    return len(both) > 2 and both.corr().iloc[0, 1] ** 2 > SAME_AS_TARGET


def lacking_parcels(edges: np.ndarray) -> np.ndarray:
    """Say of which parcels an upper triangle has no edge."""
    return ~squareform(~np.isnan(edges), checks=False).any(axis=1)


def text_levels(training: pd.DataFrame) -> dict[str, tuple[str, ...]]:
    """The values that each text column takes among the training people."""
    return {
        str(name): tuple(sorted(column.unique()))
        for name, column in training.items()
        if column.dtype.kind not in "fiu"
    }


def encode(columns: pd.DataFrame, levels: Levels) -> np.ndarray:
    """Return (people, regressors). A level that training never saw is the mean of those it saw."""
    parts = [np.empty((len(columns), 0))]
    for name, column in columns.items():
        if known := levels.get(str(name)):
            indicators = (column.to_numpy(object)[:, None] == np.array(known, object)).astype(float)
            indicators[~indicators.any(axis=1)] = 1 / len(known)
            parts.append(indicators[:, 1:])
        else:
            parts.append(column.to_numpy(float)[:, None])
    return np.hstack(parts)
