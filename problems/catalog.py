"""Find an equation by its name or its file, and make a problem of it."""

import importlib
import os
from pathlib import Path
from typing import Any

from problems import settings as settings_module
from problems.problem import Problem
from problems.statement.equation import Equation
from problems.user_files import run_file

NAMES = (
    "nls",
    "cbs",
    "kp",
    "burgers",
    "allen-cahn",
    "breather",
    "kdv",
    "wave",
    "helmholtz",
    "kovasznay",
)


def get(equation: str | os.PathLike[str] | Equation, **settings: Any) -> Problem:
    """The problem for a shipped equation's name, a Python file that defines one, or an `Equation`.

    The settings are those of `Settings`. Any left out or None come from the equation's defaults.
    """
    if isinstance(equation, Equation):
        # Settings cannot rebuild an object, and must not pass it off as a shipped equation.
        found, source = equation, f"<{equation.name}>"
    else:
        found = load(equation)
        source = found.name if _is_shipped(equation) else str(Path(equation).expanduser().resolve())
    given = {name: value for name, value in settings.items() if value is not None}
    chosen = {**found.defaults, **given}
    problem = Problem(found, settings_module.read(chosen), source)
    problem.defaulted = frozenset(problem.settings.keys() - chosen.keys())
    return problem


def load(source: str | os.PathLike[str]) -> Equation:
    """A shipped equation, or the one that a Python file defines. The file is run as a module."""
    if _is_shipped(source):
        module = str(source).lower().replace("-", "_")
        return importlib.import_module(f"problems.equations.{module}").equation
    path = Path(source).expanduser().resolve()
    if path.suffix.lower() != ".py":
        raise ValueError(f"{str(source)!r} is not a .py file, nor one of {', '.join(NAMES)}")
    defined = run_file(source)
    found = {value for value in defined.values() if isinstance(value, Equation)}
    if isinstance(defined.get("equation"), Equation):
        found = {defined["equation"]}
    if len(found) != 1:
        raise ValueError(
            f"{source} defines {len(found)} equations; it needs `equation = problems.Equation(...)`"
        )
    [equation] = found
    if equation.name == Equation.name:
        equation.name = path.stem
    return equation


def _is_shipped(source: str | os.PathLike[str]) -> bool:
    return str(source).lower().replace("_", "-") in NAMES
