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
from qnopt.stationarity.model import Pairs
from qnopt.stationarity.monitor import Stagnation

VERSION = 3
_STORE = "curvature."


class LastStep(NamedTuple):
    length: float = 0.0  # As a multiple of the direction.
    decrease: float = inf  # Infinite until a step has been made on this objective.
    is_final: bool = False  # The stationarity check took it, and found nothing left.
    is_parabola: bool = False  # Along it, f was a parabola.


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
    pairs: Pairs = ()  # The latest, where there are few enough variables to fit a matrix to them.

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
        return {
            "state_version": VERSION,
            "curvature": store.kind,
            **{_STORE + name: value for name, value in store.arrays().items()},
            "x": self.point.x,
            "f": self.point.f,
            "g": self.point.g,
            "gradient_norm": self.point.gradient_norm,
            "gradient": self.gradient,
            "direction": self.direction,
            "free": np.empty(0, bool) if self.free is None else self.free,
            "origin": scales.origin,
            "noise": scales.noise,
            "decrease_made": scales.decrease,
            "lengths": np.empty(0) if scales.lengths is None else scales.lengths,
            "is_central": scales.is_central,
            "pairs": np.array(self.pairs).reshape(-1, 2, len(self.point.x)),
            "is_final": self.last_step.is_final,
            "is_parabola": self.last_step.is_parabola,
            "fresh": self.is_initial,
            "step_length": self.last_step.length,
            "decrease": self.last_step.decrease,
            "idle": self.stagnation.trials,
            "least_gain": self.stagnation.least_gain,
            "nit": counts.nit,
            "nfev": counts.nfev,
            "njev": counts.njev,
            "skipped": counts.skipped,
            "guarded": counts.guarded,
            "restarts": counts.restarts,
            "rescues": counts.recovery_steps,
        }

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
        if version == 1:
            archive = _from_version_1(archive)
        if version < 3:
            archive = Archive(archive | {"is_parabola": False}, "The saved state")

        def read(*names: str) -> list[Any]:
            values = (np.array(archive[name]) for name in names)
            return [value if value.ndim else value.item() for value in values]

        gradient, direction, free, is_initial = read("gradient", "direction", "free", "fresh")
        origin, made, noise = read("origin", "decrease_made", "noise")
        lengths, is_central, pairs = read("lengths", "is_central", "pairs")
        return cls(
            Point(*read("x", "f", "g", "gradient_norm")),
            restore(str(archive["curvature"]), archive.under(_STORE)),
            gradient,
            direction,
            free if len(free) else None,
            Scales(origin, made, noise, lengths if len(lengths) else None, is_central),
            is_initial,
            LastStep(*read("step_length", "decrease", "is_final", "is_parabola")),
            Stagnation(*read("idle", "least_gain")),
            Counts(*read("nit", "nfev", "njev", "skipped", "guarded", "restarts", "rescues")),
            tuple((s, y) for s, y in pairs),
        )


def _from_version_1(archive: Archive) -> Archive:
    """Version 1 kept no lengths or pairs, and had difference steps once they were central."""
    added = {
        "free": archive.get("free", np.empty(0, bool)),
        "decrease_made": 0.0,
        "lengths": np.empty(0),
        "is_central": "steps" in archive,
        "pairs": np.empty(0),
        "is_final": False,
    }
    return Archive(archive | added, "The saved state")
