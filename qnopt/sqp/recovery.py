"""What happens when SQP's own steps lead nowhere.

The unconstrained solver takes over, with its measured noise and its stationarity check. At an
infeasible point it minimizes the violation, and at a feasible one the augmented Lagrangian.
"""

from collections.abc import Iterable
from functools import partial
from math import inf, isfinite, nan

import numpy as np

from qnopt.driver.budget import Budget, BudgetSpent
from qnopt.driver.loop import Driver
from qnopt.driver.stopping import Reason, Stop
from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import dot
from qnopt.objective.counted import Objective
from qnopt.objective.differences import Differences
from qnopt.objective.neighbourhood import random_vector
from qnopt.objective.point import Point
from qnopt.quasi_newton.methods import choose_method
from qnopt.quasi_newton.solver import QuasiNewtonSolver, Settings
from qnopt.quasi_newton.state import State
from qnopt.quasi_newton.stores import first_store
from qnopt.sqp.optimality import DECREASE, RESIDUAL, Optimality
from qnopt.sqp.problem import Problem
from qnopt.sqp.state import Progress, SqpState
from qnopt.sqp.transitions import moved, restarted

PENALTY = 100.0  # The price of a violation of one unit, in units of the loss.
MOST_RECOVERIES = 10
_RESTORED = 1e-6  # Of the squared violation. From there, SQP's Newton steps are faster.
_MOST_ITERATIONS = 500
_VANISHED = 1e-9  # Of a slope at the start. A run that converges seldom takes it so far.
_PROBE = 1e-6  # In the variables' sizes. Its square is above rounding, and its cube below.
_CAUSES = {
    Reason.WRONG_GRADIENT: "The gradient or a Jacobian disagrees with its function.",
    Reason.NOT_FINITE: "A function is not finite just beyond it.",
    Reason.STALLED: "A function may have a kink here, or the active constraints be degenerate.",
}


def is_confirmed(problem: Problem, state: SqpState, here: Optimality, multipliers: Vector) -> bool:
    """Whether the functions' values bear out the derivatives that call this point stationary.

    The last step usually shows it at no cost, and otherwise one probe does. A start that is
    stationary is often a symmetric maximum, so there the probe must also curve upwards.
    """
    x, has_moved = state.point.x, bool(state.last_step.s.any())
    if has_moved and not state.counts.recovery_steps and here.explains_step(state):
        return True
    _, reach = here.slopes(multipliers)
    x = problem.box.clip(x + _PROBE * reach * random_vector(len(x), 0))
    point, c = problem.objective(x, ceiling=-inf), problem.constraints.values(x)
    if (probe := moved(problem, state, point, c, multipliers)) is None:
        return False
    s, y, *_ = probe.last_step
    return here.explains_step(probe) and (has_moved or dot(s, y) >= 0)


def leave_plateau(
    problem: Problem, state: SqpState, here: Optimality, stop: Stop
) -> tuple[SqpState, Stop | None]:
    """Put back the variables whose slope has vanished, if that lowers the loss.

    It cannot lower a convex one. It can where the way to feasibility took a peak out of the data.
    """
    (x, f, g, _), ranges = state.point, state.ranges
    is_flat = np.abs(g) < _VANISHED * np.abs(ranges.first_g)
    back, margin = np.where(is_flat, ranges.start, x), RESIDUAL * here.terms
    is_suspect = is_flat.any() and ranges.lowest < f - margin
    if not (is_suspect and (gain := f - problem.objective.value(back)) > margin):
        return state, stop
    # At a local minimum, the loss first rises: over a tenth of the way, by about 1% of the gain.
    if problem.objective.value(x + (back - x) / 10) > f + 1e-4 * gain:
        return state, stop
    if state.counts.recovery_steps < MOST_RECOVERIES:
        return _went_to(problem, state, back, 0 * state.c), None
    message = f"Stalled on a plateau, where the loss ignores x[{is_flat.argmax()}]. Give it bounds."
    return state, Stop(Reason.STALLED, message)


