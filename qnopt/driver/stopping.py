"""Why a run ends, and the tests that a caller can ask for."""

from dataclasses import dataclass
from enum import StrEnum
from math import inf
from typing import NamedTuple

import numpy as np

from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import largest


class Reason(StrEnum):
    STATIONARY = "stationary"
    GTOL = "gtol"
    FTOL = "ftol"
    XRTOL = "xrtol"
    HIMMELBLAU = "himmelblau"
    MAXITER = "maxiter"
    MAXFUN = "maxfun"
    MAXTIME = "maxtime"
    STALLED = "stalled"
    INFEASIBLE = "infeasible"
    UNBOUNDED = "unbounded"
    WRONG_GRADIENT = "wrong-gradient"
    NOT_FINITE = "not-finite"
    CALLBACK = "callback"


# SciPy's codes. A reason that is not listed is a success, with status 0.
_STATUS = {
    Reason.MAXITER: 1,
    Reason.MAXFUN: 1,
    Reason.MAXTIME: 1,
    Reason.STALLED: 2,
    Reason.INFEASIBLE: 2,
    Reason.UNBOUNDED: 2,
    Reason.WRONG_GRADIENT: 2,
    Reason.NOT_FINITE: 3,
    Reason.CALLBACK: 99,
}


class Stop(NamedTuple):
    reason: Reason
    message: str

    @property
    def status(self) -> int:
        return _STATUS.get(self.reason, 0)

    @property
    def success(self) -> bool:
        return self.status == 0


@dataclass(frozen=True)
class Tolerances:
    """The caller's own tests, with SciPy's meanings. None of them is on by default."""

    gtol: float | None = None
    norm: float = inf
    ftol: float | None = None
    xrtol: float | None = None
    himmelblau: bool = False

    def at_point(self, gradient: Vector) -> Stop | None:
        if self.gtol is not None:
            size = largest(gradient) if self.norm == inf else np.linalg.norm(gradient, self.norm)
            if size <= self.gtol:
                message = f"Converged: gradient norm {size:.3g} <= gtol {self.gtol:g}."
                return Stop(Reason.GTOL, message)
        if self.himmelblau and (size := np.linalg.norm(gradient)) < 1e-6:
            return Stop(Reason.HIMMELBLAU, f"Himmelblau's rule: gradient norm {size:.3g} < 1e-6.")
        return None

    def after_step(self, f: float, f_next: float, x: Vector, x_next: Vector) -> Stop | None:
        if self.ftol:
            change = abs(f - f_next) / max(abs(f), abs(f_next), 1)
            if change <= self.ftol:
                message = f"Converged: relative decrease {change:.3g} <= ftol {self.ftol:g}."
                return Stop(Reason.FTOL, message)
        if self.xrtol:
            length = np.linalg.norm(x_next - x)
            if length <= self.xrtol * (self.xrtol + np.linalg.norm(x_next)):
                message = f"Converged: a step of {length:.3g} is within xrtol {self.xrtol:g}."
                return Stop(Reason.XRTOL, message)
        if self.himmelblau:
            change = abs(f - f_next) / (abs(f) if abs(f) > 1e-5 else 1)
            if change < 1e-5:
                message = f"Himmelblau's rule: the loss changed by {change:.3g} < 1e-5."
                return Stop(Reason.HIMMELBLAU, message)
        return None
