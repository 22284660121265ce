"""What a solver asks of a store for the inverse Hessian H, and the update that stores share.

A store is a value: `updated` returns a new one and leaves the old one usable, so an iteration that
is interrupted has changed nothing. The two share buffers, so once the new one is used the old is
spent. `copy` gives a store of its own.
"""

from abc import ABC, abstractmethod
from math import inf
from typing import Any, ClassVar, NamedTuple, Self

from qnopt.linalg.arrays import OVERFLOW, UNDERFLOW, Matrix, Vector
from qnopt.linalg.vectors import add_multiple, dot
from qnopt.quasi_newton.first_matrix import first_size
from qnopt.quasi_newton.secants import Secant
from qnopt.quasi_newton.stores.staleness import FEWEST_TESTED, Staleness
from qnopt.quasi_newton.updates import UpdateRule

Arrays = dict[str, Any]
Weights = tuple[float, float, float]  # Of ssᵀ, of stᵀ + tsᵀ and of ttᵀ.

_WRONG_SIZE = 1e14  # An H that is off by more would leave its update no digits.
_OVER_BOUND = 2  # As if a turned step were at 45° to −Hg. The bound alone flatters H.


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
    may_restart: bool = False  # H may start afresh from this pair if it has gone stale.
    is_conjugate: bool = False  # To the pair before. Then y is no combination of the gradients.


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
        twin.__dict__ = self.__dict__.copy()
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_arrays, (self.arrays(),)  # Leaves out the buffers' unused room.


def broyden_terms(
    sy: float, yHy: float, sBs: float | None, sets_size: bool, rule: UpdateRule, n: int
) -> tuple[float, Weights] | None:
    """The factor and the weights that `Dense.plus` takes for an update, with t = Hy."""
    if not UNDERFLOW < yHy < OVERFLOW:
        return None
    keeps_size = not sets_size and 1 / _WRONG_SIZE < sy / yHy < _WRONG_SIZE
    size = 1.0 if keeps_size else first_size(sy, yHy)
    tau, phi = rule(sBs / size / sy, size * yHy / sy, n) if sBs else (1.0, 1.0)
    factor = size / tau
    ss = (1 + factor * phi * yHy / sy) / sy
    st = -factor * phi / sy
    tt = factor * (phi - 1) / yHy
    return (factor, (ss, st, tt)) if abs(ss) + abs(st) + abs(tt) < inf else None


class Broyden(InverseHessian):
    """A store that takes any update of the self-scaled Broyden family."""

    staleness: Staleness | None = None  # None where H did not start as a diagonal.

    @abstractmethod
    def _update(self, pair: Pair, rule: UpdateRule) -> tuple[Self, Vector, float] | None:
        """H₊, −H₊g₊ and yᵀHy."""

    def updated(self, pair: Pair, rule: UpdateRule) -> tuple[Self, Vector] | None:
        if (update := self._update(pair, rule)) is None:
            return None
        new, direction, yHy = update
        if pair.may_restart and len(direction) >= FEWEST_TESTED and self.staleness is not None:
            miss = _estimated_sBs(pair) / pair.sy * (yHy / pair.sy)
            new.staleness = self.staleness.after(pair.s, pair.y, pair.sy, miss)
            if new.staleness.credit < 0:
                store = self.restarted(new.staleness.rival_diagonal())
                first = pair._replace(direction=store.direction(pair.g), sBs=None)
                return store.updated(first, rule)
        return new, direction


def _estimated_sBs(pair: Pair) -> float:
    """sᵀH⁻¹s. For a step that bounds have turned, only a lower bound (sᵀg)²/gᵀHg is known."""
    if pair.sBs is not None:
        return pair.sBs
    sg, gHg = dot(pair.s, pair.g), -dot(pair.direction, pair.g)
    return _OVER_BOUND * sg / gHg * sg if gHg > 0 else 0.0


class Dense(Broyden):
    """A full matrix, updated with one product an iteration."""

    @abstractmethod
    def plus(self, factor: float, s: Vector, t: Vector, weights: Weights) -> Self:
        """factor·H + a ssᵀ + b (stᵀ + tsᵀ) + c ttᵀ, for weights (a, b, c)."""

    def _update(self, pair: Pair, rule: UpdateRule) -> tuple[Self, Vector, float] | None:
        s, y, sy, secant, _, g_next_old_set, g_next, direction, sBs, sets_size, _, _ = pair
        next_direction = self.direction(g_next_old_set)
        if pair.is_conjugate:
            Hy = -self.direction(y)
        else:
            Hy = direction - next_direction
            if secant.y != 1:
                Hy *= secant.y
            if secant.g:
                Hy = add_multiple(Hy, -secant.g, direction)
        yHy = dot(y, Hy)
        if (terms := broyden_terms(sy, yHy, sBs, sets_size, rule, len(s))) is None:
            return None
        factor, (ss, st, tt) = terms

        if g_next is not g_next_old_set:
            next_direction = self.direction(g_next)
        sg, tg = dot(s, g_next), dot(Hy, g_next)
        if factor != 1:
            next_direction *= factor
        next_direction = add_multiple(next_direction, -(ss * sg + st * tg), s)
        next_direction = add_multiple(next_direction, -(st * sg + tt * tg), Hy)
        return self.plus(factor, s, Hy, (ss, st, tt)), next_direction, yHy
