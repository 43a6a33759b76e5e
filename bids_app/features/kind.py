"""What a kind of features has to say for itself. `registry.py` lists the kinds."""

import re
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from bids_app.formats.feature_space import FeatureSpace
from bids_app.inputs.sources.source import FeatureSource


class FeatureKind:
    """Subclasses are never instantiated."""

    title: ClassVar[str]  # as in "Predicting sex from ..."
    holds_correlations: ClassVar[bool] = False  # the upper triangle of a matrix of them
    has_mixed_units: ClassVar[bool] = False  # so that features must be standardised to be compared
    # The defaults of its paper's protocol.
    confounds: ClassVar[tuple[str, ...]] = ("age",)
    design_for_one_sample: ClassVar[str] = "cross-sample"
    nests_in_holdout: ClassVar[bool] = True  # or else the folds are spent on the search itself
    # `find(folder, origin, scans, settings)` returns the features in a folder, or None.
    find: ClassVar[Callable[..., FeatureSource | None]]
    endings: ClassVar[tuple[str, ...]]  # of the files that --feature-pattern can name
    # With a participant level: its `plan(settings)` and its `demo(folder)`, as registry entries;
    # its sidecars, below a person's or a session's folder; and what its inputs' names look like.
    extraction: ClassVar[str] = ""
    demo: ClassVar[str] = ""
    sidecars: ClassVar[str] = ""
    preprocessed: ClassVar[re.Pattern[str]]

    @staticmethod
    def difference(one: FeatureSpace, other: FeatureSpace) -> str | None:
        """Say why two spaces of this kind cannot be compared, if they cannot."""
        raise NotImplementedError

    @staticmethod
    def paint(space: FeatureSpace, image: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return a volume like the space's `image`, from a value for each parcel or feature."""
        raise NotImplementedError

    @staticmethod
    def describe(space: FeatureSpace) -> str:
        """Finish the methods sentence "The features were ..."."""
        raise NotImplementedError
