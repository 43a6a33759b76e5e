"""Writing the group level's tables, and reading them back."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bids_app.formats.columns import (
    COLUMNS,
    PARCEL_PLACE,
    PLACED,
    TEXT_COLUMNS,
    declared,
    text_columns,
)
from bids_app.formats.files import atomic, write_json

Rows = dict[str, Any]  # by column: an array, or one value for all of its rows
MISSING = "n/a"
ROWS_AT_ONCE = 50_000
# Spreadsheets run a cell that starts like this, unless an apostrophe comes first.
FORMULA_START = r"^(?='*[=+\-@\t\r])"


def stack(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    filled = [table for table in tables if len(table)]
    return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame()


def gather_rows(parts: Sequence[Rows]) -> pd.DataFrame:
    """Make one table. A DataFrame for each of a large study's parts would take minutes."""
    sizes = [
        max((len(v) for v in part.values() if isinstance(v, np.ndarray)), default=bool(part))
        for part in parts
    ]
    columns = {}
    for name in dict.fromkeys(name for part in parts for name in part):
        values = [part.get(name, np.nan) for part in parts]
        if any(isinstance(value, np.ndarray) for value in values):
            filled = [
                v if isinstance(v, np.ndarray) else np.full(n, v)
                for v, n in zip(values, sizes, strict=True)
                if n
            ]
            columns[name] = np.concatenate(filled)
        else:
            columns[name] = (
                pd.Series(values, dtype=object if name in TEXT_COLUMNS else None)
                .to_numpy()
                .repeat(sizes)
            )
    # As text of Python's own, in which the many repeats of a name are one object.
    return pd.DataFrame(
        {name: pd.Series(own, dtype=own.dtype, copy=False) for name, own in columns.items()},
        copy=False,
    )


def complete(tables: dict[str, pd.DataFrame], classes: Sequence[str]) -> dict[str, pd.DataFrame]:
    """Return every declared table, with each parcel's place. `tables` is emptied, for memory."""
    whole = {name: as_declared(name, tables.pop(name, None), classes) for name in COLUMNS}
    places = whole["parcels"].set_index("parcel")
    for name in PLACED:
        for column in PARCEL_PLACE:
            known = places[column.removeprefix("parcel_")].astype(float)
            whole[name][column] = known.reindex(whole[name]["parcel"]).to_numpy()
    return whole


def as_declared(name: str, table: pd.DataFrame | None, classes: Sequence[str]) -> pd.DataFrame:
    """Give a table its declared columns, in their order, with empty text as missing."""
    table, columns = pd.DataFrame() if table is None else table, {}
    for column in declared(name, classes):
        is_text = column in text_columns(classes)
        values = (
            table[column].reset_index(drop=True) if column in table else np.full(len(table), np.nan)
        )
        if is_text:
            values = np.asarray(values, object)
            values = pd.Series(
                np.where(pd.isna(values) | (values == ""), np.nan, values), dtype=object
            )
        columns[column] = values
    return pd.DataFrame(columns, copy=False)


def write_table(folder: Path, name: str, table: pd.DataFrame, classes: Sequence[str]) -> None:
    """Write `name`.tsv with all its declared columns, and its data dictionary."""
    columns = declared(name, classes)
    with (
        atomic(folder / f"{name}.tsv") as partial,
        partial.open("w", encoding="utf-8", newline="") as file,
    ):
        for start in range(0, len(table) or 1, ROWS_AT_ONCE):
            rows = table.iloc[start : start + ROWS_AT_ONCE].reindex(columns=list(columns))
            for column in text_columns(classes).intersection(columns):
                rows[column] = _as_plain_text(rows[column])
            rows.to_csv(
                file,
                sep="\t",
                header=not start,
                index=False,
                na_rep=MISSING,
                float_format="%.6g",
            )
    dictionary = {column: {"Description": text} for column, text in columns.items()}
    write_json(folder / f"{name}.json", dictionary)


def _as_plain_text(column: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(column)
    safe = [re.sub(FORMULA_START, "'", text) or None for text in distinct]
    return np.array([*safe, None], object)[codes]


def read_table(folder: Path, name: str, classes: Sequence[str] = ("", "")) -> pd.DataFrame:
    """Read a table back, with users' text as they wrote it."""
    as_text = text_columns(classes).intersection(COLUMNS[name])
    table = pd.read_csv(
        folder / f"{name}.tsv",
        sep="\t",
        dtype=dict.fromkeys(as_text, object),
        na_values=[MISSING],
        keep_default_na=False,
    )
    for column in as_text.intersection(table.columns):
        table[column] = table[column].str.replace(FORMULA_START + "'", "", regex=True)
    return table
