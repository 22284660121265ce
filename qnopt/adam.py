"""Adam (Kingma and Ba, 2015), for the first-order steps that may precede a quasi-Newton run."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from qnopt.driver.stopping import Reason, Stop
from qnopt.linalg.arrays import Vector
from qnopt.objective.counted import Objective
from qnopt.objective.point import Point


class AdamState(NamedTuple):
    point: Point
    mean: Vector  # Of the gradients, with weights that fall by a tenth at each step.
    mean_square: Vector  # The same of their squares, by a thousandth.
    nit: int

    def summary(self) -> tuple[float, ...]:
        return self.point.f, self.point.gradient_norm

    def arrays(self) -> dict[str, Any]:
        x, f, g, gradient_norm = self.point
        point = {"x": x, "f": f, "g": g, "gradient_norm": gradient_norm}
        return point | {"mean": self.mean, "mean_square": self.mean_square, "nit": self.nit}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> "AdamState":
        point = Point(arrays["x"], float(arrays["f"]), arrays["g"], float(arrays["gradient_norm"]))
        return cls(point, arrays["mean"], arrays["mean_square"], int(arrays["nit"]))


class AdamSolver:
    """A `qnopt.driver.solver.Solver`."""

    state: AdamState

    def __init__(self, objective: Objective, rate: float = 1e-3) -> None:
        self._objective, self._rate = objective, rate

    def start(self, x: Vector) -> Stop | None:
        return self.resume(AdamState(self._objective(x), np.zeros_like(x), np.zeros_like(x), 0))

    def carry_over(self, state: AdamState, x: Vector) -> Stop | None:
        """Go on from x with the means of `state`, on an objective that may have changed."""
        return self.resume(state._replace(point=self._objective(x)))

    def resume(self, state: AdamState) -> Stop | None:
        self.state = state
        if state.point.finite:
            return None
        return Stop(Reason.NOT_FINITE, "The loss or its gradient is not finite at the start.")

    def step(self) -> Stop | None:
        (x, _, g, _), mean, mean_square, nit = self.state
        mean, mean_square, nit = 0.9 * mean + 0.1 * g, 0.999 * mean_square + 0.001 * g**2, nit + 1
        size = np.sqrt(mean_square / (1 - 0.999**nit)) + 1e-8
        point = self._objective(x - self._rate * (mean / (1 - 0.9**nit)) / size)
        if not point.finite:
            return Stop(Reason.NOT_FINITE, f"The loss is not finite after Adam's step {nit:,}.")
        self.state = AdamState(point, mean, mean_square, nit)
        return None
