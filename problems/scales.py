"""An equation's own scales, read from its conditions and its residual before any training."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from problems import sampling
from problems.arrays import Array
from problems.settings import Settings
from problems.statement.conditions import TIME, Term
from problems.statement.equation import Equation
from problems.taylor import Order

NUDGE = 1e-6  # The step of a forward difference, as a share of the value.
WAVENUMBER = 3  # Until a network shows otherwise, a field has about one period across the box.
# A size that is only implied by the other terms of a misfit counts this much. It overestimates
# wherever the field is steeper than WAVENUMBER says.
_IMPLIED_SHARE = 0.4
_PROBES = Settings(points=1024, initial_points=1024, boundary_points=1024)


class Scales(NamedTuple):
    offsets: np.ndarray  # For each field, its typical value,
    spreads: Array  # and how far it strays from that.
    drift: tuple[float, ...]  # For each coordinate, the mean speed at which fields move along it.


@lru_cache(maxsize=16)
def measure(equation: Equation) -> Scales:
    """A field's scales are those of the values given for it, or what the other terms imply."""
    rng, names = np.random.default_rng(0), equation.names
    points = sampling.draw(equation.terms, equation.bounds, _PROBES, rng)
    given = [_given_values(equation, name, points) for name in names.fields]
    offsets = np.array([values.mean() for values in given])

    # Each misfit's mean square for constant fields, and what a unit spread of each field adds.
    forcings, responses, is_interior = [], [], []
    for term in equation.terms:
        here = points[term.name]
        constant = undifferentiated(
            equation, term, here, dict(zip(names.fields, offsets, strict=True))
        )
        fields = {f: rng.choice(v, len(here)) for f, v in zip(names.fields, given, strict=True)}
        slopes = sensitivities(equation, term, undifferentiated(equation, term, here, fields))
        with np.errstate(all="ignore"):
            forcing = mean_square(_table(term, constant, len(here)))
        response = np.zeros((len(forcing), len(names.fields)))
        for name, slope in slopes.items():
            if found := names.derivative(name):
                response[:, found[0]] += mean_square(slope) * steepness(equation, found[1]) ** 2
        forcings += list(forcing)
        responses += list(response)
        is_interior += [term.kind == "interior"] * len(forcing)
        if term.kind == "interior":
            drift = _drift(equation, slopes)

    spreads = np.array([values.std() for values in given])
    spreads = _implied(spreads, np.array(forcings), np.array(responses), np.array(is_interior))
    unknown = np.where(offsets != 0, np.abs(offsets), 1.0)
    return Scales(offsets, np.where(spreads > 0, spreads, unknown), drift)


def steepness(equation: Equation, order: Order) -> float:
    """A first guess at the size of a derivative, for a field with a spread of 1."""
    half_widths = np.diff(equation.bounds)[:, 0] / 2
    return float(np.prod((WAVENUMBER / half_widths) ** np.array(order)))


def sensitivities(equation: Equation, term: Term, values: Mapping[str, Any]) -> dict[str, Any]:
    """For each field, derivative and unknown in a term, ∂misfit/∂value as (misfits, points)."""
    count = len(values[equation.coordinates[0]])
    with np.errstate(all="ignore"):
        misfits = _table(term, values, count)
        found = {}
        for name in term.needs:
            if name in equation.coordinates:
                continue
            # A value of zero has no unit. Its step is widened or narrowed until the misfits
            # change by a share that rounding does not hide.
            step = NUDGE * (np.abs(values[name]).max() or 1.0)
            for _ in range(3):
                # Nudging both ends of a periodic pair would change nothing.
                nudge = step * (np.arange(count) % 2) if term.kind == "periodic" else step
                change = _table(term, {**values, name: values[name] + nudge}, count) - misfits
                found[name] = change / step
                sizes = np.sqrt(mean_square(misfits))
                share = np.max(
                    np.sqrt(mean_square(change))[sizes > 0] / sizes[sizes > 0], initial=0
                )
                if np.any(values[name]) or not sizes.any():
                    break
                step *= NUDGE / max(share, np.finfo(float).eps)
    return found


def mean_square(values: np.ndarray) -> Any:
    """Along the last axis, with what is not finite counted as zero."""
    return np.mean(np.square(np.where(np.isfinite(values), np.abs(values), 0)), axis=-1)


def _table(term: Term, values: Mapping[str, Any], count: int) -> np.ndarray:
    return np.array([np.broadcast_to(misfit, count) for misfit in term.misfits(values)])


def undifferentiated(
    equation: Equation, term: Term, points: Array, fields: Mapping[str, Any]
) -> dict[str, Any]:
    """The names' values for the given fields, with every derivative zero."""
    values: dict[str, Any] = {n: np.zeros(len(points)) + fields.get(n, 0) for n in term.needs}
    return values | dict(zip(equation.coordinates, points.T, strict=True)) | {**equation.unknowns}


def _given_values(equation: Equation, field: str, points: Mapping[str, Array]) -> np.ndarray:
    """What the conditions say that a field equals, or else a single zero."""
    found = []
    for term in equation.terms:
        if field in term.targets:
            values = undifferentiated(equation, term, points[term.name], {})
            row = list(term.targets).index(field)
            with np.errstate(all="ignore"):
                wanted = -_table(term, values, len(points[term.name]))[row]
            is_read = sensitivities(equation, term, values)[field][row] != 0  # Not masked.
            found.append(wanted[is_read & np.isfinite(wanted)])
    return np.concatenate(found) if any(map(len, found)) else np.zeros(1)


def _implied(spreads: Array, forcings: Array, responses: Array, is_interior: Array) -> Array:
    """Raise each spread to what would cancel a source, a flux or the other fields' terms."""
    spreads, is_alone = spreads.copy(), np.count_nonzero(responses, axis=1) == 1
    for field, response in enumerate(responses.T):
        rows = is_alone & (response > 0)
        needed = np.sqrt(forcings[rows] / response[rows]).max(initial=0)
        spreads[field] = max(spreads[field], _IMPLIED_SHARE * needed)
    for _ in spreads:  # A size may pass along a chain of fields.
        for field, response in enumerate(responses.T):
            others = forcings + np.delete(responses, field, 1) @ np.delete(spreads, field) ** 2
            rows = is_interior & (response > 0) & (others > 0)
            if rows.any():
                needed = np.sqrt(others[rows] / response[rows]).min()
                spreads[field] = max(spreads[field], _IMPLIED_SHARE * needed)
    return spreads


def _drift(equation: Equation, slopes: Mapping[str, Any]) -> tuple[float, ...]:
    """The least-squares c in (∂r/∂u_x) = c (∂r/∂u_t), over all points, fields and components."""
    pairs = [
        (field, slopes[name])
        for field in equation.fields
        if (name := f"{field}_{TIME}") in slopes and TIME in equation.coordinates
    ]
    total = sum(np.nansum(np.abs(in_time) ** 2) for _, in_time in pairs)

    def speed(coordinate: str) -> float:
        if coordinate == TIME or not total:
            return 0.0
        products = (np.conj(in_time) * slopes.get(f"{f}_{coordinate}", 0) for f, in_time in pairs)
        return float(sum(np.nansum(product).real for product in products) / total)

    return tuple(map(speed, equation.coordinates))
