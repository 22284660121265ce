"""What a solver asks of a store for the inverse Hessian H, and the update that dense ones share.

A store is a value: `updated` returns a new one and leaves the old one usable, so an iteration that
is interrupted has changed nothing. The two share buffers, so once the new one is used the old is
spent. `copy` gives a store of its own.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from qnopt.linalg.arrays import Matrix, Vector
from qnopt.linalg.vectors import add_multiple, dot
from qnopt.quasi_newton.first_matrix import first_size
from qnopt.quasi_newton.secants import Secant
from qnopt.quasi_newton.updates import UpdateRule

Arrays = dict[str, Any]
Weights = tuple[float, float, float]  # Of ssᵀ, of stᵀ + tsᵀ and of ttᵀ.


class Pair(NamedTuple):
    """A step with positive curvature, and the gradients at its ends."""

    s: Vector
    y: Vector  # The secant rule's ỹ.
    sy: float
    secant: Secant
    g: Vector
    g_next_old_set: Vector  # g₊ on the variables that were free for this step.
    g_next: Vector  # g₊ on those that are free now: the same object unless the two sets differ.
    direction: Vector  # −Hg
    sBs: float | None  # sᵀH⁻¹s, known only where s is a multiple of −Hg.
    sets_size: bool  # H is a guess whose size this pair should set.


class InverseHessian(ABC):
    kind: ClassVar[str]

    @abstractmethod
    def direction(self, g: Vector) -> Vector:
        """−Hg."""

    @abstractmethod
    def updated(self, pair: Pair, rule: UpdateRule) -> tuple[Self, Vector] | None:
        """H₊ and −H₊g₊, or None where rounding has spoiled the pair."""

    @abstractmethod
    def restarted(self, diagonal: Vector) -> Self:
        """A store like this one that holds a diagonal matrix."""

    @abstractmethod
    def arrays(self) -> Arrays:
        """Everything that `from_arrays` needs, as views where that is possible."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """A store that shares nothing with `arrays`."""

    @abstractmethod
    def todense(self) -> Matrix: ...

    def copy(self) -> Self:
        return self.from_arrays(self.arrays())

    def _twin(self) -> Self:
        """A store that shares this one's buffers."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_arrays, (self.arrays(),)  # Leaves out the buffers' unused room.


class Dense(InverseHessian):
    """A full matrix, updated with one product an iteration."""

    @abstractmethod
    def plus(self, factor: float, s: Vector, t: Vector, weights: Weights) -> Self:
        """factor·H + a ssᵀ + b (stᵀ + tsᵀ) + c ttᵀ, for weights (a, b, c)."""

    def updated(self, pair: Pair, rule: UpdateRule) -> tuple[Self, Vector] | None:
        s, y, sy, secant, _, g_next_old_set, g_next, direction, sBs, sets_size = pair
        next_direction = self.direction(g_next_old_set)
        Hy = direction - next_direction
        if secant.y != 1:
            Hy *= secant.y
        if secant.g:
            Hy = add_multiple(Hy, -secant.g, direction)
        yHy = dot(y, Hy)
        if not 1e-290 < yHy < 1e290:
            return None

        size = first_size(sy, yHy) if sets_size or not 1e-14 < sy / yHy < 1e14 else 1.0
        tau, phi = rule(sBs / size / sy, size * yHy / sy, len(s)) if sBs else (1.0, 1.0)
        factor = size / tau
        ss = (1 + factor * phi * yHy / sy) / sy
        st = -factor * phi / sy
        tt = factor * (phi - 1) / yHy
        if not abs(ss) + abs(st) + abs(tt) < np.inf:
            return None

        if g_next is not g_next_old_set:
            next_direction = self.direction(g_next)
        sg, tg = dot(s, g_next), dot(Hy, g_next)
        next_direction *= factor
        next_direction = add_multiple(next_direction, -(ss * sg + st * tg), s)
        next_direction = add_multiple(next_direction, -(st * sg + tt * tg), Hy)
        return self.plus(factor, s, Hy, (ss, st, tt)), next_direction
