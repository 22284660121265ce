"""Noticing cheaply, at every iteration, that progress may have sunk below rounding.

Nothing here ends a run: it only calls the audit.
"""

from math import inf, sqrt

import numpy as np

from qnopt.linalg.vectors import dot
from qnopt.linesearch.line import Line
from qnopt.objective.counted import Objective
from qnopt.quasi_newton.state import State

PATIENCE = 8  # Iterations that lower neither the loss nor the gain that H predicts.


def assumed_noise(f: float, precision: float) -> float:
    """The rounding error of a typical sum: hundreds of units in the last place of a float64."""
    return precision**0.83 * abs(f) + 1e-285  # Near underflow, products lose their digits.


def at_floor(
    state: State, line: Line, objective: Objective, size_squared: float, has_gtol: bool
) -> bool:
    """Whether the gain that H predicts is lost in the rounding of f or of x, of size ‖x‖."""
    point, gain, precision = state.point, -line.start.slope, objective.precision
    if not 1e-290 < gain < inf or state.idle >= 8 * PATIENCE:
        return True
    if state.fresh:
        return False
    if objective.approximate and (
        gain <= max(state.noise, precision * abs(point.f))
        or state.idle >= PATIENCE
        or objective.outruns_gradient(point, line.direction, gain)
    ):
        return True
    # A large constant in f hides the gain early, but an exact gradient still leads the way.
    step_squared = dot(line.direction, line.direction)
    if state.idle >= PATIENCE and step_squared < sqrt(precision) * size_squared:
        return True
    if step_squared > precision * size_squared:
        return False
    if gain <= precision * abs(point.f) and not has_gtol:
        return True
    if gain <= 8 * precision * dot(np.abs(state.gradient), np.abs(point.x)):
        return True
    # A minimum at zero never meets the rounding of x, so the start sets a floor.
    return bool(np.all(np.abs(line.direction) <= 1e-20 * np.abs(state.origin).max()))
