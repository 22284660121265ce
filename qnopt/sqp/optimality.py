"""How near a point is to feasible and stationary, in measures that have no units.

A change of unit in the loss or in a constraint cancels from every test here.
"""

from math import sqrt

import numpy as np

from qnopt.driver.stopping import Reason, Stop
from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import dot, norm
from qnopt.sqp.problem import Problem
from qnopt.sqp.state import SqpState

# A row holds when its violation is this share of what the variables' moves do to it. The second
# serves constraints that have proved too noisy for the first.
FEASIBLE, ROUGHLY_FEASIBLE = 1e-9, 1e-6
_ROUNDINGS = 100  # The error of a long sum, in roundings of its terms.
_LEAST_MOVE = 1e-3  # A variable that ends at zero is resolved to this share of the longest move.

# Shares of the loss scale. The decrease that is left is about the square of the first-order
# residual, so a larger residual will do where H agrees that little is left.
RESIDUAL, RESIDUAL_WITH_MODEL, DECREASE = 1e-6, 1e-4, 1e-9
# Sizes are guesses, so each variable's own slope must also have fallen to this share of its
# greatest, unless it is as small as the error of a gradient, given or differenced.
_BALANCED = 1e-2
_NEGLIGIBLE, _NEGLIGIBLE_WITH_DIFFERENCES = 1e-13, 1e-7
_ZERO = 1e-12  # A loss is zero at this share of both its range and its curvature.


class Optimality:
    """The measures at one state."""

    def __init__(self, problem: Problem, state: SqpState) -> None:
        self._problem, self._state = problem, state
        constraints, box = problem.constraints, problem.box
        (x, f, g, _), ranges = state.point, state.ranges
        magnitudes, slopes = np.abs(x), np.abs(state.J)
        self.sizes = np.maximum(magnitudes, ranges.units)
        # Sizes that err on the small side, even for a date, a map coordinate or a far start.
        moves = np.minimum(magnitudes, ranges.travelled)
        longest = max(
            (moves / ranges.units).max(), _LEAST_MOVE * (ranges.travelled / ranges.units).max()
        )
        self.moves = moves = np.maximum(moves, _LEAST_MOVE * min(longest, 1.0) * ranges.units)

        self.violations = np.abs(constraints.excess(state.c))
        self.rounding = constraints.precision * (slopes @ magnitudes + np.abs(state.c))
        share = ROUGHLY_FEASIBLE if state.progress.is_rough else FEASIBLE
        self.tolerances = slopes @ (share * moves) + _ROUNDINGS * self.rounding
        self.is_feasible = bool((self.violations <= self.tolerances).all())
        extents = slopes @ self.sizes + self.violations
        self.weights = 1 / np.where(extents > 0, extents, np.inf)  # Each row's 1/unit.
        self.violation = sqrt(np.square(self.weights * self.violations).sum())

        is_inside = (box.lower < x) & (x < box.upper)
        self._range = ranges.highest - ranges.lowest
        self.loss_scale = max(min(abs(f), self._range), dot(np.abs(g * is_inside), moves))

    @property
    def loss_unit(self) -> float:
        """A generous measure of what the loss can gain by a violation of one unit."""
        slope = norm(self._state.point.g * self.sizes * self._problem.movable)
        return max(slope, self._state.ranges.first_slope) or 1.0

    def curvature(self, sizes: Vector) -> float:
        """Of the Lagrangian along the last step, with the variables in these units."""
        s, y = self._state.last_step.secant
        return norm(y * sizes) / norm(s / sizes) if s.any() else 0.0

    def is_stationary(self, multipliers: Vector, decrease: float) -> bool:
        """Whether the KKT conditions hold. `decrease` is the one that H predicts."""
        state, scale = self._state, self.loss_scale
        if not scale and multipliers.any() and self.is_stationary(0 * multipliers, np.inf):
            return True  # A constant loss has no scale for the multipliers' error.
        r, reach = self.slopes(multipliers)
        changes = np.abs(r) * reach
        residual = changes.sum() + self.gap(multipliers)
        if abs(state.point.f) <= _ZERO * self._range:
            curvature = self.curvature(self.moves)
            scale = max(scale, curvature) if abs(state.point.f) <= _ZERO * curvature else scale
        share = RESIDUAL_WITH_MODEL if decrease <= DECREASE * self.loss_scale else RESIDUAL
        if not residual <= share * scale:
            return False
        forces = np.maximum(state.ranges.forces, np.abs(multipliers) @ np.abs(state.J))
        negligible = _NEGLIGIBLE_WITH_DIFFERENCES if self._problem.approximate else _NEGLIGIBLE
        return bool(((np.abs(r) <= _BALANCED * forces) | (changes <= negligible * scale)).all())

    def slopes(self, multipliers: Vector) -> tuple[Vector, Vector]:
        """The Lagrangian's gradient, and how far each variable can follow it."""
        state, box = self._state, self._problem.box
        x, r = state.point.x, state.point.g - multipliers @ state.J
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
        row = int((self.weights * self.violations * (self.violations > self.tolerances)).argmax())
        return f"{self._problem.constraints.name(row)}, by {self.violations[row]:.3g}"
