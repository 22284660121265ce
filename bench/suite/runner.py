"""The suite's entry point."""

import os
from contextlib import closing
from itertools import product
from numbers import Real
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from bench import machine
from bench.suite import naming
from bench.suite.measuring.jobs import Job
from bench.suite.records import Record, Records
from bench.suite.reporting.results import Results
from bench.suite.workers.local import run_locally


def benchmark(
    problems: Any = "quick",
    methods: Any = None,
    *,
    line_searches: Any = "strong-wolfe",
    stops: Any = "precision",
    seeds: int = 3,
    budget: int = 2000,
    timeout: float = 60,
    tolerance: float = 1e-7,
    baseline: str | None = None,
    jobs: int = 1,
    threads: int = 1,
    scheduler: str | None = None,
    out: str | os.PathLike[str] = "results/bench",
    retry_failed: bool = False,
    report: bool = True,
    progress: bool = True,
) -> Results:
    """Run methods × line searches × stopping rules × problems × seeds, and rank the solvers.

    `problems` holds names, `bench.Problem` objects and Python files; `methods` holds names,
    `qnopt.Method` objects and Python files. Runs that `out` already records are not repeated. With
    `report`, the CSV, the figures and report.html go there too. See docs/benchmarks.md.
    """
    seeds, budget = _count("seeds", seeds), _count("budget", budget)
    jobs, threads = -1 if jobs == -1 else _count("jobs", jobs), _count("threads", threads)
    if not (isinstance(timeout, Real) and timeout > 0):
        raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}.")
    if not (isinstance(tolerance, Real) and 0 < tolerance < 1):
        raise ValueError(f"tolerance must lie between 0 and 1, not {tolerance!r}.")
    sources = naming.sources(problems)
    solvers = naming.solvers("all" if methods is None else methods, line_searches, stops)
    if methods is None and any(source.bounded for source in sources):
        solvers = [solver for solver in solvers if not solver.peer or solver.peer.takes_bounds]
    names = [solver.name for solver in solvers]
    if baseline is not None and baseline not in names:
        if baseline.lower() not in names:
            raise ValueError(f"The baseline {baseline!r} is not one of {', '.join(names)}.")
        baseline = baseline.lower()

    folder, code = Path(out).expanduser(), machine.source_digest()
    plan = [
        Job(source, seed, solver, budget, float(timeout), threads, code)
        for source, seed, solver in product(sources, range(seeds), solvers)
    ]
    store = Records(folder / "records")
    done: dict[str, Record] = {}
    for job in plan:
        if (record := store.load(job)) and not (retry_failed and record.failed):
            done[job.key] = record
    reused = len(done)

    if pending := [job for job in plan if job.key not in done]:
        if scheduler is None:
            finishing = run_locally(pending, jobs)
        else:
            from bench.suite.workers.cluster import run_on_cluster

            finishing = run_on_cluster(pending, scheduler)
        columns = *Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn()
        bar = Progress(*columns, console=Console(stderr=True), disable=not progress)
        with bar, closing(finishing):
            task = bar.add_task("Runs", total=len(plan), completed=reused)
            for job, record in finishing:
                store.save(job, record)
                done[job.key] = record
                bar.advance(task)

    cases = list(product((source.name for source in sources), range(seeds)))
    results = Results(cases, names, [done[job.key] for job in plan], tolerance, baseline, reused)
    if report:
        from bench.suite.reporting.report import write_report

        write_report(results, folder)
    return results


def _count(name: str, value: Any) -> int:
    if not (isinstance(value, Real) and float(value) >= 1 and value % 1 == 0):
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")
    return int(float(value))
