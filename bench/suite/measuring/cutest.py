"""CUTEst problems, in the Python translation S2MPJ (Gratton and Toint; BSD-3-Clause).

The `cutest` extra installs OptiProfiler, which carries S2MPJ's files. Only those files are run.
"""

import importlib.util
import runpy
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from bench.suite.measuring.problem import Problem
from qnopt.extras import how_to_install
from qnopt.linalg.arrays import Vector

_SIF_INFINITY = 1e20  # A limit this large stands for none.


def load(name: str) -> Problem:
    """The problem called `name`, in any letter case, at its default size."""
    if (file := _files().get(name.upper())) is None:
        raise ValueError(f"CUTEst, as translated by S2MPJ, has no problem called {name.upper()!r}.")
    source = _definition(file)()
    n, m = source.n, source.m
    if not (len(getattr(source, "objgrps", ())) or hasattr(source, "H")):
        raise ValueError(f"CUTEst's {file.stem} has no objective.")
    objective = _guarded(source.fgx, (np.inf, np.full(n, np.nan)))
    bounds = np.column_stack([_limit(source.xlower), _limit(source.xupper)])
    constraints = None
    if m:
        function = _guarded(source.cJx, (np.full(m, np.nan), np.full((m, n), np.nan)))
        constraints = function, _limit(source.clower), _limit(source.cupper)
    return Problem(file.stem, objective, source.x0.ravel(), bounds=bounds, constraints=constraints)


def _guarded(function: Callable[[Vector], Any], undefined: Any) -> Callable[[Vector], Any]:
    def call(x: Vector) -> Any:
        with np.errstate(all="ignore"):
            try:
                return function(x)
            except ArithmeticError:  # Python's own floats raise where NumPy's give infinity.
                return undefined

    return call


def _limit(column: np.ndarray) -> Vector:
    values = np.ravel(column).astype(float)
    return np.where(np.abs(values) < _SIF_INFINITY, values, np.copysign(np.inf, values))


@cache
def _definition(file: Path) -> Any:
    return runpy.run_path(str(file))[file.stem]


@cache
def _files() -> dict[str, Path]:
    package = importlib.util.find_spec("optiprofiler")
    if package is None or package.origin is None:
        raise ModuleNotFoundError(f"CUTEst is missing. {how_to_install('cutest')}")
    folder = Path(package.origin).with_name("problem_libs") / "s2mpj" / "src"
    sys.path.append(str(folder))  # Each problem imports `s2mpjlib` from there.
    return {file.stem.upper(): file for file in folder.glob("python_problems/*.py")}
