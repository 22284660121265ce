"""Quasi-Newton SQP (Nocedal and Wright, Numerical Optimization, algorithm 18.3)."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from qnopt.driver.budget import BudgetSpent
from qnopt.driver.stopping import Reason, Stop, Tolerances
from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import dot, norm
from qnopt.objective.box import Box
from qnopt.objective.point import Point
from qnopt.objective.scales import Scales
from qnopt.quasi_newton.stores import InverseHessian
from qnopt.sqp import transitions
from qnopt.sqp.optimality import Optimality
from qnopt.sqp.problem import Problem
from qnopt.sqp.projection import solve_by_projection
from qnopt.sqp.recovery import (
    PENALTY,
    check_stationarity,
    is_confirmed,
    leave_plateau,
    restore_feasibility,
)
from qnopt.sqp.search import Plan, acceptable_trials
from qnopt.sqp.state import SqpState
from qnopt.sqp.subproblem import Solution, Subproblem, solve_exactly

MOST_DENSE = 100  # Variables. An exact subproblem costs n³, which pays above this...
VARIABLES_PER_ROW = 4  # ...only with a row for every few variables.
MULTIPLIER_MARGIN = 1.5  # The ℓ₁ penalty gives descent once its weights exceed the multipliers.
PATIENCE = 8  # Idle iterations before a recovery.
_ROUNDED_VIOLATION = 1e-12  # In the rows' units. Rounding may cause as much.
_AGREEING_DIGITS = 0.4  # The least share of its digits that an unedited constraint keeps.
_CONDITION = 100  # By which the curvature may exceed the loss scale, under `ftol`.
_FARTHEST = 1e20  # In the variables' units.


class SqpSettings(NamedTuple):
    first_store: Callable[[], InverseHessian]  # The identity, unless `has_first_matrix`.
    tolerances: Tolerances = Tolerances()
    has_first_matrix: bool = False
    c1: float = 1e-4
    max_trials: int = 40


class SqpSolver:
    """A `qnopt.driver.solver.Solver`."""

    state: SqpState
    box: Box | None

    def __init__(self, problem: Problem, settings: SqpSettings) -> None:
        self.problem, self.settings = problem, settings
        self.objective, self.box = problem.objective, problem.box

    def start(self, x: Vector) -> Stop | None:
        x, store, spent = self.problem.box.clip(x), self.settings.first_store(), None
        try:
            point, scales = self.objective.measured(x, Scales(x))
        except BudgetSpent as error:  # It ran out while differencing, but the value is known.
            point, scales, spent = self.objective(x, ceiling=-inf), Scales(x), error.stop
        state = transitions.first_state(self.problem, point, scales, store)
        if not self.settings.has_first_matrix:
            state = state._replace(inverse_hessian=store.restarted(state.diagonal), is_initial=True)
        stop = self.resume(state)
        return spent or stop

    def carry_over(self, state: SqpState, x: Vector) -> Stop | None:
        """Go on from x with the H of `state`, on a problem that may have changed."""
        stop = self.start(x)
        self.state = self.state._replace(
            inverse_hessian=state.inverse_hessian,
            diagonal=state.diagonal,
            is_initial=state.is_initial,
        )
        return stop

    def relocated(self, state: SqpState, point: Point) -> SqpState:
        """A stored state, once the constraints have proved to be those that it was made with."""
        constraints = self.problem.constraints
        c, share = constraints.values(point.x), constraints.precision**_AGREEING_DIGITS
        if c.shape == state.c.shape and np.allclose(state.limits, constraints.limits, share, 0):
            J = constraints.jacobian(point.x, c, state)
            sizes = Optimality(self.problem, state).sizes
            terms = np.abs(J) @ sizes + np.abs(c)
            # Differences have half the digits of the values.
            changes = np.abs(c - state.c) + sqrt(share) * np.abs(J - state.J) @ sizes
            if (changes <= share * terms).all():
                return state
        raise ValueError(
            "The checkpoint belongs to other constraints. It is unchanged. Give another path to "
            "start afresh, or pass qnopt.load_state(path) as the 'state' option to go on from it."
        )

    def resume(self, state: SqpState) -> Stop | None:
        self.state = state
        if what := self.problem.what_is_not_finite(state.point, state.c, state.J):
            return Stop(Reason.NOT_FINITE, f"{what} is not finite at the starting point.")
        return None

    def step(self) -> Stop | None:
        problem, state, (*_, c1, max_trials) = self.problem, self.state, self.settings
        here = Optimality(problem, state)
        if (plan := self._plan(here)) is None:  # Rounding has spoiled H, or the program itself.
            if state.is_initial:
                return self._recover(here)
            return self._commit(transitions.restarted(problem, state))
        stop = self._converged(here, plan.solution) if here.is_feasible else None
        patience = 1 if self._is_forward else PATIENCE
        is_guess = state.is_initial and not state.counts.restarts  # The first H gets one trial.
        if (state.progress.owes_step or not stop) and state.progress.idle < patience:
            trials = 1 if is_guess else max_trials
            for trial in acceptable_trials(problem, state, here, plan, c1, trials):
                if advanced := transitions.advanced(problem, state, here, plan, trial):
                    return self._commit(advanced)
            if is_guess:
                return self._commit(transitions.with_measured_lengths(problem, state, here))
        self.state = state._replace(multipliers=plan.solution.multipliers)
        if stop and stop.success and not self._is_forward:
            stop = stop if is_confirmed(problem, state, here, plan.solution.multipliers) else None
        return self._recover(here, stop)

    @property
    def _is_forward(self) -> bool:
        return self.problem.approximate and not self.state.scales.is_central

    def _plan(self, here: Optimality) -> Plan | None:
        """Solve the subproblem. If its rows are inconsistent, put a price on their violation."""
        state, constraints, box = self.state, self.problem.constraints, self.problem.box
        x, (m, n), H = state.point.x, state.J.shape, state.inverse_hessian
        solve = partial(solve_exactly, H=H)
        if n > max(MOST_DENSE, VARIABLES_PER_ROW * m):
            solve = partial(solve_by_projection, H=H, D=state.diagonal, guess=state.multipliers)
        limits = constraints.lower - state.c, constraints.upper - state.c
        program = Subproblem(state.point.g, state.J, *limits, box.lower - x, box.upper - x)
        if solution := solve(program):
            # H grows along directions with no curvature, until a step misses its own rows.
            missed = here.weighted(constraints.excess(state.c + state.J.dot(solution.d)))
            if missed > max(here.violation / 2, _ROUNDED_VIOLATION) and not state.is_initial:
                return None
            prices = MULTIPLIER_MARGIN * np.abs(solution.multipliers)
            return Plan(solve, program, solution, prices.dot)

        # This quadratic penalty touches the exact one, price·‖weights·violations‖, from above.
        price, weights = PENALTY * here.loss_unit, np.where(here.weights, here.weights, 1.0)
        softness = max(here.violation, _ROUNDED_VIOLATION) / price / weights**2
        solution = solve(program := program._replace(softness=softness))
        return solution and Plan(solve, program, solution, lambda v: price * here.weighted(v))

    def _converged(self, here: Optimality, solution: Solution) -> Stop | None:
        state, tolerances, multipliers = self.state, self.settings.tolerances, solution.multipliers
        f, ranges = state.point.f, state.ranges
        if (
            f == ranges.lowest < ranges.highest
            and norm(ranges.travelled / ranges.units) > _FARTHEST
        ):
            return Stop(Reason.UNBOUNDED, f"The descent has no end: the loss is {f:.3g}.")
        decrease = inf if state.is_initial else abs(dot(state.point.g, solution.d))
        if tolerances.gtol is not None or tolerances.himmelblau:
            r, reach = here.slopes(multipliers)
            return tolerances.at_point(np.append(r * (reach > 0), here.gap(multipliers)))
        if (ftol := tolerances.ftol) is not None:
            # SLSQP's test is absolute. A loss that varies by less than 1 has it scaled to suit.
            change = max(decrease + here.gap(multipliers), abs(state.previous_f - f))
            is_small = change < ftol * min(1.0, ranges.spread) and here.violations.sum() < ftol
            # An H that is far too small also makes small changes, but leaves the slope large.
            r, reach = here.slopes(multipliers)
            if is_small and dot(np.abs(r), reach) ** 2 <= _CONDITION * ftol * here.loss_scale:
                message = f"Converged: the loss changes by {change:.3g} < ftol {ftol:g}."
                return Stop(Reason.FTOL, message)
            if inf > decrease > ftol:
                return None
        return here.converged() if here.is_stationary(multipliers, decrease) else None

    def _recover(self, here: Optimality, stop: Stop | None = None) -> Stop | None:
        """No step has been made: either the tests have given `stop`, or the search has failed."""
        if stop is None and here.is_feasible and here.has_collapsed:
            return self._commit(transitions.without_past(self.problem, self.state, here))
        if self._is_forward:
            return self._commit(transitions.refined(self.problem, self.state, here, stop is None))
        if stop is None:
            recover = check_stationarity if here.is_feasible else restore_feasibility
            self.state, stop = recover(self.problem, self.state, here)
        if stop and stop.success:
            self.state, stop = leave_plateau(self.problem, self.state, here, stop)
        return stop

    def _commit(self, state: SqpState) -> Stop | None:
        """Accept a state, and apply the caller's tests of a step if it ends at a feasible point."""
        old, new, tolerances = self.state.point, state.point, self.settings.tolerances
        self.state = state
        if old.x is new.x or not (tolerances.xrtol or tolerances.himmelblau):
            return None
        stop = replace(tolerances, ftol=None).after_step(old.f, new.f, old.x, new.x)
        return stop if Optimality(self.problem, state).is_feasible else None
