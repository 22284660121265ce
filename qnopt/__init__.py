"""Fast, accurate quasi-Newton optimization that says why it stopped."""

import importlib
from types import ModuleType

from qnopt.checkpoint import load_state
from qnopt.front import minimize
from qnopt.methods import METHODS, Method
from qnopt.scipy_plugin import scipy_method
from qnopt.secants import Secant, Step
from qnopt.state import State

__all__ = ["METHODS", "Method", "Secant", "State", "Step", "load_state", "minimize", "scipy_method"]


def __getattr__(name: str) -> ModuleType:
    """`qnopt.torch`, `qnopt.jax` and `qnopt.autograd` import their framework on first use."""
    if name in ("torch", "jax", "autograd"):
        return importlib.import_module(f"qnopt.{name}")
    raise AttributeError(f"module 'qnopt' has no attribute {name!r}")
