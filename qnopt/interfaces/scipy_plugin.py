"""qnopt as a `method=` for SciPy and the libraries built on it."""

from typing import Any

from scipy.optimize import OptimizeResult

from qnopt.interfaces.functions import Function
from qnopt.interfaces.handover import SQP_NAMES
from qnopt.interfaces.minimize import minimize
from qnopt.interfaces.options import read_options
from qnopt.quasi_newton.methods import Method, choose_method

_ARGUMENTS = ("args", "jac", "hess", "hessp", "bounds", "constraints", "tol", "callback")


class ScipyMethod:
    takes_qnopt_options = True  # So `qnopt.minimize` lets them through to it.

    def __init__(self, name: str | Method | None, presets: dict[str, Any]) -> None:
        if str(name).lower() not in SQP_NAMES:
            choose_method(name, 1)
        read_options({key: value for key, value in presets.items() if key not in _ARGUMENTS})
        self._name, self._presets = name, presets

    def __call__(self, fun: Function, x0: Any, **given: Any) -> OptimizeResult:
        options = {key: value for key, value in given.items() if value is not None}
        options = {**options, **self._presets}
        arguments = {key: options.pop(key) for key in _ARGUMENTS if key in options}
        return minimize(fun, x0, method=self._name, options=options, **arguments)

    def lower(self) -> str:
        """`shgo` treats its method as a string, and this is its name for a callable one."""
        return "_custom"

    def __repr__(self) -> str:
        return f"qnopt.scipy_method({self._name!r})"


def scipy_method(name: str | Method | None = None, **options: Any) -> ScipyMethod:
    """A `method=` for `scipy.optimize.minimize`, `basinhopping`, `dual_annealing` and `shgo`.

    `options` take precedence over the caller's. They may include `bounds`, `tol` and `jac`, which
    some callers drop: SciPy passes None for "3-point", and statsmodels passes no bounds.
    """
    return ScipyMethod(name, options)
