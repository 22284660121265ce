"""A whole run: where it starts, and the limits, records and checkpoints around the engine."""

from collections.abc import Callable, Sequence
from math import isclose
from time import perf_counter

import numpy as np

from qnopt.driver.checkpoint import Checkpoint
from qnopt.driver.history import Record
from qnopt.driver.stopping import Reason, Stop
from qnopt.interfaces.options import Options
from qnopt.linalg.arrays import Vector
from qnopt.objective.counted import BudgetSpent, Point, without_gradient
from qnopt.quasi_newton.solver import Engine
from qnopt.quasi_newton.state import State
from qnopt.quasi_newton.stores import first_store

Observer = Callable[[State], object]


class Run:
    def __init__(self, engine: Engine, options: Options) -> None:
        self.engine, self.options = engine, options
        self.records: list[Record] = []
        self._began = perf_counter()
        self._checkpoint = None
        if options.checkpoint is not None:
            name = engine.settings.method.name
            self._checkpoint = Checkpoint(options.checkpoint, name, options.checkpoint_interval)

    def begin(self, x0: Vector) -> Stop | None:
        """Start from the `state` option, else from the checkpoint if it exists, else afresh."""
        engine, options, n = self.engine, self.options, len(x0)
        method = engine.settings.method
        saved = self._checkpoint and self._checkpoint.load(n)
        engine.objective.limit(options.maxfun, options.maxtime)
        if (state := options.state) is not None:
            if len(state.origin) != n:
                raise ValueError(f"The state has {len(state.origin)} variables, but x0 has {n}.")
            if method.limited != (state.curvature.kind == "limited"):
                raise ValueError(
                    f"Method {method.name!r} cannot use this state: dense and limited-memory "
                    "methods keep different curvature."
                )
            state = state._replace(
                curvature=state.curvature.copy(), nit=0, skipped=0, guarded=0, restarts=0, rescues=0
            )
            point, stop = self._first_point(x0, state.origin, state.steps)
            outcome = engine.resume(point, state)
        elif saved:
            state, self.records = saved
            return self._resume_saved(state)
        else:
            curvature = first_store(method, n, options.maxcor, options.hess_inv0)
            point, stop = self._first_point(x0, x0, None)
            outcome = engine.start(point, curvature, fresh=options.hess_inv0 is None)
        return stop or outcome

    def _first_point(
        self, x: Vector, origin: Vector, steps: Vector | None
    ) -> tuple[Point, Stop | None]:
        objective, box = self.engine.objective, self.engine.box
        objective.restore(origin, steps)
        x = x if box is None else box.clip(x)
        try:
            return objective(x), None
        except BudgetSpent as spent:  # Differencing ran out, but the value is known.
            return without_gradient(x, objective.latest_value), spent.stop

    def _resume_saved(self, state: State) -> Stop | None:
        """The run goes on as if unbroken, so the one evaluation that checks it is not counted."""
        assert self._checkpoint
        objective, box, point = self.engine.objective, self.engine.box, state.point
        if box is not None and not np.array_equal(box.clip(point.x), point.x):
            raise self._checkpoint.foreign("is at a point outside these bounds")
        objective.restore(state.origin, state.steps)
        f = objective.value(point.x)
        rounding = objective.precision * abs(self.records[0][0] if self.records else point.f)
        if not isclose(f, point.f, rel_tol=objective.precision**0.4, abs_tol=rounding):
            difference = f"belongs to another objective: its loss was {point.f!r} and is now {f!r}"
            raise self._checkpoint.foreign(difference)
        objective.forget()
        objective.nfev, objective.njev = state.nfev, state.njev
        self._began -= self.records[-1][-1] if self.records else 0
        return self.engine.resume(point._replace(f=f), state)

    def iterate(self, maxiter: float, observers: Sequence[Observer]) -> Stop:
        engine = self.engine
        while len(self.records) + 1 <= maxiter:
            if self._checkpoint:
                self._checkpoint.save_if_due(engine.state, self.records)
            stop = engine.step()
            if self._record():
                try:
                    for observe in observers:
                        observe(engine.state)
                except StopIteration:
                    message = f"`callback` raised `StopIteration` at iteration {engine.state.nit}."
                    return Stop(Reason.CALLBACK, message)
            if stop:
                return stop
        return Stop(
            Reason.MAXITER, f"Maximum number of iterations reached: maxiter = {maxiter:.0f}."
        )

    def _record(self) -> bool:
        """Note the latest iteration, if there is one that has not been noted."""
        state = self.engine.state
        if state.nit == len(self.records):
            return False
        loss, seconds = state.point.f, perf_counter() - self._began
        self.records.append((loss, state.gradient_norm, state.step_length, state.nfev, seconds))
        return True

    def save(self) -> None:
        if self._checkpoint and self.engine.state.point.finite:
            self._record()
            self._checkpoint.save(self.engine.state, self.records)
