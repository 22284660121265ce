"""`inverse_hessian`, for standard errors."""

import warnings
from contextlib import ExitStack
from math import isfinite
from typing import Any

import numpy as np
from scipy.optimize import OptimizeWarning

from qnopt.interfaces.bounds import make_box
from qnopt.interfaces.functions import Function, as_start, make_objective
from qnopt.interfaces.options import Options
from qnopt.linalg.arrays import Matrix
from qnopt.objective.hessian import ACCURACY, measure_inverse
from qnopt.objective.neighbourhood import Neighbourhood
from qnopt.objective.scales import Scales
from qnopt.quasi_newton.stores.memory import require_memory

_MATRICES = 10  # Alive at once, LAPACK's included.


def inverse_hessian(
    fun: Function, x: Any, args: Any = (), jac: Any = None, bounds: Any = None
) -> Matrix:
    """The inverse of the Hessian of `fun` at `x`, measured by differences to 0.1%.

    At the minimum of a negative log-likelihood it is the covariance of the estimates. The arguments
    mean what they do for `minimize`. Nothing is evaluated outside the bounds, and a variable that
    they fix has a row and a column of zeros.

    It raises `numpy.linalg.LinAlgError` where the Hessian is not positive definite, and warns where
    the function's noise allows less accuracy.
    """
    x = as_start(x, "x")
    n, box = len(x), make_box(bounds, len(x))
    if box is not None and len(outside := np.flatnonzero(box.clip(x) != x)):
        raise ValueError(f"'x' lies outside the bounds at index {outside[0]}.")
    require_memory(8 * _MATRICES * n * n, f"The inverse Hessian of {n:,} variables")
    args = args if isinstance(args, tuple) else (args,)
    objective, scales = make_objective(fun, args, jac, box, Options(), ExitStack()), Scales(x)
    objective.adopt(scales)
    point = objective(x, -np.inf)
    if not isfinite(point.f):
        raise ValueError(f"The function is {point.f} at 'x'.")
    with np.errstate(all="ignore"):
        inverse, error = measure_inverse(Neighbourhood(objective, point, 0 * x, box, scales))
    if error > ACCURACY:
        warnings.warn(
            f"The function's noise leaves the inverse Hessian uncertain by {100 * error:.2g}%. "
            "Use float64, tighten any solver inside the function, or give its gradient.",
            OptimizeWarning,
            stacklevel=2,
        )
    return inverse
