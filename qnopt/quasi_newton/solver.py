"""The quasi-Newton iteration (Nocedal and Wright, Numerical Optimization, algorithm 6.1)."""

from collections.abc import Callable
from contextlib import suppress
from math import inf
from typing import NamedTuple

import numpy as np

from qnopt.driver.budget import BudgetSpent
from qnopt.driver.stopping import Reason, Stop, Tolerances
from qnopt.linalg.arrays import UNDERFLOW, Vector
from qnopt.linesearch.line import Line, Trial
from qnopt.linesearch.searches import Search
from qnopt.objective.box import Box
from qnopt.objective.counted import Objective
from qnopt.objective.point import Point
from qnopt.objective.scales import MOST_DENSE, Scales, assumed_noise
from qnopt.quasi_newton.bounded_step import bounded_step
from qnopt.quasi_newton.first_matrix import (
    FIRST_DECREASE_IN_BOX,
    first_step,
    fitted_diagonal,
    identity_in_range,
)
from qnopt.quasi_newton.methods import Method
from qnopt.quasi_newton.recovery import Recovery
from qnopt.quasi_newton.state import LastStep, State
from qnopt.quasi_newton.stores import InverseHessian
from qnopt.quasi_newton.transitions import Transitions
from qnopt.stationarity.diagnosis import converged, unbounded
from qnopt.stationarity.monitor import PATIENCE, Monitor

# The check is called when the gain that H predicts is this share of the loss scale. With a matrix
# to guide it, the check ends with a Newton step, so it can begin early; from values alone, where it
# measures the whole Hessian, earlier still. Without one, the iteration itself must finish.
SETTLED_WITH_DIFFERENCES, SETTLED, SETTLED_WITHOUT_MATRIX = 1e-7, 1e-10, 1e-15
MOST_NULL_STEPS = 3  # In a row, so that the run moves on. From 1 to 6 serves as well.


class Settings(NamedTuple):
    method: Method
    first_store: Callable[[], InverseHessian]  # The identity, unless `has_first_matrix`.
    search: Search = Search()
    tolerances: Tolerances = Tolerances()
    has_first_matrix: bool = False
    longest_first_trial: float = 1.0
    may_probe_start: bool = True  # Spend two evaluations on the variables' lengths.


