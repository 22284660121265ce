"""Measuring the inverse Hessian by central differences.

Inverting an ill-conditioned matrix magnifies its errors. So the differences are taken along the
Hessian's own axes, found by measuring it roughly first, and there it is close to the identity.
"""

from contextlib import suppress
from math import inf, nan, sqrt
from typing import NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from qnopt.linalg.arrays import EPS, Matrix, Vector
from qnopt.objective.neighbourhood import Neighbourhood, random_vector
from qnopt.objective.noise import measure_noise
from qnopt.objective.scales import Band

ACCURACY = 1e-3
# A second difference is this many times the noise, and a step this many roundings of x. The first
# leaves most of ACCURACY to the sum over a row of entries. The others are for a function so noisy
# that it is not quadratic over such steps.
_RESPONSES = 1e5, 3e3, 1e2
_BAND = 3  # By which a second difference may miss its target.
_ROUND_CONDITION = 4  # Axes are good enough once the Hessian has this condition number in them.
_MOST_ROUNDS = 8  # Each takes a factor near the response off the condition number.
_SINGULAR = 0.1 / EPS  # With each variable in its own length, no float64 matrix holds a worse one.
_STEP_RATIO = 2  # Between the steps whose results are compared.
_MOST_STEPS = 30  # They span a factor of 1e9. The search usually ends after one or two.
_NO_DIGIT = 0.3  # A curvature of zero, as that of x⁴, changes by more than this with the step.


class Measured(NamedTuple):
    inverse: Matrix
    error: float  # An estimate, relative, for the worst direction.


def measure_inverse(around: Neighbourhood) -> Measured:
    """Variables that the bounds fix get zeros. It raises `LinAlgError` unless H is positive."""
    box, n = around.box, len(around.sizes)
    axes = np.diag(around.sizes) if box is None else np.diag(around.sizes)[box.lower < box.upper]
    if not len(axes):
        return Measured(np.zeros((n, n)), 0.0)
    axes = np.array([_unit_step(around, axis) for axis in axes])
    measure_noise(around, random_vector(len(axes), 0) @ axes / sqrt(len(axes)), may_be_rough=True)
    for response in _RESPONSES[:-1]:
        with suppress(LinAlgError):
            return _measured(around, axes, response)
    return _measured(around, axes, _RESPONSES[-1])


def _unit_step(around: Neighbourhood, axis: Vector) -> Vector:
    """The axis at a first estimate of its length."""
    probe = around.probe(axis)
    return probe.step / sqrt(abs(probe.curvature)) if probe and probe.curvature else axis


def _measured(around: Neighbourhood, axes: Matrix, response: float) -> Measured:
    axes, lengths = _conjugate(around, axes, response)
    hessian, error = _extrapolated(around, axes)
    curvatures, rotation = np.linalg.eigh(hessian)
    if error > _NO_DIGIT or curvatures[0] <= 0:
        raise _not_positive(rotation[:, 0] @ axes / lengths, "has no steady curvature")
    root = (rotation / np.sqrt(curvatures)).T @ axes
    return Measured(root.T @ root, error)


def _conjugate(around: Neighbourhood, axes: Matrix, response: float) -> tuple[Matrix, Vector]:
    """Conjugate steps, as rows, with this response, and the length of such a step by variable."""
    lengths = _extents(_fitted(around, axes, response * around.noise, around.sizes))
    roundings = (around.resolution / lengths)[axes.any(axis=0)].max()
    target = response * around.noise * max(1.0, response * roundings) ** 2
    axes = _fitted(around, axes, target, lengths)
    lengths = _extents(axes)
    for _ in range(_MOST_ROUNDS):
        curvatures, rotation = np.linalg.eigh(_differences_in_domain(around, axes)[0])
        if curvatures[-1] < _ROUND_CONDITION * curvatures[0]:
            return axes, lengths
        sizes = np.maximum(np.abs(curvatures), target / response)
        axes = _fitted(around, (rotation / np.sqrt(sizes)).T @ axes, target, lengths)
        if (np.abs(axes / lengths) > sqrt(_SINGULAR)).any():
            break
    longest = np.abs(axes / lengths).max(axis=1).argmax()
    raise _not_positive(axes[longest] / lengths, "is flat")


def _extents(axes: Matrix) -> Vector:
    return np.where(axes.any(axis=0), np.abs(axes).max(axis=0), 1.0)


