"""One run's correlations, from a matrix or from time series."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import compress
from pathlib import Path

import numpy as np

from bids_app.atlases import MAX_PARCELS
from bids_app.errors import InputError
from bids_app.formats.numbers import NumberTable, numbered

MIN_VOLUMES = 10
ROUNDING = 1e-3
_FLAT = 1e-10  # a spread this small beside a signal's size is rounding error
COUNTER_HEADERS = re.compile(r"index|t|tr|time.*|vol(ume)?|frame|scan|x|unnamed: \d+", re.I)
NUISANCE_HEADERS = re.compile(
    r"framewise_displacement|global_signal|(std_)?dvars|(trans|rot)_[xyz]", re.I
)
_COUNTER_PREFIX = re.compile(r"^(V|X|Var)(?=\d)")
LARGEST_Z = 4  # r = 0.9993; a Fisher-z matrix has more only on its diagonal


class Scale(StrEnum):
    """What a matrix's own values say about whether it holds r or Fisher's z."""

    R = "r"  # ones on the diagonal, or computed here from time series
    Z = "z"  # infinite on the diagonal, or nearly so
    EITHER = "?"  # the diagonal was blanked, and every other value could be an r


class BeyondCorrelations(InputError):
    """A matrix of values like Fisher's z, without a diagonal that proves it."""


@dataclass(frozen=True, eq=False)
class Correlations:
    parcels: tuple[str, ...]
    matrix: np.ndarray  # (parcels, parcels), NaN for a parcel that is missing or constant
    constant: np.ndarray  # (parcels,), bool
    volumes: int | None = None
    scale: Scale = Scale.R


def as_matrix(table: NumberTable, path: Path) -> Correlations:
    _require_few_parcels(table, path)
    if not table.rows and len(table.columns) == len(table.values) + 1:
        table = without_counters(table)
    matrix, size = table.values, len(table.columns)
    if len(matrix) != size:
        raise InputError(
            f"{path} has {len(matrix)} rows for {size} columns. If it was cut short or edited, "
            "copy or compute it again."
        )
    if counts_up(table.rows):  # as pandas and R number them
        table = NumberTable(
            table.columns, table.rows if set(table.rows) == set(table.columns) else (), matrix
        )
    elif table.rows and counts_up(table.columns):
        table = NumberTable(table.rows, table.rows, matrix)
    if table.rows and (rowless := set(table.columns) - set(table.rows)):
        raise InputError(
            f"{path} has a column {min(rowless)!r} but no such row. Name rows and columns alike."
        )
    if table.rows and table.rows != table.columns:
        position = {name: row for row, name in enumerate(table.rows)}
        matrix = matrix[[position[name] for name in table.columns]]
    matrix = matrix.copy()
    scale = _scale(matrix.diagonal())
    np.fill_diagonal(matrix, np.nan)
    matrix = np.tanh(matrix) if scale == Scale.Z and _is_like_z(matrix) else matrix
    missing = np.isnan(matrix)
    if (np.abs(matrix) > 1 + ROUNDING).any():
        raise (BeyondCorrelations if _is_like_z(matrix) else InputError)(
            f"{path} has values up to {np.nanmax(np.abs(matrix)):.3g}, so they are not "
            "correlations. If they are Fisher's z, save their tanh. Covariances cannot be used."
        )
    if (missing != missing.T).any() or (np.abs(matrix - matrix.T) > ROUNDING).any():
        raise InputError(f"{path} is not symmetric. Give the whole matrix of Pearson correlations.")
    # Some tools write zeros for a parcel without a signal.
    constant = ((matrix == 0) | missing).all(axis=0) & ~missing.all(axis=0)
    matrix[constant] = matrix[:, constant] = np.nan
    return Correlations(table.columns, matrix, constant, scale=scale)


