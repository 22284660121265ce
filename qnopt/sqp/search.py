"""Backtracking on a merit function, f + penalty(c), with a second-order correction."""

from collections.abc import Callable, Iterator
from math import inf, isfinite, sqrt
from typing import NamedTuple

import numpy as np

from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import dot, norm
from qnopt.objective.point import Point
from qnopt.sqp.optimality import Optimality
from qnopt.sqp.problem import Problem
from qnopt.sqp.state import SqpState
from qnopt.sqp.subproblem import Model, Solution, Subproblem

LONGEST_TRIAL = 3.0  # In the variables' sizes, until a trial that long has succeeded.
_MOST_VIOLATION = 10  # In the rows' units. The merit function alone may fall without end.
_SHORTEST, _LONGEST, _AFTER_NAN = 0.1, 0.5, 0.3  # The next trial, as a share of the last.
_RECORD = 0.01
_ROUNDINGS = 4


class Plan(NamedTuple):
    """A solved subproblem, and a penalty under which its step is one of descent."""

    model: Model
    program: Subproblem
    solution: Solution
    penalty: Callable[[Vector], float]  # Of the constraints' excess.


class Trial(NamedTuple):
    point: Point  # Without its gradient, where that needs differences.
    c: Vector
    Bs: Vector
    length: float
    is_first: bool
    is_noise: bool  # The merit function changed by no more than its error.


def acceptable_trials(
    problem: Problem,
    state: SqpState,
    here: Optimality,
    plan: Plan,
    c1: float,
    max_trials: int,
) -> Iterator[Trial]:
    """Ever shorter steps that lower the merit function enough. The caller takes one or goes on."""
    objective, constraints, box = problem.objective, problem.constraints, problem.box

    def penalty(c: Vector) -> float:
        return plan.penalty(constraints.excess(c))

    (x, f, g, _), c, (d, multipliers, Bd, _) = state.point, state.c, plan.solution
    Jd, first_penalty = state.J @ d, penalty(c)
    penalty_slope = penalty(c + Jd) - first_penalty
    slope = dot(g, d) + penalty_slope
    rounding = objective.precision * (abs(f) + np.abs(g) @ np.abs(x))
    noise = max(_ROUNDINGS * (rounding + np.abs(multipliers) @ here.rounding), state.scales.noise)
    # A step need only improve on the worse of the last two points, which spares many corrections.
    slack = max(state.previous[0] - f + penalty(state.previous[1:]) - first_penalty, 0.0) + noise
    # Nor need it lower the merit function if it comes far nearer to feasible than any before.
    record = (
        0.0 if here.is_feasible else _RECORD * min(here.violation, state.progress.least_violation)
    )
    longest = LONGEST_TRIAL * state.last_step.reach
    length, correction = longest / max(np.abs(d / here.sizes).max(), longest), None
    for count in range(max_trials if slope < noise else 0):
        s, Bs = length * d, length * Bd
        if correction is not None:  # An arc that leaves along d and ends at the corrected step.
            s, Bs = s + length**2 * (correction.d - d), Bs + length**2 * (correction.Bd - Bd)
        x_next = np.where(s <= plan.program.below, box.lower, box.clip(x + s))
        x_next = np.where(s >= plan.program.above, box.upper, x_next)
        if np.array_equal(x_next, x):
            return
        point, c_next = objective(x_next, ceiling=-inf), constraints.values(x_next)
        if not (isfinite(point.f) and np.isfinite(c_next).all()):
            length *= _AFTER_NAN
            continue
        excess = constraints.excess(c_next)
        change = point.f - f + plan.penalty(excess) - first_penalty
        violation = sqrt(np.square(here.weights * excess).sum())
        is_lower = (
            change <= c1 * length * slope + slack and violation <= here.violation + _MOST_VIOLATION
        )
        if is_lower or violation < record:
            yield Trial(point, c_next, Bs, length, count == 0, abs(change) <= noise)
        if -length * slope <= noise:
            return
        if count == 0 and length == 1:
            bend = c_next - c - Jd
            if point.f - f - multipliers @ bend + penalty_slope < c1 * slope:  # The Maratos effect.
                program = plan.program
                program = program._replace(lower=program.lower - bend, upper=program.upper - bend)
                correction = plan.model.solve(program)
                if correction and norm((correction.d - d) / here.sizes) < norm(d / here.sizes):
                    continue
                correction = None
        curvature = change - length * slope
        least = -length * slope / (2 * curvature) if curvature > 0 else _LONGEST
        length *= min(max(least, _SHORTEST), _LONGEST)
