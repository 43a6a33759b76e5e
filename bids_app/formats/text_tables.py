"""Tables as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
from python_calamine import CalamineError

from bids_app.errors import InputError, MissingInput

MAX_TABLE_MB = 64
MAX_SHEET_MB = 256
SEPARATORS = "\t;,|"
HEADER_SEARCH_ROWS, HEADER_SEARCH_CHARACTERS = 50, 2**21
MISSING = frozenset({"", "n/a", "na", "n.a.", "nan", "null", "#n/a", "<na>", "-", ".", "?"})

UNFETCHED = re.compile(r"\S*annex/objects/\S+\s*$|version https://git-lfs")
# A soft hyphen, and the marks for zero width and for direction that come with pasted text.
INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
Row = tuple[int, list[str]]  # the line's number, and its cells up to the last filled one


def read_user_table(
    path: Path, expected: Sequence[str] = (), *, all_used: bool = True
) -> pd.DataFrame:
    """Return every cell as stripped text ("" if empty), indexed by its line in the file.

    `expected` are names that the header may have. They tell it from title rows and settle the
    separator; none is required. Columns keep their spelling: look them up with `find_column`.
    Different columns of one name are refused if they are expected or `all_used`, else numbered.
    """
    (_, header), *body = read_rows(path, expected)
    rows = [cells + [""] * (len(header) - len(cells)) for _, cells in body]
    table = pd.DataFrame(
        np.array(rows, object).reshape(len(body), len(header)),
        index=[line for line, _ in body],
        columns=[name or f"column {number}" for number, name in enumerate(header, 1)],
        dtype=object,
    )
    return _without_repeated_columns(table, path, header if all_used else expected)


def read_rows(path: Path, expected: Sequence[str] = ()) -> list[Row]:
    """Return the header and the rows below it, none of which is longer."""
    text = _read_workbook(path) if path.suffix.lower() == ".xlsx" else read_text(path)
    text = text if text.isascii() else unicodedata.normalize("NFC", INVISIBLE.sub("", text))
    separator, header_line = _locate_header(text, {column_key(name) for name in expected})
    try:
        rows = [row for row in _rows(text, separator, strict=True) if row[0] >= header_line]
    except csv.Error as error:
        raise InputError(
            f"{path} has a stray quotation mark ({error}). Remove it, or close the quotation."
        ) from error
    if not rows:
        raise InputError(f"{path} is empty. It needs a header and a row for each entry.")
    (_, header), *body = rows
    body = [(line, cells) for line, cells in body if cells != header]
    for line, cells in body:
        if len(cells) > len(header):
            raise InputError(
                f"{path}, line {line}, has {len(cells)} values, but the header on line "
                f"{header_line} has {len(header)} names. Name every column, and put values that "
                f"contain {separator!r} in quotation marks."
            )
    if '"' in text and len(header) > 2:
        _refuse_swallowed_rows(path, body, separator, len(header))
    return [rows[0], *body]


def _refuse_swallowed_rows(path: Path, body: list[Row], separator: str, width: int) -> None:
    """Two stray quotation marks make one cell of all the rows between them."""
    for line, cells in body:
        if any(0 < cell.count("\n") * (width - 1) == cell.count(separator) for cell in cells):
            raise InputError(
                f"{path}, line {line}, opens a quotation that takes in the rows below it. Remove "
                "the quotation mark, or close it on that line."
            )


def column_key(name: str) -> str:
    """Reduce a column's name to what tells it from others.

    >>> column_key("Participant ID") == column_key("participant_id")
    True
    """
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def find_column(columns: Iterable[str], *names: str) -> str | None:
    """Return the column that goes by the first of these names to occur, in any letter case."""
    columns = list(columns)
    by_key = {column_key(column): column for column in reversed(columns)}
    for name in names:
        if name in columns:
            return name
        if column_key(name) in by_key:
            return by_key[column_key(name)]
    return None


def is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING


def _require_file(path: Path, limit_mb: int) -> None:
    if not path.is_file():
        raise MissingInput(
            f"{path} is not a file. Check the path; in a DataLad clone, fetch it first."
        )
    if path.stat().st_size > limit_mb * 2**20:
        raise InputError(
            f"{path} is larger than the limit for a table, {limit_mb} MB. "
            "Keep only the rows and columns that the study needs."
        )


def _read_workbook(path: Path) -> str:
    """Return the first sheet as text with tabs."""
    _require_file(path, MAX_TABLE_MB)
    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_SHEET_MB * 2**20:
                raise ValueError(f"unpacked, it is larger than the limit, {MAX_SHEET_MB} MB")
        sheet = pd.read_excel(path, header=None, dtype=str, na_filter=False, engine="calamine")
    except (BadZipFile, CalamineError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}). Save it as CSV UTF-8."
        ) from error
    return sheet.to_csv(sep="\t", header=False, index=False)


def read_text(path: Path, limit_mb: int = MAX_TABLE_MB) -> str:
    _require_file(path, limit_mb)
    # Bytes that are not UTF-8 stay distinct as escapes, so two values never become one.
    text = path.read_text(encoding="utf-8-sig", errors="backslashreplace")
    if "\0" in text:
        raise InputError(
            f"{path} is not UTF-8 text (is it compressed, a workbook or UTF-16?). Save it as "
            "CSV UTF-8."
        )
    if UNFETCHED.match(text):
        raise MissingInput(
            f"{path} only points to its content, which has not been fetched. Fetch it with "
            "`datalad get`, `git annex get` or `git lfs pull`."
        )
    return text


def _rows(text: str, separator: str, *, strict: bool) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict
    )
    last_line = 0
    try:
        for raw in reader:
            cells = list(map(str.strip, raw))
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield last_line + 1, cells
            last_line = reader.line_num
    except csv.Error as error:
        if strict:
            raise csv.Error(f"line {last_line + 1}: {error}") from error


def _locate_header(text: str, expected: set[str]) -> tuple[str, int]:
    """Pick the row with the most expected names, or else the first as wide as most rows are."""
    best, choice = (-1, False, False), (SEPARATORS[0], 1)
    head = text[:HEADER_SEARCH_CHARACTERS]
    for separator in SEPARATORS:
        rows = list(islice(_rows(head, separator, strict=False), HEADER_SEARCH_ROWS))
        widths = Counter(len(cells) for _, cells in rows)
        usual_width = max(widths, key=lambda width: (widths[width], width), default=0)
        for line, cells in rows:
            keys = column_key("\0".join(cells)).split("\0")  # one call for a row of hundreds
            known = len(expected.intersection(keys))
            score = (known, len(cells) >= usual_width > 1, len(cells) >= usual_width)
            if score > best:
                best, choice = score, (separator, line)
    return choice


def _without_repeated_columns(table: pd.DataFrame, path: Path, used: Sequence[str]) -> pd.DataFrame:
    if table.columns.is_unique:
        return table
    names = table.columns.to_numpy(object, copy=True)
    for name in table.columns[table.columns.duplicated()].unique():
        if (table[name].nunique(axis="columns") > 1).any():
            if find_column(used, name):
                raise InputError(f"{path} has two different columns named {name!r}. Rename one.")
            names[names == name] = [f"{name} ({n + 1})" for n in range(table[name].shape[1])]
    table = table.set_axis(names.tolist(), axis="columns")
    return table.loc[:, ~table.columns.duplicated()]
