"""Values that stand for "unknown", such as -9999 among IQs."""

import re
from collections.abc import Iterable, Mapping

from bids_app.inputs.phenotype_values import MOST_CATEGORIES, code, is_number, to_number

CODES = re.compile(r"-1|-9|-?(9{2,}|7{3,}|8{3,})")
# These can be a category's name, as in a diagnosis of "none". Among numbers they are not.
WORDS = re.compile(r"none|unknown|missing|not (known|available|applicable|recorded)|n\.?d\.?")
DESCRIBED_AS_MISSING = re.compile(r"n/?a|missing( value| data)?|unknown|not (known|available)")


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