def _fitted(around: Neighbourhood, axes: Matrix, target: float, lengths: Vector) -> Matrix:
    """Each axis at the length where its second difference is near the target."""
    fitted = np.empty_like(axes)
    for k, axis in enumerate(axes):
        search = around.length_search(axis, Band(target / _BAND, target, target * _BAND))
        while True:
            step = search.length * axis
            change = _second_difference(around, _centre(around, np.abs(step)), step)
            if search.update(0.0, change):
                break
        if not (search.found and change > 0):
            raise _not_positive(axis / lengths, "curves downwards" if search.found else "is flat")
        fitted[k] = step * sqrt(target / change)
    return fitted


def _extrapolated(around: Neighbourhood, axes: Matrix) -> tuple[Matrix, float]:
    """The Hessian in these axes from the two step sizes that agree best, and their disagreement."""
    hessian, first = _differences_in_domain(around, axes)
    best = hessian, inf
    for ratio in 1 / _STEP_RATIO, _STEP_RATIO:  # Shorter against truncation, longer against noise.
        previous, scale = hessian, first
        for _ in range(_MOST_STEPS):
            scale *= ratio
            latest = _differences(around, scale * axes) / scale**2
            if not np.isfinite(latest).all():
                break
            error = np.linalg.norm(latest - previous, 2) / np.abs(np.linalg.eigvalsh(latest)).min()
            if error < best[1]:
                fine, coarse = (latest, previous) if ratio < 1 else (previous, latest)
                best = fine + (fine - coarse) / (_STEP_RATIO**2 - 1), float(error)  # Richardson.
            if error <= ACCURACY / 2:
                return best
            if error > _STEP_RATIO * best[1]:
                break
            previous = latest
    return best


def _differences_in_domain(around: Neighbourhood, axes: Matrix) -> tuple[Matrix, float]:
    """The Hessian in these axes, and the share of them that fitted in the function's domain."""
    for scale in (0.1**k for k in range(_MOST_ROUNDS)):
        if np.isfinite(hessian := _differences(around, scale * axes)).all():
            return hessian / scale**2, scale
    raise ValueError("The function is not finite near x. Bounds may keep it inside its domain.")


def _differences(around: Neighbourhood, steps: Matrix) -> Matrix:
    """The entries pᵢᵀHpⱼ for the rows p, or NaN where they do not fit in the bounds."""
    objective, count = around.objective, len(steps)
    centre = _centre(around, 2 * np.abs(steps).max(axis=0))
    if centre is None:
        return np.full((count, count), nan)
    if not objective.approximate:
        changes = [around.at(centre + p, inf).g - around.at(centre - p, inf).g for p in steps]
        entries = steps @ np.transpose(changes) / 2
        return (entries + entries.T) / 2
    entries = np.diag([_second_difference(around, centre, p) for p in steps])
    for i, j in zip(*np.triu_indices(count, 1), strict=True):
        both = _second_difference(around, centre, steps[i] + steps[j])
        entries[i, j] = entries[j, i] = (both - entries[i, i] - entries[j, j]) / 2
    return entries


def _centre(around: Neighbourhood, reach: Vector) -> Vector | None:
    """The least shift of x that leaves this much room on both sides, if there is one."""
    box, x = around.box, around.point.x
    if box is None:
        return np.zeros(len(x))
    least, most = box.lower - x + reach, box.upper - x - reach
    return np.clip(0.0, least, most) if (least <= most).all() else None


def _second_difference(around: Neighbourhood, centre: Vector | None, step: Vector) -> float:
    if centre is None:
        return nan
    middle = around.change(centre) if centre.any() else 0.0
    return around.change(centre + step) + around.change(centre - step) - 2 * middle


def _not_positive(direction: Vector, behaviour: str) -> LinAlgError:
    shares = np.abs(direction) / np.abs(direction).max()
    main = sorted(i for i in np.argsort(-shares)[:5].tolist() if shares[i] > 0.1)
    names = ", ".join(f"x[{i}]" for i in main)
    return LinAlgError(
        f"The Hessian is not positive definite: the function {behaviour} along "
        f"{names if len(main) == 1 else 'a combination of ' + names}. Either x is not a minimum, "
        "or the function does not determine these variables. Equal bounds hold a variable fixed."
    )
