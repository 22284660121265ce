"""Other libraries' solvers, with their own tolerances switched off so that none gives up early.

Each takes the meter, a function to call after every iteration, and the user's options, and returns
why it ended.
"""

import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import scipy.optimize

from bench.suite.measuring.cases import Limits
from bench.suite.measuring.meter import Meter
from qnopt.linalg.arrays import EPS, Vector

Iterated = Callable[[], None]


class Peer(NamedTuple):
    solve: Callable[[Meter, Iterated, dict[str, Any]], str]
    packages: tuple[str, ...] = ()
    limits: Limits = Limits.NONE

    @property
    def installed(self) -> bool:
        return all(find_spec(package) for package in self.packages)


class _ScipyMethod(NamedTuple):
    tolerances: dict[str, float]  # At zero, or as near it as the method allows.
    limits: Limits = Limits.NONE
    caps: tuple[str, ...] = ("maxiter",)  # The options that would end a run before the budget.
    derivatives: str = "gradient"  # Or "none", "hessian" or "hessian-products".


_TINY = 1e-15
_SCIPY_METHODS = {
    "bfgs": _ScipyMethod({"gtol": 0}),
    "l-bfgs-b": _ScipyMethod({"gtol": 0, "ftol": 0}, Limits.BOUNDS, ("maxiter", "maxfun")),
    "cg": _ScipyMethod({"gtol": 0}),
    "newton-cg": _ScipyMethod({"xtol": 0}),
    "tnc": _ScipyMethod({"gtol": 0, "ftol": 0, "xtol": 0}, Limits.BOUNDS, ("maxfun",)),
    "slsqp": _ScipyMethod({"ftol": _TINY}, Limits.CONSTRAINTS),
    "trust-constr": _ScipyMethod(
        {"gtol": 0, "xtol": _TINY, "barrier_tol": _TINY}, Limits.CONSTRAINTS
    ),
    "dogleg": _ScipyMethod({"gtol": 0}, derivatives="hessian"),
    "trust-exact": _ScipyMethod({"gtol": _TINY}, derivatives="hessian"),
    "trust-ncg": _ScipyMethod({"gtol": _TINY}, derivatives="hessian-products"),
    "trust-krylov": _ScipyMethod({"gtol": _TINY}, derivatives="hessian-products"),
    "nelder-mead": _ScipyMethod({"xatol": 0, "fatol": 0}, Limits.BOUNDS, derivatives="none"),
    "powell": _ScipyMethod({"ftol": 0}, Limits.BOUNDS, derivatives="none"),
    "cobyla": _ScipyMethod({"tol": _TINY}, Limits.CONSTRAINTS, derivatives="none"),
    "cobyqa": _ScipyMethod(
        {"final_tr_radius": _TINY}, Limits.CONSTRAINTS, ("maxiter", "maxfev"), "none"
    ),
}


def _scipy(name: str, meter: Meter, iterated: Iterated, options: dict[str, Any]) -> str:
    """A method that needs second derivatives gets differences of gradients, which are counted."""
    method, arguments = _SCIPY_METHODS[name], meter.arguments()
    if method.derivatives == "none":
        del arguments["jac"]
    elif method.derivatives == "hessian":
        arguments["hess"] = partial(_differenced_hessian, arguments["jac"])
    elif method.derivatives == "hessian-products":
        arguments["hess"] = "2-point"
    # Some iterations evaluate nothing, so the caps lie well past the budget.
    options = method.tolerances | dict.fromkeys(method.caps, 10 * meter.budget) | options
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Unknown solver options")
        return scipy.optimize.minimize(
            method=name, callback=lambda *_: iterated(), options=options, **arguments
        ).message


def _differenced_hessian(gradient: Callable[[Vector], Vector], x: Vector) -> np.ndarray:
    steps = np.sqrt(EPS) * np.maximum(np.abs(x), 1)
    hessian = np.atleast_2d(scipy.optimize.approx_fprime(x, gradient, steps))
    return (hessian + hessian.T) / 2


def _torch(meter: Meter, iterated: Iterated, options: dict[str, Any]) -> str:
    import torch

    x = torch.tensor(meter.case.x0, requires_grad=True)
    unlimited: dict[str, Any] = {
        "max_iter": meter.budget,
        "max_eval": meter.budget + 1,
        "tolerance_grad": 0,
        "tolerance_change": 0,
        "line_search_fn": "strong_wolfe",
    }
    optimizer = torch.optim.LBFGS([x], **(unlimited | options))
    searching = 0  # LBFGS has no callback, but its state says which iteration an evaluation is for.

    def closure() -> float:
        nonlocal searching
        ended, searching = searching, optimizer.state[x]["n_iter"]
        if 0 < ended < searching:
            iterated()
        f, g = meter(x.detach().numpy())
        x.grad = torch.from_numpy(g)
        return f

    optimizer.step(closure)
    if searching:
        iterated()
    return "LBFGS.step returned."


def _optimistix(name: str, meter: Meter, iterated: Iterated, options: dict[str, Any]) -> str:
    from bench.suite.measuring.jax_peers import solve

    return solve(name, meter, iterated, options)


_JAX = "jax", "optimistix"
SCIPY_PEERS = {
    f"scipy-{name}": Peer(partial(_scipy, name), limits=method.limits)
    for name, method in _SCIPY_METHODS.items()
}
PEERS = SCIPY_PEERS | {
    "torch-lbfgs": Peer(_torch, ("torch",)),
    "optimistix-bfgs": Peer(partial(_optimistix, "optimistix.BFGS"), _JAX),
    "optimistix-lbfgs": Peer(partial(_optimistix, "optimistix.LBFGS"), _JAX),
    "ssbroyden-optimistix": Peer(
        partial(_optimistix, "ssbroyden_optimistix.SSBroyden"), (*_JAX, "ssbroyden_optimistix")
    ),
}
