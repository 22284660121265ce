"""Looking at the function around one point, in steps relative to each variable's size."""

from math import inf, isfinite, sqrt

import numpy as np

from qnopt.driver.stopping import Reason, Stop
from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import dot, norm
from qnopt.objective.box import Box
from qnopt.objective.counted import Objective
from qnopt.objective.point import Point
from qnopt.objective.scales import Scales
from qnopt.stationarity.monitor import assumed_noise

_GOLDEN = (sqrt(5) - 1) / 2
_OFFSETS = np.array([0, 1, 1.9, 3.2, 4.1, 5.3, 6])  # Uneven, so that rounding shows no pattern.
_OFF_PARABOLA = np.eye(7) - np.vander(_OFFSETS, 3) @ np.linalg.pinv(np.vander(_OFFSETS, 3))


class Probes:
    def __init__(self, objective: Objective, point: Point, box: Box | None, scales: Scales) -> None:
        origin, self.steps = scales.origin, scales.steps
        self.objective, self.point, self.box = objective, point, box
        self.noise = assumed_noise(point.f, objective.precision)
        self.reach = 0.2 * objective.precision ** (1 / 3)  # Of a probe, relative to the sizes.
        self._measured = False
        self._seen: dict[int, Point] = {}

        sizes = np.maximum(np.abs(point.x), 1e-3 * np.abs(origin))
        self._unsized = (origin == 0) & (sizes > 1e-100)
        self.sizes = np.where(sizes > 1e-100, sizes, 1.0)
        if self.steps is not None:  # They were fitted to the function, so they know better.
            self.sizes = np.clip(self.sizes, 10 * self.steps, 1e4 / self.reach * self.steps)

        # Irregular, so that no symmetry of the problem hides anything from it; downhill throughout.
        irregular = 0.5 + np.arange(1, len(origin) + 1) * _GOLDEN % 1 / 2
        self.everywhere = np.copysign(irregular * self.sizes, -point.g)
        if box is not None:
            self.everywhere[~box.can_move(point.x, self.everywhere)] *= -1

    def moved(self, displacement: Vector) -> Vector:
        x = self.point.x + displacement
        return x if self.box is None else self.box.clip(x)

    def length(self, direction: Vector) -> float:
        """The largest change in a variable, relative to its size."""
        return float((np.abs(direction) / self.sizes).max())

    def along(self, direction: Vector, reach: float | None = None) -> Point | None:
        """A finite point a short way along the direction, or failing that against it."""
        length = self.length(direction)
        if not 1e-300 < length < inf:
            return None
        for share in (1, 1e-3, -1):
            x = self.moved(direction / length * (share * (reach or self.reach)))
            if (key := hash(x.tobytes())) not in self._seen:
                self._seen[key] = self.objective(x)
            if (probe := self._seen[key]).finite:
                return probe
        return None

    def widen_sizes(self) -> None:
        """A variable that began at zero may be small by chance. Its response to a probe tells."""
        probe = self.along(self.everywhere) if self._unsized.any() else None
        if probe is None:
            return
        p, y = probe.x - self.point.x, np.abs(probe.g - self.point.g)
        responsive = self._unsized & (y > 0)
        natural = dot(np.abs(p), y) / (len(p) * self.reach * y[responsive])
        sizes = self.sizes[responsive]
        self.sizes[responsive] = np.clip(natural, sizes, 1e6 * sizes)

    def measure_noise(self) -> None:
        """The scatter of f, over the shortest distance on which it changes."""
        if self._measured:
            return
        self._measured = True
        precision = self.objective.precision
        spacing = max(1e-13, precision)
        while (scatter := self._scatter(0, spacing)) is None:
            spacing *= 100
            if spacing > 0.2:
                return
        if scatter > 1e3 * self.noise:  # Noise is still there a way off; a jump or a pole is not.
            farther = self._scatter(min(1e3 * spacing, 0.01), spacing)
            scatter = scatter if farther is None else min(scatter, 10 * farther)
        if scatter < inf:
            self.noise = max(
                4 * scatter, precision * abs(self.point.f), assumed_noise(0, precision)
            )
            self.reach = min(max(self.reach, 300 * spacing), 0.01)

    def _scatter(self, distance: float, spacing: float) -> float | None:
        """How far seven values lie from a parabola, or None if too few of them differ."""
        values = [
            self.objective.value(self.moved(t * self.everywhere)) if t else self.point.f
            for t in distance + spacing * _OFFSETS
        ]
        if not all(map(isfinite, values)):
            return inf
        levels = sorted(set(values))
        if len(levels) < 4:
            return None
        scatter = float(np.abs(_OFF_PARABOLA @ np.subtract(values, values[0])).max())
        # Values that repeat are rounded or flat, and then no noise exceeds their finest step.
        return scatter if len(levels) == len(values) else min(scatter, np.diff(levels).min())

    def swamped(self) -> bool:
        """Whether the noise is as large as f, and as its change over a long way."""
        f = self.point.f
        if not self._measured or self.noise < max(0.1 * abs(f), 1e-200):
            return False
        probes = (self.along(self.everywhere, reach) for reach in (self.reach, 0.01, 0.5))
        return all(probe and abs(probe.f - f) < 3 * self.noise for probe in probes)

    def wrong_gradient(self, direction: Vector) -> Stop | None:
        """Compare the change in f with the gradient's account of it.

        An error that moves the answer by less than about 3e-5 of its size is let pass, because
        callers often difference for themselves.
        """
        point = self.point
        probe = None if self.objective.approximate else self.along(direction)
        if probe is None:
            return None
        p = probe.x - point.x
        slope, bend = dot(point.g, p), dot(probe.g - point.g, p)
        change, expected = probe.f - point.f, slope + bend / 2
        allowed = max(3, 3e-5 / self.reach) * abs(bend) + 1e-3 * abs(slope) + 3 * self.noise
        if abs(change - expected) <= allowed:
            return None
        if not self._measured:
            self.measure_noise()
            return self.wrong_gradient(direction)
        # A wrong slope errs in proportion to the distance. A jump or a flat minimum does not.
        nearer = self.objective.value(self.moved(p / 4)) - point.f - (slope / 4 + bend / 32)
        if not 0.15 < nearer / (change - expected) < 0.4:
            return None
        return Stop(
            Reason.WRONG_GRADIENT,
            f"The gradient disagrees with the function: along one direction it gives a slope of "
            f"{expected / norm(p):.3g}, but the values give {change / norm(p):.3g}.",
        )
