"""Where a run begins: at the `state` option, in its checkpoint, or afresh."""

import os
from math import isclose

import numpy as np

from qnopt.driver.checkpoint import Checkpoint
from qnopt.driver.loop import Record
from qnopt.driver.stopping import Stop
from qnopt.linalg.arrays import Vector
from qnopt.quasi_newton.solver import QuasiNewtonSolver
from qnopt.quasi_newton.state import State


def load_state(path: str | os.PathLike[str]) -> State:
    """The state in a checkpoint, for `options={"state": ...}`. Its point is `state.x`."""
    return State.from_arrays(Checkpoint(path).read()[1])


def begin(
    solver: QuasiNewtonSolver, x0: Vector, state: State | None, checkpoint: Checkpoint | None
) -> tuple[Stop | None, list[Record]]:
    """Start or resume the solver. Return its reason to stop at once, and the history so far."""
    method, n = solver.settings.method, len(x0)
    saved = _read(checkpoint, method.name, n) if checkpoint and checkpoint.path.exists() else None
    if state is not None:
        if len(state.x) != n:
            raise ValueError(f"The state has {len(state.x)} variables, but x0 has {n}.")
        if method.limited != (state.inverse_hessian.kind == "limited"):
            raise ValueError(
                f"Method {method.name!r} cannot use this state: dense and limited-memory "
                "methods keep different curvature."
            )
        return solver.carry_over(state.for_new_run(), x0), []
    if checkpoint and saved:
        state, records = saved
        return solver.resume(_confirmed(checkpoint, state, records, solver)), records
    return solver.start(x0), []


def _read(checkpoint: Checkpoint, method: str, n: int) -> tuple[State, list[Record]]:
    saved_method, arrays, records = checkpoint.read()
    state = State.from_arrays(arrays)
    if len(state.x) != n:
        raise _foreign(checkpoint, f"has {len(state.x)} variables, but x0 has {n}")
    if saved_method != method:
        raise _foreign(checkpoint, f"was made by method {saved_method!r}, not {method!r}")
    return state, records


def _confirmed(
    checkpoint: Checkpoint, state: State, records: list[Record], solver: QuasiNewtonSolver
) -> State:
    """The run goes on as if unbroken, so the one evaluation that checks it is not counted."""
    objective, box, point = solver.objective, solver.box, state.point
    if box is not None and not np.array_equal(box.clip(point.x), point.x):
        raise _foreign(checkpoint, "is at a point outside these bounds")
    objective.adopt(state.scales)
    f = objective.value(point.x)
    rounding = objective.precision * abs(records[0][0] if records else point.f)
    if not isclose(f, point.f, rel_tol=objective.precision**0.4, abs_tol=rounding):
        difference = f"belongs to another objective: its loss was {point.f!r} and is now {f!r}"
        raise _foreign(checkpoint, difference)
    objective.cache.clear()
    objective.budget.nfev, objective.budget.njev = state.counts.nfev, state.counts.njev
    return solver.relocated(state, point._replace(f=f))


def _foreign(checkpoint: Checkpoint, difference: str) -> ValueError:
    return ValueError(
        f"The checkpoint {checkpoint.path} {difference}. It is unchanged. Give another path to "
        "start afresh, or pass qnopt.load_state(path) as the 'state' option to go on from it."
    )
