"""How a state follows from the one before. Nothing here evaluates the function."""

import numpy as np

from qnopt.driver.budget import Budget
from qnopt.linalg.arrays import UNDERFLOW, Mask, Vector
from qnopt.linalg.vectors import add_multiple, all_of, any_of, dot, masked
from qnopt.linesearch.line import Line, Trial
from qnopt.objective.box import Box
from qnopt.objective.point import Point
from qnopt.objective.scales import Scales
from qnopt.quasi_newton.conjugate_pairs import conjugated
from qnopt.quasi_newton.fitted_hessian import with_pairs
from qnopt.quasi_newton.methods import Method
from qnopt.quasi_newton.secants import Step
from qnopt.quasi_newton.state import Counts, LastStep, State
from qnopt.quasi_newton.stores import updated_by
from qnopt.quasi_newton.stores.base import Pair
from qnopt.quasi_newton.updates import UpdateRule
from qnopt.stationarity.model import Pairs
from qnopt.stationarity.monitor import Stagnation

# sᵀy must exceed this share of |sᵀg|. The test is relative, because losses reach 1e-20.
LEAST_CURVATURE = 1e-12
DECREASE_OVER_NOISE = 100  # A secant rule gets Δf only where two of its digits are right.
_TRUSTED_MISFIT = 0.002  # From 0.001 to 0.005, the saving on CUTEst is about the same.


