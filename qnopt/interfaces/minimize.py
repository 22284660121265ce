"""`minimize`, with SciPy's signature and result."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from scipy.optimize import OptimizeResult

from qnopt.driver.loop import Driver, Observer
from qnopt.driver.stopping import Reason, Stop, Tolerances
from qnopt.interfaces.bounds import make_box
from qnopt.interfaces.functions import (
    Function,
    as_start,
    hessian_product,
    make_objective,
    wants_result,
)
from qnopt.interfaces.handover import belongs_to_scipy, hand_over
from qnopt.interfaces.options import Options, read_options, with_tol
from qnopt.interfaces.result import quasi_newton_result, report
from qnopt.interfaces.saved import Saved
from qnopt.linalg.arrays import Vector
from qnopt.linesearch.searches import Search
from qnopt.quasi_newton.methods import Method, choose_method
from qnopt.quasi_newton.secants import with_guard
from qnopt.quasi_newton.solver import QuasiNewtonSolver, Settings
from qnopt.quasi_newton.stores import first_store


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
    Every method takes `bounds`. `hess` and `hessp` serve only the exact line search. Any other
    method that SciPy knows, or a callable, is run by SciPy.

    Unless a tolerance is given, the run goes on until the point is stationary to the precision of
    the function. The result has SciPy's fields, and `method`, `reason`, `history`, `state`,
    `skipped`, `guarded` and `restarts`. An exception that ends the run carries the last accepted
    state as `error.qnopt_state`. docs/minimize.md lists the options.
    """
    if belongs_to_scipy(method):
        rest = jac, hess, hessp, bounds, constraints, tol, callback
        return hand_over(fun, x0, args, method, *rest, options=options)
    if constraints:
        raise ValueError(
            "qnopt takes bounds but no general constraints. "
            "Use scipy.optimize.minimize with method='SLSQP' or 'trust-constr'."
        )
    x = as_start(x0)
    args = args if isinstance(args, tuple) else (args,)
    chosen = choose_method(method, len(x))
    given = read_options(options or {})
    box = make_box(bounds, len(x))
    path: list[Vector] = []

    with ExitStack() as cleanup:
        saved = cleanup.enter_context(Saved(given.state, given.checkpoint))
        if method is None:
            chosen = choose_method(saved.method_or(chosen.name), len(x))
        as_lbfgsb = chosen.limited or (method is None and bounds is not None)  # As SciPy would run.
        given = with_tol(given, tol, ("gtol", "ftol") if as_lbfgsb else ("gtol",))
        objective = make_objective(fun, args, jac, box, given, cleanup)
        settings = _settings(chosen, len(x), given, hessian_product(hess, hessp, args))
        solver = QuasiNewtonSolver(objective, settings, box)
        stop, records = saved.begin(solver, chosen.name, x)
        is_finite = solver.state.point.finite
        if box is not None and is_finite and (box.lower == box.upper).all():
            stop = Stop(Reason.STATIONARY, "All independent variables were fixed by bounds.")

        observers: list[Observer] = []
        if given.return_all:
            path.append(solver.state.x)
            observers.append(lambda state: path.append(state.x))
        if given.progress:
            from qnopt.driver.progress import progress_bar

            observers.append(cleanup.enter_context(progress_bar(chosen.name, given.maxiter)))
        if callback is not None:
            observers.append(_observer(callback))
        driver = Driver(
            solver,
            observers,
            records=records,
            save=saved.save if given.checkpoint is not None and is_finite else None,
            save_interval=given.checkpoint_interval,
        )
        default_maxiter = 15_000 if chosen.limited else max(15_000, 200 * len(x))
        stop = driver.run(default_maxiter if given.maxiter is None else given.maxiter, stop)

    result = quasi_newton_result(solver, stop, driver.records, as_lbfgsb)
    if given.return_all:
        result.allvecs = path
    if given.disp or given.iprint >= 0:
        report(result)
    return result


def _settings(
    method: Method, n: int, options: Options, hessp: Callable[[Vector, Vector], Vector] | None
) -> Settings:
    if options.u_guard is not None:
        method = replace(method, secant=with_guard(method.secant, options.u_guard))
    himmelblau = options.stop == "himmelblau"
    return Settings(
        method,
        partial(first_store, method, n, options.maxcor, options.hess_inv0),
        Search(options.line_search, options.c1, options.c2, options.maxls, hessp),
        Tolerances(options.gtol, options.norm, options.ftol, options.xrtol, himmelblau),
        has_first_matrix=options.hess_inv0 is not None,
    )


def _observer(callback: Function) -> Observer:
    if not wants_result(callback):
        return lambda state: callback(state.x)
    return lambda state: callback(
        intermediate_result=OptimizeResult(
            x=state.x,
            fun=state.point.f,
            jac=state.point.g.copy(),
            nit=state.nit,
            nfev=state.counts.nfev,
        )
    )
