"""The horizon: the share of the time span that is trained on, which grows as the start is solved.

On the whole span at once, a network can meet the equation at late times with a solution that does
not follow from the initial values, and hide the mismatch in a thin layer.
"""

from collections.abc import Mapping

import numpy as np

from problems.arrays import Array
from problems.problem import Problem
from problems.sampling import Bounds
from problems.statement.conditions import TIME, Face
from problems.training.drawing import Sample

FIRST_HORIZON = 0.1
MOST_GROWTH = 2  # In one round.
SOLVED_SO_FAR = 1e-3  # The balanced loss up to which the horizon may move.
MOST_STEPS = 4000  # By then it has reached the end, even if that loss is out of reach.


def applies(problem: Problem) -> bool:
    """To initial value problems. Measurements and final values speak of later times too."""
    terms = problem.equation.terms
    has_start = any(term.kind == "initial" for term in terms)
    if not (has_start and all(map(problem.is_pointwise, problem.terms))):
        return False
    end = Face(problem.equation.coordinates.index(TIME), 1)
    return not any(term.kind == "data" or end in term.faces for term in terms)


def is_due(horizon: float, loss: float, step: int) -> bool:
    return horizon < 1 and (loss < SOLVED_SO_FAR or horizon < step / MOST_STEPS)


def box(problem: Problem, horizon: float) -> Bounds:
    equation = problem.equation
    return [
        (low, low + horizon * (high - low)) if name == TIME and horizon < 1 else (low, high)
        for name, (low, high) in zip(equation.coordinates, equation.bounds, strict=True)
    ]


def advanced(
    problem: Problem, horizon: float, step: int, pool: Sample, squares: Mapping[str, Array]
) -> float:
    """As far as the network's mean loss stays small, on points that reach past the horizon."""
    axis = problem.equation.coordinates.index(TIME)
    start, end = problem.equation.bounds[axis]
    ahead = np.linspace(horizon, min(1, MOST_GROWTH * horizon), 65)
    loss = np.zeros(len(ahead))
    for name, points in pool.points.items():
        order = np.argsort(points[:, axis])
        counts = np.searchsorted(points[order, axis], start + ahead * (end - start), side="right")
        volumes = pool.importance[name][order]
        sums = np.cumsum(
            np.pad([volumes * squares[name][order], volumes], [(0, 0), (1, 0)]), axis=1
        )
        loss += sums[0, counts] / np.maximum(sums[1, counts], np.finfo(float).tiny)
    reached = ahead[np.logical_and.accumulate(loss <= SOLVED_SO_FAR)].max(initial=horizon)
    return min(1.0, max(float(reached), step / MOST_STEPS))