def _scale(diagonal: np.ndarray) -> Scale:
    stated = diagonal[~np.isnan(diagonal) & (diagonal != 0)]
    if not len(stated):
        return Scale.EITHER
    # Tools clip r to 0.99...9 or a last bit under 1, and rounding can do the latter.
    with np.errstate(divide="ignore", invalid="ignore"):
        shortfall = np.log10(1 - np.tanh(stated))
        is_clipped = (np.abs(shortfall - shortfall.round()) < 0.01) & (shortfall < -1.5)
    is_last_bit = np.isclose(stated, 8.6643, atol=1e-3) | ((stated > 17) & (stated < 19))
    return Scale.Z if (np.isposinf(stated) | is_clipped | is_last_bit).all() else Scale.R


def _is_like_z(matrix: np.ndarray) -> bool:
    return not (np.abs(matrix) > LARGEST_Z).any()


def correlate_series(
    table: NumberTable, path: Path, retained: np.ndarray | None = None
) -> Correlations:
    """`retained` marks the volumes to use; a table of another length is already censored."""
    table = without_counters(table)
    if any(nuisance := [bool(NUISANCE_HEADERS.fullmatch(name)) for name in table.columns]):
        kept = np.logical_not(nuisance)
        table = NumberTable(tuple(compress(table.columns, kept)), table.rows, table.values[:, kept])
    _require_few_parcels(table, path)
    series = table.values
    if retained is not None and len(retained) == len(series):
        series = series[retained]
    series = series[np.nan_to_num(series).any(axis=1)]  # tools blank or zero a censored volume
    if len(series) < MIN_VOLUMES:
        raise InputError(
            f"{path} has {len(series)} volumes, and at least {MIN_VOLUMES} are needed. "
            "It must have a row for each volume and a column for each parcel."
        )
    gaps = ~np.isfinite(series).all(axis=0) & ~np.isnan(series).all(axis=0)
    if gaps.any():
        raise InputError(
            f"{path} lacks values for some volumes of parcel {table.columns[gaps.argmax()]!r}. "
            "If it was cut short, copy or compute it again."
        )
    matrix = pearson(series)
    constant = np.isnan(matrix.diagonal()) & ~np.isnan(series[0])
    return Correlations(table.columns, matrix, constant, len(series))


def pearson(signals: np.ndarray) -> np.ndarray:
    """Correlate the columns of (volumes, parcels). A missing or flat one is NaN throughout."""
    centred = signals - signals.mean(axis=0)
    norms = np.linalg.norm(centred, axis=0)
    unit = centred / np.where(norms > _FLAT * np.linalg.norm(signals, axis=0), norms, np.nan)
    return np.clip(unit.T @ unit, -1, 1)


def without_counters(table: NumberTable) -> NumberTable:
    """Drop columns that count the rows or give their times. No signal rises in even steps."""
    if len(table.values) < 3:
        return table
    steps = np.diff(table.values, axis=0)
    named = [bool(COUNTER_HEADERS.fullmatch(name)) for name in table.columns]
    with np.errstate(invalid="ignore", divide="ignore"):
        multiples = steps / steps.min(axis=0)  # censored volumes leave gaps
        is_even = (np.abs(multiples - multiples.round()) < 0.02).all(axis=0)
    counters = (steps > 0).all(axis=0) & (is_even | named)
    if not counters.any():
        return table
    columns = tuple(np.array(table.columns)[~counters].tolist())
    if table.columns == numbered(len(table.columns)):
        columns = numbered(len(columns))
    return NumberTable(columns, table.rows, table.values[:, ~counters])


def counts_up(names: Sequence[str]) -> bool:
    """Whether names only count from 0 or 1, as the defaults of pandas, R and MATLAB do.

    >>> counts_up(["V1", "V2"]), counts_up(["0", "1"]), counts_up(["#1", "#2"])
    (True, True, False)
    """
    return bool(names) and any(
        all(
            _COUNTER_PREFIX.sub("", name) == str(number) for number, name in enumerate(names, first)
        )
        for first in (0, 1)
    )


def _require_few_parcels(table: NumberTable, path: Path) -> None:
    if len(table.columns) > MAX_PARCELS:
        raise InputError(f"{path} has over {MAX_PARCELS} parcels, the limit. Use a coarser atlas.")
