"""Adam (Kingma and Ba, 2015), for the first-order steps that may precede a quasi-Newton run."""

from dataclasses import dataclass

import numpy as np

from qnopt.linalg.arrays import Vector


@dataclass
class Adam:
    """`x = adam.step(x, gradient)`. Its fields are its whole state."""

    rate: float = 1e-3
    mean: Vector | float = 0.0
    mean_square: Vector | float = 0.0
    steps: int = 0

    def step(self, x: Vector, gradient: Vector) -> Vector:
        self.steps += 1
        self.mean = 0.9 * self.mean + 0.1 * gradient
        self.mean_square = 0.999 * self.mean_square + 0.001 * gradient**2
        mean = self.mean / (1 - 0.9**self.steps)
        mean_square = self.mean_square / (1 - 0.999**self.steps)
        return x - self.rate * mean / (np.sqrt(mean_square) + 1e-8)
