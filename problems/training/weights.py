"""A network's parameters in a file, with the settings that give them their meaning."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from problems import catalog
from problems.arrays import Array
from problems.problem import Problem
from problems.statement.equation import Equation
from qnopt.files import load_arrays, save_arrays

WEIGHTS, VERSION = "qnopt weights file", 1

PathLike = str | os.PathLike[str]


def save_weights(path: PathLike, problem: Problem, x: Array) -> None:
    about: dict[str, Any] = {"settings": problem.settings, "bounds": problem.equation.bounds}
    about["drift"] = problem.network.drift
    header = {"format": WEIGHTS, "version": VERSION, "about": json.dumps(about)}
    save_arrays(Path(path).expanduser(), header | {"x": np.asarray(x, float)})


def load_weights(
    path: PathLike, equation: PathLike | Equation | None = None
) -> tuple[Problem, Array]:
    """The problem and the parameters in a weights file.

    An equation that is not shipped must be given, because a data file never chooses code to run.
    """
    arrays = load_arrays(Path(path).expanduser(), WEIGHTS, VERSION)
    about, x = json.loads(str(arrays["about"])), arrays["x"]
    source = about["settings"].pop("equation")
    if equation is None and source not in catalog.NAMES:
        raise ValueError(f"{path} is for the equation {source!r}: pass it as the second argument")
    problem = catalog.get(equation or source, **about["settings"])
    if x.shape != problem.x0.shape or not np.array_equal(about["bounds"], problem.equation.bounds):
        raise ValueError(f"{path} is for other fields or another domain than {problem.name}'s")
    if not np.allclose(*(np.sum(d) for d in (about.get("drift", ()), problem.network.drift))):
        raise ValueError(f"{path} is for an equation that moves at another speed than this one")
    return problem, x
