"""Threads for kernels that release the GIL.

Numba's own pools spin when idle, and each is unsafe either after a fork or when two Python threads
use it at once. An executor's threads sleep, start only when needed and are safe in both cases.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import numba

T = TypeVar("T")
_borrowed: ContextVar[Callable | None] = ContextVar("borrowed", default=None)


def thread_count() -> int:
    """The cores that this process may use, or NUMBA_NUM_THREADS where that is set."""
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def run_parts(work: Callable[[int], T], parts: int) -> list[T]:
    """Return `[work(0), ..., work(parts - 1)]`, computed side by side."""
    if parts > 1 and (pool := _borrowed.get()):
        return pool(work, parts)
    others = [_executor(os.getpid()).submit(work, part) for part in range(1, parts)]
    try:
        first = work(0)
    finally:  # No part may still be writing when an exception reaches the caller.
        rest = [future.result() for future in others]
    return [first, *rest]


@contextmanager
def borrowed_pool(pool: Callable) -> Iterator[None]:
    """Let `pool(work, parts)` stand in for `run_parts`, where another library's threads spin."""
    token = _borrowed.set(pool)
    try:
        yield
    finally:
        _borrowed.reset(token)


@cache
def _executor(process: int) -> ThreadPoolExecutor:
    """One executor for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(max(1, thread_count() - 1), thread_name_prefix="qnopt")
