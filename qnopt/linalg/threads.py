"""Threads for kernels that release the GIL.

Numba's pools spin when idle, and each is unsafe either after a fork or when two Python threads use
it at once. An executor refuses work once the main script has ended. So the workers are plain daemon
threads, which start when first needed and sleep when idle.
"""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, TypeVar

from threadpoolctl import LibController, ThreadpoolController

T = TypeVar("T")


def thread_count() -> int:
    """The lowest limit now set on the process, BLAS, OpenMP, Numba or torch.

    This takes a few microseconds, so ask only about work that is long enough to share.
    """
    limits = [_process_limit(os.getpid())]
    # A user's limit reaches all libraries of one kind. One that is lower was set apart.
    limits += [max(pool.num_threads or 1 for pool in pools) for pools in _native_pools()]
    if numba := sys.modules.get("numba"):
        limits.append(_numba_limit(numba))
    if torch_limit := getattr(sys.modules.get("torch"), "get_num_threads", None):
        limits.append(torch_limit())
    return min(limits)


def run_parts(work: Callable[[int], T], parts: int) -> list[T]:
    """Return `[work(0), ..., work(parts - 1)]`, computed side by side.

    The caller runs any part that no worker has started, so busy workers delay nothing.
    """
    if parts == 1:
        return [work(0)]
    tasks = [_Task(partial(work, part)) for part in range(1, parts)]
    try:
        _pool(os.getpid()).submit(tasks)
        return [work(0), *(task.result() for task in tasks)]
    finally:  # No part may still be writing when an exception reaches the caller.
        for task in tasks:
            task.cancel()


class _Task:
    """A call that is made once, by the first thread to reach it."""

    def __init__(self, call: Callable[[], Any]) -> None:
        self._call: Callable[[], Any] | None = call
        self._running = threading.Lock()
        self._value: Any = None
        self._error: BaseException | None = None

    def run(self) -> None:
        with self._running:
            call, self._call = self._call, None
            try:
                if call:
                    self._value = call()
            except BaseException as error:
                self._error = error

    def result(self) -> Any:
        self.run()
        if self._error:
            raise self._error
        return self._value

    def cancel(self) -> None:
        """Wait for the call if it has started, and drop it otherwise."""
        with self._running:
            self._call = self._value = None


class _Pool:
    def __init__(self) -> None:
        self._tasks: SimpleQueue[_Task] = SimpleQueue()
        self._workers = 0
        self._growing = threading.Lock()

    def submit(self, tasks: list[_Task]) -> None:
        # Where the system refuses another thread, the caller does that thread's share.
        with self._growing, suppress(RuntimeError):
            while self._workers < len(tasks):
                threading.Thread(target=self._serve, name="qnopt", daemon=True).start()
                self._workers += 1
        for task in tasks[: self._workers]:
            self._tasks.put(task)

    def _serve(self) -> None:
        while True:
            self._tasks.get().run()


@cache
def _pool(process: int) -> _Pool:
    """One pool for each process, because threads do not survive a fork."""
    return _Pool()


@cache
def _process_limit(process: int) -> int:
    """The cores allowed by the CPU affinity, a container's quota and OMP_NUM_THREADS."""
    try:
        from joblib import cpu_count
    except RuntimeError:  # joblib cannot be imported once the main script has ended.
        from os import cpu_count
    cores = cpu_count() or 1
    outer_level = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(outer_level) or cores) if outer_level.isdecimal() else cores


@cache
def _native_pools() -> list[list[LibController]]:
    """The BLAS libraries and the OpenMP ones, whose limits `threadpool_limits` sets."""
    libraries = ThreadpoolController().lib_controllers
    threaded = [lib for lib in libraries if getattr(lib, "threading_layer", "") != "disabled"]
    kinds = [[lib for lib in threaded if lib.user_api == kind] for kind in ("blas", "openmp")]
    return [pools for pools in kinds if pools]


def _numba_limit(numba: Any) -> int:
    try:
        numba.threading_layer()
    except ValueError:  # Its pool has not started, and `get_num_threads` would start it.
        return numba.config.NUMBA_NUM_THREADS
    return numba.get_num_threads()
