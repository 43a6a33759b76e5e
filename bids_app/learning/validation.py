"""Check what users pass to the estimators, and turn it into plain arrays."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import column_or_1d, validate_data

from bids_app.errors import InputError

LARGEST_R = 1.001  # allows for rounding


def as_features(X: ArrayLike, estimator: BaseEstimator, *, fitting: bool) -> np.ndarray:
    """Return (people, features): square matrices become upper triangles. NaN means missing."""
    if isinstance(X, list | tuple | np.ma.MaskedArray) or getattr(X, "ndim", 2) != 2:
        X = as_numbers(X, "X")
        if X.ndim == 3 and X.shape[1] == X.shape[2]:
            X = upper_triangles(X)
    try:
        return validate_data(
            estimator, X, reset=fitting, dtype=[np.float64, np.float32], ensure_all_finite=False
        )
    except ValueError as error:
        raise InputError(
            f"{error} X must be numbers of shape (people, parcels, parcels) or (people, features)."
        ) from error


def finite(features: np.ndarray, *, correlations: bool = False) -> np.ndarray:
    """Return the features, or refuse values that are infinite or cannot be `correlations`."""
    row, value = largest_value(features)
    if np.isinf(value):
        raise InputError(f"X has an infinite value in row {row}. Mark missing values with NaN.")
    if correlations and value > LARGEST_R:
        raise InputError(
            f"X has a value of size {value:.3g} in row {row}, so it does not hold correlations. "
            "If it holds Fisher's z, pass np.tanh(X). Covariances cannot be used."
        )
    return features


def largest_value(features: np.ndarray) -> tuple[int, float]:
    """Return the row with the largest absolute value that is not NaN, and that value."""
    sizes = np.fmax(np.fmax.reduce(features, axis=1), -np.fmin.reduce(features, axis=1))
    row = int(np.where(np.isnan(sizes), 0, sizes).argmax())
    return row, float(sizes[row])


def count_parcels(n_edges: int) -> int:
    """Return the number of parcels whose upper triangle has `n_edges` entries."""
    n_parcels = (1 + math.isqrt(1 + 8 * n_edges)) // 2
    if n_parcels * (n_parcels - 1) // 2 != n_edges:
        raise InputError(
            f"{n_edges} columns are not the upper triangle of a square matrix. Pass (people, "
            f"parcels, parcels), or each matrix's entries at numpy.triu_indices(parcels, 1)."
        )
    return n_parcels


def as_target(y: ArrayLike, n_people: int, has_classes: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return each person's value, and the classes in sorted order if there are any."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    if n_people < 2:
        raise InputError("Nothing can be learnt from one sample, which is one person.")
    is_column = np.asarray(y).shape == (n_people, 1)
    values = one_per_person(column_or_1d(y, warn=True) if is_column else y, n_people, "y")
    if not has_classes:
        if not np.isfinite(values := as_numbers(values, "y")).all():
            raise InputError("y has an infinite value. Leave that person out.")
        return values, np.empty(0)
    if values.dtype.kind == "f" and not (np.isfinite(values).all() and (values % 1 == 0).all()):
        raise InputError("Unknown label type: y is continuous. Give classes, or use a regressor.")
    classes = pd.factorize(values, sort=True)[1]
    if not 2 <= len(classes) <= np.iinfo(np.int8).max:
        found = "1 class" if len(classes) == 1 else f"{len(classes)} classes"
        raise InputError(
            f"y must have two classes or a few more, got {found}: {classes[:5].tolist()}."
        )
    return values, classes


def as_groups(groups: ArrayLike | None, n_people: int) -> np.ndarray:
    """Return a whole number for each person's group."""
    if groups is None:
        return np.arange(n_people)
    return pd.factorize(one_per_person(groups, n_people, "groups"))[0]


def as_confounds(confounds: ArrayLike | None, n_people: int) -> np.ndarray:
    """Return (people, confounds), float64."""
    if confounds is None:
        return np.empty((n_people, 0))
    values = as_numbers(confounds, "confounds").astype(np.float64)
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


def upper_triangles(matrices: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    first, second = np.triu_indices(matrices.shape[1], 1)
    triangles = np.empty((len(matrices), len(first)), dtype=np.float32) if out is None else out
    for row, matrix in enumerate(matrices):
        triangles[row] = matrix[first, second]
        if not np.allclose(triangles[row], matrix[second, first], atol=1e-3, equal_nan=True):
            raise InputError(
                f"X[{row}] is not symmetric. Pass whole correlation matrices, or their upper "
                f"triangles as (people, edges)."
            )
    return triangles


def as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    try:
        if isinstance(values, np.ma.MaskedArray):
            values = np.where(values.mask, np.nan, values.data)
        array = np.asarray(values)
        return array if array.dtype.kind == "f" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from error
