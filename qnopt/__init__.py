"""Fast, accurate quasi-Newton optimization that says why it stopped."""

import importlib
from types import ModuleType

from qnopt.interfaces.fmin import fmin_bfgs, fmin_l_bfgs_b
from qnopt.interfaces.inverse_hessian import inverse_hessian
from qnopt.interfaces.minimize import minimize
from qnopt.interfaces.saved import load_state
from qnopt.interfaces.scipy_plugin import scipy_method
from qnopt.quasi_newton.methods import METHODS, Method
from qnopt.quasi_newton.secants import Secant, Step
from qnopt.quasi_newton.state import State

__all__ = [
    "METHODS",
    "Method",
    "Secant",
    "State",
    "Step",
    "fmin_bfgs",
    "fmin_l_bfgs_b",
    "inverse_hessian",
    "load_state",
    "minimize",
    "scipy_method",
]


def __getattr__(name: str) -> ModuleType:
    """`qnopt.torch`, `qnopt.jax` and `qnopt.autograd` import their framework on first use."""
    if name in ("torch", "jax", "autograd"):
        return importlib.import_module(f"qnopt.{name}")
    raise AttributeError(f"module 'qnopt' has no attribute {name!r}")
