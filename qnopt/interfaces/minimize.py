"""`minimize`, with SciPy's signature and result."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from scipy.optimize import OptimizeResult

from qnopt.driver.loop import Driver, Observer, Record
from qnopt.driver.stopping import Reason, Stop
from qnopt.interfaces.bounds import make_box
from qnopt.interfaces.constrained import print_iteration, sqp_result, sqp_solver
from qnopt.interfaces.constraints import listed
from qnopt.interfaces.functions import (
    Function,
    as_start,
    hessian_product,
    make_objective,
    wants_result,
)
from qnopt.interfaces.handover import SQP_NAMES, belongs_to_scipy, hand_over
from qnopt.interfaces.options import Options, read_options, with_tol
from qnopt.interfaces.result import quasi_newton_result, report
from qnopt.interfaces.saved import Resumable, Saved
from qnopt.linalg.arrays import Vector
from qnopt.linesearch.searches import Search
from qnopt.quasi_newton.methods import Method, choose_method
from qnopt.quasi_newton.secants import with_guard
from qnopt.quasi_newton.solver import QuasiNewtonSolver, Settings
from qnopt.quasi_newton.stores import first_store

LEAST_MAXITER = 15_000  # L-BFGS-B's default. BFGS's is 200 for each variable.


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
    a function-value correction, "ssbroyden-cubic", or "l-ssbroyden" with thousands of variables.
    Every method takes `bounds`. `hess` and `hessp` serve only the exact line search. With
    `constraints`, or for "slsqp", the method is "sqp" (docs/constraints.md). Any other method that
    SciPy knows, or a callable, is run by SciPy.

    Unless a tolerance is given, the run goes on until the point is stationary to the precision of
    the function. The result has SciPy's fields, and `method`, `reason`, `history`, `state`,
    `skipped`, `guarded` and `restarts`. An exception that ends the run carries the last accepted
    state as `error.qnopt_state`. docs/minimize.md lists the options.
    """
    if belongs_to_scipy(method):
        rest = jac, hess, hessp, bounds, constraints, tol, callback
        return hand_over(fun, x0, args, method, *rest, options=options)
    x = as_start(x0)
    args = args if isinstance(args, tuple) else (args,)
    constraints = listed(constraints)
    chosen = _quasi_newton_method(method, len(x), bool(constraints))
    given = read_options(options or {})
    box = make_box(bounds, len(x))

    with ExitStack() as cleanup:
        saved = Saved(given.state, given.checkpoint, cleanup)
        objective = make_objective(fun, args, jac, box, given, cleanup)
        run = partial(_run, x, given, saved, callback, cleanup)
        if chosen is None:
            sqp = sqp_solver(objective, constraints, x, jac, box, with_tol(given, tol, ("ftol",)))
            result = run(sqp, "sqp", LEAST_MAXITER, partial(sqp_result, sqp))
            is_reported = given.disp and given.iprint != 0
        else:
            if method is None:
                chosen = choose_method(saved.method_or(chosen.name), len(x))
            as_lbfgsb = chosen.keeps_pairs or (
                method is None and bounds is not None
            )  # As in SciPy.
            given = with_tol(given, tol, ("gtol", "ftol") if as_lbfgsb else ("gtol",))
            settings = _settings(chosen, len(x), given, hessian_product(hess, hessp, args))
            solver = QuasiNewtonSolver(objective, settings, box)
            make_result = partial(
                quasi_newton_result, solver, as_operator=as_lbfgsb or chosen.limited
            )
            maxiter = LEAST_MAXITER if chosen.limited else max(LEAST_MAXITER, 200 * len(x))
            result = run(solver, chosen.name, maxiter, make_result)
            is_reported = given.disp or given.iprint >= 0
    if is_reported:
        report(result)
    return result


def _quasi_newton_method(
    method: str | Method | None, n: int, is_constrained: bool
) -> Method | None:
    """None where the call is one for SQP."""
    if isinstance(method, str) and method.lower() in SQP_NAMES:
        return None
    chosen = choose_method(method, n)
    if is_constrained and method is not None:  # SciPy would warn, and ignore the constraints.
        message = f"Method {chosen.name!r} cannot handle constraints, so 'sqp' runs in its place."
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return None if is_constrained else chosen


def _run(
    x: Vector,
    options: Options,
    saved: Saved,
    callback: Function | None,
    cleanup: ExitStack,
    solver: Resumable,
    name: str,
    default_maxiter: int,
    make_result: Callable[[Stop, list[Record]], OptimizeResult],
) -> OptimizeResult:
    """Drive either solver, with the caller's observers and checkpoint."""
    stop, records = saved.begin(solver, name, x)
    is_finite = stop is None or stop.reason != Reason.NOT_FINITE
    box = solver.box
    if name != "sqp" and box is not None and is_finite and (box.lower == box.upper).all():
        stop = Stop(Reason.STATIONARY, "All independent variables were fixed by bounds.")

    observers: list[Observer] = []
    if options.return_all:
        path = [solver.state.x]
        observers.append(lambda state: path.append(state.x))
    if options.progress:
        from qnopt.driver.progress import progress_bar

        observers.append(cleanup.enter_context(progress_bar(name, options.maxiter)))
    if name == "sqp" and options.disp and options.iprint >= 2:
        observers.append(print_iteration)
    if callback is not None:
        observers.append(_observer(callback))
    can_save = options.checkpoint is not None and is_finite and solver.state.point.finite
    save = saved.save if can_save else None
    driver = Driver(
        solver, observers, records=records, save=save, save_interval=options.checkpoint_interval
    )
    maxiter = default_maxiter if options.maxiter is None else options.maxiter
    result = make_result(driver.run(maxiter, stop), driver.records)
    if options.return_all:
        result.allvecs = path
    return result


def _settings(
    method: Method, n: int, options: Options, hessp: Callable[[Vector, Vector], Vector] | None
) -> Settings:
    if options.u_guard is not None:
        method = replace(method, secant=with_guard(method.secant, options.u_guard))
    search = options.line_search or method.line_search(n)
    return Settings(
        method,
        partial(first_store, method, n, options.maxcor, options.hess_inv0),
        Search(search, options.c1, options.c2, options.maxls, hessp),
        options.tolerances,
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
