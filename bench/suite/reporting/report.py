"""The files that a suite leaves: the CSV, the figures and one self-contained page."""

import base64
import io
import warnings
from collections import defaultdict
from importlib.resources import files
from math import inf
from pathlib import Path
from statistics import mode
from typing import Any

import jinja2
import matplotlib
import numpy as np

from bench.suite.reporting import plots
from bench.suite.reporting.results import Results
from bench.suite.reporting.tables import first_place, ranking_table, verdict_table, write_csv
from bench.suite.reporting.verdicts import JudgedRun, Verdict
from qnopt.files import whole_file


def write_report(results: Results, folder: Path) -> None:
    write_csv(results, folder / "results.csv")
    records = [run.record for run in results.runs]
    source = files("bench.suite.reporting").joinpath("report.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    page = template.render(
        results=results,
        ranking=ranking_table(results),
        first_place=first_place(results),
        verdicts=verdict_table(results),
        pictures=_save_figures(results, folder / "figures"),
        by_problem=_by_problem(results),
        unsolved=_unsolved(results),
        machines=list({str(r.hardware): r.hardware for r in records if r.hardware}.values()),
        versions={k: v for r in records for k, v in r.settings["versions"].items()},
        settings=records[0].settings,
        finished=max(record.finished for record in records),
    )
    with whole_file(folder / "report.html") as file:
        file.write(page.encode())


def _save_figures(results: Results, folder: Path) -> dict[str, str]:
    """Write each as a PDF for papers and a PNG, and return the PNGs in base 64."""
    pictures = {}
    # Journals refuse the default Type 3 fonts.
    with matplotlib.rc_context({"pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for name, figure in plots.every_figure(results):
            figure.savefig(png := io.BytesIO(), format="png", dpi=130)
            with whole_file(folder / f"{name}.png") as file:
                file.write(png.getvalue())
            figure.set_layout_engine("none")  # Laying out is half of the work.
            with whole_file(folder / f"{name}.pdf") as file:
                figure.savefig(file, format="pdf")
            pictures[name] = base64.b64encode(png.getvalue()).decode()
    for page in folder.glob("convergence-[0-9]*"):  # An earlier suite may have had more pages.
        if page.stem not in pictures:
            page.unlink()
    return pictures


def _unsolved(results: Results) -> list[JudgedRun]:
    """With those that failed after solving. The gravest verdicts come first."""
    runs = [run for run in results.runs if not run.solved or run.record.failed]
    return sorted(runs, key=lambda run: -list(Verdict).index(run.verdict))


def _by_problem(results: Results) -> list[dict[str, Any]]:
    """For each problem, the solvers' medians over seeds, in the order of the ranking."""
    grouped: dict[tuple[str, str], list[JudgedRun]] = defaultdict(list)
    for run in results.runs:
        grouped[run.problem, run.solver].append(run)
    rows = []
    for problem in results.problems:
        groups = [grouped[problem, standing.solver] for standing in results.ranking]
        costs = [np.median([run.cost[0] for run in runs]) for runs in groups]
        cells = [
            {
                "evaluations": f"{cost:.0f}" if cost < inf else _commonest_miss(runs),
                "best": cost == min(costs) < inf,
                "digits": np.median([run.digits for run in runs]),
            }
            for runs, cost in zip(groups, costs, strict=True)
        ]
        variables = max(run.record.variables or 0 for runs in groups for run in runs)
        rows.append({"problem": problem, "variables": variables or "", "cells": cells})
    return rows


def _commonest_miss(runs: list[JudgedRun]) -> Verdict:
    return mode(run.verdict for run in runs if not run.solved)
