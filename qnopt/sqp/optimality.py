"""How near a point is to feasible and stationary, in measures that have no units.

A change of unit in the loss or in a constraint cancels from every test here.
"""

from functools import cached_property
from math import inf, sqrt

import numpy as np

from qnopt.driver.stopping import Reason, Stop
from qnopt.linalg.arrays import EPS, UNDERFLOW, Mask, Vector
from qnopt.linalg.vectors import dot, norm
from qnopt.sqp.problem import Problem
from qnopt.sqp.state import SqpState

# A row holds when its violation is this share of what the variables' moves do to it. The second
# serves constraints that have proved too noisy for the first.
FEASIBLE, ROUGHLY_FEASIBLE = 1e-9, 1e-6
_FAR_FROM_FEASIBLE = 1e-3  # A weighted violation that no tolerance allows.
_FEW_ROUNDINGS, _ROUNDINGS = 4, 100  # The usual and the worst error of a long sum.
_LEAST_MOVE = 1e-3  # A variable that ends at zero is resolved to this share of the longest move.

# Shares of the loss scale. The decrease that is left is about the square of the first-order
# residual, so a larger residual will do where H agrees that little is left.
RESIDUAL, RESIDUAL_WITH_MODEL, DECREASE = 1e-6, 1e-4, 1e-9
# Sizes are guesses, so each variable's own slope must also have fallen to this share of its
# greatest, unless it is as small as the error of a gradient, given or differenced.
_BALANCED = 1e-2
_NEGLIGIBLE, _NEGLIGIBLE_WITH_DIFFERENCES = 1e-13, 1e-7
_HIDDEN = 1e-6  # The share of the loss scale that a slightly wrong derivative may hide.
_ZERO = 1e-12  # A loss is zero at this share of both its range and its curvature.


