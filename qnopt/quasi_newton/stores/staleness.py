"""Noticing that H holds curvature which is no longer true.

Self-scaling only ever enlarges H. Where curvature grows or turns along the way, an old H is worse
than none. So each new pair tests H, before H is updated, against a rival that knows only the pair
before: memoryless BFGS. A matrix misses a pair by

    bh = (sᵀH⁻¹s)(yᵀHy) / (sᵀy)²,

which is at least 1, equals 1 where Hy is parallel to s, and does not depend on the size of H. The
logarithm of the ratio of the two misses is added to H's credit, which fades from step to step. H is
stale once its credit is negative.
"""

from collections.abc import Mapping
from math import exp, inf, log
from typing import Any, NamedTuple

import numpy as np

from qnopt.linalg.arrays import UNDERFLOW, Vector
from qnopt.linalg.vectors import any_of, dot

# H chose the step, which favours the rival. The ratio of the misses is typically 0.2 to 0.8 where a
# restart helps (separate valleys, factorisation), and 3 to 10,000 on networks.
_EVEN_RATIO = 0.8
_DECAY = 0.8  # The credit remembers about five pairs. From 0.7 to 0.9 serves equally well.
_FIRST_CREDIT = 1.0  # About what a ratio of 1 earns in the long run.
FEWEST_TESTED = 20  # With fewer variables, the updates themselves soon renew all of H.
_NONE = np.empty(0)


class Staleness(NamedTuple):
    """The test's state. Its vectors are in variables divided by `units`, if there are any."""

    units: Vector = _NONE  # The roots of the diagonal matrix that H started from.
    credit: float = _FIRST_CREDIT
    s: Vector = _NONE  # The latest pair, and its products.
    y: Vector = _NONE
    ss: float = 0.0
    sy: float = 0.0
    yy: float = 0.0

    @classmethod
    def of_diagonal(cls, diagonal: Vector) -> "Staleness":
        return cls(np.sqrt(diagonal)) if any_of(diagonal != diagonal[0]) else cls()

    @property
    def lead(self) -> float:
        """How many times worse the rival has lately missed, in geometric mean."""
        return _EVEN_RATIO * exp((1 - _DECAY) * self.credit)

    def after(self, s: Vector, y: Vector, sy: float, miss: float) -> "Staleness":
        """After a pair that H missed by `miss`."""
        if len(self.units):
            s, y = s / self.units, y * self.units
        ss, yy, credit = dot(s, s), dot(y, y), self.credit
        if miss > 0 and min(ss, yy, self.ss, self.yy) > UNDERFLOW:
            ratio = self._rival_miss(s, y, ss, sy, yy) / miss / _EVEN_RATIO
            if 0 < ratio < inf:
                credit = _DECAY * credit + log(ratio)
        return Staleness(self.units, credit, s, y, ss, sy, yy)

    def _rival_miss(self, s: Vector, y: Vector, ss: float, sy: float, yy: float) -> float:
        """bh for the BFGS update of γI by the latest pair, with γ = sᵀy/yᵀy of that pair."""
        along_s, along_y, u = dot(s, self.s), dot(s, self.y), dot(y, self.s) / self.sy
        sBs = (ss - along_s / self.ss * along_s) * (self.yy / self.sy) + along_y / self.sy * along_y
        yHy = (yy - 2 * u * dot(y, self.y) + u * u * self.yy) / self.yy * self.sy + u * u * self.sy
        return (sBs / sy) * (yHy / sy)

    def rival_diagonal(self) -> Vector:
        """The first matrix, sized by the latest pair."""
        size = self.sy / self.yy
        return size * self.units**2 if len(self.units) else np.full(len(self.s), size)


def staleness_arrays(staleness: Staleness | None) -> dict[str, Any]:
    fields = {} if staleness is None else staleness._asdict()
    return {"tested": staleness is not None, **{f"test_{name}": fields[name] for name in fields}}


def restore_staleness(arrays: Mapping[str, Any]) -> Staleness | None:
    if not arrays["tested"]:
        return None
    values = (np.array(arrays[f"test_{name}"]) for name in Staleness._fields)
    return Staleness._make(value if value.ndim else float(value) for value in values)
