"""The one loop that runs a solver, for `minimize`, the torch optimizer and the PDE trainer."""

import warnings
from collections.abc import Callable, Sequence
from math import inf
from time import perf_counter
from typing import Any

from qnopt.driver.budget import BudgetSpent
from qnopt.driver.solver import Solver
from qnopt.driver.stopping import Reason, Stop
from qnopt.interrupts import uninterrupted

Observer = Callable[[Any], object]  # Gets the state. To end the run, it raises StopIteration.
Record = tuple[float, ...]  # A state's summary, and the seconds since the run began.
Save = Callable[[Any, list[Record]], None]

LEAST_PAUSE = 1.0  # Seconds between checkpoints.
PAUSE_PER_SAVE = 20  # So that saving takes at most a twentieth of the run.


class Driver:
    """Steps a solver that has been started or resumed, and keeps its history in `records`.

    Every `record_every` iterations it adds a record and calls the observers. It calls `save` before
    the first step, every `save_interval` seconds, and however the run ends.
    """

    def __init__(
        self,
        solver: Solver,
        observers: Sequence[Observer] = (),
        *,
        records: Sequence[Record] = (),
        record_every: int = 1,
        save: Save | None = None,
        save_interval: float | None = None,
    ) -> None:
        self.records = list(records)
        self._solver, self._observers, self._record_every = solver, observers, record_every
        self._save, self._save_interval, self._save_due = save, save_interval, inf
        self._recorded_nit = solver.state.nit
        self._began = perf_counter() - (records[-1][-1] if records else 0.0)

    @property
    def seconds(self) -> float:
        return perf_counter() - self._began

    def run(self, maxiter: float = inf, stop: Stop | None = None) -> Stop:
        """Step until the state has `maxiter` iterations. `stop` is what the solver's start gave.

        An exception that ends the run carries the last accepted state as `qnopt_state`.
        """
        solver = self._solver
        self._checkpoint()
        try:
            while stop is None and solver.state.nit + 1 <= maxiter:
                stop = solver.step()
                if self._record():
                    stop = self._observe() or stop
                if self._save and stop is None and perf_counter() >= self._save_due:
                    self._checkpoint()
        except BudgetSpent as spent:
            stop = spent.stop
        except BaseException as error:
            vars(error)["qnopt_state"] = solver.state
            raise
        finally:
            self._record()  # An interrupt may have come between a step and its record.
            self._checkpoint()
        return stop or Stop(
            Reason.MAXITER, f"Maximum number of iterations reached: maxiter = {maxiter // 1:.0f}."
        )

    def _record(self) -> bool:
        """Record the latest iteration, if it is new and due. Return whether it was."""
        state = self._solver.state
        nit = state.nit
        if nit == self._recorded_nit or nit % self._record_every:
            return False
        record = (*state.summary(), perf_counter() - self._began)
        self._recorded_nit = nit
        self.records += (record,)  # Not a call, so no interrupt can part it from the line above.
        return True

    def _observe(self) -> Stop | None:
        state = self._solver.state
        try:
            for observe in self._observers:
                observe(state)
        except StopIteration:
            message = f"`callback` raised `StopIteration` at iteration {state.nit}."
            return Stop(Reason.CALLBACK, message)
        return None

    def _checkpoint(self) -> None:
        if self._save is None:
            return
        began = perf_counter()
        try:
            with uninterrupted():
                self._save(self._solver.state, self.records)
        except OSError as error:  # A full disk must not cost the work that is in memory.
            warnings.warn(f"The checkpoint was not saved: {error}", RuntimeWarning, stacklevel=3)
        now, pause = perf_counter(), self._save_interval
        if pause is None:
            pause = max(LEAST_PAUSE, PAUSE_PER_SAVE * (now - began))
        self._save_due = now + pause
