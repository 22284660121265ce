"""Is a kink a minimum? It is if a convex combination of the gradients around it is zero.

This is a bundle method (Wolfe, 1975; Lemaréchal, 1975). Each evaluation gives a plane, with its
gradient gⱼ and its error αⱼ at the best point. For any convex combination (g, α) of these, a convex
function falls by at most α + r‖g‖ within a radius r. The shortest one gives the next direction.
Where f is not convex, a distant plane may have no error by chance, so distance counts as error too
(Kiwiel, 1985).
"""

from math import hypot, inf, sqrt

import numpy as np
from scipy.optimize import nnls

from qnopt.linalg.arrays import Matrix, Vector
from qnopt.linalg.vectors import dot, norm
from qnopt.objective.neighbourhood import Neighbourhood
from qnopt.objective.point import Point

# A minimum is shown once f cannot fall by this share of the loss scale within this share of each
# variable's size. By convexity it then falls by less than a millionth within the whole size.
_LEAST_GAIN, _RADIUS = 1e-8, 1e-2
# A vertex needs n + 1 planes, and is reached from nearby in a few times as many.
_TRIALS_PER_VARIABLE, _LEAST_TRIALS = 10, 30


def shows_minimum(around: Neighbourhood) -> bool:
    """Descend along a kink. Return whether `around.lowest` has been shown to be a minimum."""
    units = np.maximum(around.sizes, 1.0)  # A unit that is too large makes the test stricter.
    scale = around.scales.loss_scale(around.point.f) + 2 * around.noise / _LEAST_GAIN
    tolerance = _LEAST_GAIN * scale
    planes, n = [around.point], len(units)
    radius = min(tolerance / norm(around.point.g * units), _RADIUS)
    while len(planes) < _LEAST_TRIALS + _TRIALS_PER_VARIABLE * n:
        best = around.lowest
        errors = [max(_error(p, best), scale * norm((p.x - best.x) / units) ** 2) for p in planes]
        rows = np.column_stack([[radius * units * plane.g for plane in planes], errors])
        combination = _shortest(rows, _normals(around, radius * units))
        fall, error = norm(combination[:-1]), combination[-1]
        if hypot(fall, error) <= tolerance:
            if radius >= _RADIUS:
                return True
            radius = min(10 * radius, _RADIUS)
            continue
        # No farther than leaves the new plane's distance well below what it is to disprove.
        length = min(radius * fall / max(fall, error), sqrt(max(fall, error) / scale) / 2)
        step = -length * units * combination[:-1] / (fall or 1.0)
        trial = around.at(best.x - around.point.x + step, inf)
        if not trial.finite:
            return False
        planes.append(trial)
        if best.f - trial.f > fall * length / radius / 2:
            radius = min(2 * radius, _RADIUS)
    return False


def _error(plane: Point, at: Point) -> float:
    return abs(at.f - plane.f - dot(plane.g, at.x - plane.x))


def _normals(around: Neighbourhood, reach: Vector) -> Matrix:
    """Rows like a plane's, for the bounds that are within reach of the lowest point."""
    box, x, n = around.box, around.lowest.x, len(reach)
    if box is None:
        return np.empty((0, n + 1))
    distances = np.concatenate([x - box.lower, box.upper - x]) / np.tile(reach, 2)
    return np.column_stack([np.vstack([-np.eye(n), np.eye(n)]), distances])[distances < 1]


def _shortest(rows: Matrix, normals: Matrix) -> Vector:
    """Of the convex combinations of the rows plus positive multiples of the normals."""
    size = np.linalg.norm(rows, axis=1).min()
    sums = np.append(np.ones(len(rows)), np.zeros(len(normals)))
    generators = np.vstack([rows / size, normals])
    # Asking that the weights sum to about 1 gives a multiple of the answer (Lawson and Hanson).
    weights, _ = nnls(np.vstack([generators.T, sums]), np.append(0 * rows[0], 1), maxiter=10**4)
    return size * weights @ generators / (weights @ sums)
