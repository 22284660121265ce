"""Making each run once, and keeping it in a folder named by all of its settings."""

import hashlib
import json
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import problems
from bench.reproduce.paper import Settings
from bench.solve import folder as folders
from bench.solve import report
from problems.arrays import Array
from problems.training import recipe


class Run:
    """Its folder has what `qnopt solve` writes, without the figures and the checkpoint."""

    def __init__(self, root: Path, given: Settings) -> None:
        network = {field.name: given.get(field.name) for field in fields(problems.Settings)}
        self.problem = problems.get(given["equation"], **network)
        self.recipe = recipe.read(self.problem, {name: given.get(name) for name in recipe.NAMES})
        settings = self.problem.settings | self.recipe.plain()
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
        name = "{equation}-{layers}x{width}-{points}-{method}-{seed}".format(**settings)
        self.folder = root / "runs" / f"{name}-{digest[:10]}"

    @property
    def is_finished(self) -> bool:
        return (self.folder / folders.RESULT).exists()

    def finish(self, wait: bool) -> None:
        """Raises `AnotherRun` if another process is at it, unless told to wait."""
        with folders.locked(self.folder, wait):
            checkpoint = self.folder / folders.CHECKPOINT
            if not self.is_finished:
                result = problems.train(self.problem, checkpoint=checkpoint, **self.recipe.plain())
                summary = report.summary(self.problem, result)
                folders.write(self.folder, self.problem, result, summary)
            checkpoint.unlink(missing_ok=True)  # It holds the curvature, and is large.

    @cached_property
    def summary(self) -> dict[str, Any]:
        return folders.read_summary(self.folder)

    @cached_property
    def history(self) -> dict[str, Array]:
        return folders.read_history(self.folder)

    @property
    def x(self) -> Array:
        return problems.load_weights(self.folder / folders.WEIGHTS)[1]

    def error(self, quantity: str) -> float:
        error = self.summary["errors"][quantity]
        return np.inf if error is None else error


def median_error(runs: list[Run], quantity: str = "modulus") -> float:
    return float(np.median([run.error(quantity) for run in runs]))
