"""The decorator for every Numba kernel."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(**options: Any) -> Callable[[Callable], Any]:
    """`numba.njit(**options)`, releasing the GIL, and cached on disk where that is possible."""

    def decorate(function: Callable) -> Any:
        try:
            return numba.njit(nogil=True, cache=True, **options)(function)
        except RuntimeError:  # Numba can write neither beside the source nor in a home folder.
            return numba.njit(nogil=True, **options)(function)

    return decorate
