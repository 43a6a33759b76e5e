"""Ages in years, from the many ways to write one."""

import math
import re
from collections.abc import Iterable, Sequence
from statistics import fmean

import pandas as pd

from bids_app.errors import InputError
from bids_app.formats.text_tables import column_key, find_column, is_missing
from bids_app.inputs.phenotypes.files import PhenotypeFile
from bids_app.inputs.phenotypes.values import is_number, listing, loose_label, to_number, words

OLDEST = 120
YOUNGEST_BESIDE_ZERO = 3
UNITS_PER_YEAR = {
    **dict.fromkeys(("y", "yo", "yr", "yrs", "year", "years"), 1.0),
    **dict.fromkeys(("m", "mo", "mos", "month", "months"), 12.0),
    **dict.fromkeys(("w", "wk", "wks", "week", "weeks"), 365.25 / 7),
    **dict.fromkeys(("d", "day", "days"), 365.25),
}
BAND_WORDS = {"bin", "bins", "range", "band"}
# With any other word, it may be the age at onset, or the mother's.
OWN_AGE_WORDS = {
    *("age", "at", "in", "of", "scan", "scanning", "mri", "fmri", "session", "visit", "baseline"),
    *("current", "participant", "subject", *BAND_WORDS, *UNITS_PER_YEAR),
}
AGE = re.compile(
    r"[<>≥~]?=?\s*(?P<low>\d*\.?\d+)(?:\s*(?:-|\u2013|\u2014|to)\s*(?P<high>\d*\.?\d+))?"
    r"\s*\+?\s*(?P<unit>[a-z]*)\.?(?: old)?"
)
COMMA_PAIR = re.compile(r"(\d+),(\d+)")
LONGEST_FOLLOW_UP = 10


def choose_age_column(columns: Sequence[str], where: str) -> str:
    """Return the one column that can be the age at the scan."""
    named_age = [column for column in columns if "age" in words(column)]
    own = [column for column in named_age if set(words(column)) <= OWN_AGE_WORDS]
    exact = [column for column in own if not BAND_WORDS.intersection(words(column))]
    # HCP's open table has bands in `Age`, and its restricted one has years.
    if in_years := find_column(exact, "Age_in_Yrs"):
        return in_years
    if plain := find_column(exact, "age"):
        return plain
    candidates = exact or own or list(session_age_columns(columns))
    if len({column_key(column) for column in candidates}) == 1:
        return candidates[0]
    if named_age:
        raise InputError(
            f"In {where}, the age could be in {listing(candidates or named_age)}. "
            "Name the column with --age-column."
        )
    raise InputError(f"{where} has no column 'age'. Name the one to use with --age-column.")


def ages_at_scan(columns: Iterable[str]) -> list[str]:
    """List the columns that say that they hold the age at the scan."""
    return [
        column
        for column in columns
        if {"age"} < set(words(column)) <= OWN_AGE_WORDS - BAND_WORDS
        and {"scan", "scanning", "mri", "fmri"}.intersection(words(column))
    ]


def session_age_columns(columns: Iterable[str]) -> dict[str, str]:
    """Map columns such as `age_ses-T2` to their session."""
    found = {
        name: re.fullmatch(r"age_ses(?:sion|(?!sion))_?(.+)", column_key(name)) for name in columns
    }
    return {name: loose_label(match[1]) for name, match in found.items() if match}


def decode_ages(file: PhenotypeFile, column: str) -> pd.Series:
    """Return a row for each age in the column, which may hold one per scan. NaN if unreadable."""
    cells = file.cells[column].dropna()
    per_year = _units_per_year(file, column)
    separators = r"[;,]" if _commas_separate_scans(file, column) else ";"
    by_cell = {
        cell: [
            _years(part.replace(",", "."), per_year)
            for part in map(str.strip, re.split(separators, cell))
            if not is_missing(part)
        ]
        for cell in cells.unique()
    }
    ages = cells.map(by_cell)[lambda lists: lists.map(len) > 0].explode().astype(float)
    if ages.isna().mean() > 0.5:
        unreadable = [cell for cell, years in by_cell.items() if any(map(math.isnan, years))]
        raise InputError(
            f"In {file.path}, the column {column!r} holds {listing(unreadable, 4)}, which are not "
            "ages in years. Name another with --age-column, or state its Units (such as months) in "
            f"{file.path.with_suffix('.json').name}."
        )
    # Among infants an age of 0 is one. Where everyone else is much older, it stands for unknown.
    return ages.mask(ages == 0) if ages[ages > 0].min() >= YOUNGEST_BESIDE_ZERO else ages


def _years(text: str, per_year: float) -> float:
    match = AGE.fullmatch(f"{to_number(text):.12g}" if is_number(text) else text.casefold())
    if not match or match["unit"] not in ("", *UNITS_PER_YEAR):
        return math.nan
    bounds = [float(bound) for bound in match.group("low", "high") if bound]
    years = fmean(bounds) / UNITS_PER_YEAR.get(match["unit"], per_year)
    return years if years <= OLDEST and bounds == sorted(bounds) else math.nan


def _units_per_year(file: PhenotypeFile, column: str) -> float:
    described = re.findall(r"\bin (\w+)", str(file.metadata(column, "Description")).casefold())
    in_sidecar, in_name, in_description = (
        [word for word in found if len(word) > 1 and word in UNITS_PER_YEAR][:1]
        for found in (words(str(file.metadata(column, "Units"))), words(column), described)
    )
    if len({UNITS_PER_YEAR[unit] for unit in in_sidecar + in_name}) > 1:
        raise InputError(
            f"In {file.path}, the column {column!r} is in {in_name[0]} by its name, but in "
            f"{in_sidecar[0]} by {file.path.with_suffix('.json').name}. Correct one of them."
        )
    units = in_sidecar + in_name + in_description
    return UNITS_PER_YEAR[units[0]] if units else 1.0


def _commas_separate_scans(file: PhenotypeFile, column: str) -> bool:
    """Tell `22,23` for two scans from `39,5` by the whole column, as one cell cannot say."""
    cells = [cell for cell in file.cells[column].dropna() if "," in cell]
    if not cells:
        return False
    sex = find_column(file.cells.columns, "sex", "gender")
    if sex and any(re.match(r"[A-Za-z]+,", cell) for cell in file.cells[sex].dropna()):
        return True
    if any(re.search(r",\d+,|, |,\D|\D,|\.", cell) for cell in cells):
        return True
    pairs = [pair for cell in cells for pair in COMMA_PAIR.findall(cell)]
    decimals = [
        second.startswith("0")
        or abs(int(first) - int(second)) > LONGEST_FOLLOW_UP
        or (len(second) == 1 and int(second) < int(first))
        for first, second in pairs
    ]
    if fmean(decimals) >= 0.25:
        return False
    if len(set(pairs)) >= 3 and not any(decimals):
        return True
    raise InputError(
        f"In {file.path}, the age {cells[0]!r} could be a decimal or the ages at two scans. "
        "Write decimals with a point, and separate the ages at several scans with a semicolon."
    )
