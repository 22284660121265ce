"""`train`: a whole run, with its history, its checkpoints and its verdict."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

from problems.arrays import Array
from problems.problem import Problem
from problems.training import recipe as recipes
from problems.training.saving import PathLike, Row, as_columns, load_checkpoint, save_checkpoint
from problems.training.trainer import Trainer
from problems.training.verdict import judge
from qnopt.interrupts import uninterrupted

STEPS_PER_ROW = 20
LEAST_PAUSE = 2.0  # Seconds between checkpoints.
PAUSE_PER_SAVE = 30  # So saving takes a thirtieth of the time at most.


@dataclass(frozen=True)
class Result:
    """What `train` returns. docs/solving.md describes each field."""

    x: Array = field(repr=False)
    success: bool
    reason: str
    message: str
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
    trainer = Trainer(problem, recipes.read(problem, settings))
    path = None if checkpoint is None else Path(checkpoint).expanduser()
    if path and path.exists():
        rows = load_checkpoint(path, trainer)
    else:
        trainer.position.loss = problem.value_and_grad(problem.x0)[0]
        rows = [_row(trainer)]
    _run(trainer, rows, path, callback or (lambda row: None))

    if rows[-1]["step"] < trainer.steps:
        rows.append(_row(trainer))
    verdict = judge(problem, trainer.current, trainer.x, trainer.recipe.tolerance)
    return Result(
        x=trainer.x.copy(),
        success=verdict.reason == "solved",
        reason=verdict.reason,
        message=f"{trainer.ending()} {verdict.message}",
        loss=sum(verdict.training.values()),
        loss_parts=verdict.training,
        fresh_loss_parts=verdict.fresh,
        iterations=trainer.iterations,
        adam_steps=trainer.adam.steps,
        evaluations=trainer.objective.budget.nfev,
        seconds=trainer.position.seconds,
        recipe=trainer.recipe.plain(),
        history=as_columns(rows),
    )


def _run(
    trainer: Trainer, rows: list[Row], path: Path | None, callback: Callable[[Row], object]
) -> None:
    def save() -> float:
        """Return when the next save is due."""
        began = perf_counter()
        if path:
            with uninterrupted():
                save_checkpoint(path, trainer, rows)
        return perf_counter() + max(LEAST_PAUSE, PAUSE_PER_SAVE * (perf_counter() - began))

    callback(rows[-1])
    if trainer.steps and trainer.ending():
        return
    due = save()  # A path that cannot be written fails now, while there is no work to lose.
    origin = perf_counter() - trainer.position.seconds
    try:
        while not trainer.ending():
            with uninterrupted():
                trainer.step()
                trainer.position.seconds = perf_counter() - origin
                if is_new := trainer.steps >= rows[-1]["step"] + STEPS_PER_ROW:
                    rows.append(_row(trainer))
            if is_new:
                callback(rows[-1])
            if perf_counter() >= due:
                due = save()
    except KeyboardInterrupt:
        save()
        raise
    save()


def _row(trainer: Trainer) -> Row:
    """The errors are for the reader alone: the trainer never sees them."""
    problem, position = trainer.problem, trainer.position
    errors = problem.errors(trainer.x, coarse=True)
    parts = trainer.current.loss_parts(trainer.x) if problem.network.slopes else {}
    return {
        "step": trainer.steps,
        "evaluations": trainer.objective.budget.nfev,
        "seconds": position.seconds,
        "loss": position.loss,
        "slope recovery": parts.get("slope recovery", 0.0),
        "fresh residual": position.fresh_residual,
        **{f"error {name}": error for name, error in errors.items()},
    }
