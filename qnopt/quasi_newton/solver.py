"""The quasi-Newton iteration (Nocedal and Wright, Numerical Optimization, algorithm 6.1)."""

from collections.abc import Callable
from math import inf, sqrt
from typing import NamedTuple

from qnopt.driver.budget import BudgetSpent
from qnopt.driver.stopping import Reason, Stop, Tolerances
from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import norm
from qnopt.linesearch.line import Line
from qnopt.linesearch.searches import Search
from qnopt.objective.box import Box
from qnopt.objective.counted import Objective
from qnopt.objective.point import Point
from qnopt.objective.scales import Scales
from qnopt.quasi_newton.bounded_step import bounded_step
from qnopt.quasi_newton.first_matrix import first_diagonal
from qnopt.quasi_newton.methods import Method
from qnopt.quasi_newton.recovery import Recovery
from qnopt.quasi_newton.state import State
from qnopt.quasi_newton.stores import InverseHessian
from qnopt.quasi_newton.transitions import Transitions
from qnopt.stationarity.check import unbounded
from qnopt.stationarity.monitor import Monitor, assumed_noise

MANY_TRIALS = 10  # A search with more has probably met the rounding of x.


class Settings(NamedTuple):
    method: Method
    first_store: Callable[[], InverseHessian]  # The identity, unless `has_first_matrix`.
    search: Search = Search()
    tolerances: Tolerances = Tolerances()
    has_first_matrix: bool = False
    longest_first_trial: float = 1.0


class QuasiNewtonSolver:
    """A `qnopt.driver.solver.Solver`."""

    state: State

    def __init__(self, objective: Objective, settings: Settings, box: Box | None = None) -> None:
        self.objective, self.settings, self.box = objective, settings, box
        self._transitions = Transitions(settings.method, box, objective.budget)

    def start(self, x: Vector) -> Stop | None:
        store, scales = self.settings.first_store(), Scales(x)
        point, spent = self._first_point(x, scales)
        is_initial = not self.settings.has_first_matrix
        if is_initial and point.finite:
            diagonal = first_diagonal(point.x, point.g, self.settings.method.scaled_start)
            store = store if diagonal is None else store.restarted(diagonal)
        state = State(point, store, point.g, point.g, None, Scales(point.x), is_initial)
        stop = self.resume(self._transitions.moved(state, point))
        return spent or stop

    def carry_over(self, state: State, x: Vector) -> Stop | None:
        """Go on from x with the H of `state`, on an objective that may have changed."""
        point, spent = self._first_point(x, state.scales)
        stop = self.resume(self.relocated(state, point))
        return spent or stop

    def relocated(self, state: State, point: Point) -> State:
        return self._transitions.relocated(state, point)

    def resume(self, state: State) -> Stop | None:
        self.state, point = state, state.point
        has_gtol = self.settings.tolerances.gtol is not None
        self._monitor = Monitor(self.objective, state.scales.origin, has_gtol)
        if not point.finite:
            what = "The gradient is not finite" if abs(point.f) < inf else f"The loss is {point.f}"
            return Stop(Reason.NOT_FINITE, f"{what} at the starting point.")
        return self._gradient_test()

    def step(self) -> Stop | None:
        state = self.state
        direction, is_newton = bounded_step(state, self.box)
        line = Line(self.objective, state.point, direction, self.box, self._noise())
        if self._monitor.diverges(line):
            return unbounded(state.point)
        if self._monitor.lost_in_rounding(
            line, state.gradient, state.scales, state.stagnation.iterations, state.is_initial
        ):
            return self._check_stationarity(failed=None)
        trial = self.settings.search(line, self._first_trial(line))
        if line.trials > MANY_TRIALS and not state.is_initial:
            self.objective.include_x_rounding()
        if trial is None:
            return self._check_stationarity(failed=line)
        return self._commit(self._transitions.advanced(state, line, trial, is_newton))

    def _check_stationarity(self, failed: Line | None) -> Stop | None:
        max_trials = self.settings.search.max_trials
        recover = Recovery(self.objective, self.box, self._transitions, max_trials)
        outcome = recover(self.state, failed)
        return outcome if isinstance(outcome, Stop) else self._commit(outcome)

    def _commit(self, state: State) -> Stop | None:
        """Accept a state, and apply the caller's tolerances if it ends an iteration."""
        before, self.state = self.state, state
        if state.counts.nit == before.counts.nit:
            return None
        old, new = before.point, state.point
        return self._gradient_test() or self.settings.tolerances.after_step(
            old.f, new.f, old.x, new.x
        )

    def _first_point(self, x: Vector, scales: Scales) -> tuple[Point, Stop | None]:
        objective = self.objective
        objective.adopt(scales)
        x = x if self.box is None else self.box.clip(x)
        try:
            return objective(x), None
        except BudgetSpent as spent:  # It ran out while differencing, but the value is known.
            return objective(x, ceiling=-inf), spent.stop

    def _first_trial(self, line: Line) -> float:
        """Expect the last step's decrease again; with nothing to go on, move about a unit."""
        state, longest = self.state, self.settings.longest_first_trial
        decrease = state.last_step.decrease
        if state.is_initial and decrease == inf:
            length = sqrt(-line.start.slope)  # Of the direction, in the first matrix's units.
            if not 1e-30 < length < 1e30:  # That matrix may hold the size of f, and no units.
                length = norm(line.direction)
            return 1.01 * longest / length
        expected = 2.02 * decrease / -line.start.slope  # Nocedal and Wright, equation 3.60.
        return expected if state.is_initial else min(expected, longest)

    def _gradient_test(self) -> Stop | None:
        state = self.state
        is_unfitted = self.objective.approximate and state.scales.steps is None
        if is_unfitted and not state.point.gradient_norm:
            return None  # The differences may be too fine for the function to show.
        return self.settings.tolerances.at_point(state.gradient)

    def _noise(self) -> float:
        state = self.state
        return max(state.scales.noise, assumed_noise(state.point.f, self.objective.precision))
