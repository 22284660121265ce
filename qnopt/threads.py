"""Threads for kernels that release the GIL.

Numba's own pools spin when idle, and each is unsafe either after a fork or when two Python threads
use it at once. An executor's threads sleep, start only when needed and are safe in both cases.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numba

T = TypeVar("T")


def thread_count() -> int:
    """The cores that this process may use, or NUMBA_NUM_THREADS where that is set."""
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def run_parts(work: Callable[[int], T], parts: int) -> list[T]:
    """Return `[work(0), ..., work(parts - 1)]`, computed side by side."""
    others = [_executor(os.getpid()).submit(work, part) for part in range(1, parts)]
    try:
        first = work(0)
    finally:  # No part may still be writing when an exception reaches the caller.
        rest = [future.result() for future in others]
    return [first, *rest]


@cache
def _executor(process: int) -> ThreadPoolExecutor:
    """One executor for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(max(1, thread_count() - 1), thread_name_prefix="qnopt")
