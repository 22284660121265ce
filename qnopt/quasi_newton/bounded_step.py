"""The quasi-Newton step inside a box."""

import numpy as np

from qnopt.linalg.arrays import EPS, Mask, Vector
from qnopt.linalg.vectors import masked
from qnopt.objective.box import Box
from qnopt.quasi_newton.state import State
from qnopt.quasi_newton.stores import InverseHessian

_OVERSHOOT = 1 + 8 * EPS  # A step aimed at a bound must not fall short of it by rounding.
_TURNS_TIMES_VARIABLES = 10_000  # Keeps the turns of one step to about a millisecond.


def bounded_step(state: State, box: Box | None) -> tuple[Vector, bool]:
    """A direction that lowers the quadratic model in the box, and whether it is the plain −Hg."""
    if box is None or state.free is None:
        return state.direction, True
    x, newton = state.point.x, masked(state.direction, state.free)
    leaving = 0 if state.is_initial else np.count_nonzero(box.leaves(x, newton))
    if not leaving:
        return newton, True
    # Each turn costs a product with H, so where there are many the search's projection serves.
    turns = min(len(x), _TURNS_TIMES_VARIABLES // len(x))
    if leaving <= turns:
        newton = _turned(box, x, newton, state.free.copy(), state.inverse_hessian, turns)
    return masked(newton, box.can_move(x, newton)), False


def _turned(
    box: Box, x: Vector, target: Vector, free: Mask, store: InverseHessian, turns: int
) -> Vector:
    """Walk towards the model's minimum. At each bound, fix that variable and aim again."""
    below, above = box.lower - x, box.upper - x
    walked = np.zeros_like(x)
    columns: list[tuple[int, Vector]] = []
    for _ in range(turns):
        crossing = np.flatnonzero(free & ((target < below) | (target > above)))
        if not len(crossing):
            break
        limit = np.clip(target[crossing], below[crossing], above[crossing])
        shares = (limit - walked[crossing]) / (target - walked)[crossing]
        first = shares.argmin()
        i = int(crossing[first])
        unit = np.zeros_like(x)
        unit[i] = -1.0
        column = store.direction(unit)  # Of H, and then of its Schur complement.
        for j, earlier in columns:
            column -= column[j] * earlier
        if not column[i] > 0:
            break
        column *= free / column[i]
        columns.append((i, column))
        walked = walked + shares[first] * (target - walked)
        target = target + (limit[first] - target[i]) * column
        target[i], free[i] = limit[first] * _OVERSHOOT, False
    return target
