"""One run's correlations, from a matrix or from time series."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np

from bids_app.atlases import MAX_PARCELS
from bids_app.errors import InputError, MissingInput
from bids_app.formats.text_tables import is_missing, read_rows
from bids_app.inputs.phenotypes.values import is_number, to_number

MAX_FILE_MB = 256
MIN_VOLUMES = 10
ROUNDING = 1e-3
_FLAT = 1e-10  # a spread this small beside a signal's size is rounding error
ROW_NAME_HEADERS = ("node", "", "unnamed: 0")
COUNTER_HEADERS = re.compile(r"index|t|tr|time.*|vol(ume)?|frame|scan|x|unnamed: \d+", re.I)
LARGEST_Z = 4  # r = 0.9993; a Fisher-z matrix has more only on its diagonal


class Scale(StrEnum):
    """What a matrix's own values say about whether it holds r or Fisher's z."""

    R = "r"  # ones on the diagonal, or computed here from time series
    Z = "z"  # infinite on the diagonal, or nearly so
    EITHER = "?"  # the diagonal was blanked, and every other value could be an r


class BeyondCorrelations(InputError):
    """A matrix of values like Fisher's z, without a diagonal that proves it."""


@dataclass(frozen=True, eq=False)
class NumberTable:
    columns: tuple[str, ...]
    rows: tuple[str, ...]  # empty if the rows have no names
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Correlations:
    parcels: tuple[str, ...]
    matrix: np.ndarray  # (parcels, parcels), NaN for a parcel that is missing or constant
    constant: np.ndarray  # (parcels,), bool
    volumes: int | None = None
    scale: Scale = Scale.R


def read_matrix(path: Path) -> Correlations:
    table = read_numbers(path)
    if not table.rows and len(table.columns) == len(table.values) + 1:
        table = _without_counters(table)
    matrix, size = table.values, len(table.columns)
    if len(matrix) != size:
        raise InputError(
            f"{path} has {len(matrix)} rows for {size} columns. If it was cut short or edited, "
            "copy or compute it again."
        )
    if table.rows and (rowless := set(table.columns) - set(table.rows)):
        raise InputError(
            f"{path} has a column {min(rowless)!r} but no such row. Name rows and columns alike."
        )
    if table.rows and table.rows != table.columns:
        position = {name: row for row, name in enumerate(table.rows)}
        matrix = matrix[[position[name] for name in table.columns]]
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


def correlate_series(path: Path, retained: np.ndarray | None = None) -> Correlations:
    """`retained` marks the volumes to use; a table of another length is already censored."""
    table = _without_counters(read_numbers(path))
    series = table.values
    if retained is not None and len(retained) == len(series):
        series = series[retained]
    series = series[~np.isnan(series).all(axis=1)]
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


def _without_counters(table: NumberTable) -> NumberTable:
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
    if table.columns == _numbers(len(table.columns)):
        columns = _numbers(len(columns))
    return NumberTable(columns, table.rows, table.values[:, ~counters])


def _numbers(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(1, count + 1)))


def _is_data(cells: Sequence[str]) -> bool:
    """Tell a first row of values from a header, which may number the parcels."""
    if not all(is_number(cell) or is_missing(cell) or cell == "inf" for cell in cells):
        return False
    labels = [cell for cell in cells[1:] if re.fullmatch(r"\d+(\.0)?", cell)]
    return len(set(labels)) < len(cells) - 1


def read_numbers(path: Path) -> NumberTable:
    if not path.is_file():
        raise MissingInput(
            f"{path} is a link to a file that is not there. In a DataLad clone, fetch it first."
        )
    if path.stat().st_size > MAX_FILE_MB * 2**20:
        raise InputError(f"{path} is over the limit of {MAX_FILE_MB} MB. Use a coarser atlas.")
    table = _read_as_written(path) or _read_as_edited(path)
    if len(table.columns) > MAX_PARCELS:
        raise InputError(f"{path} has over {MAX_PARCELS} parcels, the limit. Use a coarser atlas.")
    return table


def _read_as_written(path: Path) -> NumberTable | None:
    """Parse a plain TSV, as pipelines write it. Going through text cells is far slower."""
    with suppress(ValueError):
        header, *lines = path.read_text(encoding="utf-8-sig").strip("\n").split("\n")
        columns = [name.strip() for name in header.split("\t")]
        rows: list[str] = []
        if _is_data(columns):
            columns, lines, header = list(_numbers(len(columns))), [header, *lines], ""
        if columns[0].casefold() in ROW_NAME_HEADERS:
            del columns[0]
            parts = [line.partition("\t") for line in lines]
            rows, lines = [part[0].strip() for part in parts], [part[2] for part in parts]
        if lines and all(lines) and all(columns) and '"' not in header and header not in lines:
            lines = [line.replace("n/a", "nan") if "/" in line else line for line in lines]
            values = np.loadtxt(lines, delimiter="\t", comments=None, ndmin=2)
            if values.shape[1] == len(columns) == len(set(columns)):
                return NumberTable(tuple(columns), tuple(rows), values)
    return None


def _read_as_edited(path: Path) -> NumberTable:
    first, *body = read_rows(path, ("Node",))
    header = first[1]
    if _is_data(header):
        header, body = list(_numbers(len(header))), [first, *body]
    named = header[0].casefold() in ROW_NAME_HEADERS
    columns = header[named:]
    if repeated := [name for name, count in Counter(columns).items() if count > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]!r}. Rename one.")
    values = np.full((len(body), len(columns)), np.nan)
    for row, (line, cells) in enumerate(body):
        for column, cell in enumerate(cells[named:]):
            if is_number(cell) or cell.casefold() == "inf":
                values[row, column] = to_number(cell)
            elif not is_missing(cell):
                raise InputError(
                    f"{path}, line {line}, has {cell[:40]!r} where a number or n/a belongs. "
                    "Only a first column named Node may hold anything else."
                )
    return NumberTable(tuple(columns), tuple(cells[0] for _, cells in body if named), values)
