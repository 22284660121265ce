"""The `qnopt` command, the benchmark suite and the speed measurements."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bench.suite.measuring.cases import Problem
    from bench.suite.runner import benchmark

__all__ = ["Problem", "benchmark"]

_HOMES = {"Problem": "bench.suite.measuring.cases", "benchmark": "bench.suite.runner"}


def __getattr__(name: str) -> Any:
    """The suite is imported on first use, so that the other commands start quickly."""
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'bench' has no attribute {name!r}")
