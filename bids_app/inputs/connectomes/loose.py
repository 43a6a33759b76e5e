"""Time series and matrices in no known layout: --feature-pattern."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bids_app.errors import InputError
from bids_app.formats.numbers import NumberTable, numbered, read_numbers
from bids_app.inputs.connectomes.tables import (
    Correlations,
    as_matrix,
    correlate_series,
    counts_up,
    without_counters,
)

FILES_COMPARED = 60
VOLUME_NAME = re.compile(r"(vol(ume)?|tr?|tp|time(.?point)?|frame|scan)\W?_?\d+", re.IGNORECASE)


def read_loose(path: Path, in_rows: bool) -> Correlations:
    """Read a matrix, or time series whose parcels are in columns or else `in_rows`."""
    table = read_numbers(path)
    if _is_matrix(table):
        run = as_matrix(table, path)
    else:
        run = correlate_series(table.transposed if in_rows else table, path)
    names = numbered(len(run.parcels)) if counts_up(run.parcels) else run.parcels
    return replace(run, parcels=tuple(re.sub(r"^#(?=\d+$)", "", name) for name in names))


def has_parcels_in_rows(paths: Sequence[Path], n_parcels: int | None) -> bool:
    """Go by the files' names for rows or columns, the atlas, or the size that all of them share."""
    shapes: Counter[tuple[int, ...]] = Counter()
    # From all over the dataset, as the runs of one site tend to be equally long.
    for position in np.random.default_rng(0).permutation(len(paths))[:FILES_COMPARED]:
        try:
            table = read_numbers(paths[position])
        except InputError:
            continue  # it is reported when its person is read
        if _is_matrix(table):
            return False
        named = [
            not (counts_up(names) or all(map(VOLUME_NAME.fullmatch, names)))
            for names in (table.rows, table.columns)
        ]
        named[0] &= not all(re.fullmatch(r"[\d.]+", name) for name in table.rows)  # times
        if sum(named) == 1:
            return named[0]
        shape = tuple(len(without_counters(own).columns) for own in (table.transposed, table))
        if shape.count(n_parcels or 0) == 1:
            return shape[0] == n_parcels
        shapes[shape] += 1
        example = paths[position]
    if not shapes:
        return False
    shared = [max(Counter(shape[axis] for shape in shapes.elements()).values()) for axis in (0, 1)]
    # One file that was cut short is no evidence.
    if abs(shared[0] - shared[1]) > (shapes.total() > 5):
        return shared[0] > shared[1]
    rows, columns = shapes.most_common(1)[0][0]
    remedy = "Give --atlas the label image, or just the number of parcels."
    if n_parcels:
        remedy = (
            f"The atlas has {n_parcels}. Check --atlas, or head each parcel's column with its name."
        )
    raise InputError(
        f"The time series, such as {example}, have {rows} rows and {columns} columns, and "
        f"nothing says which of those are the parcels. {remedy}"
    )


def _is_matrix(table: NumberTable) -> bool:
    """A square that is symmetric, is half blank, or has one value on its diagonal."""
    values = table.values
    if len(values) + 1 == values.shape[1]:
        values = without_counters(table).values
    if len(values) != values.shape[1]:
        return False
    known = np.nan_to_num(values, posinf=0, neginf=0)
    is_half = not (np.triu(known, 1).any() and np.tril(known, -1).any())
    return is_half or np.allclose(known, known.T, atol=1e-3) or len(set(known.diagonal()) - {0}) < 2
