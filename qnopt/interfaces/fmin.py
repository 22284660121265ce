"""SciPy's older functions, with their signatures, defaults and returns."""

from math import inf
from typing import Any

import numpy as np

from qnopt.interfaces.functions import Function
from qnopt.interfaces.minimize import minimize
from qnopt.linalg.arrays import EPS, Vector


def fmin_bfgs(
    f: Function,
    x0: Any,
    fprime: Function | None = None,
    args: Any = (),
    gtol: float = 1e-5,
    norm: float = inf,
    epsilon: Any = EPS**0.5,
    maxiter: int | None = None,
    full_output: bool = False,
    disp: bool = True,
    retall: bool = False,
    callback: Function | None = None,
    xrtol: float = 0,
    c1: float = 1e-4,
    c2: float = 0.9,
    hess_inv0: Any = None,
) -> Any:
    """`scipy.optimize.fmin_bfgs`, run by `minimize` with the method "bfgs".

    It returns x, or with `full_output` (x, f, gradient, inverse Hessian, evaluations of f and of
    the gradient, status). `retall` adds the list of iterates to either.
    """
    options = {"gtol": gtol, "norm": norm, "eps": epsilon, "maxiter": maxiter, "xrtol": xrtol}
    options |= {"c1": c1, "c2": c2, "hess_inv0": hess_inv0, "disp": disp, "return_all": retall}
    result = minimize(f, np.ravel(x0), (*args,), "bfgs", fprime, callback=callback, options=options)
    names = ["x", "fun", "jac", "hess_inv", "nfev", "njev", "status"] if full_output else ["x"]
    if retall:
        names.append("allvecs")
    return tuple(result[name] for name in names) if len(names) > 1 else result.x


def fmin_l_bfgs_b(
    func: Function,
    x0: Any,
    fprime: Function | None = None,
    args: Any = (),
    approx_grad: bool = False,
    bounds: Any = None,
    m: int = 10,
    factr: float = 1e7,
    pgtol: float = 1e-5,
    epsilon: Any = 1e-8,
    iprint: int = -1,
    maxfun: int = 15000,
    maxiter: int = 15000,
    disp: int | None = None,
    callback: Function | None = None,
    maxls: int = 20,
) -> tuple[Vector, float, dict[str, Any]]:
    """`scipy.optimize.fmin_l_bfgs_b`, run by `minimize` with the method "l-bfgs".

    Without `fprime` or `approx_grad`, `func` returns the value and the gradient. The result is x,
    f, and a dict of "grad", "task", "funcalls", "nit" and "warnflag".
    """
    jac = None if approx_grad else fprime or True
    options = {"maxcor": m, "ftol": factr * EPS, "gtol": pgtol, "eps": epsilon, "maxls": maxls}
    options |= {"maxfun": maxfun, "maxiter": maxiter, "iprint": iprint, "disp": disp}
    result = minimize(
        func,
        np.ravel(x0),
        (*args,),
        "l-bfgs",
        jac,
        bounds=bounds,
        callback=callback,
        options=options,
    )
    details = {
        "grad": result.jac,
        "task": result.message,
        "funcalls": result.nfev,
        "nit": result.nit,
        "warnflag": min(result.status, 2),  # L-BFGS-B has one code for every abnormal end.
    }
    return result.x, result.fun, details
