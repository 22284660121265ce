"""`minimize`, with SciPy's signature and result."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from math import inf
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, OptimizeWarning

from qnopt.driver.history import History
from qnopt.driver.loop import Observer, Run
from qnopt.driver.stopping import Reason, Stop, Tolerances
from qnopt.interfaces.functions import Function, as_start, hessian_product, make_objective
from qnopt.interfaces.options import Options, read_options
from qnopt.linalg.arrays import Vector
from qnopt.linesearch.searches import Search
from qnopt.objective.box import make_box
from qnopt.objective.differences import Differences
from qnopt.quasi_newton.methods import Method, choose_method
from qnopt.quasi_newton.solver import Engine, Settings
from qnopt.quasi_newton.stores.operator import hess_inv


def minimize(
    fun: Function,
    x0: Any,
    args: Any = (),
    method: str | Method | None = None,
    jac: Any = None,
    hess: Any = None,
    hessp: Function | None = None,
    bounds: Any = None,
    constraints: Any = (),
    tol: float | None = None,
    callback: Function | None = None,
    options: Mapping[str, Any] | None = None,
) -> OptimizeResult:
    """Minimize `fun(x, *args)` from `x0`, as `scipy.optimize.minimize` does.

    `method` is a name in `qnopt.METHODS`, "l-bfgs-b" or a `Method`. By default it is SSBroyden with
    a function-value correction, "ssbroyden-cubic", or "l-bfgs" above 32,767 variables.
    Every method takes `bounds`. `hess` and `hessp` serve only the exact line search.

    Unless a tolerance is given, the run goes on until the point is stationary to the precision of
    the function. The result has SciPy's fields, and `method`, `reason`, `history`, `state`,
    `skipped`, `guarded` and `restarts`. An exception that ends the run carries the last accepted
    state as `error.qnopt_state`. The options are the fields of `qnopt.interfaces.options.Options`.
    """
    if constraints:
        raise ValueError(
            "qnopt takes bounds but no general constraints. "
            "Use scipy.optimize.minimize with method='SLSQP' or 'trust-constr'."
        )
    x = as_start(x0)
    args = args if isinstance(args, tuple) else (args,)
    chosen = choose_method(method, len(x))
    as_lbfgsb = chosen.limited or (method is None and bounds is not None)  # What SciPy would run.
    from_tol = {} if tol is None else dict.fromkeys(["gtol", "ftol"][: 1 + as_lbfgsb], tol)
    given = read_options({**from_tol, **(options or {})})
    box = make_box(bounds, len(x))
    path: list[Vector] = []

    with ExitStack() as cleanup:
        objective = make_objective(fun, args, jac, box, given, cleanup)
        settings = _settings(chosen, given, hessian_product(hess, hessp, args))
        run = Run(Engine(objective, settings, box), given)
        stop = run.begin(x)
        if box is not None and run.engine.state.point.finite and (box.lower == box.upper).all():
            stop = Stop(Reason.STATIONARY, "All independent variables were fixed by bounds.")

        observers: list[Observer] = []
        if given.return_all:
            path.append(run.engine.state.x)
            observers.append(lambda state: path.append(state.x))
        if given.progress:
            from qnopt.driver.progress import progress_bar

            observers.append(cleanup.enter_context(progress_bar(chosen.name, given.maxiter)))
        if callback is not None:
            observers.append(_observer(callback))
        default_maxiter = 15_000 if chosen.limited else max(15_000, 200 * len(x))
        maxiter = default_maxiter if given.maxiter is None else given.maxiter
        try:
            stop = stop or run.iterate(maxiter // 1 if maxiter < inf else inf, observers)
        except BaseException as error:
            vars(error)["qnopt_state"] = run.engine.state
            raise
        finally:
            run.save()

    result = _result(run, stop, as_lbfgsb)
    if given.return_all:
        result.allvecs = path
    if given.disp or given.iprint >= 0:
        _report(result)
    return result


def _settings(
    method: Method, options: Options, hessp: Callable[[Vector, Vector], Vector] | None
) -> Settings:
    search = Search(options.line_search, options.c1, options.c2, options.maxls, hessp)
    himmelblau = options.stop == "himmelblau"
    tolerances = Tolerances(options.gtol, options.norm, options.ftol, options.xrtol, himmelblau)
    return Settings(method, search, tolerances, options.u_guard)


def wants_result(callback: Function) -> bool:
    """Whether a callback has SciPy's newer form, with the one parameter `intermediate_result`."""
    try:
        return set(inspect.signature(callback).parameters) == {"intermediate_result"}
    except ValueError:  # Some built-in functions have no signature.
        return False


def _observer(callback: Function) -> Observer:
    if not wants_result(callback):
        return lambda state: callback(state.x)
    return lambda state: callback(
        intermediate_result=OptimizeResult(
            x=state.x, fun=state.point.f, jac=state.point.g.copy(), nit=state.nit, nfev=state.nfev
        )
    )


def _result(run: Run, stop: Stop, operator: bool) -> OptimizeResult:
    engine = run.engine
    state, objective, box = engine.state, engine.objective, engine.box
    jac = state.point.g.copy()
    if box is not None and isinstance(objective, Differences):
        jac[box.lower == box.upper] = np.nan  # A fixed variable leaves no room for a difference.
    return OptimizeResult(
        message=stop.message,
        success=stop.success,
        status=stop.status,
        reason=stop.reason.value,
        fun=state.point.f,
        x=state.x,
        nit=state.nit,
        jac=jac,
        hess_inv=hess_inv(state.curvature, len(jac), operator),
        nfev=objective.nfev,
        njev=objective.njev,
        method=engine.settings.method.name,
        skipped=state.skipped,
        guarded=state.guarded,
        restarts=state.restarts,
        history=History.from_records(run.records),
        state=state,
    )


def _report(result: OptimizeResult) -> None:
    if result.success:
        print(result.message)
    else:
        warnings.warn(result.message, OptimizeWarning, stacklevel=3)
    print(f"         Current function value: {result.fun:.6g}")
    print(f"         Iterations: {result.nit}")
    print(f"         Function evaluations: {result.nfev}")
    print(f"         Gradient evaluations: {result.njev}")
