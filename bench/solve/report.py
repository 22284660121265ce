"""What a run says about itself, on the terminal and in result.json."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from bench import machine
from problems import Problem
from problems.arrays import Array
from problems.figures import cuts
from problems.statement.conditions import TIME
from problems.training import Recipe, Result

TIMES = 6  # In the table of values.


def introduce(console: Console, problem: Problem, recipe: Recipe) -> None:
    settings = problem.settings
    drawn = {None: "redrawn as needed", 0: "fixed"}.get(
        recipe.redraw, f"redrawn every {recipe.redraw} steps"
    )
    most = "up to " if recipe.redraw is None and not recipe.doubling else ""
    adam = f"{recipe.adam:,} Adam steps, then " if recipe.adam else ""
    slopes = " with slopes" if settings["slopes"] else ""
    console.print(problem.equation.title or problem.name, style="bold")
    console.print(
        f"Network: {settings['layers']}×{settings['width']} {settings['activation']}"
        f"{slopes}, {len(problem.x0):,} parameters, "
        f"seed {settings['seed']}. Points: {most}{settings['points']:,}, {drawn}.\n"
        f"Training: {adam}{recipe.iterations:,} iterations of {recipe.method.name}."
    )


def summary(problem: Problem, result: Result) -> dict[str, Any]:
    return {
        "equation": problem.name,
        "errors": problem.errors(result.x),
        "published": dict(problem.equation.published),
        "unknowns": problem.unknowns(result.x),
        **{k: value for k, value in vars(result).items() if k not in ("x", "history", "recipe")},
        "settings": problem.settings | result.recipe,
        "values": _values(problem, result.x),
        "hardware": machine.hardware(),
        "versions": machine.versions(),
    }


def conclude(console: Console, problem: Problem, found: dict[str, Any]) -> None:
    steps = found["adam_steps"] + found["iterations"]
    console.print(
        f"{'Solved in' if found['success'] else 'NOT SOLVED after'} {found['seconds']:.1f} s: "
        f"{steps:,} steps, {found['evaluations']:,} evaluations.",
        style="bold green" if found["success"] else "bold red",
    )
    console.print(found["message"], soft_wrap=False)
    errors, estimates, published = found["errors"], found["estimated_errors"], found["published"]
    columns = {"estimated error": estimates, "true error": errors, "paper": published}
    shown = {title: {k: f"{v:.2e}" for k, v in c.items()} for title, c in columns.items() if c}
    if errors and published:
        shown["paper ÷ ours"] = {
            k: _ratio(published[k], errors[k]) for k in published if errors.get(k)
        }
    rows = ([name, *(c.get(name, "") for c in shown.values())] for name in estimates | errors)
    console.print(table(["relative L2", *shown], rows))
    if unknowns := found["unknowns"]:
        console.print(table(["unknown", "fitted"], ([k, f"{v:.8g}"] for k, v in unknowns.items())))
    if values := found["values"]:
        forms = {"quantity": "", "exact": ".12g", "network": ".12g", "error": ".1e"}
        rows = ([format(v, forms.get(k, ".4g")) for k, v in row.items()] for row in values)
        console.print(table([name.replace("quantity", "") for name in values[0]], rows))


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    columns = (Column(heading, justify="right", overflow="fold") for heading in headings)
    shown = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        shown.add_row(*row)
    return shown


def _ratio(published: float, error: float) -> str:
    ratio = published / error
    return f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.2g}"


def _values(problem: Problem, x: Array) -> list[dict[str, Any]]:
    """One place at several times, where a map cannot show both space and time."""
    equation = problem.equation
    if len(equation.coordinates) < 3 or TIME not in equation.coordinates or not equation.solution:
        return []
    cut = cuts.moments(equation, TIMES)
    found = cuts.values(problem, x, cut)
    return [
        {"quantity": name, **cut.held, TIME: time}
        | {"exact": exact, "network": network, "error": abs(network - exact)}
        for name in found.exact
        if name not in equation.derived
        for time, exact, network in zip(
            cut.running[TIME], found.exact[name], found.network[name], strict=True
        )
    ]
