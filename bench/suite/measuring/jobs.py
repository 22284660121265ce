"""One run: a solver on a case, within a budget."""

import hashlib
import json
import traceback
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite
from time import perf_counter
from typing import Any

import numpy as np
from numba.core.event import install_listener

from bench import machine
from bench.messages import describe
from bench.suite.measuring.cases import Case, ProblemSpec
from bench.suite.measuring.local_minimum import local_minimum
from bench.suite.measuring.meter import Meter, StopRun
from bench.suite.measuring.solvers import SolverSpec
from problems.classic.scalable import chained_rosenbrock
from qnopt import Method

Fields = dict[str, Any]  # Some of a `Record`'s.


@dataclass(frozen=True)
class Job:
    problem: ProblemSpec
    seed: int
    solver: SolverSpec
    budget: int
    timeout: float
    threads: int
    code: str  # `machine.source_digest()`.

    @property
    def versions(self) -> dict[str, str]:
        packages = self.solver.peer.packages if self.solver.peer else ()
        extra = ("optiprofiler",) if self.problem.kind == "cutest" else ()
        return machine.versions(packages + extra)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Everything that decides the result. Two jobs with equal settings are the same run."""
        problem, solver = self.problem, self.solver
        return {
            "problem": problem.name,
            "problem_digest": problem.pickled and problem.pickled.digest,
            "seed": self.seed,
            "method": solver.method,
            "method_digest": solver.pickled and solver.pickled.digest,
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


def stages(job: Job) -> Iterator[Fields]:
    """Warm up, measure, and look for a minimum where the run ended. Each yields what it found."""
    warming = _warm_up(job)
    yield {"compile_seconds": warming}

    fields: Fields = {"compile_seconds": warming}
    meter = None
    with warnings.catch_warnings(action="ignore"):
        try:
            meter = _measure(job, fields)
        except BaseException as error:  # Even `sys.exit`, in a user's objective, is an outcome.
            message = f"{type(error).__name__}: {describe(error)}"
            fields |= {"outcome": "error", "message": message, "traceback": traceback.format_exc()}
    yield fields

    minimum = None
    if meter and meter.trace and fields["outcome"] != "timeout":
        minimum = local_minimum(meter.case, meter.x, job.budget, job.timeout)
    yield {"local_minimum": minimum}


_warmed_up: set[tuple[str, int]] = set()


def _warm_up(job: Job) -> float:
    """Import and compile all but the user's own functions, and return the seconds it took."""
    began, solver = perf_counter(), job.solver
    # An error here will come again in `_measure`, which records it.
    with warnings.catch_warnings(action="ignore"), suppress(Exception, StopRun):
        case = job.problem.case(job.seed)
        if not job.problem.pickled:
            case.evaluate(case.x0)
        if solver.pickled:
            own = solver.pickled.load()
            if not isinstance(own, Method):
                return perf_counter() - began
            solver = SolverSpec(solver.name, "l-bfgs" if own.limited else "bfgs")
        if (key := (solver.name, len(case.x0))) not in _warmed_up:
            _warmed_up.add(key)
            practice = Case(chained_rosenbrock, np.zeros(len(case.x0)))
            solve = replace(solver, stop="precision").prepared()
            solve(Meter(practice, budget=4 if solver.peer else 50))
    return perf_counter() - began


def _measure(job: Job, fields: Fields) -> Meter:
    """Fills in `fields` as it goes, so that a run that raises keeps its counts."""
    began = perf_counter()
    case, solve = job.problem.case(job.seed), job.solver.prepared()
    start = case.evaluate(case.x0)  # Uncounted, so that an objective compiles off the clock.
    if not isfinite(start.f):
        raise ValueError(f"The loss is {start.f} at the start.")
    fields["variables"] = len(case.x0)
    fields["constraints"] = 0 if start.c is None else len(start.c)
    fields |= {"start": start.f, "goal": case.goal, "floor": case.floor}
    fields["compile_seconds"] += perf_counter() - began
    meter = Meter(case, job.budget, job.timeout)
    try:
        with install_listener("numba:compiler_lock", meter.compiler):
            fields["outcome"], fields["message"] = "stopped", str(solve(meter))
    except StopRun as stop:
        fields["outcome"], fields["message"] = stop.args
    finally:
        fields["compile_seconds"] += meter.compile_seconds
        fields |= {
            "seconds": meter.seconds,
            "evaluations": meter.evaluations,
            # A user's solver that never calls back leaves its iterations unknown.
            "iterations": None if job.solver.pickled and not meter.iterations else meter.iterations,
            "loss": meter.f if meter.trace else None,
            "trace": meter.trace,
        }
    if case.error and meter.trace and isfinite(error := float(case.error(meter.x))):
        fields["error"] = error
    return meter
