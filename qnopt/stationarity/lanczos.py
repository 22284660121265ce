"""Choosing the directions along which a model is measured.

Conjugate gradients, which is the Lanczos process, runs on two right-hand sides. The gradient gives
the decrease that is left. A random vector finds what the gradient is orthogonal to: its residual
cannot become small until every flat or concave direction has been met.
"""

from math import sqrt

import numpy as np

from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import any_of, largest
from qnopt.objective.neighbourhood import Neighbourhood, random_vector
from qnopt.objective.scales import MOST_DENSE
from qnopt.stationarity.metric import Metric
from qnopt.stationarity.model import Model, Prober

# The random vector has a unit normal component along any one direction, so a direction is missed
# with a probability of about this residual.
_RANDOM_RESIDUAL = 0.005
# With many variables the random residual falls too slowly. These find the concave directions that
# are not tiny beside the rest, and the process goes on only if they gain, or at the run's start.
_ROUTINE_DIRECTIONS = 6
_FORCING = 1e-6  # The Newton step is good enough once it leaves this share of the gain.


def explore(
    model: Model,
    prober: Prober,
    around: Neighbourhood,
    metric: Metric,
    tolerance: float,
) -> bool:
    """Extend the model. Return whether it accounts for all the decrease that is left.

    It stops at the first concave direction.
    """
    is_routine = len(model.free) > MOST_DENSE and around.scales.decrease > 0
    basis = np.empty((model.capacity, metric.size))  # Orthonormal, of the whitened candidates.
    residuals = np.empty((2, len(model.free)))
    residuals[0] = around.gradient * model.free
    residuals[1] = metric.gradient(random_vector(metric.size, 0))
    longest = 0.0  # The largest ratio of the inverse Hessian to the metric along a direction.
    for k in range(model.capacity):
        downhill = _off(metric.whitened_gradient(residuals[0]), basis[:k])
        random = _off(metric.whitened_gradient(residuals[1]), basis[:k])
        remaining = downhill.dot(downhill) * longest / 2
        is_left = remaining > max(tolerance, _FORCING * model.gain)
        if is_routine and k >= _ROUTINE_DIRECTIONS and model.gain <= tolerance:
            return True
        is_downhill = (is_left and model.uses_gradients) or (k == 0 and any_of(downhill))
        if is_downhill:
            candidate = -downhill
        elif not model.uses_gradients or model.flat or not around.scales.decrease:
            candidate = _off(random_vector(metric.size, k), basis[:k])
        elif random.dot(random) > _RANDOM_RESIDUAL**2:
            candidate = random
        else:
            return True
        candidate = candidate / largest(candidate)
        basis[k] = candidate / sqrt(candidate.dot(candidate))
        if model.extend(metric.step(basis[k]), prober):
            if model.count == metric.size:
                break
            direction = model.directions[-1]
            whitened = metric.whitened_step(direction)
            longest = max(longest, whitened.dot(whitened))
            if model.uses_gradients:
                residuals -= residuals.dot(direction)[:, None] * model.products[-1]
        elif model.unmodelled and around.lowest.f < around.point.f - tolerance:
            return False
        elif model.is_null and not is_downhill:  # It had a part along every direction that is left.
            return True
    return model.count == metric.size


def _off(vector: Vector, basis: np.ndarray) -> Vector:
    """The part that is orthogonal to the basis."""
    return vector - basis.dot(vector).dot(basis) if len(basis) else vector
