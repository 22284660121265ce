"""What happens when the iteration can go no further: is this really a stationary point?

A quasi-Newton matrix that predicts no gain may simply be wrong, so the audit does not use it. It
probes the function in steps relative to each variable's size, which makes the verdict independent
of units, and ends with either a reason to stop or a direction that is worth another search.
"""

from math import inf, isfinite, sqrt

import numpy as np

from qnopt.bounds import Box
from qnopt.floor import assumed_noise
from qnopt.line import Line, Trial
from qnopt.objective import Objective, Point
from qnopt.searches import Search
from qnopt.stopping import Reason, Stop
from qnopt.vectors import Vector, dot

_FEWEST_PROBES, _MOST_PROBES = 3, 20
_NEGLIGIBLE = 1e-12  # A change in a variable, relative to its size.
_GOLDEN = (sqrt(5) - 1) / 2
_OFFSETS = np.array([0, 1, 1.9, 3.2, 4.1, 5.3, 6])  # Uneven, so that rounding shows no pattern.
_OFF_PARABOLA = np.eye(7) - np.vander(_OFFSETS, 3) @ np.linalg.pinv(np.vander(_OFFSETS, 3))


def unbounded(point: Point) -> Stop:
    return Stop(
        Reason.UNBOUNDED,
        f"The descent has no end: the loss is {point.f:.3g} and still falling, with "
        f"variables as large as {np.abs(point.x).max():.3g}.",
    )


