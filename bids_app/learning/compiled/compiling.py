"""How the numerical loops are compiled."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
from llvmlite import binding
from numba.core.codegen import get_host_cpu_features

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def _compiled_sources() -> list[bytes]:
    """Every file of `learning/` that has compiled code or intrinsics, wherever it lies."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return [source for source in sources if b"@compiled" in source or b"@intrinsic" in source]


_CPU = binding.get_host_cpu_name() + get_host_cpu_features()
_CHECKSUM = zlib.crc32(b"".join(_compiled_sources()) + _CPU.encode())


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, and keep the result on disk if numba finds a folder to write to."""
    # numba's cache overlooks changes in callees' files, and unlike CPUs that share a folder race
    # for its file names. A checksum in the name settles both.
    function.__qualname__ += f"_{_CHECKSUM:08x}"
    try:
        return cast(Function, numba.njit(function, cache=True, **_OPTIONS))
    except RuntimeError:  # neither NUMBA_CACHE_DIR, the package's folder nor home is writable
        return cast(Function, numba.njit(function, **_OPTIONS))
