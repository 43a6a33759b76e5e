"""From parsed arguments to checked, frozen settings."""

import json
import logging
import re
from argparse import Namespace
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from bids_app.atlases.choice import space_label
from bids_app.cli.parser import build_parser, options_of_other_level
from bids_app.errors import CannotCreate, InputError, MissingInput, UsageError
from bids_app.resources import allowed_cpus, allowed_memory_mb
from bids_app.settings import GroupSettings, ParticipantSettings, ScanSelection

logger = logging.getLogger(__name__)

INPUT_FILES = ("bids_filter_file", "study", "apply", "use_plugin")
LABEL_PREFIXES = {"participant_label": "sub-", "session_label": "ses-", "task": "task-"}


def read_options(argv: list[str]) -> Namespace:
    """Parse the arguments, check their paths and fill in this machine's resources."""
    parser = build_parser()
    options = parser.parse_args(argv)
    options.command = (parser.prog, *argv)
    for action in options_of_other_level(parser, options.analysis_level):
        if getattr(options, action.dest) is not None:
            flag, level = action.option_strings[0], options.analysis_level
            logger.warning("%s has no effect at the %s level.", flag, level)
            setattr(options, action.dest, None)
    for name, prefix in LABEL_PREFIXES.items():
        if labels := getattr(options, name):
            setattr(options, name, [label.removeprefix(prefix) for label in labels])
    for name in ("space", "assume_space", "atlas_space"):
        if space := getattr(options, name):
            setattr(options, name, space_label(space))
    limit_resources(options)
    _resolve_paths(options)
    return options


def limit_resources(options: Namespace) -> None:
    options.nprocs = min(options.nprocs or allowed_cpus(), allowed_cpus())
    options.mem_mb = min(options.mem_mb or allowed_memory_mb(), allowed_memory_mb())


def participant_settings(options: Namespace) -> ParticipantSettings:
    scans = ScanSelection(**_given(options, ScanSelection))
    settings = ParticipantSettings(**_given(options, ParticipantSettings), scans=scans)
    if options.use_plugin:
        from bids_app.cli.plugin_file import read_plugin

        return replace(settings, plugin=read_plugin(options.use_plugin, settings))
    return settings


def group_settings(options: Namespace) -> GroupSettings:
    from bids_app.cli.datasets import datasets_from_options

    given = study_values(options, GroupSettings)
    given["datasets"] = datasets_from_options(options)
    return GroupSettings(**given)


def study_values(options: Namespace, settings: type) -> dict[str, Any]:
    """Return the fields of a study's settings, all but its datasets."""
    given = _given(options, settings)
    given["grids"] = dict(_read_grid(item) for item in options.grid or ())
    for name in ("confounds", "match"):
        if name in given:
            given[name] = _columns(name, given[name])
    if "analysis" in given and not re.fullmatch(r"\w[\w.+-]{0,99}", given["analysis"]):
        raise UsageError(
            f"--analysis {given['analysis']!r} cannot name a folder. Use letters, digits, - and _."
        )
    return given


def _given(options: Namespace, settings: type) -> dict[str, Any]:
    values = {field.name: getattr(options, field.name, None) for field in fields(settings)}
    return {
        name: tuple(dict.fromkeys(value)) if isinstance(value, list) else value
        for name, value in values.items()
        if value is not None
    }


def _columns(option: str, names: tuple[str, ...]) -> tuple[str, ...]:
    names = tuple(filter(None, ",".join(names).split(",")))
    if all(name.lower() != "none" for name in names):
        return tuple(dict.fromkeys(name.lower() for name in names))
    if len(names) > 1:
        raise UsageError(f"--{option} takes either columns or `none`, not both.")
    return ()


def _resolve_paths(options: Namespace) -> None:
    options.bids_dir = bids_dir = Path(options.bids_dir).expanduser().resolve()
    options.output_dir = output_dir = Path(options.output_dir).expanduser().resolve()
    options.work_dir = Path(options.work_dir or output_dir / "work").expanduser().resolve()
    if not bids_dir.is_dir():
        raise MissingInput(
            f"{bids_dir}: BIDS_DIR is not a folder. Check the path, and that a container has it "
            "mounted."
        )
    for name, folder in [("OUTPUT_DIR", output_dir), ("--work-dir", options.work_dir)]:
        if folder == bids_dir:
            raise UsageError(
                f"{folder}: {name} is BIDS_DIR, and inputs are never written to. Choose another "
                f"folder, such as {folder / 'derivatives' / 'parcelwise'}."
            )
        if folder.exists() and not folder.is_dir():
            raise CannotCreate(f"{folder}: {name} is a file. Name a folder.")
    for name in INPUT_FILES:
        if (value := getattr(options, name)) is not None:
            setattr(options, name, existing_file(value, "--" + name.replace("_", "-")))


def existing_file(text: str, flag: str) -> Path:
    path = Path(text).expanduser().absolute()
    if not path.is_file():
        cause = "this is a folder, not a file" if path.is_dir() else "no such file"
        raise MissingInput(f"{path}: {cause}. Check {flag}.")
    return path


def _read_grid(item: str) -> tuple[str, list[dict[str, Any]]]:
    from bids_app.learning.svm.grid import candidates

    train, _, file = ("", "", item) if Path(item).is_file() else item.rpartition("=")
    path = existing_file(file, "--grid")
    try:
        grid = json.loads(path.read_bytes())
        grid = [grid] if isinstance(grid, dict) else grid
        candidates(grid)
    except ValueError as error:
        example = '[{"kernel": ["rbf"], "C": [1, 10], "gamma": [0.1]}]'
        raise InputError(
            f"{path} is not a usable grid: {str(error).rstrip('.')}. Write JSON such as {example}."
        ) from error
    return train, grid
