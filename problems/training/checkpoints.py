"""The file in which a training run is saved, and the checks that it is the caller's run."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from problems.arrays import Array
from problems.problem import Problem
from problems.training import recipe as recipes
from problems.training import version_1
from problems.training.recipe import Recipe
from problems.training.state import TrainingState, columns
from qnopt.driver.loop import Record
from qnopt.files import Archive, load_arrays, save_arrays

FORMAT, VERSION = "qnopt training checkpoint", 2
_MAY_CHANGE = ("equation", "iterations", "evaluations", "tolerance")  # They alter no step.


class AnotherRun(ValueError):
    """A checkpoint belongs to another problem or recipe."""


def save(path: Path, recipe: Recipe, state: TrainingState, records: list[Record]) -> None:
    problem = state.round.problem
    about = {
        "settings": problem.settings | recipe.plain(),
        "first_version": recipe.first_version,
        "terms": [term.name for term in problem.terms],
        "losses": _losses(state),
        "columns": columns(problem),
    }
    header = {"format": FORMAT, "version": VERSION, "about": json.dumps(about)}
    save_arrays(path, {**header, "history": np.array(records, float), **state.arrays()})


def load(
    path: Path, problem: Problem, given: Mapping[str, Any]
) -> tuple[Recipe, TrainingState, list[Record]]:
    """A run that began under other defaults keeps them, and then `problem` takes them on too."""
    arrays = load_arrays(path, FORMAT, VERSION)
    about = Archive(json.loads(str(arrays["about"])), f"The {FORMAT} {path}")
    is_version_1 = arrays["version"] == 1

    def refuse(difference: str) -> AnotherRun:
        return AnotherRun(f"{path} belongs to another run: {difference}. It is unchanged")

    saved, own, recipe = about["settings"], problem, recipes.read(problem, given)
    if is_version_1 or about["first_version"] == 1:
        saved = version_1.NEW_SETTINGS | saved
        own, recipe = version_1.problem_of(problem), version_1.recipe_of(problem, given)
    if differences := _differences(saved, own.settings | recipe.plain()):
        raise refuse(f"it has {differences}")
    x: Array = arrays["x" if is_version_1 else "best"]
    inside: Array = arrays["interior" if is_version_1 else "training.points.residual"]
    if x.shape != own.x0.shape or inside.shape[1] != len(own.equation.bounds):
        raise refuse("its equation has other coordinates, fields or unknowns")
    if is_version_1:
        state = version_1.state_of(arrays, about, own)
    elif about["terms"] == [term.name for term in own.terms]:
        state = TrainingState.from_arrays(arrays, own)
    else:
        raise refuse("its equation has other conditions")

    if state.nit > recipe.adam + recipe.iterations:
        raise refuse(f"it has already made {state.nit - recipe.adam:,} iterations")
    is_same_budget = saved["evaluations"] == recipe.evaluations
    if not is_same_budget and state.evaluations > (recipe.evaluations or math.inf):
        raise refuse(f"it has already made {state.evaluations:,} evaluations")
    # The losses notice any edit to the equation that matters, wherever its code and data live.
    then, now = np.sqrt(about["losses"]), np.sqrt(_losses(state))
    if not np.allclose(now, then, rtol=1e-9, atol=1e-12 * then[0], equal_nan=True):
        raise refuse("its equation, conditions or points give another loss")

    vars(problem).update(vars(own))  # The caller will predict with it from this run's parameters.
    # Early rows lack the errors if the exact solution was added before a resume.
    history = dict(zip(about["columns"], arrays["history"].T, strict=True))
    blank = np.full(len(arrays["history"]), math.nan)
    table = np.column_stack([history.get(name, blank) for name in columns(problem)])
    return recipe, state, list(map(tuple, table.tolist()))


def _differences(saved: Mapping[str, Any], wanted: Mapping[str, Any]) -> str:
    return "; ".join(
        f"{name} = {saved.get(name)}, not {value}"
        for name, value in wanted.items()
        if name not in _MAY_CHANGE and saved.get(name) != value
    )


def _losses(state: TrainingState) -> list[float]:
    """At the first and the latest parameters. The latter is on the latest points."""
    problem = state.round.problem
    first = problem.value_and_grad(state.units.parameters(problem.x0))[0]
    return [first, state.round.training.loss(problem).value_and_grad(state.x)[0]]
