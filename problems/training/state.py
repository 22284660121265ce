"""A training run between two steps, and its form as plain arrays."""

from typing import Any, NamedTuple

import numpy as np

from problems.arrays import Array
from problems.network.units import Units
from problems.problem import Problem
from problems.training.drawing import Sample
from problems.training.rounds import Round
from qnopt.adam import AdamState
from qnopt.files import Archive
from qnopt.quasi_newton.state import State

SNAPSHOT_SPACING = 1.12  # The ratio of their step numbers.
SNAPSHOTS = 6  # So they cover the latter half of the run.


class TrainingState(NamedTuple):
    optimizer: Any  # An `AdamState` or a quasi-Newton `State`, in the variables of `units`.
    units: Units
    round: Round
    best: Array  # The parameters with the least misfits on fresh points.
    snapshots: tuple[Array, ...] = ()  # Earlier parameters, for the error estimate.
    next_snapshot: float = 0.0  # Its step.
    earlier_steps: int = 0  # Made before this optimizer started.
    evaluations: int = 0
    stops: int = 0  # Successive rounds that the optimizer ended by itself.
    halt: str = ""  # Why it ended this one, if it has.
    has_diverged: bool = False  # In the round before this one.

    @property
    def nit(self) -> int:
        return self.earlier_steps + self.optimizer.nit

    @property
    def x(self) -> Array:
        return self.units.parameters(self.optimizer.point.x)

    def with_snapshot(self) -> "TrainingState":
        """With the present parameters among the snapshots, if one is due."""
        if self.nit < self.next_snapshot:
            return self
        snapshots = (*self.snapshots, self.x)[-SNAPSHOTS:]
        return self._replace(snapshots=snapshots, next_snapshot=SNAPSHOT_SPACING * (self.nit + 1))

    def summary(self) -> tuple[float, ...]:
        """The entries of `columns`. The errors are for the reader alone."""
        problem, x = self.round.problem, self.x
        recovery = problem.slope_recovery(x)[0] if problem.network.slopes else 0.0
        progress = self.optimizer.point.f, recovery, self.round.fresh_residual, self.round.horizon
        return self.nit, self.evaluations, *progress, *problem.errors(x, coarse=True).values()

    def arrays(self) -> dict[str, Any]:
        current = self.round
        entries = {
            "optimizer": "adam" if isinstance(self.optimizer, AdamState) else "quasi-newton",
            **{f"optimizer.{name}": value for name, value in self.optimizer.arrays().items()},
            "shift": self.units.shift,
            "unit": self.units.unit,
            "best": self.best,
            "snapshots": np.array(self.snapshots),
            "next_snapshot": self.next_snapshot,
            "earlier_steps": self.earlier_steps,
            "evaluations": self.evaluations,
            "stops": self.stops,
            "halt": self.halt,
            "has_diverged": self.has_diverged,
            "round": current.number,
            "round_began": current.began,
            "horizon": current.horizon,
            "fresh_residual": current.fresh_residual,
        }
        for name, weights in current.weights.items():
            entries[f"weights.{name}"] = weights
            for use, sample in ("training", current.training), ("checking", current.checking):
                entries[f"{use}.points.{name}"] = sample.points[name]
                entries[f"{use}.importance.{name}"] = sample.importance[name]
        return entries

    @classmethod
    def from_arrays(cls, arrays: Archive, problem: Problem) -> "TrainingState":
        def by_term(prefix: str) -> dict[str, Array]:
            return {term.name: arrays[f"{prefix}.{term.name}"] for term in problem.terms}

        def read(*names: str) -> list[Any]:
            return [arrays[name].item() for name in names]

        number, began, horizon, fresh = read("round", "round_began", "horizon", "fresh_residual")
        training, checking = (
            Sample(by_term(f"{use}.points"), by_term(f"{use}.importance"))
            for use in ("training", "checking")
        )
        kind: Any = AdamState if arrays["optimizer"] == "adam" else State
        return cls(
            kind.from_arrays(arrays.under("optimizer.")),
            Units(arrays["shift"], arrays["unit"], problem.x0),
            Round(problem, number, began, horizon, by_term("weights"), training, checking, fresh),
            arrays["best"],
            tuple(arrays["snapshots"]),
            *read("next_snapshot", "earlier_steps", "evaluations", "stops", "halt", "has_diverged"),
        )


def columns(problem: Problem) -> list[str]:
    """The names of a record's entries: those of `summary`, and the driver's clock."""
    equation = problem.equation
    measured = [*equation.fields, *equation.measures] if equation.solution else []
    progress = ["step", "evaluations", "loss", "slope recovery", "fresh residual", "horizon"]
    return [*progress, *(f"error {name}" for name in measured), "seconds"]
