"""The files that a suite leaves: the CSV, the figures and one self-contained page."""

import base64
import warnings
from collections import defaultdict
from importlib.resources import files
from math import inf
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np

from bench.suite.reporting import plots
from bench.suite.reporting.results import Results, Run
from bench.suite.reporting.tables import ranking_table, write_csv


def write_report(results: Results, folder: Path) -> None:
    write_csv(results, folder / "results.csv")
    records = [run.record for run in results.runs]
    source = files("bench.suite.reporting").joinpath("report.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    page = template.render(
        results=results,
        ranking=ranking_table(results),
        pictures=_save_figures(results, folder / "figures"),
        by_problem=_by_problem(results),
        failures=[run for run in results.runs if run.record.failed],
        machines=list({str(r.hardware): r.hardware for r in records if r.hardware}.values()),
        versions={k: v for r in records for k, v in r.settings["versions"].items()},
        settings=records[0].settings,
        finished=max(record.finished for record in records),
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def _save_figures(results: Results, folder: Path) -> dict[str, str]:
    """Write each as a PDF for papers and a PNG, and return the PNGs in base 64."""
    folder.mkdir(exist_ok=True)
    for page in folder.glob("convergence-[0-9]*"):  # An earlier suite may have had more pages.
        page.unlink()
    pictures = {}
    # Journals refuse the default Type 3 fonts.
    with matplotlib.rc_context({"pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for name, figure in plots.every_figure(results):
            png = folder / f"{name}.png"
            figure.savefig(png, dpi=130)
            figure.set_layout_engine("none")  # Laying out is half of the work.
            figure.savefig(png.with_suffix(".pdf"))
            pictures[name] = base64.b64encode(png.read_bytes()).decode()
    return pictures


def _by_problem(results: Results) -> list[dict[str, Any]]:
    """For each problem, the solvers' medians over seeds, in the order of the ranking."""
    grouped: dict[tuple[str, str], list[Run]] = defaultdict(list)
    for run in results.runs:
        grouped[run.problem, run.solver].append(run)
    rows = []
    for problem in results.problems:
        groups = [grouped[problem, standing.solver] for standing in results.ranking]
        costs = [np.median([run.cost[0] for run in runs]) for runs in groups]
        cells = [
            {
                "evaluations": f"{cost:.0f}" if cost < inf else "–",
                "best": cost == min(costs) < inf,
                "digits": np.median([run.digits for run in runs]),
            }
            for runs, cost in zip(groups, costs, strict=True)
        ]
        variables = max(run.record.variables or 0 for runs in groups for run in runs)
        rows.append({"problem": problem, "variables": variables or "", "cells": cells})
    return rows
