"""A command's surroundings: its messages, its exit codes and its caches."""

import atexit
import errno
import hashlib
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from platformdirs import user_cache_path

from bids_app.errors import ExitCode, InputError

INTERRUPTED = 130
CANNOT_CREATE = {errno.EACCES, errno.EPERM, errno.EROFS, errno.EEXIST, errno.ENOTDIR}


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, as a progress bar swaps the stream to keep messages above it.
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def run_command(action: Callable[[], object]) -> NoReturn:
    """Run a command's work, and exit with a message rather than a traceback."""
    os.environ.update(NIPYPE_NO_ET="1", NO_ET="1")
    logger = logging.getLogger("bids_app")
    logger.handlers = [_Messages()]
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        action()
    except InputError as error:
        _fail(str(error), error.exit_code)
    except OSError as error:
        _fail(*_explain(error))
    except MemoryError:
        _fail("Out of memory. Allow the job more, or lower --nprocs or --mem-mb.", ExitCode.IO)
    except KeyboardInterrupt:
        _fail("Interrupted. Run the same command again to go on from here.", INTERRUPTED)
    sys.exit(0)


def _explain(error: OSError) -> tuple[str, ExitCode]:
    cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{cause}. Free some space and run the same command again.", ExitCode.IO
    if error.errno == errno.ENOENT:
        return f"{cause}. Check the path, and that a container has it mounted.", (
            ExitCode.MISSING_INPUT
        )
    if error.errno in CANNOT_CREATE:
        return f"{cause}. Check the path and its permissions.", ExitCode.CANNOT_CREATE
    return f"{cause}. Check the file and its disk, and run the command again.", ExitCode.IO


def _fail(message: str, code: int) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(int(code))


def place_caches(work_dir: Path) -> None:
    """Call this before either library is imported. The user's own settings stand."""
    usual = user_cache_path()
    with suppress(OSError):
        usual.mkdir(parents=True, exist_ok=True)
    if os.access(usual, os.W_OK):
        return
    work_dir.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("NUMBA_CACHE_DIR", str(work_dir / _kernel_folder(work_dir)))
    if "MPLCONFIGDIR" not in os.environ:
        os.environ["MPLCONFIGDIR"] = _private_copy(usual / "matplotlib", work_dir)


def _kernel_folder(work_dir: Path) -> str:
    # numba runs what it finds there. A work folder that was copied from elsewhere has another
    # inode, so the kernels that came with it are never loaded.
    identity = f"{os.getuid()} {work_dir} {work_dir.stat().st_ino}"
    return f"kernels-{hashlib.sha256(os.fsencode(identity)).hexdigest()[:16]}"


def _private_copy(font_cache: Path, work_dir: Path) -> str:
    # matplotlib ignores a cache that it cannot write, and jobs that shared one would wait on its
    # lock. So each gets a copy of the image's, which is one small file.
    private = tempfile.mkdtemp(prefix="fonts-", dir=work_dir)
    atexit.register(shutil.rmtree, private, ignore_errors=True)
    for font_list in font_cache.glob("fontlist-*.json"):
        shutil.copyfile(font_list, Path(private, font_list.name))
    return private
