"""The paper's figures, for its recipe and for ours."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bench.reproduce import paper
from bench.reproduce.plan import FIT_POINTS, IPINN, OURS, PINN
from bench.reproduce.runs import median_error
from bench.reproduce.tables import Finished
from problems import figures
from problems.figures import cuts

Named = Iterator[tuple[str, Figure]]
_MARKERS = "os^Dv<>PX"


def headline(cells: Finished) -> Named:
    for recipe, word in (OURS, "ours"), (IPINN, "paper"):
        run = cells[recipe][0]
        for name, figure in figures.every(run.problem, run.x, run.history):
            yield f"headline-{word}-{name}", figure


def ipinn(cells: Finished) -> Named:
    figure = Figure((10, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    styles = _styles(cells)
    for label, [run] in cells.items():
        history = run.history
        left.semilogy(history["step"], history["loss"] - history["slope recovery"], **styles[label])
        right.semilogy(history["step"], history["error modulus"], **styles[label])
    for axes, measure in (left, "loss without slope recovery"), (right, "error of the modulus"):
        change = cells[PINN][0].recipe.adam
        axes.axvline(change, color="grey", linestyle=":", label="Adam gives way to L-BFGS")
        axes.set(xlabel="step", ylabel=measure)
    figure.legend(*right.get_legend_handles_labels(), loc="outside right upper", fontsize="small")
    yield "ipinn", figure


def sweep(cells: Finished) -> Named:
    yield "sweep", _errors_by_points(cells)
    yield "fits", _fits(cells)


def methods(cells: Finished) -> Named:
    figure = Figure((10, 3.6), layout="constrained")
    equations = list(dict.fromkeys(equation for _, equation in cells))
    panels = dict(zip(equations, figure.subplots(1, len(equations), sharey=True), strict=True))
    styles = _styles(method for method, _ in cells)
    for (method, equation), runs in cells.items():
        history = sorted(runs, key=lambda run: run.error("u"))[len(runs) // 2].history
        axes = panels[equation]
        axes.semilogy(history["evaluations"], history["error u"], **styles[method])
        axes.set(title=f"{equation}, the median seed", xlabel="evaluations", ylabel="error")
        axes.label_outer()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", fontsize="small")
    yield "methods", figure


def _styles(labels: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Staggered markers tell the curves apart without colour."""
    shared = {"linewidth": 1, "markersize": 5, "markerfacecolor": "white"}
    return {
        label: shared | {"label": label, "marker": _MARKERS[i], "markevery": (0.02 * (i + 1), 0.2)}
        for i, label in enumerate(dict.fromkeys(labels))
    }


def _errors_by_points(cells: Finished) -> Figure:
    figure = Figure((10, 3.6), layout="constrained")
    for axes, recipe in zip(figure.subplots(1, 2, sharey=True), (PINN, OURS), strict=True):
        for width, marker in zip(sorted({key[2] for key in cells}), _MARKERS, strict=False):
            counts = [points for r, points, w in cells if (r, w) == (recipe, width)]
            errors = [median_error(cells[recipe, points, width]) for points in counts]
            axes.semilogy(counts, errors, marker=marker, label=f"8×{width}")
        axes.set(title=recipe, xlabel="interior points", ylabel="error of the modulus")
        axes.grid(alpha=0.3)
        axes.label_outer()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", fontsize="small")
    return figure


def _fits(cells: Finished) -> Figure:
    figure = Figure((11, 2.8), layout="constrained")
    panels = figure.subplots(1, len(FIT_POINTS), sharey=True)
    cut = cuts.Cut({"x": np.linspace(-np.pi, np.pi, 401)}, {"t": 0.0})
    for axes, points in zip(panels, FIT_POINTS, strict=True):
        for recipe, style in (PINN, "-"), (OURS, "--"):
            [run] = cells[recipe, points, paper.WIDTHS[0]]
            found = cuts.values(run.problem, run.x, cut)
            axes.plot(cut.running["x"], found.network["modulus"], style, label=recipe)
        exact = found.exact["modulus"]
        axes.plot(cut.running["x"], exact, color="0.82", linewidth=5, zorder=1, label="exact")
        axes.set(title=f"{points:,} points", xlabel="x", ylabel="modulus at t = 0")
        axes.label_outer()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", fontsize="small")
    return figure
