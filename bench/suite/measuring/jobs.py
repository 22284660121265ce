"""One run: a solver on a case, within a budget."""

import hashlib
import json
import traceback
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite
from time import perf_counter
from typing import Any

import numpy as np
from numba.core.event import install_listener

from bench import machine
from bench.suite.measuring.cases import Case, Source
from bench.suite.measuring.meter import Halt, Meter, evaluate
from bench.suite.measuring.solvers import Solver
from problems.classic.scalable import chained_rosenbrock


@dataclass(frozen=True)
class Job:
    source: Source
    seed: int
    solver: Solver
    budget: int
    timeout: float
    threads: int
    code: str  # `machine.source_digest()`.

    @property
    def versions(self) -> dict[str, str]:
        extra = ("optiprofiler",) if self.source.kind == "cutest" else ()
        return machine.versions(self.solver.packages + extra)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Everything that decides the result. Two jobs with equal settings are the same run."""
        source, solver = self.source, self.solver
        return {
            "problem": source.name,
            "problem_digest": source.parcel and source.parcel.digest,
            "seed": self.seed,
            "method": solver.method,
            "method_digest": solver.parcel and solver.parcel.digest,
            "line_search": solver.line_search,
            "stop": solver.stop,
            "options": solver.options,
            "budget": self.budget,
            "timeout": self.timeout if isfinite(self.timeout) else None,
            "threads": self.threads,
            "code": self.code,
            "versions": self.versions,
        }

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(json.dumps(self.settings, sort_keys=True).encode()).hexdigest()[:24]


_warm: set[tuple[str, int]] = set()


def warm_up(job: Job) -> float:
    """Import and compile all but the user's own functions, and return the seconds it took."""
    began, solver = perf_counter(), job.solver
    with warnings.catch_warnings(action="ignore"), suppress(Exception):  # `measure` will meet it.
        case = job.source.case(job.seed)
        if not job.source.parcel:
            evaluate(case, case.x0)
        n = len(case.x0)
        if solver.parcel:
            solver = Solver(solver.name, "l-bfgs" if solver.parcel.open().limited else "bfgs")
        if (solver.name, n) not in _warm:
            _warm.add((solver.name, n))
            meter = Meter(Case(chained_rosenbrock, np.zeros(n)), budget=4 if solver.peer else 50)
            with suppress(Halt):
                replace(solver, stop="precision").solve(meter, None)
    return perf_counter() - began


def measure(job: Job) -> dict[str, Any]:
    """The measured fields of the run's record. Whatever the run raises is one of its outcomes."""
    fields: dict[str, Any] = {}
    with warnings.catch_warnings(action="ignore"):
        try:
            _measure(job, fields)
        except BaseException as error:  # Even `sys.exit`, in a user's objective.
            message = f"{type(error).__name__}: {error}"
            fields |= {"outcome": "error", "message": message, "traceback": traceback.format_exc()}
    return fields


def _measure(job: Job, fields: dict[str, Any]) -> None:
    began = perf_counter()
    case = job.source.case(job.seed)
    method = job.solver.parcel.open() if job.solver.parcel else None
    start, _ = evaluate(case, case.x0)  # Uncounted, so that an objective compiles off the clock.
    if not isfinite(start):
        raise ValueError(f"The loss is {start} at the start.")
    fields |= {"variables": len(case.x0), "start": start, "goal": case.goal, "floor": case.floor}
    setup = perf_counter() - began
    meter = Meter(case, job.budget, job.timeout)
    try:
        with install_listener("numba:compiler_lock", meter.compiler):
            fields["outcome"], fields["message"] = "stopped", str(job.solver.solve(meter, method))
    except Halt as halt:
        fields["outcome"], fields["message"] = halt.args
    finally:
        fields |= {
            "seconds": meter.seconds,
            "compile_seconds": setup + meter.compile_seconds,
            "evaluations": meter.evaluations,
            "iterations": meter.iterations,
            "loss": min(meter.f, start),
            "trace": meter.trace,
        }
    if case.error and isfinite(error := float(case.error(meter.x))):
        fields["error"] = error
