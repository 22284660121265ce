"""Methods that are not qnopt's go to SciPy."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from scipy.optimize import minimize as scipy_minimize
from scipy.optimize import show_options

from qnopt.interfaces.functions import parameter_names
from qnopt.interfaces.options import Options
from qnopt.quasi_newton.methods import METHODS

SQP_NAMES = "sqp", "slsqp"
_OWN_METHODS = {*METHODS, "l-bfgs-b", *SQP_NAMES}
_SCIPY_OPTIONS = {
    *("gtol", "norm", "ftol", "xrtol", "maxiter", "maxfun", "c1", "c2", "maxls", "maxcor"),
    *("hess_inv0", "eps", "finite_diff_rel_step", "workers", "disp", "iprint", "return_all"),
}
_OWN_OPTIONS = {field.name for field in fields(Options)} - _SCIPY_OPTIONS


def belongs_to_scipy(method: Any) -> bool:
    """Whether this is a callable, or a method that SciPy has and qnopt does not replace."""
    if not isinstance(method, str):
        return callable(method)
    if method.lower() in _OWN_METHODS:
        return False
    try:
        show_options("minimize", method, disp=False)
    except ValueError:
        return False
    return True


def hand_over(
    fun: Any, x0: Any, args: Any, method: Any, *rest: Any, options: Mapping[str, Any] | None
) -> Any:
    """One call to SciPy, which would only warn of a checkpoint or a time limit that it ignores."""
    if isinstance(method, str):
        name = method.lower()
    else:
        name = getattr(method, "__name__", type(method).__name__)
    for option in options or ():
        if str(option).lower() in _OWN_OPTIONS and not _takes(method, option):
            raise ValueError(
                f"Option {option!r} is qnopt's own, and method {name!r} is run by SciPy. "
                "Leave the option out, or choose one of qnopt's methods."
            )
    result = scipy_minimize(fun, x0, args, method, *rest, options=options)
    if isinstance(method, str) and "method" in result:  # trust-constr names its variant there.
        result["variant"] = result.pop("method")
    if isinstance(result, dict):  # A callable may return anything.
        result.setdefault("method", f"scipy-{name}")
    return result


def _takes(method: Any, option: str) -> bool:
    if getattr(method, "takes_qnopt_options", False):
        return True
    return callable(method) and option in parameter_names(method)
