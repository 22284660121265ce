"""One quasi-Newton iteration. Every front drives this loop."""

from dataclasses import dataclass
from math import inf, sqrt

import numpy as np

from qnopt.driver.stopping import Reason, Stop, Tolerances
from qnopt.linalg.arrays import Mask, Vector
from qnopt.linalg.vectors import add_multiple, dot, masked, norm
from qnopt.linesearch.line import Line, Trial
from qnopt.linesearch.searches import Search
from qnopt.objective.box import Box
from qnopt.objective.counted import BudgetSpent, Objective, Point
from qnopt.quasi_newton.first_matrix import first_diagonal
from qnopt.quasi_newton.methods import Method
from qnopt.quasi_newton.secants import Step
from qnopt.quasi_newton.state import State
from qnopt.quasi_newton.stores import InverseHessian
from qnopt.quasi_newton.stores.base import Pair
from qnopt.quasi_newton.updates import UpdateRule
from qnopt.stationarity.check import Audit, unbounded
from qnopt.stationarity.monitor import assumed_noise, at_floor
from qnopt.stationarity.probes import Probes

Projected = tuple[Vector, Mask | None]  # A gradient less its held entries, and the free variables.

_ROUNDING_EXPLAINS = Reason.STALLED, Reason.WRONG_GRADIENT
STRUGGLE = 10  # A search with more trials has probably met the rounding of x.
MAX_RESTARTS = 20
RESCUES_PER_RESTART = 5  # H learns from the audit's steps, unless it keeps needing them.


@dataclass(frozen=True)
class Settings:
    method: Method
    search: Search = Search()
    tolerances: Tolerances = Tolerances()
    u_guard: float = 0.2
    longest_first_trial: float = 1.0


