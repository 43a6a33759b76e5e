"""Putting an analysis in its folder, so that two are never mixed and none is lost."""

import filecmp
import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from bids_app.errors import CannotCreate
from bids_app.formats.analysis import RECORD, REPORT
from bids_app.formats.files import partial_name, write_json

logger = logging.getLogger(__name__)

MANIFEST = ".written.json"  # so that files which users put beside ours are left alone


@contextmanager
def reserving(folder: Path) -> Iterator[None]:
    """Keep other jobs from writing an analysis."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.with_name(f".{folder.name}.lock"), is_singleton=True)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise CannotCreate(
            f"Another job is writing {folder}. Wait for it, or give this one another --analysis."
        ) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, whose files take the place of the last run's once all are written."""
    draft = folder.with_name(partial_name(folder.name))
    with reserving(folder):
        try:
            draft.mkdir()
            yield draft
            _publish(draft, folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _publish(draft: Path, folder: Path) -> None:
    """The record comes last: a folder that has one is whole."""
    names = sorted(_files(draft), key=lambda name: (name == RECORD, name))
    manifest, present = folder / MANIFEST, set(_files(folder))
    listed = json.loads(manifest.read_bytes()) if manifest.exists() else []
    earlier = present.intersection([*listed, *names])
    if not all(_is_repeated(name, folder, draft) for name in earlier):
        _move_aside(folder, present - earlier - {MANIFEST})
    write_json(manifest, names)
    _move(names, draft, folder)


def _is_repeated(name: str, folder: Path, draft: Path) -> bool:
    # The record and the report also hold timings and the command, as it was typed.
    return (draft / name).exists() and (
        name in (RECORD, REPORT) or filecmp.cmp(folder / name, draft / name, shallow=False)
    )


def _move_aside(folder: Path, users_own: set[str]) -> None:
    """Rename the folder in one step, which a kill cannot cut in two."""
    candidates = (folder.with_name(f"{folder.name}-earlier-{number}") for number in count(1))
    aside = next(path for path in candidates if not path.exists())
    folder.rename(aside)
    _move(sorted(users_own), aside, folder)
    logger.info("The earlier analysis had other results or files, so it was moved to %s", aside)


def _move(names: list[str], source: Path, target: Path) -> None:
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).replace(target / name)


def _files(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
