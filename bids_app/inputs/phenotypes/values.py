"""Ids, codes and numbers as they are typed into tables."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping

import pandas as pd

from bids_app.errors import InputError

NUMBER = re.compile(r"[+\u2212-]?(\d+(?:[.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
GROUPED_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
MEASURE = re.compile(r"[+-]?\d[\d.,'\u2019\s]*\D{0,5}")  # also with a unit, or digits in groups
MOST_CATEGORIES = 10
SITE_WORDS = {
    *("site", "siteid", "scanner", "scannerid", "centre", "center", "batch", "institution"),
    *("hospital", "manufacturer", "vendor", "device"),
}
GROUP_WORDS = SITE_WORDS | {"cohort", "study", "dataset", "family"}
GROUP_QUALIFIERS = {
    *("id", "code", "name", "number", "no", "nr", "num", "index", "serial", "model", "type", "l"),
    *("scan", "scanning", "mri", "imaging", "acquisition", "assessment", "recruitment", "rel"),
}
LOOK_ALIKES = str.maketrans("\u2010\u2012\u2013\u2014\u2212\u2018\u2019", "-----''")
CODES = re.compile(r"-1|-9|-?(9{2,}|7{3,}|8{3,})")
# These can be a category's name, as in a diagnosis of "none". Among numbers they are not.
WORDS = re.compile(r"none|unknown|missing|not (known|available|applicable|recorded)|n\.?d\.?")
DESCRIBED_AS_MISSING = re.compile(r"n/?a|missing( value| data)?|unknown|not (known|available)")


def participant_id(cell: str) -> str:
    """Give an id its `sub-`, and take off the `.0` of an id that was once a float."""
    label = re.sub(r"^sub-", "", cell, flags=re.IGNORECASE)
    return "sub-" + re.sub(r"^(\d+)[.,]0$", r"\1", label)


def loose_label(label: str) -> str:
    """Drop what spreadsheets and BIDS conversion change: prefix, case, punctuation, leading zeros.

    >>> loose_label("sub-0021"), loose_label("ses-T_1")
    ('21', 't1')
    """
    bare = re.sub(r"^(?:(?:sub|ses)[-_]?)+", "", label.casefold())
    return re.sub(r"^0+(?=.)", "", re.sub(r"[\W_]", "", bare))


def match_ids(in_table: Iterable[str], scanned: Iterable[str]) -> dict[str, str]:
    """Map the table's ids to the scans' where the spelling differs and only one pairing can be."""
    table_ids, scan_ids = set(in_table), set(scanned)
    spellings: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, ids in enumerate((table_ids, scan_ids)):
        for person in ids:
            spellings[loose_label(person)][side].append(person)
    return {
        listed[0]: found[0]
        for listed, found in spellings.values()
        if len(listed) == len(found) == 1 and listed != found
    }


def words(name: str) -> list[str]:
    """Split a name at punctuation, digits and capitals: `ScanAge_2` is scan, age."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def names_groups(column: str) -> bool:
    """Whether a column says where or to whom people belong, so that its numbers are only names.

    >>> names_groups("SITE_ID"), names_groups("ScannerNumber"), names_groups("scanner_temperature")
    (True, True, False)
    """
    named = set(words(column))
    return bool(named & GROUP_WORDS) and named <= GROUP_WORDS | GROUP_QUALIFIERS


def names_sites(column: str) -> bool:
    """Whether it says where or on what people were scanned. A cohort may well be the patients."""
    return names_groups(column) and bool(SITE_WORDS.intersection(words(column)))


def code(cell: str) -> str:
    """Spell a category one way: `Patient` as `patient`, and `1.0` as `1`."""
    return as_printed(cell).casefold()


def as_printed(cell: str) -> str:
    """Spell alike what prints alike: spaces, dashes, ligatures and the decimals of a code.

    >>> as_printed("New \\u00a0Haven\\u20132"), as_printed("7.0")
    ('New Haven-2', '7')
    """
    text = " ".join(unicodedata.normalize("NFKC", cell).translate(LOOK_ALIKES).split())
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def to_number(cell: str) -> float:
    return float(cell.replace(",", ".").replace("\u2212", "-"))


def numbers_or_text(cells: pd.Series, where: str) -> pd.Series:
    """Return floats if the cells hold a measure, and else the cells. Missing ones stay missing."""
    values = set(cells.dropna())
    numeric = {value for value in values if is_number(value)}
    if text := values - numeric:
        measures = {value for value in values if MEASURE.fullmatch(value)}
        if len(measures) > max(MOST_CATEGORIES, len(values) / 2):
            raise InputError(
                f"{where} holds measurements, but {listing(text, 3)} cannot be read as a number. "
                "Write plain numbers without units or thousands separators, and n/a if unknown."
            )
        return cells
    with_comma = [value for value in values if "," in value]
    if with_comma and all(GROUPED_THOUSANDS.fullmatch(value) for value in with_comma):
        raise InputError(
            f"In {where}, the comma of {min(with_comma)!r} could mark decimals or thousands. "
            "Write a decimal point, and no thousands separator."
        )
    return cells.map({value: to_number(value) for value in values}).astype(float)


def listing(values: Iterable[str], most: int = 8) -> str:
    """Quote some values for a message."""
    distinct = sorted(set(values))
    more = f" and {len(distinct) - most} more" if len(distinct) > most else ""
    return ", ".join(repr(value[:60]) for value in distinct[:most]) + more


def missing_codes(cells: Iterable[str], levels: Mapping[str, str], *, is_id: bool) -> set[str]:
    """Return those of a column's distinct values that mean "unknown".

    `levels` are from the sidecar. In a column that `is_id`, as of families, 999 is a number like
    any other.

    >>> sorted(missing_codes(["-9999", "98", "121", "999", "None"], {}, is_id=False))
    ['-9999', '999', 'None']
    >>> missing_codes(["999", "1210", "1650"], {}, is_id=False)
    set()
    """
    codes = {cell: code(cell) for cell in cells}
    meanings = {code(value): code(meaning) for value, meaning in levels.items()}
    missing = {
        cell for cell in codes if DESCRIBED_AS_MISSING.fullmatch(meanings.get(codes[cell], ""))
    }
    suspects = {
        cell
        for cell, text in codes.items()
        if text not in meanings and (CODES.fullmatch(text) or WORDS.fullmatch(text))
    }
    others = codes.keys() - suspects - missing
    if not suspects or not others:
        return missing
    numbers = [to_number(cell) for cell in others if is_number(cell)]
    if len(numbers) < len(others):
        in_text = r"-9{2,}|unknown|missing|none" if is_id else r"-9{2,}"
        return missing | {cell for cell in suspects if re.fullmatch(in_text, codes[cell])}
    return missing | {cell for cell in suspects if _stands_apart(codes[cell], numbers, is_id)}


def _stands_apart(suspect: str, numbers: list[float], is_id: bool) -> bool:
    if not is_number(suspect):
        return True
    value, low, high = float(suspect), min(numbers), max(numbers)
    if value == -1:  # also one of the codes -1, 0 and 1
        return low >= 0 and (is_id or len(numbers) > MOST_CATEGORIES)
    if value < 0:
        return low >= 0 or value < low - (high - low)
    return not is_id and len(numbers) > 1 and value > high + (high - low)