class Engine:
    """Call `start` or `resume`, then `step` until one of them returns a reason to stop.

    Whatever interrupts a step, `state` is the last accepted one.
    """

    state: State

    def __init__(self, objective: Objective, settings: Settings, box: Box | None = None) -> None:
        self.objective, self.settings, self.box = objective, settings, box

    def start(self, point: Point, curvature: InverseHessian, fresh: bool = True) -> Stop | None:
        """Begin at an evaluated point. With `fresh`, the curvature is only the identity."""
        if fresh and point.finite:
            diagonal = first_diagonal(point.x, point.g, self.settings.method.scaled_start)
            curvature = curvature if diagonal is None else curvature.restarted(diagonal)
        state = State(point, curvature, point.g, point.g, point.x, fresh=fresh)
        return self.resume(point, self._moved(state, point))

    def resume(self, point: Point, state: State) -> Stop | None:
        """Go on from `point`, evaluated on today's objective, with the curvature of `state`.

        No pair is formed between the two, so the objective may have changed.
        """
        old = state.point
        gradient, free = self._projected(point)
        same = point.f == old.f and np.array_equal(point.x, old.x)
        if not (same and np.array_equal(gradient, state.gradient)):
            state = self._moved(state, point)._replace(decrease=inf, noise=0.0)
        self._commit(state._replace(free=free))
        self._origin_squared = dot(state.origin, state.origin)
        self._horizon = 1e60 * max(1.0, self._origin_squared)
        if not point.finite:
            what = "The gradient is not finite" if abs(point.f) < inf else f"The loss is {point.f}"
            return Stop(Reason.NOT_FINITE, f"{what} at the starting point.")
        return self._gradient_test()

    def step(self) -> Stop | None:
        """Make one iteration, or none if there is a reason to stop first."""
        try:
            before = self.state
            while self.state.nit == before.nit:
                stop = self._attempt()
                if stop and not (stop.reason in _ROUNDING_EXPLAINS and self.objective.coarsen()):
                    return stop
        except BudgetSpent as spent:
            return spent.stop
        old, new = before.point, self.state.point
        return self._gradient_test() or self.settings.tolerances.after_step(
            old.f, new.f, old.x, new.x
        )

    def _attempt(self) -> Stop | None:
        state, box = self.state, self.box
        point, direction, straight = state.point, state.direction, True
        if box is not None and state.free is not None:
            direction = masked(direction, state.free)
            if not state.fresh:
                direction, straight = box.steer(point.x, direction, state.free, state.curvature)
        line = Line(self.objective, point, direction, box, self._noise())

        x_squared = dot(point.x, point.x)
        if x_squared > self._horizon or point.f < -1e290:
            return unbounded(point)
        size_squared = max(x_squared, self._origin_squared)
        has_gtol = self.settings.tolerances.gtol is not None
        if at_floor(state, line, self.objective, size_squared, has_gtol):
            return self._review(None)
        trial = self.settings.search(line, self._first_trial(line))
        if line.trials > STRUGGLE and not state.fresh:
            self.objective.coarsen()
        if trial is None:
            return self._review(line)
        self._commit(self._advanced(state, line, trial, straight))
        return None

    def _first_trial(self, line: Line) -> float:
        """Expect the last step's decrease again; with nothing to go on, move about a unit."""
        state = self.state
        if state.fresh and state.decrease == inf:
            length = sqrt(-line.start.slope)  # Of the direction, in the first matrix's units.
            if not 1e-30 < length < 1e30:  # That matrix may hold the size of f, and no units.
                length = norm(line.direction)
            return 1.01 * self.settings.longest_first_trial / length
        expected = 2.02 * state.decrease / -line.start.slope
        return expected if state.fresh else min(expected, self.settings.longest_first_trial)

    def _pair(
        self, state: State, line: Line, trial: Trial, straight: bool, after: Projected
    ) -> tuple[Pair | None, bool]:
        """The step's secant pair, if its curvature is positive, and whether u was guarded."""
        method, point = self.settings.method, trial.point
        g, (g_after, free) = state.gradient, after
        g_next = g_after
        if free is not None and state.free is not None and not np.array_equal(free, state.free):
            g_next = masked(point.g, state.free)  # A pair belongs to the variables free for it.
        s = point.x - state.point.x if trial.bent else trial.step * line.direction
        y = g_next - g
        sy, sg = dot(s, y), dot(s, g) if trial.bent else trial.step * line.start.slope

        decrease = state.point.f - point.f
        visible = decrease > 100 * line.noise
        secant = method.secant(Step(sy, sg, decrease if visible else None, self.settings.u_guard))
        sy = secant.y * sy + secant.g * sg
        if not sy > max(-1e-12 * sg, 1e-290):
            return None, secant.guarded
        if secant.y != 1:
            y *= secant.y
        if secant.g:
            y = add_multiple(y, secant.g, g)
        sBs = -trial.step * sg if straight and not trial.bent else None
        first = state.fresh and (method.scaled_start or state.restarts > 0)
        pair = Pair(s, y, sy, secant, g, g_next, g_after, state.direction, sBs, first)
        return pair, secant.guarded

    def _advanced(self, state: State, line: Line, trial: Trial, straight: bool) -> State:
        """The state after an accepted step."""
        point, rule = trial.point, self.settings.method.update
        gradient, free = after = self._projected(point)
        if state.free is not None and not state.free.all():
            rule = _within_dfp(rule)
        pair, guarded = self._pair(state, line, trial, straight, after)
        updated = None if pair is None else state.curvature.updated(pair, rule)
        curvature, direction = updated or (state.curvature, state.curvature.direction(gradient))

        decrease = state.point.f - point.f
        gain = -line.start.slope
        progressed = decrease > line.noise or gain < state.least_gain / 2
        return State(
            point,
            curvature,
            gradient,
            direction,
            state.origin,
            free,
            state.steps,
            fresh=state.fresh and updated is None,
            step_length=trial.step,
            decrease=-trial.change,
            noise=state.noise * (decrease < 1e3 * state.noise or decrease < abs(point.f)),
            idle=0 if progressed else state.idle + 1,
            least_gain=gain if progressed else state.least_gain,
            nit=state.nit + 1,
            nfev=self.objective.nfev,
            njev=self.objective.njev,
            skipped=state.skipped + (updated is None),
            guarded=state.guarded + guarded,
            restarts=state.restarts,
            rescues=state.rescues,
        )

    def _review(self, failed: Line | None) -> Stop | None:
        """Stop with the audit's verdict, or go on with a better gradient or its step."""
        state, objective = self.state, self.objective
        if failed and failed.fell_to_infinity:
            return unbounded(state.point)
        probes = Probes(objective, state.point, self.box, state.origin)
        if failed or objective.approximate or state.idle:
            probes.measure_noise()
        similar_noise = state.noise / 30 <= probes.noise <= 30 * state.noise
        if objective.approximate and (
            state.steps is None or (state.decrease < inf and not similar_noise)
        ):
            point = objective.sharpen(state.point, probes.noise)
            if point is not None and point.finite:
                state = state._replace(steps=objective.steps, noise=probes.noise, decrease=inf)
                self._commit(self._moved(state, point))
                return None

        audit = Audit(probes)
        outcome = audit.verdict(Search(max_trials=self.settings.search.max_trials))
        if isinstance(outcome, Stop):
            return outcome
        line, trial = outcome
        state = state._replace(rescues=state.rescues + 1, noise=0.0)  # So steps are fitted anew.
        broken = failed or dot(state.gradient, state.direction) >= 0
        if not broken and state.rescues % RESCUES_PER_RESTART:
            self._commit(self._advanced(state, line, trial, straight=False))
        elif state.restarts < MAX_RESTARTS:
            self._commit(self._restarted(state, trial, probes.sizes))
        else:
            return audit.dead_end(line, f"after {state.restarts} restarts")
        return None

    def _restarted(self, state: State, trial: Trial, sizes: Vector) -> State:
        """The state at the trial, with H replaced by the squares of the variables' sizes."""
        state = state._replace(
            curvature=state.curvature.restarted(np.maximum(sizes, np.abs(trial.point.x)) ** 2),
            fresh=True,
            step_length=trial.step,
            decrease=-trial.change,
            nit=state.nit + 1,
            restarts=state.restarts + 1,
        )
        return self._moved(state, trial.point)

    def _gradient_test(self) -> Stop | None:
        state = self.state
        if self.objective.approximate and state.steps is None and not state.point.gradient_norm:
            return None  # The differences may be too fine for the function to show.
        return self.settings.tolerances.at_point(state.gradient)

    def _noise(self) -> float:
        state = self.state
        return max(state.noise, assumed_noise(state.point.f, self.objective.precision))

    def _projected(self, point: Point) -> Projected:
        if self.box is None:
            return point.g, None
        free = self.box.free(point.x, point.g)
        return masked(point.g, free), free

    def _moved(self, state: State, point: Point) -> State:
        """The same curvature at another point."""
        gradient, free = self._projected(point) if point.finite else (np.zeros_like(point.x), None)
        direction = state.curvature.direction(gradient)
        return state._replace(
            point=point, gradient=gradient, free=free, direction=direction, idle=0, least_gain=inf
        )

    def _commit(self, state: State) -> None:
        if state.nfev != self.objective.nfev:
            state = state._replace(nfev=self.objective.nfev, njev=self.objective.njev)
        self.state = state


def _within_dfp(rule: UpdateRule) -> UpdateRule:
    """With variables held, b describes only the rest, and a negative φ could spoil the whole."""

    def guarded(b: float, h: float, n: int) -> tuple[float, float]:
        tau, phi = rule(b, h, n)
        return tau, max(phi, 0.0)

    return guarded
