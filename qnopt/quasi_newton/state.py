"""Everything that a quasi-Newton run needs to go on, and its form as plain arrays."""

from collections.abc import Callable, Mapping
from math import inf
from typing import Any, NamedTuple

import numpy as np

from qnopt.files import Archive
from qnopt.linalg.arrays import Mask, Vector
from qnopt.linalg.vectors import norm
from qnopt.objective.point import Point
from qnopt.objective.scales import Scales
from qnopt.quasi_newton.stores import InverseHessian, restore_store
from qnopt.quasi_newton.stores.base import Arrays
from qnopt.stationarity.monitor import Stagnation

VERSION = 1
_STORE = "curvature."


class LastStep(NamedTuple):
    length: float = 0.0  # As a multiple of the direction.
    decrease: float = inf  # Infinite until a step has been made on this objective.


class Counts(NamedTuple):
    nit: int = 0
    nfev: int = 0
    njev: int = 0
    skipped: int = 0  # Updates left out.
    guarded: int = 0  # Secant pairs that fell back to u = y.
    restarts: int = 0
    recovery_steps: int = 0  # Steps that the stationarity check found.


class State(NamedTuple):
    """A run between two iterations. The solver replaces it whole, so it is never half updated."""

    point: Point
    inverse_hessian: InverseHessian
    gradient: Vector  # With the entries of active variables set to zero.
    direction: Vector  # −H·gradient
    free: Mask | None  # The variables that are not active at a bound.
    scales: Scales
    is_initial: bool = True  # H has had no update, so its size is arbitrary.
    last_step: LastStep = LastStep()
    stagnation: Stagnation = Stagnation()
    counts: Counts = Counts()

    @property
    def x(self) -> Vector:
        return self.point.x.copy()

    @property
    def nit(self) -> int:
        return self.counts.nit

    @property
    def gradient_norm(self) -> float:
        """Of the free variables."""
        return self.point.gradient_norm if self.free is None else norm(self.gradient)

    def summary(self) -> tuple[float, ...]:
        return self.point.f, self.gradient_norm, self.last_step.length, self.counts.nfev

    def for_new_run(self) -> "State":
        """With a matrix of its own, and counts from zero."""
        return self._replace(inverse_hessian=self.inverse_hessian.copy(), counts=Counts())

    def __repr__(self) -> str:
        return f"<qnopt.State: {len(self.point.x)} variables, loss {self.point.f:.6g}>"

    def arrays(self) -> Arrays:
        """Arrays, numbers and strings by name. The arrays are views: save or copy them at once."""
        store, scales, counts = self.inverse_hessian, self.scales, self.counts
        entries = {
            "state_version": VERSION,
            "curvature": store.kind,
            **{_STORE + name: value for name, value in store.arrays().items()},
            "x": self.point.x,
            "f": self.point.f,
            "g": self.point.g,
            "gradient_norm": self.point.gradient_norm,
            "gradient": self.gradient,
            "direction": self.direction,
            "free": self.free,
            "origin": scales.origin,
            "noise": scales.noise,
            "steps": scales.steps,
            "fresh": self.is_initial,
            "step_length": self.last_step.length,
            "decrease": self.last_step.decrease,
            "idle": self.stagnation.iterations,
            "least_gain": self.stagnation.least_gain,
            "nit": counts.nit,
            "nfev": counts.nfev,
            "njev": counts.njev,
            "skipped": counts.skipped,
            "guarded": counts.guarded,
            "restarts": counts.restarts,
            "rescues": counts.recovery_steps,
        }
        return {name: value for name, value in entries.items() if value is not None}

    @classmethod
    def from_arrays(
        cls,
        arrays: Mapping[str, Any],
        restore: Callable[[str, Arrays], InverseHessian] = restore_store,
    ) -> "State":
        """A state that shares nothing with `arrays`. A missing entry is refused."""
        archive = arrays if isinstance(arrays, Archive) else Archive(arrays, "The saved state")
        if (version := int(archive["state_version"])) > VERSION:
            raise ValueError(f"The state has format {version}, which needs a newer qnopt.")

        def read(*names: str) -> list[Any]:
            values = (np.array(archive[name]) for name in names)
            return [value if value.ndim else value.item() for value in values]

        free, steps = (read(name)[0] if name in archive else None for name in ("free", "steps"))
        gradient, direction, origin, noise, is_initial = read(
            "gradient", "direction", "origin", "noise", "fresh"
        )
        return cls(
            Point(*read("x", "f", "g", "gradient_norm")),
            restore(str(archive["curvature"]), archive.under(_STORE)),
            gradient,
            direction,
            free,
            Scales(origin, noise, steps),
            is_initial,
            LastStep(*read("step_length", "decrease")),
            Stagnation(*read("idle", "least_gain")),
            Counts(*read("nit", "nfev", "njev", "skipped", "guarded", "restarts", "rescues")),
        )
