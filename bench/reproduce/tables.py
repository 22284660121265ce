"""Each part's errors beside the published ones, as rows of text."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from bench.reproduce import paper
from bench.reproduce.plan import OURS
from bench.reproduce.runs import Run, median_error

Finished = Mapping[Any, list[Run]]
QUANTITIES = "u", "v", "modulus"


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        lines = [self.headings, ["---"] * len(self.headings), *self.rows]
        return f"## {self.title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def headline(cells: Finished) -> Table:
    problem = cells[OURS][0].problem
    published = problem.equation.published
    rows = [["published", *(f"{published[name]:.2e}" for name in QUANTITIES), "", ""]]
    for recipe, runs in cells.items():
        passing = np.median([_step_passing(run, published["modulus"]) for run in runs])
        passed = f"{passing:,.0f}" if passing < np.inf else "never"
        rows.append([recipe, *_errors(runs), _steps(runs), passed])
    title = "Headline: {layers}×{width}, {points:,} points".format(**problem.settings)
    return Table(title, ["", *QUANTITIES, "steps", f"steps to {published['modulus']:.2e}"], rows)


def ipinn(cells: Finished) -> Table:
    rows = [
        [f"published {name}", *(f"{published[quantity]:.2e}" for quantity in QUANTITIES), ""]
        for name, published in (("PINN", paper.PINN), ("IPINN", paper.IPINN))
    ]
    rows += [[recipe, *_errors(runs), _steps(runs)] for recipe, runs in cells.items()]
    title = "PINN against IPINN: {layers}×{width}".format(**cells[OURS][0].problem.settings)
    return Table(title, ["", *QUANTITIES, "steps"], rows)


def table1(cells: Finished) -> Table:
    def published(layers: int, width: int) -> float:
        return paper.TABLE_1[layers][paper.WIDTHS.index(width)]

    return _grid("Table 1: error of the modulus, layers by width", cells, published)


def table2(cells: Finished) -> Table:
    def published(points: int, edge: int) -> float:
        return paper.TABLE_2[points][paper.CONDITION_POINTS.index(edge)]

    return _grid("Table 2: error of the modulus, N_f by N₀ + N_b", cells, published)


def sweep(cells: Finished) -> Table:
    return _grid("Sweep: error of the modulus, N_f by the width of 8 layers", cells, None)


def methods(cells: Finished) -> Table:
    names, equations = (list(dict.fromkeys(keys)) for keys in zip(*cells, strict=True))
    rows = [[name, *(_spread(cells[name, equation]) for equation in equations)] for name in names]
    budget = cells[names[0], equations[0]][0].recipe.evaluations
    title = f"Dense methods: error after {budget:,} evaluations, median (best to worst)"
    return Table(title, ["method", *equations], rows)


def _grid(title: str, cells: Finished, published: Callable[[int, int], float] | None) -> Table:
    downs, acrosses = (sorted({key[place] for key in cells}) for place in (1, 2))
    rows = []
    for down in downs:
        block = [
            [recipe, *(_cell(cells.get((recipe, down, across))) for across in acrosses)]
            for recipe in dict.fromkeys(key[0] for key in cells)
        ]
        if published:
            ratios = (published(down, a) / median_error(cells[OURS, down, a]) for a in acrosses)
            block.insert(0, ["published", *(f"{published(down, a):.2e}" for a in acrosses)])
            block.append(
                ["published ÷ ours", *(f"{r:.1f}" if r < 10 else f"{r:,.0f}" for r in ratios)]
            )
        rows += [[f"{down:,}" if line is block[0] else "", *line] for line in block]
    return Table(title, ["", "", *map(str, acrosses)], rows)


def _cell(runs: list[Run] | None, quantity: str = "modulus") -> str:
    """A star marks a cell in which most runs said themselves that they had not succeeded."""
    if not runs:
        return ""
    failures = sum(not run.summary["success"] for run in runs)
    return f"{median_error(runs, quantity):.1e}" + ("*" if 2 * failures > len(runs) else "")


def _errors(runs: list[Run]) -> list[str]:
    return [_cell(runs, quantity) for quantity in QUANTITIES]


def _spread(runs: list[Run]) -> str:
    errors = [run.error("u") for run in runs]
    return f"{_cell(runs, 'u')} ({min(errors):.0e} to {max(errors):.0e})"


def _steps(runs: list[Run]) -> str:
    return f"{np.median([run.history['step'][-1] for run in runs]):,.0f}"


def _step_passing(run: Run, level: float) -> float:
    return run.history["step"][run.history["error modulus"] <= level].min(initial=np.inf)
