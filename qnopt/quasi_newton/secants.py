"""Secant rules: which vector ỹ the updated matrix must map to the step s."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple


class Step(NamedTuple):
    """What a secant rule knows of the accepted step s, with y = g₊ − g."""

    sy: float
    sg: float
    decrease: float | None  # f − f₊, or None where it is lost in rounding.


class Secant(NamedTuple):
    """ỹ = `y`·y + `g`·g."""

    y: float = 1.0
    g: float = 0.0
    guarded: bool = False


SecantRule = Callable[[Step], Secant]

_PLAIN = Secant()


def plain(step: Step) -> Secant:
    return _PLAIN


def cubic(step: Step) -> Secant:
    """Scale y to the curvature at the step's end of the cubic through both values and slopes.

    This is the correction of Zhang, Deng and Chen with u = y, kept within a factor of ten.
    """
    if step.decrease is None or step.sy <= 0:
        return _PLAIN
    factor = 4 + 6 * (step.decrease + step.sg) / step.sy
    return Secant(min(max(factor, 0.1), 10.0))


@dataclass(frozen=True)
class Modified:
    """ỹ = (2/3) y + (2/3) Δf u / sᵀu, where u is given as a combination of y and g.

    A good search makes sᵀg₊ nearly zero, and dividing by it ruins the matrix. So u = y serves
    where |sᵀu| ≤ `guard` · |sᵀy|.
    """

    u: Secant
    guard: float = 0.2

    def __call__(self, step: Step) -> Secant:
        if step.decrease is None or step.sy == 0:
            return _PLAIN
        u = self.u
        su = u.y * step.sy + u.g * step.sg
        guarded = u.g != 0 and abs(su) <= self.guard * abs(step.sy)
        if guarded:
            u, su = _PLAIN, step.sy
        share = 2 / 3 * step.decrease / su
        return Secant(2 / 3 + share * u.y, share * u.g, guarded)


modified_y = Modified(Secant(y=1, g=0))
modified_g = Modified(Secant(y=0, g=1))
modified_gnext = Modified(Secant(y=1, g=1))


def with_guard(rule: SecantRule, guard: float) -> SecantRule:
    """The rule with another guard, if it has one."""
    return replace(rule, guard=guard) if isinstance(rule, Modified) else rule
