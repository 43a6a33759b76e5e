"""Clearing away what killed runs left unfinished, without touching the files of live ones.

A run holds a lock for as long as it lives, and its unfinished files carry that lock's name.
"""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from bids_app.formats.files import PARTIAL_PREFIX, RUN_VARIABLE

LOCKS = ".locks"


@contextmanager
def writing_to(folders: Sequence[Path], *, search: bool = True) -> Iterator[None]:
    """Sign in as a run that writes to these folders, and remove the scraps in them.

    Without `search`, a folder is only searched if a run was killed in it. That spares each job of
    an array a walk over everyone's results.
    """
    with ExitStack() as stack:
        run = os.environ[RUN_VARIABLE] = secrets.token_hex(6)
        stack.callback(os.environ.pop, RUN_VARIABLE, None)
        for folder in dict.fromkeys(folders):
            killed = stack.enter_context(_signed_in(folder / LOCKS, run))
            if killed or search:
                _sweep(folder)
            for mark in killed:
                mark.unlink(missing_ok=True)
        yield


@contextmanager
def _signed_in(locks: Path, run: str) -> Iterator[list[Path]]:
    """Hold this run's lock, and yield those that killed runs left."""
    locks.mkdir(parents=True, exist_ok=True)
    own = FileLock(locks / f"run-{run}")
    with FileLock(locks / "signing-in"):  # or a lock just made, and not yet held, would look dead
        killed = [mark for mark in locks.glob("run-*") if not _is_held(mark)]
        own.acquire()
    try:
        yield killed
    finally:
        own.release()
        Path(own.lock_file).unlink(missing_ok=True)


def _is_held(mark: Path) -> bool:
    try:
        with FileLock(mark, timeout=0):
            return False
    except Timeout, PermissionError:  # another user's run may be alive
        return True


def _sweep(top: Path) -> None:
    for folder, subfolders, files in os.walk(top):
        for name in [name for name in (*subfolders, *files) if name.startswith(PARTIAL_PREFIX)]:
            mark = top / LOCKS / f"run-{name.removeprefix(PARTIAL_PREFIX).partition('-')[0]}"
            if not (mark.exists() and _is_held(mark)):
                _remove(Path(folder, name))
        # A folder with locks of its own, such as the work folder, knows who else is alive in it.
        subfolders[:] = [
            name
            for name in subfolders
            if not name.startswith(".") and not Path(folder, name, LOCKS).exists()
        ]


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
