"""Where a run begins: at the `state` option, in its checkpoint, or afresh."""

import hashlib
import os
from contextlib import ExitStack
from typing import Any, Protocol

import numpy as np

from qnopt.driver.budget import Budget
from qnopt.driver.checkpoint import Checkpoint
from qnopt.driver.loop import Record
from qnopt.driver.solver import Solver
from qnopt.driver.stopping import Stop
from qnopt.files import exclusive, real_path
from qnopt.interfaces.edits import find_edit
from qnopt.linalg.arrays import Vector
from qnopt.objective.box import Box
from qnopt.objective.counted import Objective
from qnopt.objective.point import Point
from qnopt.quasi_newton.methods import METHODS
from qnopt.quasi_newton.solver import QuasiNewtonSolver
from qnopt.quasi_newton.state import State
from qnopt.quasi_newton.stores import store_suits
from qnopt.sqp.state import SqpState


class Resumable(Solver, Protocol):
    """A solver whose states also have `point`, `scales`, `counts` and `for_new_run()`."""

    objective: Objective
    box: Box | None

    def carry_over(self, state: Any, x: Vector) -> Stop | None:
        """Go on from x with the curvature of `state`, on an objective that may have changed."""

    def relocated(self, state: Any, point: Point) -> Any:
        """The state at a point just evaluated. It is unchanged if the point is its own."""


def load_state(path: str | os.PathLike[str]) -> Any:
    """The state in a checkpoint, for `options={"state": ...}`. Its point is `state.x`."""
    return _read(path).state


class Saved:
    """The options `state` and `checkpoint`. Until `lock` is closed, no other run has the file."""

    def __init__(self, state: Any, path: str | os.PathLike[str] | None, lock: ExitStack) -> None:
        self._state = state
        self._path = None if path is None else real_path(path)
        self._stored: Checkpoint | None = None
        self._method = self._began_from = ""
        if self._path:
            lock.enter_context(exclusive(self._path))
            self._stored = _read(self._path) if self._path.exists() else None

    def method_or(self, default: str) -> str:
        """The quasi-Newton method for a call that names none. A default may have changed."""
        if isinstance(self._state, State):
            store, names = self._state.inverse_hessian, (default, *METHODS)
            return next(name for name in names if store_suits(METHODS[name], store))
        if self._stored and self._stored.method in METHODS:
            return self._stored.method
        return default

    def begin(self, solver: Resumable, method: str, x0: Vector) -> tuple[Stop | None, list[Record]]:
        """Start or resume the solver. Return its reason to stop at once, and the history so far."""
        state, stored, self._stored = self._state, self._stored, None
        self._method = method
        if state is not None:
            _check_given(state, solver, len(x0))
            self._began_from = _digest(state, x0) if self._path else ""
            if stored and np.array_equal(state.point.x, stored.state.point.x):
                stored = None  # The caller holds what the file holds, and takes it further.
        if stored:
            confirmed = self._confirmed(stored, solver, x0)
            if state is None or stored.began_from == self._began_from:  # The same call again.
                self._began_from, budget = stored.began_from, solver.objective.budget
                budget.nfev, budget.njev = stored.state.counts.nfev, stored.state.counts.njev
                return solver.resume(solver.relocated(stored.state, confirmed)), stored.records
        if state is None:
            return solver.start(x0), []
        return solver.carry_over(state.for_new_run(), x0), []

    def save(self, state: Any, records: list[Record]) -> None:
        assert self._path
        Checkpoint(self._method, state, records, self._began_from).write(self._path)

    def _confirmed(self, stored: Checkpoint, solver: Resumable, x0: Vector) -> Point:
        """The stored point evaluated anew. A file that is not of this problem is refused."""
        objective, box, saved = solver.objective, solver.box, stored.state.point
        if len(saved.x) != len(x0):
            raise self._foreign(f"has {len(saved.x)} variables, but x0 has {len(x0)}")
        if stored.method != self._method:
            raise self._foreign(f"was made by method {stored.method!r}, not {self._method!r}")
        if box is not None and not np.array_equal(box.clip(saved.x), saved.x):
            raise self._foreign("is at a point outside these bounds")
        # The run goes on as if unbroken, so these evaluations are neither counted nor limited.
        budget, objective.budget = objective.budget, Budget()
        objective.adopt(stored.state.scales)
        now = objective(saved.x)
        first_loss = stored.records[0][0] if stored.records else saved.f
        if edit := find_edit(objective, box, saved, now, x0, first_loss):
            raise self._foreign(f"belongs to another objective: {edit}")
        objective.budget = budget
        objective.cache.clear()
        # A differenced gradient depends on its steps, which the first one chose as it went.
        return saved if objective.approximate and now.f == saved.f else now

    def _foreign(self, difference: str) -> ValueError:
        return ValueError(
            f"The checkpoint {self._path} {difference}. It is unchanged. Give another path to "
            "start afresh. To go on from it, pass qnopt.load_state(path) as the 'state' option, "
            "and that state's x as x0."
        )


def _read(path: str | os.PathLike[str]) -> Checkpoint:
    stored = Checkpoint.read(real_path(path))
    kind = SqpState if stored.method == "sqp" else State
    return stored._replace(state=kind.from_arrays(stored.state))


def _check_given(state: Any, solver: Resumable, n: int) -> None:
    if len(state.point.x) != n:
        raise ValueError(f"The state has {len(state.point.x)} variables, but x0 has {n}.")
    if isinstance(solver, QuasiNewtonSolver) == isinstance(state, SqpState):
        raise ValueError("A state of method 'sqp' serves that method alone, and it takes no other.")
    if isinstance(solver, QuasiNewtonSolver):
        method = solver.settings.method
        if not store_suits(method, state.inverse_hessian):
            raise ValueError(
                f"Method {method.name!r} cannot use this state: L-BFGS and the other methods "
                "keep different curvature."
            )


def _digest(state: Any, x0: Vector) -> str:
    digest = hashlib.sha256(f"{state.nit} {state.point.f:.17g}".encode())
    for x in state.point.x, x0:
        digest.update(x.tobytes())
    return digest.hexdigest()
