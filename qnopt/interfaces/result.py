"""What `minimize` returns and prints."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.optimize import OptimizeResult, OptimizeWarning

from qnopt.driver.history import History
from qnopt.driver.loop import Record
from qnopt.driver.stopping import Stop
from qnopt.objective.differences import Differences
from qnopt.quasi_newton.fitted_hessian import fitted_inverse, with_pairs
from qnopt.quasi_newton.solver import QuasiNewtonSolver
from qnopt.quasi_newton.stores import InverseHessian
from qnopt.quasi_newton.stores.operator import hess_inv
from qnopt.quasi_newton.stores.square import Square
from qnopt.quasi_newton.updates import bfgs


def verdict_fields(stop: Stop) -> dict[str, object]:
    return {
        "message": stop.message,
        "success": stop.success,
        "status": stop.status,
        "reason": stop.reason.value,
    }


def quasi_newton_result(
    solver: QuasiNewtonSolver, stop: Stop, records: Sequence[Record], as_operator: bool
) -> OptimizeResult:
    state, objective, box = solver.state, solver.objective, solver.box
    jac = state.point.g.copy()
    if box is not None and isinstance(objective, Differences):
        jac[box.lower == box.upper] = np.nan  # A fixed variable leaves no room for a difference.
    return OptimizeResult(
        **verdict_fields(stop),
        fun=state.point.f,
        x=state.x,
        nit=state.nit,
        jac=jac,
        hess_inv=hess_inv(_reported_store(solver), len(jac), as_operator),
        nfev=objective.budget.nfev,
        njev=objective.budget.njev,
        method=solver.settings.method.name,
        skipped=state.counts.skipped,
        guarded=state.counts.guarded,
        restarts=state.counts.restarts,
        history=History.from_records(records),
        state=state,
    )


def _reported_store(solver: QuasiNewtonSolver) -> InverseHessian:
    """A self-scaled H is no estimate of the inverse Hessian, so a fitted one is reported."""
    state, method, check = solver.state, solver.settings.method, solver.final_check
    model, guess = (check.model, check.guess) if check else (None, None)
    if method.update is bfgs or method.limited:
        return state.inverse_hessian
    if model is not None and model.count == len(state.point.x):
        return Square(model.directions.T.dot(model.directions))
    pairs = state.pairs
    if model is not None and not state.last_step.is_final:  # Or else the state has these already.
        pairs = with_pairs(pairs, model.pairs())
    if not pairs:
        return state.inverse_hessian
    guess = state.inverse_hessian.todense() if guess is None else guess
    return Square(fitted_inverse(pairs, guess))


def report(result: OptimizeResult) -> None:
    if result.success:
        print(result.message)
    else:
        warnings.warn(result.message, OptimizeWarning, stacklevel=3)
    print(f"         Current function value: {result.fun:.6g}")
    print(f"         Iterations: {result.nit}")
    print(f"         Function evaluations: {result.nfev}")
    print(f"         Gradient evaluations: {result.njev}")
