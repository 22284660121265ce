"""The results as rows of text: the ranking, for the terminal and the report, and the CSV."""

import csv
from collections.abc import Callable
from math import isnan
from pathlib import Path
from typing import Any

from bench.suite.reporting.results import COSTS, Results, Run, Standing


def ranking_table(results: Results) -> dict[str, list[str]]:
    """Each heading with its column. A column with nothing to say is left out."""
    columns: dict[str, Callable[[Standing], str]] = {
        "Solver": lambda s: s.solver,
        "Solved": lambda s: f"{s.solved}/{len(results.cases)}",
        "Score": lambda s: _number(s.score, ".2f"),
        "Evaluations": lambda s: _number(s.evaluations, ".2f"),
        "95% interval": lambda s: (
            "–" if isnan(s.interval[0]) else "{:.2f}–{:.2f}".format(*s.interval)
        ),
        "Iterations": lambda s: _number(s.iterations, ".2f"),
        "Time": lambda s: _number(s.seconds, ".2f"),
        "Final evaluations": lambda s: _number(s.final_evaluations, ".0f"),
        "Final iterations": lambda s: _number(s.final_iterations, ".0f"),
        "Final digits": lambda s: _number(s.digits, ".1f"),
        "Final error": lambda s: _number(s.error, ".1e"),
        "Failures": lambda s: str(s.failures or "–"),
        "Compile (s)": lambda s: _number(s.compile_seconds, ".1f"),
    }
    table = {heading: list(map(cell, results.ranking)) for heading, cell in columns.items()}
    return {h: cells for h, cells in table.items() if set(cells) != {"–"} or h == "Solver"}


def write_csv(results: Results, path: Path) -> None:
    rows = [_row(run) for run in results.runs]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(rows[0])
        writer.writerows(map(_as_text, row.values()) for row in rows)


def _row(run: Run) -> dict[str, Any]:
    record = run.record
    to_solve = zip(COSTS, run.cost, (int, int, float), strict=True)
    final = *COSTS, "compile_seconds", "start", "loss", "error", "outcome", "message"
    return {
        "problem": run.problem,
        "variables": record.variables,
        "seed": run.seed,
        "solver": run.solver,
        **{name: record.settings[name] for name in ("method", "line_search", "stop")},
        "solved": run.solved,
        **{f"{name}_to_solve": kind(cost) if run.solved else None for name, cost, kind in to_solve},
        "digits": round(run.digits, 2),
        **{name: getattr(record, name) for name in final},
    }


def _as_text(cell: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running a name as a formula."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky else cell


def _number(value: float, form: str) -> str:
    return "–" if isnan(value) else format(value, form)
