"""The --study file: TOML with one table for each dataset."""

import math
import tomllib
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

from bids_app.errors import MissingInput, UsageError
from bids_app.formats.text_tables import column_key

Entry = dict[str, Any]  # a dataset's values, by the names of the settings' fields


def read_study(path: Path) -> dict[str, Entry]:
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise MissingInput(f"{path} cannot be read ({error.strerror}). Check --study.") from error
    except ValueError as error:
        raise UsageError(
            f"{path} is not TOML in UTF-8 ({error}). Put text in straight quotation marks, and "
            "write paths with forward slashes."
        ) from error
    if set(content) == {"datasets"} and isinstance(content["datasets"], dict):
        content = content["datasets"]
    if not content:
        raise UsageError(f'{path} lists no dataset. Begin each with [NAME] and path = "FOLDER".')
    return {name: _entry(table, name, path) for name, table in content.items()}


def split_pairs(texts: Sequence[str], where: str, form: str) -> list[tuple[str, str]]:
    pairs = [(key.strip(), value.strip()) for key, _, value in (t.partition("=") for t in texts)]
    for text, pair in zip(texts, pairs, strict=True):
        if not all(pair):
            raise UsageError(f"{where} takes {form}, not {text!r}.")
    return pairs


def keep_values(given: Any, where: str) -> dict[str, tuple[str, ...]]:
    """Several values for one column are alternatives."""
    keep: dict[str, tuple[str, ...]] = {}
    for column, value in _pairs(given, where, "COLUMN=VALUE"):
        column = next((known for known in keep if column_key(known) == column_key(column)), column)
        keep[column] = (*keep.get(column, ()), value)
    return keep


def _entry(table: Any, name: str, path: Path) -> Entry:
    if not isinstance(table, dict):
        raise UsageError(
            f"In {path}, {name} must stand in a dataset's table, below a line such as [NAME]. "
            "What holds for all datasets goes on the command line."
        )
    entry = {}
    for written, value in table.items():
        key = written.replace("-", "_")
        if key not in KEYS or key in entry:
            close = get_close_matches(key.lower(), KEYS, n=1)
            advice = f"Did you mean {close[0]}?" if close else f"The keys are {', '.join(KEYS)}."
            raise UsageError(
                f"In {path}, [{name}] has an unknown or repeated key, {written}. {advice}"
            )
        entry[key] = KEYS[key](value, f"In {path}, {written} of [{name}]")
    for key in entry.keys() & {"path", "bids_filter_file"}:
        entry[key] = path.parent / Path(entry[key]).expanduser()
    if "phenotypes" in entry:
        entry["phenotypes"] = tuple(path.parent / Path(f).expanduser() for f in entry["phenotypes"])
    return entry


def _text(value: Any, where: str) -> str:
    if (
        isinstance(value, bool)
        or not isinstance(value, str | int | float)
        or not str(value).strip()
    ):
        raise UsageError(f"{where} must be text in quotation marks, not {value!r}.")
    return str(value).strip()


def _texts(value: Any, where: str, prefix: str = "") -> tuple[str, ...]:
    items = value if isinstance(value, list) else [value]
    return tuple(_text(item, where).removeprefix(prefix) for item in items)


def _number(value: Any, where: str) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise UsageError(
            f"{where} must be a number from 0, without quotation marks, not {value!r}."
        )
    return float(value)


def _flag(value: Any, where: str) -> bool:
    if not isinstance(value, bool):
        raise UsageError(f"{where} must be true or false, without quotation marks, not {value!r}.")
    return value


def _pairs(given: Any, where: str, form: str) -> list[tuple[str, str]]:
    """Take a table, or the command line's list of KEY=VALUE."""
    if isinstance(given, dict):
        return [(key, text) for key, values in given.items() for text in _texts(values, where)]
    return split_pairs(_texts(given, where), where, form)


def _coding(given: Any, where: str, form: str = "CODE=female or CODE=male") -> dict[str, str]:
    pairs = _pairs(given, where, form)
    if len(dict(pairs)) < len(set(pairs)):
        raise UsageError(f"{where} gives one code two meanings. State each code once.")
    return dict(pairs)


KEYS: dict[str, Callable[[Any, str], Any]] = {
    "path": _text,
    "sample": _text,
    "external": _flag,
    "sample_column": _text,
    "participant_label": partial(_texts, prefix="sub-"),
    "session_label": partial(_texts, prefix="ses-"),
    "task": partial(_texts, prefix="task-"),
    "bids_filter_file": _text,
    "feature_pattern": _text,
    "phenotypes": _texts,
    "id_column": _text,
    "target": _text,
    "age_column": _text,
    "sex_coding": _coding,
    "family_column": _text,
    "min_age": _number,
    "motion_column": _text,
    "class_names": partial(_coding, form="CODE=NAME"),
    "keep": keep_values,
    "drop": keep_values,
    "max_mean_fd": _number,
}