class Optimality:
    """The measures at one state. Those that only a last iteration needs are computed on demand."""

    def __init__(self, problem: Problem, state: SqpState) -> None:
        self._problem, self._state = problem, state
        self._magnitudes, self._slopes = np.abs(state.point.x), np.abs(state.J)
        self.sizes = np.maximum(self._magnitudes, state.ranges.units)
        terms = self._slopes.dot(self._magnitudes) + np.abs(state.c)
        self._last_digits = problem.constraints.precision * terms
        self.violations = np.abs(problem.constraints.excess(state.c))
        extents = self._slopes.dot(self.sizes) + self.violations
        self.weights = np.sign(extents) / (extents + UNDERFLOW)  # Each row's 1/unit, or 0.
        self.rounding = self._last_digits + state.c_noise * extents
        self.violation = self.weighted(self.violations)
        self.is_feasible = not np.count_nonzero(self.violations > self.rounding) or (
            self.violation < _FAR_FROM_FEASIBLE and not self._is_violated.any()
        )

    def weighted(self, excess: Vector) -> float:
        """The norm of a violation, with each row in its unit."""
        scaled = self.weights * excess
        return sqrt(scaled.dot(scaled))

    @cached_property
    def _moves(self) -> Vector:
        """Sizes that err on the small side, even for a date, a map coordinate or a far start."""
        travelled, units = self._state.ranges.travelled, self._state.ranges.units
        moves = np.minimum(self._magnitudes, travelled)
        longest = (np.maximum(moves, _LEAST_MOVE * travelled) / units).max()
        return np.maximum(moves, _LEAST_MOVE * min(longest, 1.0) * units)

    @property
    def _is_violated(self) -> Mask:
        units = self._state.ranges.units  # A step mixes the variables, and so their rounding.
        allowed = (
            FEASIBLE * self._moves + _ROUNDINGS * EPS * units * (self._magnitudes / units).max()
        )
        if self._state.progress.is_rough:
            allowed += ROUGHLY_FEASIBLE * np.minimum(self._moves, self._magnitudes)
        error = self.rounding + _ROUNDINGS * self._last_digits
        return self.violations > self._slopes.dot(allowed) + error

    @cached_property
    def loss_scale(self) -> float:
        """A sparing measure of what the loss varies by: one that no constant in it can inflate."""
        (x, f, g, _), box = self._state.point, self._problem.box
        slope = dot(np.abs(g) * ((box.lower < x) & (x < box.upper)), self._moves)
        return max(min(abs(f), self._state.ranges.spread), slope)

    @property
    def loss_unit(self) -> float:
        """A generous measure of what the loss can gain by a violation of one unit."""
        slope = norm(self._state.point.g * self.sizes * self._problem.movable)
        return max(slope, self._state.ranges.first_slope) or 1.0

    @property
    def terms(self) -> float:
        """The size of what the loss is summed from."""
        return abs(self._state.point.f) + dot(np.abs(self._state.point.g), self.sizes) + UNDERFLOW

    @property
    def has_collapsed(self) -> bool:
        """Whether the loss is so far below its past that what was measured there misleads."""
        return self.terms < RESIDUAL * max(
            self._state.ranges.first_slope, self._state.ranges.spread
        )

    def noise(self, multipliers: Vector) -> float:
        """The error of the Lagrangian."""
        _, f, g, _ = self._state.point
        rounding = self._problem.objective.precision * (abs(f) + dot(np.abs(g), self._magnitudes))
        rounding += np.abs(multipliers).dot(self.rounding)
        return max(_FEW_ROUNDINGS * rounding, self._state.scales.noise)

    def curvature(self, sizes: Vector) -> float:
        """Of the Lagrangian along the last step, in these units. A long step's may be far off."""
        s, y, *_ = self._state.last_step
        return norm(y * sizes) / norm(s / sizes) if s.any() else 0.0

    def is_stationary(self, multipliers: Vector, decrease: float) -> bool:
        """Whether the KKT conditions hold. `decrease` is what H predicts, or ∞ if unknown."""
        state, f = self._state, abs(self._state.point.f)
        is_near_zero = f <= _ZERO * state.ranges.spread
        if not is_near_zero and inf > decrease > RESIDUAL * self.terms:
            return False
        scale = self.loss_scale
        if not scale and multipliers.any() and self.is_stationary(0 * multipliers, inf):
            return True  # A constant loss has no scale for the multipliers' error.
        (r, reach), gap = self.slopes(multipliers), self.gap(multipliers)
        share = RESIDUAL_WITH_MODEL if decrease + gap <= DECREASE * scale else RESIDUAL
        # The loss may count as zero only on evidence from nearby: its own slope, and a short step.
        is_near_zero = is_near_zero and f <= RESIDUAL_WITH_MODEL * self.terms
        if is_near_zero and (np.abs(state.last_step.s) <= self._moves).all():
            curvature = self.curvature(self._moves)
            scale = max(scale, curvature) if f <= _ZERO * curvature else scale
        changes = np.abs(r) * reach
        if not changes.sum() + gap <= share * scale:
            return False
        forces = np.maximum(state.ranges.forces, np.abs(multipliers).dot(self._slopes))
        negligible = _NEGLIGIBLE_WITH_DIFFERENCES if self._problem.approximate else _NEGLIGIBLE
        return bool(((np.abs(r) <= _BALANCED * forces) | (changes <= negligible * scale)).all())

    def explains_step(self, state: SqpState) -> bool:
        """Whether the derivatives account for the Lagrangian's change over `state`'s last step.

        The trapezoid rule is exact for a quadratic. A misfit m hides a decrease of about m²/sᵀy.
        A slope is left only where a bound holds a variable, and there only its sign matters.
        """
        (_, f, g, _), (s, y, *_), multipliers = state.point, state.last_step, state.multipliers
        slope, curvature = dot(g - multipliers.dot(state.J), s), dot(s, y)
        change = f - state.previous_f - multipliers.dot(state.c - state.previous_c)
        hidden = max(_HIDDEN * self.loss_scale, _ZERO * self._state.ranges.spread)
        allowed = sqrt(hidden * abs(curvature)) + abs(slope) / 2
        return abs(change - slope + curvature / 2) <= allowed + 10 * self.noise(multipliers)

    def slopes(self, multipliers: Vector) -> tuple[Vector, Vector]:
        """The Lagrangian's gradient, and how far each variable can follow it."""
        state, box = self._state, self._problem.box
        x, r = state.point.x, state.point.g - multipliers.dot(state.J)
        return r, np.minimum(self.sizes, np.where(r > 0, x - box.lower, box.upper - x))

    def gap(self, multipliers: Vector) -> float:
        """What the loss would change by if every row with a multiplier were at its limit."""
        c, constraints = self._state.c, self._problem.constraints
        at_upper = np.where(multipliers < 0, constraints.upper, c)
        limits = np.where(multipliers > 0, constraints.lower, at_upper)
        return float(np.abs(multipliers) @ np.maximum(np.abs(c - limits) - self.rounding, 0))

    def converged(self) -> Stop:
        numbers = f"loss {self._state.point.f:.6g}, violation {self.violations.max(initial=0):.3g}"
        return Stop(Reason.STATIONARY, f"Converged to a feasible, stationary point: {numbers}.")

    def worst(self) -> str:
        row = int((self.weights * self.violations * self._is_violated).argmax())
        return f"{self._problem.constraints.name(row)}, by {self.violations[row]:.3g}"
