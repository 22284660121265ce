"""`qnopt speed`: run the sections, and print their rows as Markdown tables."""

import argparse
import importlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from matplotlib.ticker import EngFormatter
from rich.console import Console

from bench.machine import hardware, versions
from bench.speed.rows import Row

# A title, and the module and function that measure it.
SECTIONS = {
    "iterations": ("Large problems", "iterations", "measure"),
    "calls": ("Whole calls", "calls", "measure"),
    "losses": ("PDE losses", "losses", "measure"),
    "adapters": ("Training in PyTorch and JAX", "adapters", "measure"),
    "cutest": ("Evaluations on CUTEst", "evaluations", "measure"),
    "nist": ("Evaluations on NIST's fits", "evaluations", "measure_nist"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--only", nargs="+", type=str.lower, choices=SECTIONS, help="the sections to run (all)"
    )
    parser.add_argument("--quick", action="store_true", help="a few small cases of each section")
    parser.add_argument("--nist", type=Path, metavar="DIR", help="a folder of NIST's .dat files")
    parser.add_argument(
        "--picture", type=Path, metavar="PNG", help="only draw the rogue wave's error against time"
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.picture:
        importlib.import_module("bench.speed.picture").draw(arguments.picture, arguments.quick)
        return 0
    names = arguments.only or [name for name in SECTIONS if name != "nist" or arguments.nist]
    if "nist" in names and not arguments.nist:
        raise ValueError("the nist section needs --nist, a folder of NIST's .dat files")
    print("; ".join(f"{key} {value}" for key, value in (hardware() | versions()).items()))
    status = 0
    for name in names:
        title, module, function = SECTIONS[name]
        print(f"\n### {title}\n", flush=True)
        argument = arguments.nist if name == "nist" else arguments.quick
        # A process each, so that no section inherits another's thread pools.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            Console(stderr=True).print(f"Measuring {name}…", style="dim")
            try:
                print(table(pool.submit(_rows, module, function, argument).result()), flush=True)
            except (ModuleNotFoundError, ChildProcessError) as error:
                print(f"Not measured ({error}). It needs qnopt's `peers` and `cutest` extras.")
                status = 1
    return status


def _rows(module: str, function: str, argument: Any) -> list[Row]:
    return list(getattr(importlib.import_module(f"bench.speed.{module}"), function)(argument))


def table(rows: list[Row]) -> str:
    lines = ["| Work | Beside | qnopt | Peer | Ratio | Aim |", "|---|---|--:|--:|--:|---|"]
    for row in rows:
        aim = "" if row.target is None else _rounded(row.target)
        if row.target is not None and row.ratio < row.target:
            aim += " **missed**"
        amounts = _amount(row.ours, row.unit), _amount(row.theirs, row.unit)
        lines.append(f"| {' | '.join([row.work, row.peer, *amounts, _rounded(row.ratio), aim])} |")
    return "\n".join(lines)


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if 100 <= number < 1e6 else f"{number:.3g}"


def _amount(number: float, unit: str) -> str:
    if unit == "s" and number < 1:
        return EngFormatter(unit)(float(f"{number:.3g}"))
    return f"{_rounded(number)} {unit}".strip()