class Audit:
    def __init__(self, objective: Objective, point: Point, box: Box | None, origin: Vector) -> None:
        self._objective, self._point, self._box = objective, point, box
        self._free = np.ones(len(origin), bool) if box is None else box.free(point.x, point.g)
        self._g = point.g * self._free
        sizes = np.maximum(np.abs(point.x), 1e-3 * np.abs(origin))
        self.sizes = np.where(sizes > 1e-100, sizes, 1.0)
        self._unsized = (origin == 0) & (sizes > 1e-100)
        self._probes: dict[int, Point] = {}
        self.noise = assumed_noise(point.f, objective.precision)
        self._reach = 0.2 * objective.precision ** (1 / 3)  # Of a probe, relative to the sizes.
        self._measured = False
        self._stiffnesses: list[float] = []  # The curvatures that the probes met.
        self.gain = 0.0  # The decrease that the probes predict.

        # Irregular, so that no symmetry of the problem hides anything from it; downhill throughout.
        irregular = 0.5 + np.arange(1, len(origin) + 1) * _GOLDEN % 1 / 2
        self._everywhere = np.copysign(irregular * self.sizes, -point.g)
        if box is not None:
            self._everywhere[~box.can_move(point.x, self._everywhere)] *= -1

    def verdict(self, search: Search) -> Stop | tuple[Line, Trial]:
        """A reason to stop, or a step that lowers f by more than its noise."""
        point = self._point
        self._widen_sizes()
        direction = self._descent()
        if direction is None:
            return self._stationary()
        if self._box is not None:
            direction = direction * self._box.can_move(point.x, direction)
        line = Line(self._objective, point, direction, self._box, self.noise)
        trial = search(line, 1.0) if line.start.slope < 0 else None
        if trial and trial.point.f < point.f - self.noise:
            return line, trial
        self.measure_noise()
        if self._descent() is None or (trial and not line.left_domain):
            return self._stationary()
        return self.failure(line, "and no search finds a lower one")

    def _widen_sizes(self) -> None:
        """A variable that began at zero may be small by chance. Its response to a probe tells."""
        probe = self._probe(self._everywhere) if self._unsized.any() else None
        if probe is None:
            return
        p, y = probe.x - self._point.x, np.abs(probe.g - self._point.g)
        responsive = self._unsized & (y > 0)
        natural = dot(np.abs(p), y) / (len(p) * self._reach * y[responsive])
        sizes = self.sizes[responsive]
        self.sizes[responsive] = np.clip(natural, sizes, 1e6 * sizes)

    def _moved(self, displacement: Vector) -> Vector:
        x = self._point.x + displacement
        return x if self._box is None else self._box.clip(x)

    def _probe(self, direction: Vector) -> Point | None:
        """A finite point a short way along the direction, or failing that against it."""
        longest = float(np.max(np.abs(direction) / self.sizes))
        if not 1e-300 < longest < inf:
            return None
        for share in (1, 1e-3, -1):
            x = self._moved(direction / longest * (share * self._reach))
            if (key := hash(x.tobytes())) not in self._probes:
                self._probes[key] = self._objective(x)
            if (probe := self._probes[key]).finite:
                return probe
        return None

    def measure_noise(self) -> None:
        """The scatter of f, over the shortest distance on which it changes."""
        if self._measured:
            return
        self._measured = True
        precision = self._objective.precision
        spacing = max(1e-11, precision)
        while (scatter := self._scatter(0, spacing)) is None:
            spacing *= 100
            if spacing > 0.2:
                return
        if scatter > 1e3 * self.noise:  # Noise is still there a way off; a jump or a pole is not.
            farther = self._scatter(min(1e3 * spacing, 0.01), spacing)
            scatter = scatter if farther is None else min(scatter, 10 * farther)
        if scatter < inf:
            self.noise = max(4 * scatter, precision * abs(self._point.f))
            self._reach = min(max(self._reach, 300 * spacing), 0.01)

    def _scatter(self, distance: float, spacing: float) -> float | None:
        """How far seven values lie from a parabola, or None if too few of them differ."""
        values = [
            self._objective.value(self._moved(t * self._everywhere)) if t else self._point.f
            for t in distance + spacing * _OFFSETS
        ]
        if not all(map(isfinite, values)):
            return inf
        if len(set(values)) < 4:
            return None
        return float(np.abs(_OFF_PARABOLA @ np.subtract(values, values[0])).max())

    def _descent(self) -> Vector | None:
        """A step that promises more than the noise, or None at a stationary point."""
        step = self._newton_step()
        if self.gain > self.noise and np.any(np.abs(step) > _NEGLIGIBLE * self.sizes):
            return step
        return self._overlooked_step()

    def _newton_step(self) -> Vector:
        """A few conjugate-gradient steps, with curvature from differences of the gradient."""
        point = self._point
        step, residual, self.gain = np.zeros_like(point.x), self._g, 0.0
        conjugates: list[tuple[Vector, Vector, float]] = []
        first_length = 0.0
        stiffnesses = self._stiffnesses = []
        most = min(_MOST_PROBES, int(self._free.sum()), _FEWEST_PROBES + 10**6 // len(step))
        for count in range(most):
            if count >= _FEWEST_PROBES and max(stiffnesses) < 300 * min(stiffnesses):
                break  # Only a wide spread of curvatures can hide a gain from the first probes.
            scaled = residual * self.sizes
            length = float(np.abs(scaled).max())
            first_length = first_length or length
            if length <= 1e-10 * first_length:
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
            stiffnesses.append(curvature / dot(p / self.sizes, p / self.sizes))
        return step

    def _overlooked_step(self) -> Vector | None:
        """Follow the variables whose slope a probe hardly changes: their units may be huge."""
        point, g = self._point, self._g
        probe = self._probe(self._everywhere)
        if probe is None:
            return None
        steady = np.abs(probe.g - point.g) < np.abs(g) / 2
        if self._objective.steps is not None:  # A differenced slope may be nothing but noise.
            steady &= np.abs(g) * self._objective.steps > self.noise
        reach, lowest, step = self._reach, point.f - self.noise, None
        for _ in range(30):
            reach *= 30
            x = self._moved(-np.sign(g) * steady * reach * self.sizes)
            if np.array_equal(x, point.x) or np.array_equal(x, probe.x):
                break
            probe = self._objective(x)
            if not probe.finite:
                break
            if probe.f < lowest:
                lowest, step, self.gain = probe.f, x - point.x, point.f - probe.f
            bending = steady & (np.abs(probe.g - point.g) >= np.abs(g) / 2)
            if probe.f > point.f + self.noise and not bending.any():
                break
            steady &= ~bending
        return step

    def _wrong_gradient(self, direction: Vector | None = None) -> Stop | None:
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
            return self._wrong_gradient(direction)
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

    def _stationary(self) -> Stop:
        return self._wrong_gradient() or Stop(
            Reason.STATIONARY,
            f"Converged to the precision of the function: {self._numbers()}, "
            f"predicted further decrease {self.gain:.3g}.",
        )

    def failure(self, line: Line, circumstance: str) -> Stop:
        """Why the descent along `line` leads nowhere."""
        if line.fell_to_infinity:
            return unbounded(self._point)
        if stop := self._wrong_gradient(line.direction) or self._wrong_gradient():
            return stop
        if self.gain < _NEGLIGIBLE**2 * max(self._stiffnesses, default=0.0):
            return (
                self._stationary()
            )  # A singular minimum, with no more to gain than by rounding x.
        if line.left_domain:
            message = f"The function is not finite just downhill of here: {self._numbers()}."
            return Stop(Reason.NOT_FINITE, message)
        return Stop(
            Reason.STALLED,
            f"Stalled at a point that is not stationary, {circumstance}: {self._numbers()}. "
            "The function may have a kink or a jump here.",
        )

    def _numbers(self) -> str:
        return f"loss {self._point.f:.6g}, gradient norm {sqrt(dot(self._g, self._g)):.3g}"
