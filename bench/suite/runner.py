"""The suite's entry point."""

import os
from contextlib import closing
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from bench import machine
from bench.suite.measuring.jobs import Job
from bench.suite.naming.problems import read_problems
from bench.suite.naming.solvers import read_solvers
from bench.suite.records import Record, RecordFolder
from bench.suite.reporting.results import Results
from bench.suite.workers.local import run_locally
from qnopt.checks import number, whole_number
from qnopt.extras import how_to_install


def benchmark(
    problems: Any = "quick",
    methods: Any = None,
    *,
    line_searches: Any = "default",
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
    `qnopt.Method` objects, functions with `minimize`'s signature, dicts that name such objects, and
    Python files. Runs that `out` already records are not repeated. With `report`, the CSV, the
    figures and report.html go there too. See docs/benchmarks.md.
    """
    seeds, budget = whole_number("seeds", seeds, 1), whole_number("budget", budget, 1)
    jobs = -1 if jobs == -1 else whole_number("jobs", jobs, 1)
    threads = whole_number("threads", threads, 1)
    timeout, tolerance = number("timeout", timeout), number("tolerance", tolerance)
    if timeout <= 0:
        raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}.")
    if not 0 < tolerance < 1:
        raise ValueError(f"tolerance must lie between 0 and 1, not {tolerance!r}.")
    specs = read_problems(problems)
    limits = max(spec.limits for spec in specs)
    solvers = read_solvers("all" if methods is None else methods, line_searches, stops, limits)
    names = [solver.name for solver in solvers]
    if baseline is not None and baseline not in names:
        if baseline.lower() not in names:
            raise ValueError(f"The baseline {baseline!r} is not one of {', '.join(names)}.")
        baseline = baseline.lower()

    folder, code = Path(out).expanduser(), machine.source_digest()
    plan = [
        Job(spec, seed, solver, budget, timeout, threads, code)
        for spec, seed, solver in product(specs, range(seeds), solvers)
    ]
    store = RecordFolder(folder / "records")
    done: dict[str, Record] = {}
    for job in plan:
        if (record := store.load(job)) and not (retry_failed and record.failed):
            done[job.key] = record
    reused = len(done)

    if pending := [job for job in plan if job.key not in done]:
        if scheduler is None:
            finishing = run_locally(pending, jobs)
        else:
            if find_spec("distributed") is None:
                raise ModuleNotFoundError(f"Dask is missing. {how_to_install('dask')}")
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

    cases = list(product((spec.name for spec in specs), range(seeds)))
    results = Results(cases, names, [done[job.key] for job in plan], tolerance, baseline, reused)
    if report:
        from bench.suite.reporting.report import write_report

        write_report(results, folder)
    return results
