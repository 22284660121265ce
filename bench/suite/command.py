"""`qnopt bench`."""

import argparse
import inspect
from collections import Counter
from collections.abc import Iterator
from itertools import dropwhile
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bench.suite.measuring.peers import PEERS
from bench.suite.naming.cutest_sets import CUTEST_SETS
from bench.suite.reporting.results import Results
from bench.suite.reporting.tables import first_place, ranking_table
from bench.suite.reporting.verdicts import Verdict
from bench.suite.runner import benchmark
from qnopt import METHODS

_DEFAULTS = {name: p.default for name, p in inspect.signature(benchmark).parameters.items()}
_METHOD_NAMES = ["default", *METHODS, "sqp", *PEERS]
_SHOWN_FAILURES, _SHOWN_TRACEBACK_LINES = 3, 12
# The width of terminal from which a column is shown. The report has them all.
_LEAST_WIDTHS = {"Iterations": 100, "Compile (s)": 110} | dict.fromkeys(
    ["Evaluations interval", "Final evaluations", "Final iterations"], 140
)
_ABBREVIATIONS = {"Evaluations": "Evals", "Iterations": "Iters", "minimum": "min."}
_LISTS = {
    "problems": f"a set (quick, classic, small, scalable, pde, {', '.join(CUTEST_SETS)}), a name "
    "(wood, tridia:5000, nls:width=10, cutest:HELIX) or a Python file that defines "
    "bench.Problem or problems.Equation objects",
    "methods": f"a set (all, qnopt, peers, scipy), a name ({', '.join(_METHOD_NAMES)}) or a Python "
    "file that defines qnopt.Method objects or functions with minimize's signature; options "
    "follow colons, as in bfgs:c2=0.5 (default: all)",
    "line_searches": "for qnopt's methods: default (each one's own), strong-wolfe, wolfe, exact",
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
    lines = *_conclusions(results), *_failures(results), f"Report: {arguments.out / 'report.html'}"
    console.print("\n".join(lines), soft_wrap=True)
    return 1 if all(run.record.outcome == "error" for run in results.runs) else 0


def _conclusions(results: Results) -> Iterator[str]:
    yield first_place(results)
    yield "Lower is better. Intervals are 95%, and a range of ranks is a tie."
    yield f"Evals and time are the costs to solve, relative to {results.baseline}."
    yield f"Runs: {len(results.runs)}, of which {results.reused} were already recorded."
    if misses := Counter(run.verdict for run in results.runs if run.verdict != Verdict.SOLVED):
        counts = ", ".join(f"{count} {verdict}" for verdict, count in misses.most_common())
        yield f"Unsolved: {counts}. The report lists each."


def _failures(results: Results) -> Iterator[str]:
    """The first few, and the end of the first one's traceback."""
    failed = [run for run in results.runs if run.record.failed]
    for index, run in enumerate(failed[:_SHOWN_FAILURES]):
        yield f"{run.solver} on {run.problem}, seed {run.seed}: {run.record.message}"
        if index == 0 and (run.record.traceback or "").startswith("Traceback"):
            lines = str(run.record.traceback).splitlines()[-_SHOWN_TRACEBACK_LINES:]
            yield from dropwhile(lambda line: not line.startswith("  File"), lines)
    if failed:
        yield f"Failed runs: {len(failed)}. The report has their tracebacks."


def _summary(results: Results, width: int) -> Table:
    columns = ranking_table(results)
    columns = {h: cells for h, cells in columns.items() if width >= _LEAST_WIDTHS.get(h, 0)}
    table = Table(box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False, show_edge=False)
    for heading in columns:
        if heading == "Solver":
            table.add_column(heading, overflow="fold")
        else:
            words = (_ABBREVIATIONS.get(word, word) for word in heading.split())
            table.add_column("\n".join(words), justify="right", no_wrap=True)
    for row in zip(*columns.values(), strict=True):
        table.add_row(*map(Text, row))
    return table
