"""Refusing a matrix that this machine cannot hold, before any work is spent on it."""

from pathlib import Path

import numpy as np
import psutil

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def require_memory(size: int, what: str) -> None:
    if size > 2**26 and not _fits(size):
        raise MemoryError(
            f"{what} needs {size / 1e9:,.1f} GB for its matrix, which is more than this process "
            "can have. Use method='l-bfgs', which keeps a few vectors instead."
        )


def _fits(size: int) -> bool:
    caps = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists()]
    if size > min([psutil.virtual_memory().available, *map(int, filter(str.isdigit, caps))]):
        return False
    try:
        np.empty(size, dtype=np.uint8)  # Touches no page, but meets a `ulimit -v`.
    except MemoryError:
        return False
    return True
