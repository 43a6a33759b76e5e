"""What models with one unit for each parcel share: which edges a parcel has."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from bids_app.errors import UsageError
from bids_app.learning import validation
from bids_app.learning.cleaning import gather
from bids_app.learning.estimator import Estimator
from bids_app.learning.validation import count_parcels


class PerParcel(Estimator):
    feature_kinds = ("connectome",)
    per_parcel = True
    parcels: Sequence[int] | np.ndarray | None

    def read(self, X: ArrayLike, *, fitting: bool) -> np.ndarray:
        features = validation.as_features(X, self, fitting=fitting)
        parcels = self._chosen(features.shape[1]) if fitting else self.parcels_
        few = 8 * len(parcels) < count_parcels(features.shape[1])  # then the rest is never read
        for part in (
            (features[:, parcel_edges(p, features.shape[1])] for p in parcels)
            if few
            else [features]
        ):
            validation.finite(part, correlations=True)
        return features

    def _chosen(self, n_edges: int) -> np.ndarray:
        n_parcels = count_parcels(n_edges)
        chosen = np.arange(n_parcels) if self.parcels is None else np.array(self.parcels)
        if (
            chosen.ndim != 1
            or chosen.dtype.kind not in "iu"
            or not 0 < len(chosen) == len(set(chosen.tolist()) & set(range(n_parcels)))
        ):
            raise UsageError(
                f"parcels must list distinct positions from 0 to {n_parcels - 1}, got "
                f"{self.parcels!r}."
            )
        return chosen.astype(np.int64)


def edges_of(features: np.ndarray, rows: np.ndarray, parcel: int) -> np.ndarray:
    return gather(features, rows, parcel_edges(parcel, features.shape[1]))


def parcel_edges(parcel: int, n_edges: int) -> np.ndarray:
    """Return where a parcel's edges lie in an upper triangle.

    >>> parcel_edges(2, n_edges=6)
    array([1, 3, 5])
    """
    n_parcels = count_parcels(n_edges)
    others = np.delete(np.arange(n_parcels), parcel)
    low, high = np.minimum(others, parcel), np.maximum(others, parcel)
    return low * (2 * n_parcels - low - 1) // 2 + high - low - 1
