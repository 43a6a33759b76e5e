"""Female or male, from words or from a stated coding. A number is never guessed."""

import re
from collections.abc import Iterable, Mapping

import pandas as pd

from bids_app.errors import InputError, UsageError
from bids_app.formats.text_tables import is_missing
from bids_app.inputs.phenotypes.files import PhenotypeFile
from bids_app.inputs.phenotypes.values import code, is_number, listing, words

SEXES = ("female", "male")
SEX_WORDS = {
    **dict.fromkeys(("f", "w", "female", "females", "woman", "women", "girl"), "female"),
    **dict.fromkeys(("m", "male", "males", "man", "men", "boy"), "male"),
}
# A description of a level may have these beside the sex. Any other word could change its meaning.
NEUTRAL_WORDS = {"sex", "gender", "participant", "participants", "subject", "subjects", "is"} | {
    *("biological", "biologically", "assigned", "at", "birth", "self", "reported", "the")
}
MOST_UNCODED = 0.2  # a larger share of unexplained numbers is a coding, and not a few unknowns
MOST_CODES = 6


def decode_sex(file: PhenotypeFile, column: str, coding: Mapping[str, str]) -> pd.Series:
    """Return `female` or `male` for each row; a value that is neither comes back as it is."""
    levels, given = _stated_levels(file.levels(column)), checked_coding(coding)
    meanings = SEX_WORDS | levels | given
    cells = file.cells[column]
    _refuse_contradiction(file, column, levels, set(cells.dropna().map(code)) - given.keys())
    sexes = cells.map({cell: _decode(cell, meanings) for cell in cells.dropna().unique()})
    known = sexes[sexes.isin(SEXES)]
    unknown = sexes.dropna()[lambda values: ~values.isin(SEXES)]
    uncoded = sum(map(is_number, unknown))
    if (len(unknown) and known.empty) or (
        uncoded and (known.nunique() < 2 or uncoded > MOST_UNCODED * sexes.count())
    ):
        raise InputError(_why_undecodable(file, column, set(unknown)))
    return sexes.astype(object)


def checked_coding(coding: Mapping[str, str]) -> dict[str, str]:
    for value, sex in coding.items():
        if code(str(sex)) not in SEX_WORDS:
            raise UsageError(
                f"--sex-coding {value}={sex}: write the table's value, then female or male, "
                "as in --sex-coding 1=male 2=female."
            )
    return {code(str(value)): SEX_WORDS[code(sex)] for value, sex in coding.items()}


def spells_both_sexes(cells: Iterable[str]) -> bool:
    return {SEX_WORDS.get(code(cell)) for cell in cells} == set(SEXES)


def _decode(cell: str, meanings: Mapping[str, str]) -> str | None:
    if code(cell) in meanings:
        return meanings[code(cell)]
    per_scan = [part for part in re.split(r"\s*[,;]\s*", cell) if not is_missing(part)]
    sexes = {meanings.get(code(part), cell) for part in per_scan}
    return cell if len(sexes) > 1 else next(iter(sexes), None)


def _stated_levels(levels: Mapping[str, str]) -> dict[str, str]:
    stated = {}
    for value, meaning in levels.items():
        if is_number(meaning):  # written the other way round: {"male": 1}
            value, meaning = meaning, value
        sexes = {SEX_WORDS.get(word, "") for word in set(words(meaning)) - NEUTRAL_WORDS}
        if len(sexes) == 1 and sexes != {""}:
            stated[code(value)] = sexes.pop()
    return stated


def _refuse_contradiction(
    file: PhenotypeFile, column: str, levels: Mapping[str, str], values: set[str]
) -> None:
    """Refuse Levels that call F male, or that give one sex to both of a column's codes."""
    described = {value: levels[value] for value in sorted(values & levels.keys())}
    against_words = any(SEX_WORDS.get(value, sex) != sex for value, sex in described.items())
    all_alike = len(described) == len(values) == 2 and len(set(described.values())) == 1
    if against_words or (all_alike and values.isdisjoint(SEX_WORDS)):
        stated = ", ".join(f"{value!r} is {sex}" for value, sex in described.items())
        raise InputError(
            f"The sidecar of {file.path} contradicts its column {column!r}: by its Levels, "
            f"{stated}. Correct {file.path.with_suffix('.json').name}, or say which is which with "
            "--sex-coding CODE=female CODE=male (sex_coding in a --study file)."
        )


def _why_undecodable(file: PhenotypeFile, column: str, values: set[str]) -> str:
    problem = f"In {file.path}, the column {column!r} holds {listing(values, 4)}"
    if len(values) > MOST_CODES:
        return (
            f"{problem}, which are not sexes. Are its columns swapped? Correct the header, or name "
            "the right columns with --target and --age-column."
        )
    levels = file.levels(column)
    sidecar = f"its sidecar's Levels are for {listing(levels)}" if levels else "it has no Levels"
    return (
        f"{problem}, and {sidecar}. Codes differ between datasets, so say which is which with "
        "--sex-coding CODE=female CODE=male (sex_coding in a --study file)."
    )