class Transitions:
    def __init__(self, method: Method, box: Box | None, budget: Budget) -> None:
        self._method, self._box, self._budget = method, box, budget

    def advanced(self, state: State, line: Line, trial: Trial, is_newton: bool) -> State:
        """After an accepted step. `is_newton` says that the line's direction was −Hg."""
        point, store = trial.point, state.inverse_hessian
        gradient, free = self.projected_gradient(point)
        pair, guarded = self._secant_pair(state, line, trial, is_newton, gradient, free)
        updated = None if pair is None else store.updated(pair, self._rule(state, pair))
        store, direction = updated or (store, store.direction(gradient))

        scales, counts = state.scales, state.counts
        origin, decrease, noise, lengths, is_central = scales
        return State(
            point,
            store,
            gradient,
            direction,
            free,
            Scales(origin, decrease - trial.change, noise, lengths, is_central),
            state.is_initial and updated is None,
            LastStep(trial.step, -trial.change, False, line.is_parabola(trial, _TRUSTED_MISFIT)),
            state.stagnation.after(line, trial, scales, is_updated=updated is not None),
            Counts(
                counts.nit + 1,
                self._budget.nfev,
                self._budget.njev,
                counts.skipped if updated else counts.skipped + 1,
                counts.guarded + 1 if guarded else counts.guarded,
                counts.restarts,
                counts.recovery_steps,
            ),
            state.pairs if pair is None else with_pairs(state.pairs, ((pair.s, pair.y),)),
        )

    def after_null_step(self, state: State, line: Line, trial: Trial, is_newton: bool) -> State:
        """At the same point, with H updated by a trial that went too far."""
        gradient, free = self.projected_gradient(trial.point)
        pair, _ = self._secant_pair(state, line, trial, is_newton, gradient, free)
        state = state._replace(
            stagnation=state.stagnation._replace(trials=state.stagnation.trials + 1),
            counts=state.counts._replace(nfev=self._budget.nfev, njev=self._budget.njev),
        )
        if pair is None:
            return state
        pair = pair._replace(g_next=state.gradient)
        if (updated := state.inverse_hessian.updated(pair, self._rule(state, pair))) is None:
            return state
        return state._replace(
            inverse_hessian=updated[0],
            direction=updated[1],
            is_initial=False,
            pairs=with_pairs(state.pairs, ((pair.s, pair.y),)),
        )

    def taught(self, state: State, pairs: Pairs) -> State:
        """With H updated by BFGS, which keeps every secant equation of conjugate pairs."""
        store = updated_by(state.inverse_hessian, pairs)
        return self.moved(state._replace(inverse_hessian=store), state.point)

    def moved(self, state: State, point: Point) -> State:
        """The same H at another point."""
        gradient, free = self.projected_gradient(point)
        return state._replace(
            point=point,
            gradient=gradient,
            direction=state.inverse_hessian.direction(gradient),
            free=free,
            stagnation=Stagnation(),
            counts=state.counts._replace(nfev=self._budget.nfev, njev=self._budget.njev),
        )

    def relocated(self, state: State, point: Point) -> State:
        """The same H on today's objective, which may have changed. No pair spans the two."""
        gradient, free = self.projected_gradient(point)
        old = state.point
        is_same = point.f == old.f and np.array_equal(point.x, old.x)
        if is_same and np.array_equal(gradient, state.gradient):
            return state._replace(free=free)
        state = state._replace(counts=state.counts._replace(recovery_steps=0))
        return self.moved(state, point)._replace(
            last_step=LastStep(state.last_step.length),
            scales=state.scales._replace(noise=0.0),
        )

    def projected_gradient(self, point: Point) -> tuple[Vector, Mask | None]:
        """The gradient without its active entries, and the free variables."""
        if not point.finite:
            return np.zeros_like(point.x), None
        if self._box is None:
            return point.g, None
        free = self._box.free(point.x, point.g)
        return masked(point.g, free), free

    def _rule(self, state: State, pair: Pair) -> UpdateRule:
        if pair.is_conjugate:
            return self._unscaled
        if state.free is not None and not all_of(state.free):
            return self._with_positive_phi
        return self._method.update

    def _with_positive_phi(self, b: float, h: float, n: int) -> tuple[float, float]:
        """Where b is inexact, as with active variables, a negative φ could make H indefinite."""
        tau, phi = self._method.update(b, h, n)
        return tau, max(phi, 0.0)

    def _unscaled(self, b: float, h: float, n: int) -> tuple[float, float]:
        """An update by a conjugate pair keeps the earlier secant equations, unless it scales H."""
        return 1.0, self._with_positive_phi(b, h, n)[1]

    def _secant_pair(
        self,
        state: State,
        line: Line,
        trial: Trial,
        is_newton: bool,
        g_next: Vector,
        free: Mask | None,
    ) -> tuple[Pair | None, bool]:
        """The step's pair, if its curvature is positive, and whether its u was guarded."""
        method, point, g = self._method, trial.point, state.gradient
        g_next_old_set = g_next  # A pair belongs to the variables that were free for its step.
        if free is not None and state.free is not None and any_of(free != state.free):
            g_next_old_set = masked(point.g, state.free)
        if trial.projected:
            s = point.x - state.point.x
            sg = dot(s, g)
        else:
            s = line.direction if trial.step == 1 else trial.step * line.direction
            sg = trial.step * line.start.slope
        y = g_next_old_set - g
        sy, decrease = dot(s, y), state.point.f - point.f

        is_resolved = decrease > DECREASE_OVER_NOISE * line.noise
        secant = method.secant(Step(sy, sg, decrease if is_resolved else None))
        sy = secant.y * sy + secant.g * sg
        if not sy > max(-LEAST_CURVATURE * sg, UNDERFLOW):
            return None, secant.guarded
        if secant.y != 1:
            y *= secant.y
        if secant.g:
            y = add_multiple(y, secant.g, g)
        sBs = -trial.step * sg if is_newton and not trial.projected else None
        sets_size = state.is_initial and method.scaled_start
        pair = Pair(
            s,
            y,
            sy,
            secant,
            g,
            g_next_old_set,
            g_next,
            state.direction,
            sBs,
            sets_size,
            method.adaptive_restart,
        )
        if method.uses_quadratics and state.pairs:
            pair = conjugated(pair, state.pairs[-1])
        return pair, secant.guarded
