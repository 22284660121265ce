"""Runs that qnopt 0.1.0 began: their defaults, and their checkpoints as today's state."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from problems.network.units import no_units
from problems.problem import Problem
from problems.training import balance, drawing
from problems.training import recipe as recipes
from problems.training.recipe import Recipe
from problems.training.rounds import Round
from problems.training.state import TrainingState
from qnopt.adam import AdamState
from qnopt.files import Archive
from qnopt.linalg.vectors import norm
from qnopt.objective.point import Point
from qnopt.quasi_newton.state import State

NEW_SETTINGS = {"balance": False, "march": False}
_LARGEST_DENSE = 32_767  # Parameters.
_ITERATIONS = {"nls": 18_000, "cbs": 6000, "kp": 6000, "burgers": 20_000}
_FACES_STREAM = 2


def problem_of(problem: Problem) -> Problem:
    """The problem that the same call gave then."""
    if "conditions" not in problem.defaulted:
        return problem
    return problem.with_conditions("trial" if _is_burgers(problem) else "penalty")


def recipe_of(problem: Problem, given: Mapping[str, Any]) -> Recipe:
    source, training = problem.settings["equation"], problem.equation.training
    defaults = {
        "method": "ssbroyden-cubic" if len(problem.x0) <= _LARGEST_DENSE else "l-bfgs",
        "iterations": 10_000,
        "redraw": 500 if _is_burgers(problem) else 200,
        "memory": 50,
    }
    budget = {"iterations": _ITERATIONS.get(source)}
    recipe = recipes.read(problem, NEW_SETTINGS, defaults, training, budget, given)
    return replace(recipe, first_version=1)


def state_of(arrays: Archive, about: Archive, problem: Problem) -> TrainingState:
    position, x, adam_steps = about["position"], arrays["x"], int(arrays["adam.steps"])
    current = problem
    if number := position["round"]:
        rng = np.random.default_rng([problem.settings["seed"], _FACES_STREAM, number])
        current = problem.redrawn(rng, arrays["interior"])
    sample, began = drawing.evenly_weighted(current.points), position["round_began"]
    weights, fresh = balance.plain(problem), position["fresh_residual"]

    optimizer: Any
    if "state_version" in arrays:
        optimizer, earlier_steps = State.from_arrays(arrays), adam_steps
    else:
        value, gradient = current.value_and_grad(x)
        means = (np.zeros_like(x) + arrays[name] for name in ("adam.mean", "adam.mean_square"))
        mean, mean_square = means
        point = Point(x, value, gradient, norm(gradient))
        optimizer, earlier_steps = AdamState(point, mean, mean_square, adam_steps), 0
    return TrainingState(
        optimizer,
        no_units(problem.x0),
        Round(problem, number, began, 1.0, weights, sample, sample, fresh),
        best=x,
        earlier_steps=earlier_steps,
        evaluations=about["evaluations"],
        stops=position["stops"],
        halt=position["halt"],
    )


def _is_burgers(problem: Problem) -> bool:
    return problem.settings["equation"] == "burgers"
