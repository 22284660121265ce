"""Pictures of a trained network. They are drawn without pyplot, so they need no display."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from matplotlib.figure import Figure

from problems.arrays import Array
from problems.figures.history import history
from problems.figures.solution import maps, slices, surface
from problems.problem import Problem
from qnopt.files import whole_file

__all__ = ["NAMES", "every", "history", "maps", "save", "slices", "surface"]

NAMES = ("surface", "maps", "slices", "history")


def every(problem: Problem, x: Array, columns: Mapping[str, Array]) -> Iterator[tuple[str, Figure]]:
    """The figures that suit the equation, by name. `columns` is a training result's history."""
    if len(problem.equation.coordinates) > 1:
        yield "surface", surface(problem, x)
        yield "maps", maps(problem, x)
    yield "slices", slices(problem, x)
    yield "history", history(columns)


def save(figure: Figure, path: Path) -> None:
    with whole_file(path) as file:
        figure.savefig(file, format="png", dpi=100)
