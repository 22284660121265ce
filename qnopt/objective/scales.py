"""What a run has learned about the sizes of its variables and the noise of its function."""

from typing import NamedTuple

from qnopt.linalg.arrays import Vector


class Scales(NamedTuple):
    origin: Vector  # Where the run began, which hints at each variable's size.
    noise: float = 0.0  # In the function's values, where it has been measured.
    steps: Vector | None = None  # Central-difference steps, once they have been fitted.
