"""Running qnopt's kernels on torch's own threads.

After each operation torch's OpenMP threads spin for some milliseconds. A second pool would have
to fight them for the cores, so the kernels join theirs, through GNU OpenMP's public entry point.
"""

import ctypes
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from qnopt.interrupts import uninterrupted
from qnopt.linalg.threads import borrowed_pool

_parallel = getattr(ctypes.CDLL(None), "GOMP_parallel", None) if sys.platform == "linux" else None
_Body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def torch_threads() -> AbstractContextManager[None]:
    return borrowed_pool(_run_parts) if _parallel and torch.get_num_threads() > 1 else nullcontext()


def _run_parts(work: Callable[[int], Any], parts: int) -> list[Any]:
    assert _parallel
    results: list[Any] = [None] * parts
    errors: list[Exception] = []
    waiting = iter(range(parts))

    def body(_: object) -> None:
        try:
            for part in waiting:
                results[part] = work(part)
        except Exception as error:  # It cannot pass through C.
            errors.append(error)

    with uninterrupted():
        _parallel(_Body(body), None, torch.get_num_threads(), 0)
    if errors:
        raise errors[0]
    return results
