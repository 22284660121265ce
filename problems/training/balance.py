"""Weights that free the misfits of their units, so that no term drowns the others."""

import numpy as np

from problems import sampling, scales
from problems.arrays import Array
from problems.problem import Problem
from problems.training import marching
from problems.training.drawing import Weights

POINTS = 2000
LEAST_SHARE = 0.01  # A derivative counts as at least this share of its first guess.
MOST_CHANGE = 2  # In a weight from one round to the next, so that the curvature stays of use.


def weights(problem: Problem, x: Array, horizon: float = 1, is_trained: bool = True) -> Weights:
    """Divide each misfit r by the size of the terms that cancel in it, Σ (∂r/∂d)² ⟨d²⟩.

    The sum is over the fields and derivatives d that it uses. ⟨d²⟩ is a mean square up to the
    horizon, which for a field is taken about its mean. An untrained network has only guesses.
    """
    equation, model = problem.equation, problem.model
    rng = np.random.default_rng(0)
    inside = sampling.latin_hypercube(marching.box(problem, horizon), POINTS, rng)
    derivatives = {
        name: found
        for term in problem.terms
        for name in term.needs
        if (found := equation.names.derivative(name))
    }
    with np.errstate(all="ignore"):
        values = model.values(x, inside, (*derivatives, *equation.unknowns))
    sizes = {}
    for name, (field, order) in derivatives.items():
        guess = scales.measure(equation).spreads[field] * scales.steepness(equation, order)
        measured = scales.mean_square(values[name] - (0 if any(order) else values[name].mean()))
        sizes[name] = measured + (LEAST_SHARE * guess) ** 2 if is_trained else guess**2

    found_weights = {}
    for term in problem.terms:
        is_residual = term.kind == "interior"
        here = values if is_residual else model.values(x, problem.points[term.name], term.needs)
        slopes = scales.sensitivities(equation, term, here)
        size = sum(
            scales.mean_square(slopes[name]) * sizes[name] for name in sizes if name in slopes
        )
        found_weights[term.name] = 1 / np.where(size, size, 1)
    return found_weights


def moved_towards(old: Weights, new: Weights) -> Weights:
    return {name: np.clip(new[name], w / MOST_CHANGE, w * MOST_CHANGE) for name, w in old.items()}


def plain(problem: Problem) -> Weights:
    """The loss as the problem states it."""
    return {term.name: np.ones(1) for term in problem.terms}
