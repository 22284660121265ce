"""What happens when the iteration can go no further: is this really a stationary point?

A quasi-Newton matrix that predicts no gain may simply be wrong, so the audit does not use it. It
probes the function in steps relative to each variable's size, which makes the verdict independent
of units, and ends with either a reason to stop or a direction that is worth another search.
"""

from math import inf, isfinite, sqrt

import numpy as np

from qnopt.bounds import Box
from qnopt.objective import Objective, Point
from qnopt.stopping import Reason, Stop
from qnopt.vectors import Vector, dot

_NEWTON_PROBES = 4
_GOLDEN = (sqrt(5) - 1) / 2


def assumed_noise(f: float, precision: float) -> float:
    """The rounding error of a typical sum: some hundreds of units in the last place of a float64."""
    return precision**0.83 * abs(f)


class Audit:
    def __init__(self, objective: Objective, point: Point, box: Box | None, origin: Vector) -> None:
        self._objective, self._point, self._box = objective, point, box
        self._free = np.ones(len(origin), bool) if box is None else box.free(point.x, point.g)
        self._g = point.g * self._free
        sizes = np.maximum(np.abs(point.x), 1e-3 * np.abs(origin))
        self.sizes = np.where(sizes > 1e-100, sizes, 1.0)
        self.noise = assumed_noise(point.f, objective.precision)
        self._reach = 0.2 * objective.precision ** (1 / 3)  # Of a probe, relative to the sizes.
        self._measured = False
        self.gain = 0.0  # The decrease that the probes predict.

        # Irregular, so that no symmetry of the problem hides anything from it; downhill throughout.
        irregular = 0.5 + np.arange(1, len(origin) + 1) * _GOLDEN % 1 / 2
        self._everywhere = np.copysign(irregular * self.sizes, -point.g)
        if box is not None:
            self._everywhere[~box.can_move(point.x, self._everywhere)] *= -1

    def _moved(self, displacement: Vector) -> Vector:
        x = self._point.x + displacement
        return x if self._box is None else self._box.clip(x)

    def _probe(self, direction: Vector) -> Point | None:
        """A finite point a short way along the direction, or failing that against it."""
        longest = float(np.max(np.abs(direction) / self.sizes))
        if not 1e-300 < longest < inf:
            return None
        for share in (1, 1e-3, -1):
            probe = self._objective(self._moved(direction / longest * (share * self._reach)))
            if probe.finite:
                return probe
        return None

    def measure_noise(self) -> float:
        """The scatter of f about a parabola, over the shortest distance on which it changes."""
        if self._measured:
            return self.noise
        self._measured = True
        f, precision = self._point.f, self._objective.precision
        offsets = np.array([0, 1, 1.9, 3.2, 4.1, 5.3, 6.0])
        spacing = max(1e-11, precision)
        while spacing < 0.02:
            along = spacing * self._everywhere
            values = [self._objective.value(self._moved(t * along)) - f for t in offsets[1:]]
            if not all(map(isfinite, values)):
                break
            if len({0.0, *values}) >= 4:
                changes = np.array([0.0, *values])
                fitted = np.polyval(np.polyfit(offsets, changes, 2), offsets)
                self.noise = max(4 * float(np.abs(changes - fitted).max()), precision * abs(f))
                self._reach = min(max(self._reach, 300 * spacing), 0.01)
                break
            spacing *= 100
        return self.noise

    def descent(self) -> Vector | None:
        """A step that promises more than the noise, or None at a stationary point."""
        step = self._newton_step()
        if self.gain > self.noise and np.any(np.abs(step) > 1e-12 * self.sizes):
            return step
        return self._overlooked_step()

    def _newton_step(self) -> Vector:
        """A few conjugate-gradient steps, with curvature from differences of the gradient."""
        point = self._point
        step, residual, self.gain = np.zeros_like(point.x), self._g, 0.0
        conjugates: list[tuple[Vector, Vector, float]] = []
        first_length = 0.0
        for _ in range(min(_NEWTON_PROBES, np.count_nonzero(self._free))):
            scaled = residual * self.sizes
            length = float(np.abs(scaled).max())
            first_length = first_length or length
            if length <= 1e-7 * first_length:
                break
            probe = self._probe(-scaled / length * self.sizes)
            if probe is None:
                self.gain = inf
                return -scaled / length * self.sizes
            p, y = probe.x - point.x, (probe.g - point.g) * self._free
            for earlier_p, earlier_y, curvature in conjugates:
                overlap = dot(p, earlier_y) / curvature
                p, y = p - overlap * earlier_p, y - overlap * earlier_y
            slope, curvature = dot(self._g, p), dot(p, y)
            least = abs(slope) * self._reach  # Keeps the step within each variable's own size.
            if not least:
                break
            multiple = -slope / max(abs(curvature), least)
            step, residual = step + multiple * p, residual + multiple * y
            self.gain -= multiple * slope / 2
            if curvature <= least:
                break
            conjugates.append((p, y, curvature))
        return step

    def _overlooked_step(self) -> Vector | None:
        """Follow the variables whose slope a probe hardly changes: their units may be far larger."""
        point, g = self._point, self._g
        probe = self._probe(self._everywhere)
        if probe is None:
            return None
        steady = np.abs(probe.g - point.g) < np.abs(g) / 2
        reach, lowest, step = self._reach, point.f - self.noise, None
        for _ in range(30):
            reach *= 30
            x = self._moved(-np.sign(g) * steady * reach * self.sizes)
            if np.array_equal(x, point.x) or np.array_equal(x, probe.x):
                break
            probe = self._objective(x, point.f + self.noise)
            if not probe.finite or probe.f > point.f + self.noise:
                break
            if probe.f < lowest:
                lowest, step, self.gain = probe.f, x - point.x, point.f - probe.f
            steady &= np.abs(probe.g - point.g) < np.abs(g) / 2
        return step

    def wrong_gradient(self, direction: Vector | None = None) -> Stop | None:
        """Compare the change in f with the gradient's account of it, along a direction."""
        if self._objective.approximate:
            return None
        direction = self._everywhere if direction is None else direction
        point, probe = self._point, self._probe(direction)
        if probe is None:
            return None
        p = probe.x - point.x
        slope, bend = dot(point.g, p), dot(probe.g - point.g, p)
        change, expected = probe.f - point.f, slope + bend / 2
        if abs(change - expected) <= 3 * abs(bend) + 1e-3 * abs(slope) + 3 * self.noise:
            return None
        if not self._measured:
            self.measure_noise()
            return self.wrong_gradient(direction)
        # A wrong slope errs in proportion to the distance. A jump or a flat minimum does not.
        nearer = self._objective.value(self._moved(p / 4)) - point.f - (slope / 4 + bend / 32)
        if not 0.15 < nearer / (change - expected) < 0.4:
            return None
        length = sqrt(dot(p, p))
        return Stop(
            Reason.WRONG_GRADIENT,
            f"The gradient disagrees with the function: along one direction it gives a slope of "
            f"{expected / length:.3g}, but the values give {change / length:.3g}.",
        )

    def stationary(self) -> Stop:
        return self.wrong_gradient() or Stop(
            Reason.STATIONARY,
            f"Converged to the precision of the function: loss {self._point.f:.6g}, gradient norm "
            f"{sqrt(dot(self._g, self._g)):.3g}, predicted further decrease {self.gain:.3g}.",
        )
