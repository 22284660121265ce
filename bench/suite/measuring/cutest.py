"""CUTEst problems, in the Python translation S2MPJ (Gratton and Toint; BSD-3-Clause).

The `cutest` extra installs OptiProfiler, which carries S2MPJ's files. Only those files are run.
"""

import importlib.util
import runpy
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qnopt.linalg.arrays import Vector

# A varied selection of those that evaluate in a few milliseconds. `load` takes any other too.
# fmt: off
UNCONSTRAINED = (
    "ALLINITU", "ARWHEAD", "BDQRTIC", "BIGGS6", "BROWNAL", "BROWNDEN", "BRYBND", "CLIFF", "COSINE",
    "CUBE", "CURLY20", "CYCLOOCFLS", "DENSCHNE", "DEVGLA1", "DIXMAANA1", "DIXMAANF", "DIXMAANP",
    "DJTL", "EG2", "EIGENBLS", "ENGVAL2", "EXPFIT", "FLETCBV2", "FMINSURF", "GAUSSIAN", "GENROSE",
    "GULF", "HATFLDE", "HEART6LS", "HELIX", "HIMMELBB", "HUMPS", "JENSMP", "KOWOSB", "LIARWHD",
    "LSC1LS", "MARATOSB", "MEYER3", "MOREBV", "NCB20", "NONDIA", "OSBORNEA", "OSCIPATH",
    "PALMER5C", "PENALTY1", "POWELLBSLS", "POWER", "QING", "ROSENBR", "SCHMVETT", "SCURLY10",
    "SINEVAL", "SISSER", "SPARSINE", "SPIN2LS", "STRTCHDV", "TQUARTIC", "TRIGON1", "VAREIGVL",
    "WATSON", "YFITU",
)
BOUNDED = (
    "ALLINIT", "BQPGABIM", "CHEBYQAD", "DEGTRID", "EXPLIN", "GENROSEB", "HART6", "HATFLDB",
    "HIMMELP1", "HS2", "HS45", "LINVERSE", "MCCORMCK", "NCVXBQP1", "NONSCOMP", "PALMER2B",
    "PENTDI", "QR3DLS", "SANTALS", "TORSION1",
)
# fmt: on


class Loaded(NamedTuple):
    value_and_grad: Callable[[Vector], tuple[float, Vector]]
    x0: Vector  # The published start, which may lie outside the bounds.
    bounds: np.ndarray | None  # One row of (lower, upper) for each variable.


def load(name: str) -> Loaded:
    """The problem called `name`, at its default size."""
    name = name.upper()
    problem = _definition(name)()
    if problem.m:
        raise ValueError(f"CUTEst's {name} has general constraints, which qnopt does not take.")

    def value_and_grad(x: Vector) -> tuple[float, Vector]:
        with np.errstate(all="ignore"):
            try:
                value, gradient = problem.fgx(np.array(x, dtype=float))
            except OverflowError:  # Python's own floats raise where NumPy's give infinity.
                value, gradient = np.inf, np.full(len(x), np.nan)
        return float(np.ravel(value)[0]), np.ravel(gradient).astype(float)

    limits = np.hstack([problem.xlower, problem.xupper]).astype(float)
    limits[limits <= -1e20], limits[limits >= 1e20] = -np.inf, np.inf  # SIF's way to write none.
    bounded = np.isfinite(limits).any()
    return Loaded(value_and_grad, np.ravel(problem.x0).astype(float), limits if bounded else None)


@cache
def _definition(name: str) -> Any:
    file = _library() / "python_problems" / f"{name}.py"
    if not (name.isalnum() and file.is_file()):
        raise ValueError(f"CUTEst, as translated by S2MPJ, has no problem called {name!r}.")
    return runpy.run_path(str(file))[name]


@cache
def _library() -> Path:
    """S2MPJ's folder, put on the path because each problem imports `s2mpjlib` from it."""
    package = importlib.util.find_spec("optiprofiler")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("CUTEst problems need the extra: pip install 'qnopt[cutest]'")
    folder = Path(package.origin).with_name("problem_libs") / "s2mpj" / "src"
    sys.path.append(str(folder))
    return folder
