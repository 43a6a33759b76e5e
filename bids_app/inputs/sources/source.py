"""What the group level needs from the reader of one kind of features."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bids_app.formats.feature_space import FeatureSpace
from bids_app.inputs.origins.origin import Origin


@dataclass(frozen=True, kw_only=True, eq=False)
class PersonFeatures:
    """One person's row of features, and what their files say about them."""

    values: np.ndarray  # (features,), NaN where missing
    missing_fraction: float = 0.0
    constant_parcels: int = 0
    mean_fd: float = math.nan
    tiv: float = math.nan
    scales: str = ""  # of their matrices, by the letters of `connectomes.tables.Scale`


@dataclass(frozen=True, kw_only=True, eq=False)
class FeatureSource:
    """The features in one folder, found but not yet read."""

    folder: Path
    origin: Origin
    space: FeatureSpace
    n_features: int
    files: Mapping[str, Sequence[Path]]  # by `sub-<label>`; a `ses-` in the path gives the visit
    # Combines one person's files into a row in the study's space, which differs from `space` in
    # the order of parcels at most. It is pickled, and raises InputError for a bad file.
    # Results are cached until any file in the folders of these files changes.
    read: Callable[[Sequence[Path], FeatureSpace], PersonFeatures] | None = None
    # Where the files were all read at once, as a table is: everyone's row, in place of `read`.
    rows: Mapping[str, PersonFeatures] | None = None
    visits: Mapping[str, set[str]] | None = None  # each person's sessions, if paths do not say
    tables: tuple[Path, ...] = ()  # those that describe the people, if nothing else does
    description: Mapping[str, Any] = field(default_factory=dict)  # for settings.json
    notes: Sequence[str] = ()
