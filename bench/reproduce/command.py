"""The command: finish the runs that are missing, then print and draw each part."""

import argparse
from contextlib import suppress
from pathlib import Path

from rich.console import Console

from bench.reproduce import plots, tables
from bench.reproduce.plan import PARTS, Plan
from bench.reproduce.runs import Run
from bench.solve import folder as folders
from bench.solve.report import table
from problems import figures
from problems.training import AnotherRun
from qnopt.files import whole_file

_TABLES = {
    "headline": tables.headline,
    "ipinn": tables.ipinn,
    "table1": tables.table1,
    "table2": tables.table2,
    "sweep": tables.sweep,
    "methods": tables.methods,
}
_PLOTS = {
    "headline": plots.headline,
    "ipinn": plots.ipinn,
    "sweep": plots.sweep,
    "methods": plots.methods,
}
_STAR = "A star marks runs that did not report success, judged by their estimated error."
_QUICK = "Quick mode has a fifth of the steps and small networks, so it tests no published figure."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Run it again to go on after an interruption. Copies run at once share the work."
    )
    parser.add_argument("--quick", action="store_true", help="short runs of small networks")
    parser.add_argument(
        "--only",
        nargs="+",
        type=str.lower,
        choices=PARTS,
        default=PARTS,
        metavar="PART",
        help=", ".join(PARTS),
    )
    parser.add_argument(
        "--seeds", type=int, metavar="N", help="for our recipe's medians; 3, or 1 with --quick"
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="default: results/reproduce, or reproduce-quick"
    )


def run(arguments: argparse.Namespace) -> int:
    quick, seeds = arguments.quick, arguments.seeds
    plan = Plan(quick, (1 if quick else 3) if seeds is None else seeds)
    root = (
        arguments.out or Path("results", "reproduce-quick" if quick else "reproduce")
    ).expanduser()
    parts = {
        part: {key: [Run(root, s) for s in runs] for key, runs in plan.cells(part).items()}
        for part in arguments.only
    }
    _finish([run for cells in parts.values() for runs in cells.values() for run in runs])

    console = Console(highlight=False, markup=False, emoji=False)
    with folders.locked(root, wait=True):
        for part, cells in parts.items():
            found, notes = _TABLES[part](cells), [_STAR, _QUICK] if quick else [_STAR]
            console.print(found.title, style="bold")
            console.print(table(found.headings, found.rows))
            with whole_file(root / f"{part}.md") as file:
                file.write("\n".join([found.markdown(), *notes, ""]).encode())
            for name, figure in _PLOTS[part](cells) if part in _PLOTS else ():
                figures.save(figure, root / f"{name}.png")
    console.print(*notes, f"The tables and figures are in {root}.", sep="\n", soft_wrap=True)
    return 0


def _finish(wanted: list[Run]) -> None:
    """First whatever no other process is making, then wait for the rest."""
    runs = list({run.folder: run for run in wanted}.values())
    console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
    console.print(f"{sum(run.is_finished for run in runs)} of {len(runs)} runs are finished.")
    for number, run in enumerate(runs, 1):
        if not run.is_finished:
            console.print(f"{number}/{len(runs)} {run.folder.name}")
            with suppress(AnotherRun):
                run.finish(wait=False)
    for run in runs:
        run.finish(wait=True)
