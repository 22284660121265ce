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
    about["inputs"] = _inputs(problem)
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
        raise ValueError(
            f"{path} is for other fields, other conditions or another domain than {problem.name}'s"
        )
    saved, own = about.get("inputs", _inputs(problem)), _inputs(problem)
    if len(saved) != len(own) or not np.allclose(saved, own, rtol=0, atol=1e-6):
        raise ValueError(f"{path} is for other speeds or diffusivities than {problem.name}'s")
    return problem, x


def _inputs(problem: Problem) -> list[float]:
    """The network's inputs at a few points. Some follow the equation's coefficients."""
    shares = np.linspace(0.01, 0.99, 5)
    columns = [low + (high - low) * shares for low, high in problem.equation.bounds]
    return np.ravel(problem.network.features(columns)).tolist()
