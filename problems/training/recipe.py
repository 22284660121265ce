"""What `problems.train` can be told."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

from problems.problem import Problem
from problems.settings import flag
from qnopt.checks import choice, number, whole_number
from qnopt.linesearch.searches import KINDS
from qnopt.quasi_newton.methods import Method, choose_method

MOST_DOUBLINGS = 4
LBFGS_PAIRS = 50  # As is usual for these networks.


@dataclass(frozen=True)
class Recipe:
    """docs/solving.md says what each setting means, and why it has this default."""

    method: Method
    iterations: int = 20_000  # Quasi-Newton iterations, after Adam's steps.
    evaluations: int | None = None  # A second budget, of losses and gradients.
    adam: int = 0
    adam_rate: float = 1e-3
    balance: bool = True  # Free the variables and the misfits of their units.
    march: bool = True  # Begin with the early times.
    redraw: int | None = None  # Steps between draws; 0 keeps the first points; None is as needed.
    focus: float = 0.5  # The share of redrawn points that follow the misfits.
    doubling: int = 0  # Steps in which the redrawn points double in number; 0 is never.
    line_search: str = "strong-wolfe"
    memory: int | None = None  # Pairs of vectors, if limited. None leaves it to the store.
    tolerance: float = 1e-3  # Success needs an estimated relative error below this.
    first_version: int = 2  # Of the checkpoint format when the run began. It is no setting.

    def growth(self, step: int) -> float:
        """How many times the problem's own points to draw at a step."""
        return 2 ** min(step / self.doubling, MOST_DOUBLINGS) if self.doubling else 1

    def plain(self) -> dict[str, Any]:
        """As JSON data."""
        return {name: getattr(self, name) for name in NAMES} | {"method": self.method.name}


_READERS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(["iterations", "adam", "redraw", "doubling"], partial(whole_number, least=0)),
    **dict.fromkeys(["evaluations", "memory"], partial(whole_number, least=1)),
    **dict.fromkeys(["adam_rate", "tolerance"], partial(number, least=0)),
    **dict.fromkeys(["balance", "march"], flag),
    "focus": partial(number, least=0, most=1),
    "line_search": partial(choice, choices=KINDS),
}
NAMES = tuple(field.name for field in fields(Recipe) if field.name != "first_version")


def read(problem: Problem, *layers: Mapping[str, Any]) -> Recipe:
    """Check settings. Each layer overrides the equation's `training` and the layers before it."""
    layers = problem.equation.training, *layers
    chosen = {name: value for layer in layers for name, value in layer.items() if value is not None}
    for name in chosen:
        if name not in NAMES:
            raise ValueError(f"there is no training setting {name!r}; there are {', '.join(NAMES)}")
    method = choose_method(chosen.pop("method", None), len(problem.x0))
    if method.keeps_pairs:
        chosen.setdefault("memory", LBFGS_PAIRS)
    return Recipe(method, **{name: _READERS[name](name, value) for name, value in chosen.items()})
