"""Check what users pass to the estimators, and turn it into plain arrays."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bids_app.errors import InputError

_ROWS_AT_ONCE = 64  # keeps a memory-mapped cohort out of memory


def as_features(X: ArrayLike) -> np.ndarray:
    """Return (people, features): square matrices become upper triangles. NaN means missing."""
    features = _as_numbers(X, "X")
    if features.ndim == 3 and features.shape[1] == features.shape[2]:
        features = _upper_triangles(features)
    if features.ndim != 2 or not features.size:
        raise InputError(
            f"Expected X of shape (people, parcels, parcels) or (people, features), "
            f"got {np.shape(X)}."
        )
    for start in range(0, len(features), _ROWS_AT_ONCE):
        infinite = np.isinf(features[start : start + _ROWS_AT_ONCE]).any(axis=1)
        if infinite.any():
            raise InputError(
                f"X has an infinite value in row {start + infinite.argmax()}. "
                f"Mark missing values with NaN."
            )
    return features


def count_parcels(n_edges: int) -> int:
    """Return the number of parcels whose upper triangle has `n_edges` entries."""
    n_parcels = (1 + math.isqrt(1 + 8 * n_edges)) // 2
    if n_parcels * (n_parcels - 1) // 2 != n_edges:
        raise InputError(
            f"{n_edges} columns are not the upper triangle of a square matrix. Pass (people, "
            f"parcels, parcels), or each matrix's entries at numpy.triu_indices(parcels, 1)."
        )
    return n_parcels


def as_labels(y: ArrayLike, n_people: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the two classes in sorted order, and who is in the second."""
    values = one_per_person(y, n_people, "y")
    codes, classes = pd.factorize(values, sort=True)
    if len(classes) != 2:
        raise InputError(f"y must have two classes, got {len(classes)}: {classes[:5].tolist()}.")
    return classes, codes == 1


def as_groups(groups: ArrayLike | None, n_people: int) -> np.ndarray:
    """Return a whole number for each person's group."""
    if groups is None:
        return np.arange(n_people)
    return pd.factorize(one_per_person(groups, n_people, "groups"))[0]


def as_confounds(confounds: ArrayLike | None, n_people: int) -> np.ndarray:
    """Return (people, confounds), float64."""
    if confounds is None:
        return np.empty((n_people, 0))
    values = _as_numbers(confounds, "confounds").astype(np.float64)
    if values.ndim not in (1, 2) or len(values) != n_people:
        raise InputError(
            f"Expected confounds of shape ({n_people},) or ({n_people}, confounds), "
            f"got {values.shape}."
        )
    values = values[:, None] if values.ndim == 1 else values
    if not (known := np.isfinite(values).all(axis=1)).all():
        raise InputError(
            f"confounds are missing or infinite in row {known.argmin()}. "
            f"Fill them in, or leave those people out."
        )
    return values


def one_per_person(values: ArrayLike | None, n_people: int, name: str) -> np.ndarray:
    """Return (people,), with no value missing."""
    array = np.asarray(values)
    if array.shape != (n_people,):
        raise InputError(f"Expected {name} of shape ({n_people},), got {array.shape}.")
    if (missing := pd.isna(array)).any():
        raise InputError(
            f"{name} is missing in row {missing.argmax()}. Fill it in, or leave that person out."
        )
    return array


def stored(
    arrays: Mapping[str, np.ndarray], name: str, *shape: int | None, below: int | None = None
) -> np.ndarray:
    """Return a saved model's array of finite numbers, or of distinct positions `below` a limit.

    None stands for any length. Raises a ValueError, as the file is not what it claims to be.
    """
    array = arrays[name]
    sizes = zip(array.shape, shape, strict=False)
    if array.ndim != len(shape) or any(wanted not in (None, size) for size, wanted in sizes):
        raise ValueError(f"{name} has the shape {array.shape}, not {shape}")
    if array.dtype.kind not in ("iuf" if below is None else "iu"):
        raise ValueError(f"{name} holds {array.dtype} values")
    if array.size and not np.isfinite([array.min(), array.max()]).all():
        raise ValueError(f"{name} holds values that are not finite")
    if below is not None and len(np.unique(array[(array >= 0) & (array < below)])) < array.size:
        raise ValueError(f"{name} does not hold distinct positions under {below}")
    return array


def _upper_triangles(matrices: np.ndarray) -> np.ndarray:
    first, second = np.triu_indices(matrices.shape[1], 1)
    triangles = np.empty((len(matrices), len(first)), dtype=np.float32)
    for row, matrix in enumerate(matrices):
        triangles[row] = matrix[first, second]
        if not np.allclose(triangles[row], matrix[second, first], atol=1e-3, equal_nan=True):
            raise InputError(
                f"X[{row}] is not symmetric. Pass whole correlation matrices, or their upper "
                f"triangles as (people, edges)."
            )
    return triangles


def _as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    try:
        array = np.asarray(values)
        return array if array.dtype.kind == "f" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from error