def restore_feasibility(
    problem: Problem, state: SqpState, here: Optimality
) -> tuple[SqpState, Stop | None]:
    squares = here.weights**2
    before = squares @ here.violations**2 / 2
    end, stop = _minimize(problem, state, 0.0, squares, 0 * squares, goal=_RESTORED * before)
    state = _went_to(problem, state, end.x, 0 * squares)
    there = Optimality(problem, state)
    is_stuck = stop.reason not in (Reason.CALLBACK, Reason.MAXITER) and end.f > before / 4
    if state.counts.recovery_steps > MOST_RECOVERIES and there.is_feasible:
        return state, _stalled("a point from which every step breaks the constraints", stop)
    if there.is_feasible or not (is_stuck or state.counts.recovery_steps > MOST_RECOVERIES):
        return state, None
    rough = state._replace(progress=Progress(is_rough=True))
    if Optimality(problem, rough).is_feasible:
        return rough, None
    if stop.success:
        message = "The constraints cannot be met near here: no step reduces their violation."
        return state, Stop(Reason.INFEASIBLE, f"{message} The most violated is {there.worst()}.")
    return state, _stalled(f"an infeasible point: the most violated is {there.worst()}", stop)


def check_stationarity(
    problem: Problem, state: SqpState, here: Optimality
) -> tuple[SqpState, Stop | None]:
    stiffness = PENALTY * max(here.loss_unit, here.curvature(here.sizes)) * here.weights**2
    shifts = np.divide(state.multipliers, stiffness, out=0 * stiffness, where=stiffness > 0)
    before = state.point.f + stiffness @ problem.constraints.excess(state.c - shifts) ** 2 / 2
    noise = here.noise(state.multipliers)
    end, stop = _minimize(problem, state, 1.0, stiffness, shifts, -inf, noise / here.terms)
    stalled = _stalled("a feasible point that is not stationary", stop)
    if before - end.f <= DECREASE * here.loss_scale + noise:
        return state, here.converged() if stop.success else stalled
    if state.counts.recovery_steps >= MOST_RECOVERIES or stop.reason == Reason.WRONG_GRADIENT:
        return state, stalled
    multipliers = -stiffness * problem.constraints.excess(
        problem.constraints.values(end.x) - shifts
    )
    state = _went_to(problem, state, end.x, multipliers)
    there = Optimality(problem, state)
    is_complementary = there.gap(state.multipliers) <= DECREASE * there.loss_scale + noise
    is_solved = stop.success and there.is_feasible and is_complementary
    return state, there.converged() if is_solved else None


def _minimize(
    problem: Problem,
    state: SqpState,
    weight: float,
    stiffness: Vector,
    shifts: Vector,
    goal: float,
    noise: float = 0.0,
) -> tuple[Point, Stop]:
    """Minimize weight·f + ½ Σ stiffness·excess(c − shifts)² in the box, until it reaches `goal`."""
    loss, constraints, n = problem.objective, problem.constraints, len(state.point.x)

    def total(f: float, c: Vector) -> float:
        """NaN wherever f is not finite, whatever its weight: SQP could not go on from there."""
        return weight * f + float(stiffness @ constraints.excess(c - shifts) ** 2) / 2

    def values(points: Iterable[Vector]) -> Iterable[float]:
        return (total(loss.value(x), constraints.values(x)) for x in points)

    def value_and_gradient(x: Vector) -> tuple[float, Vector]:
        point, c = loss(x), constraints.values(x)
        if not isfinite(value := total(point.f, c)):
            return value, np.full(n, nan)
        J = constraints.jacobian(x, c, state)
        return value, weight * point.g + stiffness * constraints.excess(c - shifts) @ J

    def stop_at_goal(inner: State) -> None:
        if inner.point.f <= goal:
            raise StopIteration

    objective = Objective(value_and_gradient)
    if problem.approximate:
        objective = Differences(values, "2-point", problem.box, Budget())
    objective.precision = max(loss.precision, constraints.precision, noise)
    objective.x_precision = loss.x_precision
    method = choose_method(None, n)
    solver = QuasiNewtonSolver(
        objective, Settings(method, partial(first_store, method, n)), problem.box
    )
    stop = solver.start(state.point.x)
    stop = Driver(solver, [stop_at_goal]).run(_MOST_ITERATIONS, stop)
    if stop.reason in (Reason.MAXFUN, Reason.MAXTIME):
        raise BudgetSpent(stop)
    return solver.state.point, stop


def _went_to(problem: Problem, state: SqpState, x: Vector, multipliers: Vector) -> SqpState:
    point, c = problem.objective(x, ceiling=-inf), problem.constraints.values(x)
    state = moved(problem, state, point, c, multipliers) or state
    counts = state.counts._replace(recovery_steps=state.counts.recovery_steps + 1)
    return restarted(problem, state._replace(counts=counts))


def _stalled(where: str, stop: Stop) -> Stop:
    reason = stop.reason if stop.reason in _CAUSES else Reason.STALLED
    return Stop(reason, f"Stalled at {where}. {_CAUSES[reason]}")
