"""`parcelwise-brainlife`: run what BrainLife's config.json asks for, and write product.json."""

import json
import os
import shlex
import shutil
from pathlib import Path
from textwrap import shorten
from typing import Any, NoReturn

from bids_app.cli.arguments import Parser
from bids_app.cli.console import run_command
from bids_app.cli.main import run
from bids_app.cli.parser import build_parser, options_of_other_level
from bids_app.defaults import ANALYSIS
from bids_app.errors import ExitCode, InputError
from bids_app.formats.files import write_json
from bids_app.inputs.brainlife import RUN_KEYS, Config, input_paths, stage_derivatives, stage_runs

CONFIG, PRODUCT = Path("config.json"), Path("product.json")
# BrainLife archives the output folder, so the work folder lies beside it.
OUTPUT, WORK = Path("output"), Path("work")
STAGED = WORK / "brainlife"
SOURCES = ("bold", "derivatives", "bids_dir")
# product.json must stay within a few kB.
MAX_MESSAGES, MAX_CHARACTERS = 7, 700

Message = tuple[str, str]  # BrainLife's type, and the text


def main() -> None:
    Parser(prog="parcelwise-brainlife", description=__doc__).parse_args()
    run_command(run_task)


def run_task() -> None:
    """Run the task in the working directory."""
    PRODUCT.unlink(missing_ok=True)
    try:
        _write_product(_run_levels(_read_config()))
    except InputError as error:
        _write_product([("error", str(error))])
        raise


def command_line(config: Config, bids_dir: Path, level: str) -> list[str]:
    """Make one level's arguments. Any key but the inputs is an option, such as `min_coverage`."""
    parser = build_parser()
    parser.error = _refuse  # type: ignore[method-assign]
    argv = [str(bids_dir), str(OUTPUT), level, f"--work-dir={WORK}"]
    unwanted = options_of_other_level(parser, level)
    for key, value in config.items():
        if key.startswith("_") or key in (*SOURCES, *RUN_KEYS, "analysis_level"):
            continue
        action = parser._option_string_actions.get(f"--{key}")
        if action is None or action.dest in ("help", "help_all", "version"):
            _refuse(f"{key!r} is neither an input nor an option of parcelwise")
        if action in unwanted:
            continue
        if action.nargs == 0 and value is True:
            argv.append(f"--{key}")
        else:
            # Joined by `=`, a value is never taken for an option.
            argv += [f"--{key}={item}" for item in _values(key, value, action.nargs == "+")]
    parser.parse_args(argv)
    return argv


def _read_config() -> dict[str, Any]:
    """Read the keys that are set. BrainLife also writes those that the user left empty."""
    try:
        config = json.loads(CONFIG.read_bytes())
    except ValueError as error:
        _refuse(f"it is not JSON ({error})")
    if not isinstance(config, dict):
        _refuse("it must hold one object of keys and values")
    return {
        key: value
        for key, value in config.items()
        if value is not False and value not in (None, "", [])
    }


def _values(key: str, value: Any, is_list: bool) -> list[Any]:
    """BrainLife's forms have no lists, so `age tiv` is two values, unless it names a file."""
    if isinstance(value, list) and (is_list or len(value) == 1):
        return value
    if isinstance(value, list | dict):
        _refuse(f"{key!r} cannot be {json.dumps(value)}")
    if not is_list or os.path.exists(str(value)):  # noqa: PTH110  (Path fails on a long text)
        return [value]
    try:
        return shlex.split(str(value))
    except ValueError:
        _refuse(f"{key!r} has a quotation mark that is not closed")


def _run_levels(config: Config) -> list[Message]:
    level = config.get("analysis_level")
    if level not in ("participant", "group"):
        _refuse("'analysis_level' must be participant or group", ExitCode.UNKNOWN_LEVEL)
    if sum(key in config for key in SOURCES) != 1:
        _refuse(f"it must have exactly one of {', '.join(SOURCES)}")
    bids_dir = _stage(config)
    levels = ["participant", level] if "bold" in config else [level]
    for argv in [command_line(config, bids_dir, name) for name in dict.fromkeys(levels)]:
        run(argv)
    if level == "participant":
        people = len(list(OUTPUT.glob("sub-*/")))
        return [("success", f"Extracted the features of {people} participant{'s' * (people > 1)}.")]
    return _headline(OUTPUT / "group" / str(config.get("analysis", ANALYSIS)))


def _stage(config: Config) -> Path:
    if folders := input_paths(config, "bids_dir"):
        if len(folders) > 1:
            _refuse("'bids_dir' takes one folder; further ones go in 'datasets'")
        return folders[0]
    shutil.rmtree(STAGED, ignore_errors=True)
    (stage_runs if "bold" in config else stage_derivatives)(config, STAGED)
    return STAGED


def _headline(folder: Path) -> list[Message]:
    """Say what the report says first."""
    from bids_app.reports.group.answer import Answer
    from bids_app.study.results import Results

    results = Results.load(folder)
    answer = Answer(results)
    lead, *others = answer.scores()
    return [
        *(("warning", text) for text in results.record["warnings"]),
        ("success" if results.headlines["above_chance"].head(1).eq(True).any() else "info", lead),
        *(("info", text) for text in (" ".join(answer.confounds()), *others)),
    ]


def _write_product(messages: list[Message]) -> None:
    shown = [
        {"type": kind, "msg": shorten(text, MAX_CHARACTERS)} for kind, text in messages if text
    ]
    write_json(PRODUCT, {"brainlife": shown[:MAX_MESSAGES]})


def _refuse(message: str, exit_code: ExitCode = ExitCode.USAGE) -> NoReturn:
    raise InputError(f"{CONFIG} cannot be used: {message}.", exit_code)
