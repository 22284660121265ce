"""`minimize` with the method "sqp": its solver and its result, in SLSQP's terms."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from qnopt.driver.history import History
from qnopt.driver.loop import Record
from qnopt.driver.stopping import Reason, Stop
from qnopt.interfaces.constraints import read_blocks
from qnopt.interfaces.options import Options
from qnopt.interfaces.result import verdict_fields
from qnopt.linalg.arrays import Vector
from qnopt.objective.box import Box
from qnopt.objective.counted import Objective
from qnopt.quasi_newton.methods import choose_method
from qnopt.quasi_newton.stores import first_store
from qnopt.sqp.constraints import Constraints
from qnopt.sqp.problem import Problem
from qnopt.sqp.solver import SqpSettings, SqpSolver
from qnopt.sqp.state import SqpState

# SLSQP's codes. Any other failure is its 8, a search that found no descent.
_STATUS = {
    Reason.INFEASIBLE: 4,
    Reason.MAXITER: 9,
    Reason.MAXFUN: 9,
    Reason.MAXTIME: 9,
    Reason.CALLBACK: 99,
}


def sqp_solver(
    objective: Objective,
    constraints: list[Any],
    x: Vector,
    jac: Any,
    box: Box | None,
    options: Options,
) -> SqpSolver:
    n = len(x)
    box = box or Box(np.full(n, -np.inf), np.full(n, np.inf))
    rows = Constraints(read_blocks(constraints, box.clip(x), jac, options), box)
    store = partial(first_store, choose_method(None, n), n, options.maxcor, options.hess_inv0)
    settings = SqpSettings(
        store, options.tolerances, options.hess_inv0 is not None, options.c1, options.maxls
    )
    return SqpSolver(Problem(objective, rows, box), settings)


def sqp_result(solver: SqpSolver, stop: Stop, records: Sequence[Record]) -> OptimizeResult:
    state, constraints = solver.state, solver.problem.constraints
    is_unknown = ~solver.problem.movable & solver.objective.approximate
    return OptimizeResult(
        verdict_fields(stop),
        status=0 if stop.success else _STATUS.get(stop.reason, 8),
        fun=state.point.f,
        x=state.x,
        nit=state.nit,
        jac=np.where(is_unknown, np.nan, state.point.g),
        nfev=solver.objective.budget.nfev,
        njev=solver.objective.budget.njev,
        multipliers=_as_slsqp_lists_them(constraints, state.multipliers),
        maxcv=float(np.abs(constraints.excess(state.c)).max(initial=0.0)),
        method="sqp",
        skipped=state.counts.skipped,
        restarts=state.counts.restarts,
        history=History.from_records(records),
        state=state,
    )


def print_iteration(state: SqpState) -> None:
    """A line of SLSQP's table: iteration, evaluations, loss and gradient norm."""
    _, f, _, gradient_norm = state.point
    if state.nit == 1:
        print(f"{'NIT':>5} {'FC':>5} {'OBJFUN':>16} {'GNORM':>16}")
    print(f"{state.nit:5} {state.counts.nfev:5} {f:16.6E} {gradient_norm:16.6E}")


def _as_slsqp_lists_them(constraints: Constraints, multipliers: Vector) -> Vector:
    """All equalities, then each constraint's finite lower limits and its finite upper ones.

    SciPy moves the inequalities of a constraint that also has equalities to the end.
    """
    equalities: list[Vector] = []
    inequalities: list[Vector] = []
    mixed: list[Vector] = []
    for block, rows in constraints.parts:
        values, is_equality = multipliers[rows], block.lower == block.upper
        equalities.append(values[is_equality])
        sides = np.maximum([values, -values], 0)[
            np.isfinite(constraints.limits[:, rows]) & ~is_equality
        ]
        (mixed if len(equalities[-1]) else inequalities).append(sides)
    return np.concatenate([[], *equalities, *inequalities, *mixed])
