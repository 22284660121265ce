"""Secant rules: which vector ỹ the updated matrix must map to the step s."""

from collections.abc import Callable
from typing import NamedTuple


class Step(NamedTuple):
    """What a secant rule knows of the accepted step s, with y = g₊ − g."""

    sy: float
    sg: float
    decrease: float | None  # f − f₊, or None where it is lost in rounding.
    u_guard: float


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


def modified_y(step: Step) -> Secant:
    return _modified(step, u=Secant(y=1, g=0))


def modified_g(step: Step) -> Secant:
    return _modified(step, u=Secant(y=0, g=1))


def modified_gnext(step: Step) -> Secant:
    return _modified(step, u=Secant(y=1, g=1))


def _modified(step: Step, u: Secant) -> Secant:
    """ỹ = (2/3) y + (2/3) Δf u / sᵀu."""
    if step.decrease is None or step.sy == 0:
        return _PLAIN
    su = u.y * step.sy + u.g * step.sg
    # A good search makes sᵀg₊ nearly zero, and dividing by it wrecks the matrix.
    guarded = u.g != 0 and abs(su) <= step.u_guard * abs(step.sy)
    if guarded:
        u, su = _PLAIN, step.sy
    share = 2 / 3 * step.decrease / su
    return Secant(2 / 3 + share * u.y, share * u.g, guarded)
