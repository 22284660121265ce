"""The results as rows of text: the ranking, for the terminal and the report, and the CSV."""

import csv
import io
from collections.abc import Callable
from math import inf, isnan
from pathlib import Path
from typing import Any

from bench.suite.reporting.results import Results, Standing
from bench.suite.reporting.verdicts import COSTS, JudgedRun, Verdict
from qnopt.files import whole_file


def ranking_table(results: Results) -> dict[str, list[str]]:
    """Each heading with its column. A column with nothing to say is left out."""
    columns: dict[str, Callable[[Standing], str]] = {
        "Rank": lambda s: "–".join(map(str, sorted(set(s.ranks)))),
        "Solver": lambda s: s.solver,
        "Solved": lambda s: f"{s.solved}/{len(results.cases)}",
        "Other minimum": lambda s: str(s.verdicts[Verdict.OTHER_MINIMUM] or "–"),
        "Score": lambda s: _number(s.score, ".2f"),
        "Score interval": lambda s: _range(*s.score_interval),
        "Evaluations": lambda s: _number(s.evaluations, ".2f"),
        "Evaluations interval": lambda s: _range(*s.interval),
        "Iterations": lambda s: _number(s.iterations, ".2f"),
        "Time": lambda s: _number(s.seconds, ".2f"),
        "Final evaluations": lambda s: _number(s.final_evaluations, ".0f"),
        "Final iterations": lambda s: _number(s.final_iterations, ".0f"),
        "Final digits": lambda s: _number(s.digits, ".1f"),
        "Final error": lambda s: _number(s.error, ".1e"),
        "Compile (s)": lambda s: _number(s.compile_seconds, ".1f"),
    }
    table = {heading: list(map(cell, results.ranking)) for heading, cell in columns.items()}
    return {h: cells for h, cells in table.items() if set(cells) != {"–"} or h == "Solver"}


def verdict_table(results: Results) -> dict[str, list[str]]:
    """How many of each solver's runs got each verdict that any run got."""
    table = {"Solver": [standing.solver for standing in results.ranking]}
    for verdict in Verdict:
        if any(counts := [standing.verdicts[verdict] for standing in results.ranking]):
            table[verdict.capitalize()] = [str(count or "–") for count in counts]
    return table


def first_place(results: Results) -> str:
    """The ranking's conclusion, in a sentence."""
    if not any(standing.solved for standing in results.ranking):
        return "No solver solved any case."
    leader, *tied = [standing for standing in results.ranking if standing.ranks[0] == 1]
    if tied:
        return f"Tied for first place: {', '.join(s.solver for s in [leader, *tied])}."
    if isnan(leader.score_interval[0]):
        return f"First place: {leader.solver}, on too few cases to tell a lead from chance."
    return f"First place: {leader.solver}."


def write_csv(results: Results, path: Path) -> None:
    rows = [_row(run) for run in results.runs]
    writer = csv.writer(text := io.StringIO())
    writer.writerow(rows[0])
    writer.writerows(map(_as_text, row.values()) for row in rows)
    with whole_file(path) as file:
        file.write(text.getvalue().encode())


def _row(run: JudgedRun) -> dict[str, Any]:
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
        **{f"{name}_to_solve": kind(cost) if cost < inf else None for name, cost, kind in to_solve},
        "digits": round(run.digits, 2),
        **{name: getattr(record, name) for name in final},
        "verdict": run.verdict,
    }


def _as_text(cell: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running a name as a formula."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky else cell


def _range(low: float, high: float) -> str:
    """A solver's interval against itself has no width, and is not shown."""
    return f"{low:.2f}–{high:.2f}" if high > low * (1 + 1e-6) else "–"


def _number(value: float, form: str) -> str:
    return "–" if isnan(value) else format(value, form)
