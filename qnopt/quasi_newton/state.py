"""Everything that a run needs to go on, and its form as plain arrays."""

from collections.abc import Callable, Mapping
from math import inf
from typing import Any, NamedTuple

import numpy as np

from qnopt.linalg.arrays import Mask, Vector
from qnopt.linalg.vectors import norm
from qnopt.objective.counted import Point
from qnopt.quasi_newton.stores import InverseHessian, restore_store
from qnopt.quasi_newton.stores.base import Arrays

VERSION = 1


class State(NamedTuple):
    """A run between two iterations. The engine replaces it whole, so it is never half updated."""

    point: Point
    curvature: InverseHessian
    gradient: Vector  # With the entries of variables held at a bound set to zero.
    direction: Vector  # −H·gradient
    origin: Vector  # Where the run began, which hints at each variable's size.
    free: Mask | None = None  # The variables that are not held.
    steps: Vector | None = None  # Central-difference steps, once they have been fitted.
    fresh: bool = True  # H has not yet met the function, so its size is arbitrary.
    step_length: float = 0.0
    decrease: float = inf  # In the last step.
    noise: float = 0.0  # In the function's values, where it has been measured.
    idle: int = 0  # Iterations since the loss, or the gain that H predicts, last fell.
    least_gain: float = inf
    nit: int = 0
    nfev: int = 0
    njev: int = 0
    skipped: int = 0
    guarded: int = 0
    restarts: int = 0
    rescues: int = 0  # Steps that the audit found.

    @property
    def x(self) -> Vector:
        return self.point.x.copy()

    @property
    def gradient_norm(self) -> float:
        """Of the variables that are not held."""
        return self.point.gradient_norm if self.free is None else norm(self.gradient)

    def __repr__(self) -> str:
        return f"<qnopt.State: {len(self.origin)} variables, loss {self.point.f:.6g}>"

    def arrays(self) -> Arrays:
        """Arrays, numbers and strings by name. The arrays are views: save or copy them at once."""
        fields = {name: value for name, value in self._asdict().items() if value is not None}
        del fields["point"], fields["curvature"]
        return {
            "state_version": VERSION,
            "curvature": self.curvature.kind,
            **{f"curvature.{name}": value for name, value in self.curvature.arrays().items()},
            **self.point._asdict(),
            **fields,
        }

    @classmethod
    def from_arrays(
        cls,
        arrays: Mapping[str, Any],
        restore: Callable[[str, Arrays], InverseHessian] = restore_store,
    ) -> "State":
        if (version := int(arrays["state_version"])) > VERSION:
            raise ValueError(f"The state has format {version}, which needs a newer qnopt.")

        def own(name: str) -> Any:
            value = np.array(arrays[name])
            return value if value.ndim else value.item()

        prefix = "curvature."
        stored = {name[len(prefix) :]: arrays[name] for name in arrays if name.startswith(prefix)}
        return cls(
            Point(*map(own, Point._fields)),
            restore(str(arrays["curvature"]), stored),
            **{name: own(name) for name in cls._fields[2:] if name in arrays},
        )
