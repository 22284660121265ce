"""What `problems.train` can be told."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from numbers import Real
from typing import Any

from problems.problem import Problem
from problems.settings import MOST_POINTS
from qnopt.interfaces.options import read_options
from qnopt.quasi_newton.methods import Method, choose_method

MOST_DOUBLINGS = 4


@dataclass(frozen=True)
class Recipe:
    """docs/solving.md says what each setting means, and why it has this default."""

    method: Method
    iterations: int = 10_000  # Quasi-Newton iterations, after Adam's steps.
    evaluations: int | None = None  # A second budget, of losses and gradients.
    adam: int = 0
    adam_rate: float = 1e-3
    redraw: int = 200  # Steps between draws of the points; 0 keeps the first points.
    focus: float = 0.5  # The share of redrawn points that follow the residual.
    doubling: int = 0  # Steps in which the redrawn points double in number; 0 is never.
    line_search: str = "strong-wolfe"
    memory: int = 50  # Pairs kept by L-BFGS.
    tolerance: float = 1e-5  # Success needs mean squares below this share of their scales.

    def points(self, first: int, step: int) -> int:
        """How many interior points to draw at a step, in a run that began with `first`."""
        doublings = min(step / self.doubling, MOST_DOUBLINGS) if self.doubling else 0
        return min(round(first * 2**doublings), MOST_POINTS)

    def plain(self) -> dict[str, Any]:
        """As JSON data."""
        return asdict(self) | {"method": self.method.name}


_RANGES: dict[str, tuple[type, float, float]] = {
    **dict.fromkeys(["iterations", "adam", "redraw", "doubling"], (int, 0, math.inf)),
    **dict.fromkeys(["evaluations", "memory"], (int, 1, math.inf)),
    **dict.fromkeys(["adam_rate", "tolerance"], (float, 0, math.inf)),
    "focus": (float, 0, 1),
}
NAMES = tuple(field.name for field in fields(Recipe))


def read(problem: Problem, given: Mapping[str, Any]) -> Recipe:
    """Check settings. Any left out or None come from the equation's `training`."""
    chosen = {**problem.equation.training, **{k: v for k, v in given.items() if v is not None}}
    for name in chosen:
        if name not in NAMES:
            raise ValueError(f"there is no training setting {name!r}; there are {', '.join(NAMES)}")
    numbers = {name: _number(name, chosen[name]) for name in _RANGES if name in chosen}
    recipe = Recipe(choose_method(chosen.get("method"), len(problem.x0)), **numbers)
    search = read_options({"line_search": chosen.get("line_search")}).line_search
    return replace(recipe, line_search=search)


def _number(name: str, value: Any) -> Any:
    kind, least, most = _RANGES[name]
    if isinstance(value, Real) and math.isfinite(value) and least <= kind(value) == value <= most:
        return kind(value)
    limits = f"at least {least}" + f" and at most {most}" * (most < math.inf)
    raise ValueError(f"{name} must be a {'whole ' * (kind is int)}number, {limits}, not {value!r}")
