"""Backtracking on a merit function, f + penalty(c), with a second-order correction."""

from collections.abc import Callable, Iterator
from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import dot, norm
from qnopt.objective.point import Point
from qnopt.sqp.optimality import Optimality
from qnopt.sqp.problem import Problem, all_finite
from qnopt.sqp.state import SqpState
from qnopt.sqp.subproblem import Solution, Subproblem

LONGEST_TRIAL = 3.0  # In the variables' sizes, until a trial that long has succeeded.
# Far from feasible, the merit function may fall without end. So a violation, in the rows' units,
# may grow only from below the first of these, and only to the second.
_GROSS_VIOLATION, _MOST_VIOLATION = 0.1, 10.0
_SHORTEST, _LONGEST, _AFTER_NAN = 0.1, 0.5, 0.3  # The next trial, as a share of the last.
_RECORD = 0.1  # Of the least violation so far.
_REPAIR = 5  # The length of a step in the variables' sizes, over the violation that it removes.


class Plan(NamedTuple):
    """A solved subproblem, and a penalty under which its step is one of descent."""

    solve: Callable[[Subproblem], Solution | None]
    program: Subproblem
    solution: Solution
    penalty: Callable[[Vector], float]  # Of the constraints' violations.


class Trial(NamedTuple):
    point: Point  # Without its gradient, where that needs differences.
    c: Vector
    Bs: Vector
    length: float
    is_first: bool
    is_noise: bool  # The merit function changed by no more than its error.


def acceptable_trials(
    problem: Problem, state: SqpState, here: Optimality, plan: Plan, c1: float, max_trials: int
) -> Iterator[Trial]:
    """Ever shorter steps that lower the merit function enough. The caller takes one or goes on."""
    objective, constraints, penalty = problem.objective, problem.constraints, plan.penalty
    (x, f, g, _), (d, multipliers, Bd, _) = state.point, plan.solution
    c_linear, first_penalty = state.c + state.J.dot(d), penalty(here.violations)
    penalty_slope = -first_penalty
    if plan.program.softness is not None:
        penalty_slope += penalty(np.abs(constraints.excess(c_linear)))
    slope, merit = dot(g, d) + penalty_slope, f + first_penalty
    noise = here.noise(multipliers)
    if slope >= noise or (here.is_feasible and -slope < objective.slope_error(state.point, d)):
        return
    is_gross = here.violation > _GROSS_VIOLATION and plan.program.softness is None

    def is_acceptable(change: float, violation: float) -> bool:
        if violation > (here.violation if is_gross else _MOST_VIOLATION):
            return False
        if (shortfall := change - c1 * length * slope - noise) <= 0:
            return True
        # A step need only improve on the worse of the last two points, which spares corrections,
        # or else come far nearer to feasible than any before, and go no further than it must.
        previous = state.previous_f + penalty(np.abs(constraints.excess(state.previous_c)))
        record = _RECORD * min(here.violation, state.progress.least_violation)
        is_repair = not here.is_feasible and length * extent <= _REPAIR * here.violation
        return shortfall <= previous - merit or (violation < record and is_repair)

    longest, extent = LONGEST_TRIAL * state.last_step.reach, np.abs(d / here.sizes).max()
    length, correction = longest / max(extent, longest), None
    for count in range(max_trials):
        s, Bs = (d, Bd) if length == 1 else (length * d, length * Bd)
        if correction is not None:  # An arc that leaves along d and ends at the corrected step.
            s, Bs = s + length**2 * (correction.d - d), Bs + length**2 * (correction.Bd - Bd)
        x_next = problem.box.clip(x + s)
        np.putmask(x_next, s <= plan.program.below, problem.box.lower)
        np.putmask(x_next, s >= plan.program.above, problem.box.upper)
        if not np.count_nonzero(x_next - x):
            return
        point, c = objective(x_next, -inf), constraints.values(x_next)
        if not (isfinite(point.f) and all_finite(c)):
            length *= _AFTER_NAN
            continue
        violations = np.abs(constraints.excess(c))
        change = point.f - f + penalty(violations) - first_penalty
        if is_acceptable(change, here.weighted(violations)):
            yield Trial(point, c, Bs, length, count == 0, abs(change) <= noise)
        if -length * slope <= noise:
            return
        if count == 0 and length == 1:
            bend = c - c_linear
            is_maratos = point.f - f - multipliers.dot(bend) + penalty_slope < c1 * slope
            if is_maratos and (correction := _corrected(plan, bend, here.sizes)):
                continue
        curvature = change - length * slope
        least = -length * slope / (2 * curvature) if curvature > 0 else _LONGEST
        length *= min(max(least, _SHORTEST), _LONGEST)


def _corrected(plan: Plan, bend: Vector, sizes: Vector) -> Solution | None:
    """The step that allows for the constraints' curvature, unless it is another step altogether."""
    program, d = plan.program, plan.solution.d
    new = plan.solve(program._replace(lower=program.lower - bend, upper=program.upper - bend))
    return new if new and norm((new.d - d) / sizes) < norm(d / sizes) else None
