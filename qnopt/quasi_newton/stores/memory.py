"""How much memory a store takes by default, and refusing one that the machine cannot hold."""

from pathlib import Path

import numpy as np

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ALWAYS_FITS = 2**26

# The default basis of a subspace. docs/subspace.md has the measurements behind these.
BASIS_CEILING = 4 * 2**30  # Bytes.
_USUAL_BYTES = 40_000_000
_FEWEST_ROWS, _MOST_ROWS = 200, 800
SPARE_ROWS = 3  # An update appends up to four rows to a basis that is one short of its budget.

# L-BFGS keeps SciPy's ten pairs, or more while they stay in cache and so cost next to nothing.
_FEWEST_PAIRS, _MOST_PAIRS = 10, 40
_CACHED_PAIR_ENTRIES = 100_000


def default_pairs(n: int) -> int:
    """The pairs that L-BFGS keeps."""
    return min(max(_CACHED_PAIR_ENTRIES // n, _FEWEST_PAIRS), _MOST_PAIRS)


def default_memory(n: int, shares: int = 1) -> int:
    """The pairs of float32 rows in a basis whose columns are split among `shares` processes."""
    row_bytes = 4 * n / shares
    rows = min(max(_USUAL_BYTES / row_bytes, _FEWEST_ROWS), _MOST_ROWS)
    return max(int(min(rows, BASIS_CEILING / row_bytes - SPARE_ROWS)) // 2, 2)


def require_memory(size: int, what: str) -> None:
    if size > _ALWAYS_FITS and not _fits(size):
        raise MemoryError(
            f"{what} needs {size / 1e9:,.1f} GB for its matrix, which is more than this process "
            "can have. Use method='l-ssbroyden' or 'l-bfgs', which keep a few vectors instead."
        )


def _fits(size: int) -> bool:
    import psutil

    caps = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists()]
    if size > min([psutil.virtual_memory().available, *map(int, filter(str.isdigit, caps))]):
        return False
    try:
        np.empty(size, dtype=np.uint8)  # Touches no page, but meets a `ulimit -v`.
    except MemoryError:
        return False
    return True
