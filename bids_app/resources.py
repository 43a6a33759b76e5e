"""The CPUs and memory that this process is allowed."""

import mmap
import os
from pathlib import Path
from typing import Any

import joblib
import psutil

MB = 2**20
LIBRARY_BYTES = 450 * MB  # Python, the libraries and the compiled solver


def allowed_cpus() -> int:
    """Count the CPUs left by affinity, cgroup quotas and Slurm."""
    return min(joblib.cpu_count(), int(os.environ.get("SLURM_CPUS_PER_TASK") or 2**20))


def allowed_memory_mb(root: Path = Path("/")) -> int:
    """Return the machine's memory, or the tightest cgroup limit above this process."""
    return min([psutil.virtual_memory().total, *_cgroup_memory_limits(root)]) // MB


def release(array: Any) -> None:
    """Let go of the pages of a memory-mapped array. They are read again if they are needed."""
    if (mapped := _mapping(array)) is not None and hasattr(mmap, "MADV_DONTNEED"):
        mapped.madvise(mmap.MADV_DONTNEED)


def resident_bytes(array: Any) -> int:
    """The memory that an array needs. The system can always take back the pages of a mapped one."""
    return array.nbytes if _mapping(array) is None else 0


def _mapping(array: Any) -> Any:
    while array is not None and getattr(array, "mode", None) not in ("r", "r+", "w+"):
        array = getattr(array, "base", None)
    return getattr(array, "_mmap", None)


def _cgroup_memory_limits(root: Path) -> list[int]:
    membership = root / "proc/self/cgroup"
    if not membership.exists():
        return []
    limits = []
    for line in membership.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers == "":
            mount, name = root / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = root / "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        own = Path(group.lstrip("/"))
        files = [mount / folder / name for folder in (own, *own.parents)]
        values = [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
        limits += [int(value) for value in values if value.isdigit()]
    return limits
