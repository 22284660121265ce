"""General constraints as the solver sees them: lower ≤ c(x) ≤ upper, one row each."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from math import sqrt
from typing import NamedTuple

import numpy as np

from qnopt.linalg.arrays import EPS, Matrix, Vector
from qnopt.objective.box import Box
from qnopt.objective.quotients import Quotients
from qnopt.sqp.state import SqpState

_LEAST_SHARE = 0.01  # Of a row's terms, for one variable's. Its difference then keeps six digits.


class Block(NamedTuple):
    """The rows of one of the caller's constraints."""

    values: Callable[[Vector], Vector]
    jacobian: Callable[[Vector], Matrix] | str  # Or the scheme of its differences.
    lower: Vector
    upper: Vector
    precision: float = EPS
    absolute_step: Vector | None = None
    relative_step: Vector | None = None


class Constraints:
    def __init__(self, blocks: Sequence[Block], box: Box) -> None:
        self._box = box
        ends = pairwise(accumulate((len(block.lower) for block in blocks), initial=0))
        self.parts = [(block, slice(*pair)) for block, pair in zip(blocks, ends, strict=True)]
        self.lower = np.concatenate([[], *(block.lower for block in blocks)])
        self.upper = np.concatenate([[], *(block.upper for block in blocks)])
        self.limits = np.array([self.lower, self.upper])
        self.precision = max((block.precision for block in blocks), default=EPS)
        self.approximate = any(block.jacobian in ("2-point", "3-point") for block in blocks)

    def values(self, x: Vector) -> Vector:
        c = np.empty(len(self.lower))
        for block, rows in self.parts:
            c[rows] = block.values(x)
        return c

    def jacobian(self, x: Vector, c: Vector, last: SqpState | None) -> Matrix:
        """Differences take their steps from the run's last state, or at the start from a trial."""
        J = np.empty((len(c), len(x)))
        for block, rows in self.parts:
            if callable(block.jacobian):
                J[rows] = block.jacobian(x)
                continue
            differences = partial(self._differences, block, x, c[rows])
            if last is None:
                guess = differences(np.where(x == 0, 1.0, np.abs(x)))
                J[rows] = differences(difference_sizes(x, c[rows], guess, 0.0))
            else:
                sizes = difference_sizes(x, c[rows], last.J[rows], last.ranges.travelled)
                J[rows] = differences(sizes, last.c_noise, last.scales.is_central)
        return J

    def excess(self, c: Vector) -> Vector:
        """How far each value lies above its upper limit, or (negative) below its lower one."""
        return c - np.minimum(np.maximum(c, self.lower), self.upper)

    def name(self, row: int) -> str:
        index, rows = next((i, rows) for i, (_, rows) in enumerate(self.parts) if row < rows.stop)
        entry = f"entry {row - rows.start} of " if rows.stop - rows.start > 1 else ""
        return f"{entry}constraint {index}"

    def _differences(
        self,
        block: Block,
        x: Vector,
        c: Vector,
        sizes: Vector,
        noise: float = 0.0,
        is_central: bool = False,
    ) -> Matrix:
        steps = sqrt(max(block.precision, noise)) * sizes
        if block.absolute_step is not None:
            steps = np.maximum(block.absolute_step, 4 * EPS * np.abs(x))
        elif block.relative_step is not None:
            steps = block.relative_step * sizes
        quotients = Quotients(lambda points, _: map(block.values, points), x, c, self._box)
        J, chosen = np.zeros((len(c), len(x))), np.flatnonzero(self._box.lower < self._box.upper)
        if block.jacobian == "cs":
            J[:, chosen] = quotients.complex_step(chosen, EPS * sizes[chosen])
        elif is_central or block.jacobian == "3-point":
            J[:, chosen] = quotients.central(chosen, steps[chosen])[0]
        else:
            J[:, chosen] = quotients.forward(chosen, steps[chosen])
        return J


def difference_sizes(
    x: Vector, values: Vector | float, J: Matrix, travelled: Vector | float
) -> Vector:
    """|x|, but for a variable near zero the distance over which it changes some row visibly.

    Near the origin, constants that cancel hide the size of a row's terms. Its path still shows it.
    """
    magnitudes, slopes = np.abs(x), np.abs(J)
    terms = (np.abs(values) + slopes @ magnitudes)[:, None]
    distances = np.divide(terms, slopes, out=np.full(J.shape, np.inf), where=slopes * terms > 0)
    least = _LEAST_SHARE * np.maximum(
        distances.min(axis=0, initial=np.inf), np.minimum(travelled, 1)
    )
    return np.maximum(magnitudes, np.minimum(least, 1))
