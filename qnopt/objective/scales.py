"""The measured account of an objective: its noise, and the lengths over which it changes.

A variable's length is 1/√curvature, so a step of t lengths changes f by about t²/2 at a minimum.
|x| gives only the rounding of x, and a first guess that measurements replace.
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from qnopt.linalg.arrays import UNDERFLOW, Vector

# Up to this many variables, work of order n³ at the end of a run costs no more than its iterations.
MOST_DENSE = 200
# A long sum is wrong by several units in the last place: this gives 450 in float64, 15 in float32.
_SUM_ROUNDING_POWER = 0.83
# A minimum at zero never meets the rounding of x, so this share of the start stands in for it.
ZERO_RESOLUTION = 1e-20
_STANDS_FOR_ZERO = 1e-100
# Beyond this share of the variables' sizes, the noise need not be what it is here. A formula in eˣ
# has lost all its digits by x = 36, and over this share of that its error grows six times.
NEAR = 0.05

# A second difference of r times the noise gives the curvature to 1/r, and misjudges the decrease
# that is left by 1/r of the noise. Its truncation error is below the noise while r² < D/noise,
# where the function is quadratic over a fraction of the decrease D that the run has made.
LEAST_RESPONSE, USUAL_RESPONSE, MOST_RESPONSE = 20, 1e3, 1e6
# A smooth function is quadratic within this share of the loss scale above its minimum, so from
# there a Newton step leaves about its square.
NEWTON_REGION = 1e-6
_NARROWEST_BAND = 10
_LEAST_VARIATION = 1e-7  # Of |f|. It stands in for D in a run that began at a stationary point.


class Band(NamedTuple):
    """The second differences that are well above the noise, yet short enough to be quadratic."""

    least: float
    target: float
    most: float


class Scales(NamedTuple):
    origin: Vector  # Where the run began.
    decrease: float = 0.0  # Of f, since then.
    noise: float = 0.0  # A bound on the error of f, where that has been measured.
    lengths: Vector | None = None  # Where differencing has measured them.
    is_central: bool = False  # Forward differences have become too coarse.

    def sizes(self, x: Vector) -> Vector:
        """A guess at how far each variable can sensibly move."""
        sizes = np.maximum(np.abs(x), np.abs(x - self.origin))
        sizes[sizes <= _STANDS_FOR_ZERO] = 1.0
        return sizes

    def loss_scale(self, f: float) -> float:
        """What is negligible beside this is negligible beside both |f| and the decrease made."""
        return min(abs(f), self.decrease)

    def band(self, f: float, noise: float) -> Band:
        variation = max(self.decrease, _LEAST_VARIATION * abs(f))
        ratio = min(max(sqrt(variation / noise), _NARROWEST_BAND * LEAST_RESPONSE), MOST_RESPONSE)
        target = min(sqrt(LEAST_RESPONSE * ratio), USUAL_RESPONSE)
        return Band(LEAST_RESPONSE * noise, target * noise, ratio * noise)


def assumed_noise(f: float, precision: float) -> float:
    """The rounding error of f, until it has been measured."""
    return precision**_SUM_ROUNDING_POWER * abs(f) + UNDERFLOW
