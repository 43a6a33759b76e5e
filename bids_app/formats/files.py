"""Writing files so that a reader sees all of one or none of it."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from bids_app.errors import ExitCode, InputError

PARTIAL_PREFIX = ".partial-"
RUN_VARIABLE = "PARCELWISE_RUN"  # in the environment, so that a run's workers know it too

_waiting: ContextVar[dict[Path, Path] | None] = ContextVar("waiting", default=None)


def partial_name(ending: str = "") -> str:
    """Name something unfinished after the run that writes it, which `scraps.py` relies on."""
    return f"{PARTIAL_PREFIX}{os.environ.get(RUN_VARIABLE, '')}-{secrets.token_hex(4)}-{ending}"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same extension, and move it to `path` once it is written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(partial_name(path.name[-40:]))
    try:
        yield partial
        if (waiting := _waiting.get()) is None:
            partial.replace(path)
        else:
            waiting[partial] = path
    except BaseException as error:
        partial.unlink(missing_ok=True)
        is_about_it = getattr(error, "filename", "") in (None, partial, str(partial))
        if isinstance(error, OSError) and error.errno and is_about_it:
            error.filename = str(path)
        raise


@contextmanager
def together(result: Path) -> Iterator[None]:
    """Hold back the files written inside until all are whole, so that a failure replaces none.

    While they are being moved into place, `result` counts as `half_replaced`.
    """
    waiting: dict[Path, Path] = {}
    outside = _waiting.set(waiting)
    try:
        yield
        _replacing_mark(result).touch()
        for partial, path in waiting.items():
            partial.replace(path)
        _replacing_mark(result).unlink()
    finally:
        _waiting.reset(outside)
        for partial in waiting:
            partial.unlink(missing_ok=True)


def half_replaced(result: Path) -> bool:
    """Whether a kill left some of a result's files old and some new."""
    return _replacing_mark(result).exists()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, default=str) + "\n")


def read_json_object(path: Path) -> dict[str, Any]:
    """Return the content of a sidecar or description, or nothing if there is no such file."""
    if not path.exists():
        return {}
    try:
        content = json.loads(path.read_text(encoding="utf-8-sig", errors="backslashreplace"))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path} is not valid JSON ({error}). Repair or remove it.", ExitCode.INVALID_BIDS
        ) from error
    if not isinstance(content, dict):
        raise InputError(
            f"{path} must hold one JSON object, in braces. Repair or remove it.",
            ExitCode.INVALID_BIDS,
        )
    return content


def _replacing_mark(result: Path) -> Path:
    # Files that differ only in their statistic or extension are one result.
    return result.with_name(".replacing-" + result.name.partition(".")[0].partition("_stat-")[0])
