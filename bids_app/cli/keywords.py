"""The group level's options as Python keywords, with the command's defaults and limits."""

from argparse import Action, ArgumentTypeError, Namespace
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from bids_app.cli.datasets import one_dataset
from bids_app.cli.options import existing_file, limit_resources, study_values
from bids_app.cli.parser import build_parser, options_of_other_level
from bids_app.errors import UsageError
from bids_app.learning.svm.grid import candidates
from bids_app.settings import ArraySettings

# These say where files lie, which arrays have no use for.
ABOUT_FOLDERS = {
    *("bids_dir", "output_dir", "analysis_level", "help", "version", "features", "space"),
    *("session_label", "task", "bids_filter_file", "datasets", "study", "phenotypes"),
    *("feature_pattern", "help_all"),
}


def _keywords() -> dict[str, Action]:
    parser = build_parser()
    unwanted = ABOUT_FOLDERS | {action.dest for action in options_of_other_level(parser, "group")}
    return {action.dest: action for action in parser._actions if action.dest not in unwanted}


KEYWORDS = _keywords()


def study_settings(keywords: Mapping[str, Any]) -> ArraySettings:
    options = Namespace(**dict.fromkeys([*KEYWORDS, *ABOUT_FOLDERS]))
    given = {name: value for name, value in keywords.items() if value is not None}
    grids = _grids(given.pop("grid")) if _is_grid(given.get("grid")) else {}
    for name, value in given.items():
        if name not in KEYWORDS:
            close = "".join(f" Did you mean {one}?" for one in get_close_matches(name, KEYWORDS, 1))
            why = ", which is about folders" if name in ABOUT_FOLDERS else ""
            raise UsageError(f"run_study has no option {name!r}{why}.{close}")
        setattr(options, name, _checked(KEYWORDS[name], value))
    limit_resources(options)
    options.work_dir = options.work_dir and Path(options.work_dir).expanduser().resolve()
    options.apply = options.apply and existing_file(options.apply, "--apply")
    values = study_values(options, ArraySettings)
    return ArraySettings(
        **values | {"grids": values["grids"] | grids}, datasets=(one_dataset(options),)
    )


def _checked(action: Action, value: Any) -> Any:
    """Return what the command would have made of this value."""
    if action.nargs == 0:
        if value not in (True, False):
            raise UsageError(f"{action.dest} must be True or False, got {value!r}.")
        return bool(value)
    if isinstance(value, Mapping):
        value = [f"{key}={one}" for key, values in value.items() for one in _listed(values)]
    items = [str(item) for item in _listed(value)]
    try:
        parsed = [action.type(item) if callable(action.type) else item for item in items]
    except ArgumentTypeError as error:
        raise UsageError(f"{action.dest}: {error}.") from error
    if action.choices and not set(parsed) <= set(action.choices):
        raise UsageError(f"{action.dest} must be {' or '.join(action.choices)}, got {value!r}.")
    if not action.nargs and len(parsed) > 1:
        raise UsageError(f"{action.dest} takes one value, got {value!r}.")
    return parsed if action.nargs else parsed[0] if parsed else "none"


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _is_grid(value: Any) -> bool:
    """Whether it is a grid itself, and not the files that hold one."""
    if isinstance(value, Mapping):
        return not all(isinstance(one, str | PathLike) for one in value.values())
    return value is not None and all(isinstance(one, Mapping) for one in _listed(value))


def _grids(grid: Any) -> dict[str, list[dict[str, Any]]]:
    """Take a `param_grid`, or a dict of them by training set."""
    by_train = isinstance(grid, Mapping) and not {"kernel", "C", "gamma"} & set(grid)
    grids = {
        train: [own] if isinstance(own, Mapping) else list(own)
        for train, own in (grid if by_train else {"": grid}).items()
    }
    for own in grids.values():
        candidates(own)
    return {
        train: [{key: np.asarray(values).tolist() for key, values in one.items()} for one in own]
        for train, own in grids.items()
    }
