"""Checkpoints and weights: NumPy archives with a format version, written atomically."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from problems import catalog
from problems.arrays import Array
from problems.problem import Problem
from problems.statement.equation import Equation
from problems.training import drawing
from problems.training.recipe import Recipe
from problems.training.trainer import Position, Trainer
from qnopt.adam import Adam
from qnopt.files import load_arrays, save_arrays
from qnopt.quasi_newton.state import State

CHECKPOINT, WEIGHTS, VERSION = "qnopt training checkpoint", "qnopt weights file", 1
_MAY_CHANGE = ("equation", "iterations", "evaluations", "tolerance")  # They alter no step.

Row = dict[str, float]
PathLike = str | os.PathLike[str]


class AnotherRun(ValueError):
    """A checkpoint belongs to another problem or recipe."""


def save_weights(path: PathLike, problem: Problem, x: Array) -> None:
    """Write parameters, with the settings that give them their meaning."""
    about = {"settings": problem.settings, "bounds": problem.equation.bounds}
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
    return problem, x


def save_checkpoint(path: Path, trainer: Trainer, rows: list[Row]) -> None:
    history = as_columns(rows)
    about = {
        "settings": _settings(trainer.problem, trainer.recipe),
        "losses": _losses(trainer.problem, trainer.current, trainer.x),
        "position": asdict(trainer.position),
        "steps": trainer.steps,
        "evaluations": trainer.objective.budget.nfev,
        "columns": list(history),
    }
    arrays = {
        "format": CHECKPOINT,
        "version": VERSION,
        "about": json.dumps(about),
        "history": np.column_stack(list(history.values())),
        "interior": trainer.current.points["residual"],
        "x": trainer.x,
        **{f"adam.{name}": value for name, value in vars(trainer.adam).items()},
    }
    save_arrays(path, arrays | (trainer.state.arrays() if trainer.state else {}))


def load_checkpoint(path: Path, trainer: Trainer) -> list[Row]:
    """Move a new trainer to where the saved one stood, and return the history so far."""
    arrays = load_arrays(path, CHECKPOINT, VERSION)
    about, problem, recipe = json.loads(str(arrays["about"])), trainer.problem, trainer.recipe

    def refuse(difference: str) -> AnotherRun:
        return AnotherRun(f"{path} belongs to another run: {difference}. It is unchanged")

    if differences := _differences(about["settings"], _settings(problem, recipe)):
        raise refuse(f"it has {differences}")
    if about["steps"] > recipe.adam + recipe.iterations:
        raise refuse(f"it has already made {about['steps'] - recipe.adam:,} iterations")
    is_same_budget = about["settings"]["evaluations"] == recipe.evaluations
    if not is_same_budget and about["evaluations"] > (recipe.evaluations or math.inf):
        raise refuse(f"it has already made {about['evaluations']:,} evaluations")
    x, position, inside = arrays["x"], Position(**about["position"]), arrays["interior"]
    if x.shape != problem.x0.shape or inside.shape[1] != len(problem.equation.bounds):
        raise refuse("its equation has other coordinates, fields or unknowns")
    current = drawing.for_round(problem, position.round, inside)
    # The losses notice any edit to the equation that matters, wherever its code and data live.
    saved, now = np.sqrt(about["losses"]), np.sqrt(_losses(problem, current, x))
    if not np.allclose(now, saved, rtol=1e-9, atol=1e-12 * saved[0], equal_nan=True):
        raise refuse("its equation, conditions or points give another loss")

    trainer.x, trainer.position, trainer.current = x, position, current
    moments = arrays["adam.mean"], arrays["adam.mean_square"]
    trainer.adam = Adam(recipe.adam_rate, *moments, int(arrays["adam.steps"]))
    trainer.objective.budget.nfev = trainer.objective.budget.njev = about["evaluations"]
    if "state_version" in arrays:
        trainer.take_up(State.from_arrays(arrays))
    return [dict(zip(about["columns"], row, strict=True)) for row in arrays["history"].tolist()]


def as_columns(rows: list[Row]) -> dict[str, Array]:
    """Early rows lack the errors if the exact solution was added before a resume."""
    return {name: np.array([row.get(name, math.nan) for row in rows], float) for name in rows[-1]}


def _settings(problem: Problem, recipe: Recipe) -> dict[str, Any]:
    return problem.settings | recipe.plain()


def _differences(saved: Mapping[str, Any], wanted: Mapping[str, Any]) -> str:
    return "; ".join(
        f"{name} = {saved.get(name)}, not {value}"
        for name, value in wanted.items()
        if name not in _MAY_CHANGE and saved.get(name) != value
    )


def _losses(problem: Problem, current: Problem, x: Array) -> list[float]:
    return [problem.value_and_grad(problem.x0)[0], current.value_and_grad(x)[0]]
