"""`train`: a whole run, with its history, its checkpoints and its verdict."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from problems.arrays import Array
from problems.problem import Problem
from problems.training import checkpoints
from problems.training import recipe as recipes
from problems.training.recipe import Recipe
from problems.training.state import TrainingState, columns
from problems.training.trainer import Trainer
from problems.training.verdict import judge
from problems.training.weights import PathLike
from qnopt.driver.loop import Driver, Record
from qnopt.driver.stopping import Reason, Stop

STEPS_PER_ROW = 20

Row = dict[str, float]


@dataclass(frozen=True)
class Result:
    """What `train` returns. docs/solving.md describes each field."""

    x: Array = field(repr=False)
    success: bool
    reason: str
    message: str
    estimated_errors: dict[str, float]
    loss: float
    loss_parts: dict[str, float]
    fresh_loss_parts: dict[str, float]
    iterations: int
    adam_steps: int
    evaluations: int
    seconds: float
    recipe: dict[str, Any]
    history: dict[str, Array] = field(repr=False)


def train(
    problem: Problem,
    *,
    checkpoint: PathLike | None = None,
    callback: Callable[[Row], object] | None = None,
    **settings: Any,
) -> Result:
    """Train the problem's network. The settings are the fields of `Recipe`.

    With a `checkpoint` path, the run is saved as it goes, at Ctrl-C and at its end, and goes on
    from that file if it exists. `callback` gets the run's first row of history and each new one.
    """
    return Run(problem, settings, checkpoint).finish(callback or (lambda row: None))


class Run:
    """A run that is ready for its next step. Making one checks everything and writes nothing."""

    def __init__(
        self,
        problem: Problem,
        settings: dict[str, Any],
        path: PathLike | None,
        afresh: bool = False,
    ) -> None:
        self._path = None if path is None else Path(path).expanduser()
        self.recipe, state = recipes.read(problem, settings), None
        if self._path and self._path.exists() and not afresh:
            self.recipe, state, self._records = checkpoints.load(self._path, problem, settings)
        self._trainer = trainer = Trainer(problem, self.recipe)
        self._is_new = state is None
        if state:
            self._stop = trainer.resume(state)
        else:
            self._stop = trainer.start(trainer.units.start)
            self._records = [(*trainer.state.summary(), 0.0)]

    def finish(self, callback: Callable[[Row], object]) -> Result:
        trainer, recipe, names = self._trainer, self.recipe, columns(self._trainer.problem)
        callback(dict(zip(names, self._records[-1], strict=True)))
        stop = self._stop or Stop(Reason.MAXITER, "")
        if self._is_new or not (self._stop or trainer.state.nit == recipe.adam + recipe.iterations):
            stop = self._drive(lambda record: callback(dict(zip(names, record, strict=True))))

        state, records = trainer.state, self._records
        history = dict(zip(names, np.array(records, float).T, strict=True))
        verdict = judge(state, recipe.tolerance, keep_last=recipe.redraw == 0)
        success, adam_steps = verdict.reason == "solved", min(state.nit, recipe.adam)
        return Result(
            x=verdict.x.copy(),
            success=success,
            reason=verdict.reason,
            message=verdict.message if success else f"{_ending(stop, recipe)} {verdict.message}",
            estimated_errors=verdict.estimated_errors,
            loss=sum(verdict.training.values()),
            loss_parts=verdict.training,
            fresh_loss_parts=verdict.fresh,
            iterations=state.nit - adam_steps,
            adam_steps=adam_steps,
            evaluations=trainer.budget.nfev,
            seconds=float(history["seconds"][-1]),
            recipe=recipe.plain(),
            history={name: history[name] for name in (*names[:2], "seconds", *names[2:-1])},
        )

    def _drive(self, show: Callable[[Record], object]) -> Stop:
        def save(state: TrainingState, records: list[Record]) -> None:
            """The history ends with the latest step, also between two of the driver's records."""
            latest = [(*state.summary(), driver.seconds)] if records[-1][0] < state.nit else []
            self._records = records + latest
            if self._path:
                checkpoints.save(self._path, self.recipe, state, self._records)

        driver = Driver(
            self._trainer,
            [lambda state: show(driver.records[-1])],
            records=[record for record in self._records if record[0] % STEPS_PER_ROW == 0],
            record_every=STEPS_PER_ROW,
            save=save,
        )
        return driver.run(self.recipe.adam + self.recipe.iterations, self._stop)


def _ending(stop: Stop, recipe: Recipe) -> str:
    if stop.reason == Reason.MAXITER:
        return f"The budget of {recipe.iterations:,} iterations is spent."
    if stop.reason == Reason.MAXFUN:
        return f"The budget of {recipe.evaluations:,} evaluations is spent."
    return stop.message
