"""The figures. They are drawn without pyplot, so they need no display and change no setting."""

from collections.abc import Iterator
from math import ceil, inf
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from bench.suite.reporting.results import Results
from bench.suite.reporting.verdicts import COSTS, MOST_DIGITS, JudgedRun

# Okabe and Ito's colours, which colour-blind readers can tell apart, without the yellow.
_COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
# In grey too, no two of the first 60 solvers look alike: 12 and 5 have no common factor.
_MARKERS = "o", "s", "^", "D", "v", "X", "P", "*", "<", ">", "p", "d"
_DASHES = "-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.5, 1, 1.5)), (0, (8, 3))
_MARKS_PER_CURVE = 5
_GOLDEN_SECTION = 0.618  # Its multiples spread evenly over (0, 1), for any number of solvers.
PANELS, COLUMNS = 20, 4  # Of one page of convergence curves.


def performance_profile(results: Results, cost: str) -> Figure:
    what = "time" if cost == "seconds" else cost
    label = f"Factor over the best solver's {what}"
    return _profile(results, results.performance_ratios(cost), label, least=1, base=2)


def data_profile(results: Results) -> Figure:
    """Moré and Wild's (SIAM J. Optim. 20, 2009), where an evaluation includes the gradient."""
    evaluations = results.costs("evaluations")
    least = min(evaluations.min() / 1.2, results.budget / 2)
    return _profile(results, evaluations, "Evaluations allowed", least, base=10)


def convergence(results: Results) -> Iterator[Figure]:
    """A panel for each problem: the median over seeds, in a band from the best to the worst."""
    runs: dict[tuple[str, str], list[JudgedRun]] = {}
    for run in results.runs:
        if len(run.gaps):
            runs.setdefault((run.problem, run.solver), []).append(run)
    pages = ceil(len(results.problems) / PANELS)
    each = min(PANELS, COLUMNS * ceil(len(results.problems) / pages / COLUMNS))
    for first in range(0, len(results.problems), each):
        problems = results.problems[first : first + each]
        columns = min(COLUMNS, len(problems))
        rows = ceil(len(problems) / columns)
        width, height = (4.4, 3.8) if len(problems) <= 2 else (2.5, 2.1)
        figure = _figure(results, width * columns, height * rows + 0.5)
        for index, problem in enumerate(problems):
            axes = _styled(figure.add_subplot(rows, columns, index + 1))
            axes.set_title(fill(problem, 32, max_lines=2), fontsize=9, parse_math=False)
            _curves(axes, [runs.get((problem, solver), []) for solver in results.solvers])
            axes.axhline(np.log10(results.tolerance), color="grey", linewidth=0.6, zorder=0)
        figure.supxlabel("Evaluations", fontsize=10)
        figure.supylabel("log₁₀ of the relative gap", fontsize=10)
        yield figure


def every_figure(results: Results) -> Iterator[tuple[str, Figure]]:
    for cost in COSTS:
        yield f"profile-{'time' if cost == 'seconds' else cost}", performance_profile(results, cost)
    yield "data-profile", data_profile(results)
    for page, figure in enumerate(convergence(results), 1):
        yield f"convergence-{page}", figure


def _profile(results: Results, values: np.ndarray, label: str, least: float, base: int) -> Figure:
    figure = _figure(results, 5.2, 3.8)
    axes = _styled(figure.add_subplot())
    most = 1.3 * values[values < inf].max(initial=2 * least)
    for index, column in enumerate(values.T):
        steps = np.sort(column[column < inf])
        shares = np.arange(len(steps) + 1) / len(column)
        x, y = np.repeat([least, *steps, most], 2)[1:-1], np.repeat(shares, 2)
        axes.plot(x, y, **_line(index))
        logs, heights = _spread_along(np.log(x), y, np.log(most / least), 1, index)
        axes.plot(np.exp(logs), heights, **_marks(index))
    axes.set_xscale("log", base=base)
    if base == 10 or most < 4:  # Powers alone would leave a short axis nearly bare.
        marks = (1, 1.25, 1.5) if base == 2 else (1, 2, 5) if most < 300 * least else (1, 3)
        axes.xaxis.set_major_locator(LogLocator(base, marks, numticks=20))
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_locator=NullLocator())
    axes.set(xlim=(least, most), ylim=(0, 1.02), xlabel=label, ylabel="Share of cases solved")
    return figure