class QuasiNewtonSolver:
    """A `qnopt.driver.solver.Solver`."""

    state: State

    def __init__(self, objective: Objective, settings: Settings, box: Box | None = None) -> None:
        self.objective, self.settings, self.box = objective, settings, box
        self._transitions = Transitions(settings.method, box, objective.budget)
        self._sizing_box = box if settings.method.scaled_start else None  # For the first trial.
        self.final_check: Recovery | None = None  # The one that ended the run, if one did.

    def start(self, x: Vector) -> Stop | None:
        store, x = self.settings.first_store(), self._inside(x)
        scales, spent = Scales(x), None
        try:
            point, scales = self.objective.measured(x, scales)
        except BudgetSpent as error:
            point, spent = self.objective(x, ceiling=-inf), error.stop  # Its value is known.
        is_initial = not self.settings.has_first_matrix
        state = State(point, store, point.g, point.g, None, scales, is_initial)
        if is_initial and point.finite:
            state = self._with_first_matrix(state)
        stop = self.resume(self._transitions.moved(state, point))
        return spent or stop

    def carry_over(self, state: State, x: Vector) -> Stop | None:
        """Go on from x with the H of `state`, on an objective that may have changed."""
        self.objective.adopt(state.scales)
        x, spent = self._inside(x), None
        try:
            point = self.objective(x)
        except BudgetSpent as error:
            point, spent = self.objective(x, ceiling=-inf), error.stop
        stop = self.resume(self.relocated(state, point))
        return spent or stop

    def relocated(self, state: State, point: Point) -> State:
        return self._transitions.relocated(state, point)

    def resume(self, state: State) -> Stop | None:
        self.state, point = state, state.point
        self.objective.forget_all_but(point)
        self._monitor = Monitor(self.objective, state.scales.origin)
        self._uses_quadratics = self.settings.method.uses_quadratics_with(len(point.x))
        if not point.finite:
            what = "The gradient is not finite" if abs(point.f) < inf else f"The loss is {point.f}"
            return Stop(Reason.NOT_FINITE, f"{what} at the starting point.")
        return self._gradient_test()

    def step(self) -> Stop | None:
        state = self.state
        if state.last_step.is_final:
            return converged(state.point.f, state.gradient_norm)
        direction, is_newton = bounded_step(state, self.box)
        line = Line(self.objective, state.point, direction, self.box, self._noise())
        if self._monitor.diverges(line):
            return unbounded(state.point)
        if self._has_little_to_gain(line):
            return self._check_stationarity(line, search_failed=False)
        trial = self._search(line)
        if trial is None:
            return self._check_stationarity(line, search_failed=True)
        if trial.is_null:
            return self._commit(self._transitions.after_null_step(state, line, trial, is_newton))
        return self._commit(self._transitions.advanced(state, line, trial, is_newton))

    def _search(self, line: Line) -> Trial | None:
        state, search = self.state, self.settings.search
        if state.is_initial and self._sizing_box:
            search = search.demanding(FIRST_DECREASE_IN_BOX)
        may_be_null = self._uses_quadratics and state.stagnation.trials < MOST_NULL_STEPS
        trial = search(line, self._first_trial(line), may_be_null)
        if trial is None or trial.is_null:
            return trial
        last_decrease = state.last_step.decrease
        if not self._monitor.is_late_leap(line, trial, state.scales, last_decrease):
            return trial
        return trial if self.objective.confirms(state.point.x, trial.point, -trial.change) else None

    def _has_little_to_gain(self, line: Line) -> bool:
        state, monitor = self.state, self._monitor
        if not UNDERFLOW < -line.start.slope < inf:
            return True
        if state.is_initial:
            return state.stagnation.trials >= PATIENCE
        if monitor.lost_in_rounding(line, state.gradient, state.stagnation):
            return True
        if self.settings.tolerances.gtol is not None:
            return False
        share = SETTLED_WITH_DIFFERENCES if self.objective.approximate else SETTLED
        if len(line.direction) > MOST_DENSE:
            share = SETTLED_WITHOUT_MATRIX
        return monitor.has_settled(line, state.scales, share, state.counts.recovery_steps)

    def _check_stationarity(self, line: Line, search_failed: bool) -> Stop | None:
        if line.fell_to_infinity:
            return unbounded(self.state.point)
        recovery = Recovery(self.objective, self.box, self._transitions)
        with np.errstate(all="ignore"):
            state, stop = recovery(self.state, -line.start.slope, search_failed)
        self.final_check = recovery if stop else None
        return stop if state is self.state else self._commit(state) or stop

    def _commit(self, state: State) -> Stop | None:
        """Accept a state, and apply the caller's tolerances if it ends an iteration."""
        before, self.state = self.state, state
        if state.counts.nit == before.counts.nit:
            return None
        old, new = before.point, state.point
        self.objective.forget_all_but(new)
        return self._gradient_test() or self.settings.tolerances.after_step(
            old.f, new.f, old.x, new.x
        )

    def _inside(self, x: Vector) -> Vector:
        return x if self.box is None else self.box.clip(x)

    def _with_first_matrix(self, state: State) -> State:
        point, settings = state.point, self.settings
        diagonal, expected = identity_in_range(point.g), inf
        gradient, _ = self._transitions.projected_gradient(point)
        if settings.method.scaled_start and not settings.tolerances.at_point(gradient):
            start = self.objective, point, gradient, self.box, state.scales
            with suppress(BudgetSpent), np.errstate(all="ignore"):
                diagonal, expected = fitted_diagonal(*start, settings.may_probe_start)
        if diagonal is None:
            return state
        return state._replace(
            inverse_hessian=state.inverse_hessian.restarted(diagonal),
            last_step=LastStep(decrease=expected * settings.longest_first_trial or inf),
        )

    def _first_trial(self, line: Line) -> float:
        """Expect the last step's decrease again; after a parabola, trust H's own step."""
        state, longest = self.state, self.settings.longest_first_trial
        decrease = state.last_step.decrease
        if state.is_initial and decrease == inf:
            return longest * first_step(line, self._sizing_box)
        if self._uses_quadratics and state.last_step.is_parabola:
            return longest
        expected = 2.02 * decrease / -line.start.slope  # Nocedal and Wright, equation 3.60.
        return expected if state.is_initial else min(expected, longest)

    def _gradient_test(self) -> Stop | None:
        state = self.state
        is_unfitted = self.objective.approximate and not state.scales.is_central
        if is_unfitted and not state.point.gradient_norm:
            return None  # The differences may be too fine for the function to show.
        return self.settings.tolerances.at_point(state.gradient)

    def _noise(self) -> float:
        state = self.state
        return max(state.scales.noise, assumed_noise(state.point.f, self.objective.precision))
