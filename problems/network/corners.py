"""Inputs for the layers that diffusion spreads from where the conditions disagree.

Where initial values meet a boundary condition or their own other end with a jump or a kink, the
solution is singular, and a smooth network approaches it only slowly. To leading order it is the
heat equation's similarity solution, so the network gets that as an input.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from problems import sampling, scales
from problems.arrays import Array
from problems.statement.conditions import TIME, Face, Term
from problems.statement.equation import Equation

JUMP, KINK = 0, 1  # The order of the derivative that disagrees.
NEGLIGIBLE = 1e-4  # A disagreement, as a share of the field's spread over half of the box.
_STEP = 1e-5  # Of a second-order difference, as a share of the box. It errs by far less than that.
_FIRST_WIDTH = 1e-9  # Of a layer, as a share of the box. It keeps 0/0 out of the corner itself.
_REACH = 6  # In widths. Beyond it erf is 1 to the last digit, and exp would underflow slowly.
_PROBES = 16


class Corner(NamedTuple):
    axis: int
    end: int | None  # None is the seam of a periodic coordinate.
    order: int
    time: int  # The axis of time.
    rate: float  # The diffusivity, where the coordinate and time each run from -1 to 1.

    def feature(self, place: Any, time: Any, library: Any, erf: Callable[[Any], Any]) -> Any:
        """The smoothed step or kink, from the two coordinates on [-1, 1]."""
        spread = 4 * self.rate * library.sqrt((time + 1) ** 2 + _FIRST_WIDTH**4)
        width = library.sqrt(spread / (1 + spread) + _FIRST_WIDTH**2)  # It stays within the box.
        if self.end is None:  # Both change sign over a period, so their products repeat.
            distance, side = (
                library.cos(np.pi / 2 * place) * (2 / np.pi),
                library.sin(np.pi / 2 * place),
            )
        else:
            distance, side = 1 + (1 - 2 * self.end) * place, 1
        z = library.clip(distance / width, -_REACH, _REACH)
        if self.order == JUMP:
            return side * erf(z)
        return distance * erf(z) + width * library.exp(-z * z) / math.sqrt(math.pi)


def find(equation: Equation) -> tuple[Corner, ...]:
    """The faces on which the initial values of a diffusing field miss a condition."""
    found: dict[tuple[int, int | None], Corner] = {}
    for term in equation.terms:
        for face in term.faces if term.kind in ("boundary", "periodic") else ():
            end = None if term.kind == "periodic" else face.end
            for order, rate in _disagreements(equation, term, face):
                corner = Corner(face.axis, end, order, equation.coordinates.index(TIME), rate)
                found.setdefault((face.axis, end), corner)
    return tuple(found.values())


def _disagreements(equation: Equation, term: Term, face: Face) -> Iterator[tuple[int, float]]:
    """The order of each, and the rate at which its field diffuses."""
    starts = {
        name: target
        for initial in equation.terms
        if initial.kind == "initial"
        for name, target in initial.targets.items()
        if name in equation.fields and set(target.needs) <= set(equation.coordinates)
    }
    across = equation.coordinates[face.axis]
    if not starts or across == TIME:
        return
    time, half_widths = equation.coordinates.index(TIME), np.diff(equation.bounds)[:, 0] / 2

    def values_on(end: int) -> dict[str, Any]:
        points = sampling.latin_hypercube(equation.bounds, _PROBES, np.random.default_rng(0))
        points[:, time] = equation.bounds[time][0]
        points[:, face.axis] = place = equation.bounds[face.axis][end]
        values: dict[str, Any] = dict(zip(equation.coordinates, points.T, strict=True))
        step = _STEP * half_widths[face.axis] * (1 - 2 * end)
        for name, start in starts.items():
            u = [start(values | {across: values[across] * 0 + place + k * step}) for k in range(3)]
            values[name] = u[0] + np.zeros(_PROBES)
            values[f"{name}_{across}"] = (4 * u[1] - 3 * u[0] - u[2]) / (2 * step) + np.zeros(
                _PROBES
            )
        return values | dict(equation.unknowns)

    with np.errstate(all="ignore"):
        here, opposite = values_on(face.end), values_on(1 - face.end)
        for order, suffix in (JUMP, ""), (KINK, f"_{across}"):
            for name in starts:
                key = name + suffix
                if term.kind == "periodic":
                    wanted = opposite[key]
                elif key in term.targets and set(term.targets[key].needs) <= set(here):
                    wanted = term.targets[key](here)
                else:
                    continue
                spread = scales.measure(equation).spreads[equation.names.fields.index(name)]
                miss = np.abs(here[key] - wanted).max() * half_widths[face.axis] ** order
                rate = _diffusivity(equation, name, across, here)
                if miss > NEGLIGIBLE * spread and 0 < rate < math.inf:
                    yield order, rate * half_widths[time] / half_widths[face.axis] ** 2


def _diffusivity(equation: Equation, field: str, across: str, known: dict[str, Array]) -> float:
    """The least-squares ν in ∂r/∂u_xx = -ν ∂r/∂u_t. It is 0 for waves and dispersion."""
    residual, index = equation.terms[0], equation.names.fields.index(field)
    values = dict.fromkeys(residual.needs, np.zeros(_PROBES)) | known
    by_order = {
        "".join(
            name * count for name, count in zip(equation.coordinates, found[1], strict=True)
        ): slope
        for name, slope in scales.sensitivities(equation, residual, values).items()
        if (found := equation.names.derivative(name)) and found[0] == index
    }
    if TIME * 2 in by_order or not {TIME, across * 2} <= set(by_order):
        return 0.0
    in_time, in_space = by_order[TIME], by_order[across * 2]
    product = np.sum(np.conj(in_time) * in_space)
    if abs(product.imag) > abs(product.real):
        return 0.0
    # Differences gave it, so its later digits would vary with the machine's rounding.
    return float(f"{-product.real / np.sum(np.abs(in_time) ** 2):.6g}")
