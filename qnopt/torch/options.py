"""Reading and checking the options in an optimizer's parameter groups."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from math import inf
from typing import Any

import numpy as np

from qnopt import checks
from qnopt.driver.stopping import Reason, Stop, Tolerances
from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import dot
from qnopt.linesearch.searches import KINDS
from qnopt.quasi_newton.methods import Method, choose_method

CALLS_PER_ITERATION = 1.25  # torch's default for `max_eval`.


@dataclass(frozen=True)
class StepOptions:
    """`QuasiNewton`'s arguments of the same names, which all groups must share."""

    lr: float
    max_iter: float
    max_eval: float | None
    max_time: float | None
    tolerance_grad: float | None
    tolerance_change: float | None
    history_size: int | None
    line_search_fn: str | None
    method: Method | None

    @property
    def iterations(self) -> float:
        return self.max_iter if self.lr else 0

    @property
    def evaluations(self) -> float:
        return self.max_eval or max(CALLS_PER_ITERATION * self.max_iter, self.max_iter + 1)

    @property
    def seconds(self) -> float:
        return inf if self.max_time is None else self.max_time

    @property
    def tolerances(self) -> "TorchTolerances":
        return TorchTolerances(self.tolerance_grad or None, change=self.tolerance_change or None)


@dataclass(frozen=True)
class TorchTolerances(Tolerances):
    """Adds torch's `tolerance_change`, which is absolute."""

    change: float | None = None

    def before_step(self, gradient: Vector, direction: Vector) -> Stop | None:
        return None if self.change is None else self._too_small("slope", -dot(gradient, direction))

    def after_step(self, f: float, f_next: float, x: Vector, x_next: Vector) -> Stop | None:
        if self.change is None:
            return None
        if (length := np.abs(x_next - x).max()) <= self.change:
            return Stop(Reason.XRTOL, f"Converged: a step of {length:.3g} <= tolerance_change.")
        return self._too_small("decrease", abs(f - f_next))

    def _too_small(self, what: str, amount: float) -> Stop | None:
        if self.change is None or not amount < self.change:
            return None
        return Stop(Reason.FTOL, f"Converged: a {what} of {amount:.3g} < tolerance_change.")


_REQUIRED = ("lr", "max_iter")


def read_step_options(groups: Sequence[dict[str, Any]]) -> StepOptions:
    options = {}
    for name in (field.name for field in fields(StepOptions)):
        options[name], *others = (_checked(name, group[name]) for group in groups)
        if any(other != options[name] for other in others):
            raise ValueError(
                f"The parameter groups differ in {name!r}. All parameters move in one search, "
                "so only 'bounds' can be set for a group."
            )
    for bounds in (group["bounds"] for group in groups):
        if not (bounds is None or (isinstance(bounds, tuple | list) and len(bounds) == 2)):
            raise ValueError(f"'bounds' must be a pair (lower, upper), not {bounds!r:.80}.")
    return StepOptions(**options)


def _checked(name: str, value: Any) -> Any:
    if name == "method":
        return value and choose_method(value, 0)
    if value is None and name not in _REQUIRED:
        return None
    if name == "line_search_fn":
        return checks.choice(repr(name), value, KINDS)
    if name == "history_size":
        return checks.whole_number(repr(name), value, 1)
    return checks.number(repr(name), value, 1 if name == "max_eval" else 0)
