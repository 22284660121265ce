"""`qnopt bench`."""

import argparse
import inspect
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from bench.suite.measuring.peers import PEERS
from bench.suite.reporting.results import Results
from bench.suite.reporting.tables import ranking_table
from bench.suite.runner import benchmark
from qnopt import METHODS

_DEFAULTS = {name: p.default for name, p in inspect.signature(benchmark).parameters.items()}
_LISTS = {
    "problems": "a set (quick, classic, small, scalable, pde, cutest, cutest-bounded), a name "
    "(wood, tridia:5000, nls:width=10, cutest:HELIX) or a Python file that defines "
    "bench.Problem or problems.Equation objects",
    "methods": f"a set (all, qnopt, peers), a name ({', '.join([*METHODS, *PEERS])}) or a Python "
    "file that defines qnopt.Method objects; options follow colons, as in bfgs:c2=0.5 "
    "(default: all that are installed)",
    "line_searches": "for qnopt's methods: strong-wolfe, wolfe, exact",
    "stops": "stopping rules: precision, himmelblau, gtol=1e-6",
}
_VALUES = {
    "seeds": (int, "N", "starts for each problem"),
    "budget": (int, "N", "evaluations allowed in a run"),
    "timeout": (float, "SECONDS", "time allowed for a run"),
    "tolerance": (float, "SHARE", "solved means that this share of the starting gap is left"),
    "baseline": (str, "SOLVER", "show costs relative to this solver (default: the leader)"),
    "jobs": (int, "N", "runs at a time on this machine, or -1 for one on each core"),
    "threads": (int, "N", "threads for each run"),
    "scheduler": (str, "ADDRESS", "run on the Dask cluster that has this scheduler"),
    "out": (Path, "DIR", "folder for the records and the report; runs found there are kept"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add(name: str, text: str, **details: object) -> None:
        default = _DEFAULTS[name]
        text += f" (default: {default})" if default else ""
        parser.add_argument(f"--{name.replace('_', '-')}", default=default, help=text, **details)  # type: ignore[arg-type]

    for name, text in _LISTS.items():
        add(name, text, nargs="+", metavar="NAME")
    for name, (kind, metavar, text) in _VALUES.items():
        add(name, text, type=kind, metavar=metavar)
    add("retry_failed", "repeat the runs that raised or timed out", action="store_true")


def run(arguments: argparse.Namespace) -> int:
    results = benchmark(**{k: v for k, v in vars(arguments).items() if k in _DEFAULTS})
    console = Console(highlight=False, markup=False, emoji=False)
    console.print(_summary(results, console.width))
    failed = [run for run in results.runs if run.record.failed]
    lines = [
        f"Costs are to solve, relative to {results.baseline}. Lower is better.",
        f"Runs: {len(results.runs)}, of which {results.reused} were already recorded.",
        *(f"{r.solver} on {r.problem}, seed {r.seed}: {r.record.message}" for r in failed[:3]),
        *[f"Failed runs: {len(failed)}. The report lists them all."] * bool(failed),
        f"Report: {arguments.out / 'report.html'}",
    ]
    console.print("\n".join(lines), soft_wrap=True)
    return 1 if all(run.record.outcome == "error" for run in results.runs) else 0


def _summary(results: Results, width: int) -> Table:
    columns = ranking_table(results)
    if width < 130:
        for heading in ("95% interval", "Final evaluations", "Final iterations", "Failures"):
            columns.pop(heading, None)
    short = {"Evaluations": "Evals", "Iterations": "Iters"}
    table = Table(
        Column("Solver", overflow="fold"),
        *(Column(short.get(h, h).replace(" ", "\n"), justify="right") for h in list(columns)[1:]),
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
    )
    for row in zip(*columns.values(), strict=True):
        table.add_row(*map(Text, row))
    return table
