"""Everything that an SQP run needs to go on, and its form as plain arrays."""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from qnopt.files import Archive
from qnopt.linalg.arrays import Matrix, Vector
from qnopt.objective.point import Point
from qnopt.objective.scales import Scales
from qnopt.quasi_newton.state import Counts
from qnopt.quasi_newton.stores import InverseHessian, restore_store

VERSION = 1
_STORE = "curvature."


class Ranges(NamedTuple):
    """What the run has seen. Every tolerance is a share of one of these, so none has a unit."""

    start: Vector
    units: Vector  # A guess at each variable's size, from the start.
    travelled: Vector  # Each variable's greatest distance from its start.
    forces: Vector  # The greatest slope along each variable, of the loss or the Lagrangian.
    lowest: float  # Of the loss.
    highest: float
    first_g: Vector  # The loss's gradient at the start.
    first_slope: float  # The change of the loss over one unit, at the start.

    @property
    def spread(self) -> float:
        return self.highest - self.lowest


class LastStep(NamedTuple):
    s: Vector = np.zeros(1)
    y: Vector = np.zeros(1)  # The change of the Lagrangian's gradient.
    gradient_norm: float = inf  # Of the Lagrangian at its end.
    length: float = 1.0  # As a multiple of the subproblem's solution.
    reach: float = 1.0  # The factor on the longest first trial of the next search.


class Progress(NamedTuple):
    idle: int = 0  # Iterations that came no nearer to a solution.
    least_violation: float = inf
    owes_step: bool = False  # No step has yet been made with the central differences.
    is_rough: bool = False  # The constraints cannot be met to their usual tolerance.


class SqpState(NamedTuple):
    """A run between two iterations. The solver replaces it whole, so it is never half updated."""

    point: Point
    c: Vector
    J: Matrix
    limits: Matrix  # The lower and the upper ones, by which a checkpoint knows its constraints.
    multipliers: Vector
    inverse_hessian: InverseHessian  # Of the Lagrangian.
    diagonal: Vector  # A diagonal matrix of about its size.
    is_initial: bool  # H has had no update, so it is that diagonal.
    previous_f: float  # One iteration ago.
    previous_c: Vector
    scales: Scales
    ranges: Ranges
    c_noise: float = 0.0  # In the rows' units, once it has been measured.
    last_step: LastStep = LastStep()
    progress: Progress = Progress()
    counts: Counts = Counts()

    @property
    def x(self) -> Vector:
        return self.point.x.copy()

    @property
    def nit(self) -> int:
        return self.counts.nit

    def summary(self) -> tuple[float, ...]:
        return self.point.f, self.last_step.gradient_norm, self.last_step.length, self.counts.nfev

    def for_new_run(self) -> "SqpState":
        """With a matrix of its own, and counts from zero."""
        return self._replace(inverse_hessian=self.inverse_hessian.copy(), counts=Counts())

    def __repr__(self) -> str:
        m, n = self.J.shape
        return f"<qnopt.SqpState: {n} variables, {m} constraints, loss {self.point.f:.6g}>"

    def arrays(self) -> dict[str, Any]:
        store = self.inverse_hessian
        entries = {"state_version": VERSION, "curvature": store.kind}
        entries |= {_STORE + name: value for name, value in store.arrays().items()}
        entries |= {name: getattr(self, name) for name in _PLAIN.split()}
        for part, (_, names) in _PARTS.items():
            for name in names.split():
                value = getattr(getattr(self, part), name)
                entries[f"{part}.{name}"] = np.empty(0) if value is None else value
        return entries

    @classmethod
    def from_arrays(cls, archive: Archive) -> "SqpState":
        """A state that shares nothing with `archive`. A missing entry is refused."""
        if (version := int(archive["state_version"])) > VERSION:
            raise ValueError(f"The state has format {version}, which needs a newer qnopt.")

        def read(name: str) -> Any:
            value = np.array(archive[name])
            return value if value.ndim else value.item()

        fields = {name: read(name) for name in _PLAIN.split()}
        for part, (kind, names) in _PARTS.items():
            values = {name: read(f"{part}.{name}") for name in names.split()}
            fields[part] = kind(**{k: v if np.size(v) else None for k, v in values.items()})
        store = restore_store(str(archive["curvature"]), archive.under(_STORE))
        return cls(inverse_hessian=store, **fields)


# The stored keys. Renaming a field changes the format, and needs a new version.
_PLAIN = "c J limits multipliers diagonal is_initial previous_f previous_c c_noise"
_PARTS: dict[str, tuple[Any, str]] = {
    "point": (Point, "x f g gradient_norm"),
    "scales": (Scales, "origin decrease noise lengths is_central"),
    "ranges": (Ranges, "start units travelled forces lowest highest first_g first_slope"),
    "last_step": (LastStep, "s y gradient_norm length reach"),
    "progress": (Progress, "idle least_violation owes_step is_rough"),
    "counts": (Counts, "nit nfev njev skipped restarts recovery_steps"),
}