def _curves(axes: Axes, solvers: list[list[JudgedRun]]) -> None:
    ends = [[run.record.trace[np.argmin(run.gaps)][0] for run in runs] for runs in solvers]
    if not (lengths := [np.median(end) for end in ends if end]):
        return
    # A straggler must not squash the rest.
    shown = min(max(map(max, filter(None, ends))), 3 * np.median(lengths)) + 1
    for index, (runs, end) in enumerate(zip(solvers, ends, strict=True)):
        if not runs:
            continue
        grid = np.unique(np.linspace(1, min(max(end), shown), 150).round())
        best, median, worst = np.quantile([_curve(run, grid) for run in runs], [0, 0.5, 1], axis=0)
        line = _line(index)
        axes.fill_between(grid, best, worst, color=line["color"], alpha=0.1, linewidth=0)
        axes.plot(grid, median, **line)
        axes.plot(*_spread_along(grid, median, shown, MOST_DIGITS, index), **_marks(index))
    axes.set_xlim(0, shown)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))


def _curve(run: JudgedRun, evaluations: np.ndarray) -> np.ndarray:
    """log₁₀ of the gap that was left after each count. It is 0 until a point is feasible."""
    counts = [row[0] for row in run.record.trace]
    return np.log10([1, *run.gaps])[np.searchsorted(counts, evaluations, side="right")]


def _figure(results: Results, width: float, height: float) -> Figure:
    """With room on the right for a legend in the order of the ranking."""
    names = [standing.solver for standing in results.ranking]
    indices = map(results.solvers.index, names)
    lines = [Line2D([], [], **_marks(index) | _line(index)) for index in indices]
    labels = [fill(name, 44, max_lines=2) for name in names]
    legend_width = 1.2 + 0.066 * min(max(map(len, names)), 44)
    size = width + legend_width, max(height, 0.2 * len(names) + 0.3)
    figure = Figure(size, layout="constrained")
    legend = figure.legend(
        lines,
        ["."] * len(lines),
        loc="outside right upper",
        frameon=False,
        fontsize=8.5,
        handlelength=4.5,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)  # A name may hold "$" or start with "_".
    return figure


def _styled(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    axes.tick_params(labelsize=8.5)
    return axes


def _line(index: int) -> dict[str, Any]:
    colour, dashes = _COLOURS[index % len(_COLOURS)], _DASHES[index % len(_DASHES)]
    return {"color": colour, "linestyle": dashes, "linewidth": 1.2}


def _marks(index: int) -> dict[str, Any]:
    """Once the shapes run out, they come again hollow."""
    lap, shape = divmod(index, len(_MARKERS))
    colour = _line(index)["color"]
    return {
        "color": colour,
        "linestyle": "none",
        "marker": _MARKERS[shape],
        "markersize": 8 if _MARKERS[shape] == "*" else 5.5,
        "markeredgewidth": 0.8 if lap % 2 else 0.2,
        "markerfacecolor": "white" if lap % 2 else colour,
        "zorder": 3,
    }


def _spread_along(
    x: np.ndarray, y: np.ndarray, width: float, height: float, index: int
) -> tuple[np.ndarray, np.ndarray]:
    """Places for marks, even along a curve, and staggered so that few hide each other."""
    lengths = np.r_[0, np.cumsum(np.hypot(np.diff(x) / width, np.diff(y) / height))]
    offset = (0.5 + index * _GOLDEN_SECTION) % 1
    places = lengths[-1] * (np.arange(_MARKS_PER_CURVE) + offset) / _MARKS_PER_CURVE
    return np.interp(places, lengths, x), np.interp(places, lengths, y)
