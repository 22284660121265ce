"""The `qnopt` command, the benchmark suite and the speed measurements."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bench.suite.measuring.problem import Problem
    from bench.suite.records import read_record
    from bench.suite.runner import benchmark

__all__ = ["Problem", "benchmark", "read_record"]

_MODULES = {
    "Problem": "bench.suite.measuring.problem",
    "benchmark": "bench.suite.runner",
    "read_record": "bench.suite.records",
}


def __getattr__(name: str) -> Any:
    """The suite is imported on first use, so that the other commands start quickly."""
    if name in _MODULES:
        return getattr(importlib.import_module(_MODULES[name]), name)
    raise AttributeError(f"module 'bench' has no attribute {name!r}")
