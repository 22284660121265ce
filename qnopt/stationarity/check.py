"""What happens when the iteration can go no further: is this really a stationary point?

A quasi-Newton matrix that predicts no gain may simply be wrong, so the audit does not use it. It
asks the function, and ends with either a reason to stop or a step that H has missed.
"""

from math import inf

import numpy as np

from qnopt.driver.stopping import Reason, Stop
from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import dot, norm
from qnopt.linesearch.line import Line, Trial
from qnopt.linesearch.searches import Search
from qnopt.objective.point import Point
from qnopt.stationarity.probes import Probes

_FEWEST_PROBES, _MOST_PROBES = 3, 20
_NEGLIGIBLE = 1e-12  # A change in a variable, relative to its size.


def unbounded(point: Point) -> Stop:
    return Stop(
        Reason.UNBOUNDED,
        f"The descent has no end: the loss is {point.f:.3g} and still falling, with "
        f"variables as large as {np.abs(point.x).max():.3g}.",
    )


class Audit:
    def __init__(self, probes: Probes) -> None:
        self._probes, self._point = probes, probes.point
        x, g, box = probes.point.x, probes.point.g, probes.box
        self._free = np.ones(len(x), bool) if box is None else box.free(x, g)
        if (steps := probes.steps) is not None:
            # Where even a long difference shows only noise, f ignores the variable.
            self._free &= (steps < 0.01 * probes.sizes) | (np.abs(g) * steps > 10 * probes.noise)
        self._g = g * self._free
        self._stiffnesses: list[float] = []  # The curvatures that the probes met.
        self._gain = 0.0  # The decrease that they predict.

    def verdict(self, search: Search) -> Stop | tuple[Line, Trial]:
        """A reason to stop, or a step that lowers f by more than its noise."""
        probes, point = self._probes, self._point
        probes.widen_sizes()
        direction = self._descent()
        if direction is None:
            return self._stationary()
        if probes.box is not None:
            direction = direction * probes.box.can_move(point.x, direction)
        line = Line(probes.objective, point, direction, probes.box, probes.noise)
        trial = search(line, 1.0) if line.start.slope < 0 else None
        if trial and trial.point.f < point.f - probes.noise:
            return line, trial
        probes.measure_noise()
        if self._descent() is None or (trial and not line.left_domain):
            return self._stationary()
        return self.dead_end(line, "and no search finds a lower one")

    def dead_end(self, line: Line, circumstance: str) -> Stop:
        """Why the descent along `line` leads nowhere."""
        probes = self._probes
        if line.fell_to_infinity:
            return unbounded(self._point)
        if stop := probes.wrong_gradient(line.direction) or probes.wrong_gradient(
            probes.everywhere
        ):
            return stop
        # At a singular minimum there is always more to gain, but less than rounding x would cost.
        if self._gain < _NEGLIGIBLE**2 * max(self._stiffnesses, default=0.0):
            return self._stationary()
        if line.left_domain:
            message = f"The function is not finite just downhill of here: {self._numbers()}."
            return Stop(Reason.NOT_FINITE, message)
        if probes.length(line.direction) < 1e-4 and self._gradient_vanishes():
            return self._stationary()  # What is left is the error of an approximate gradient.
        return Stop(
            Reason.STALLED,
            f"Stalled at a point that is not stationary, {circumstance}: {self._numbers()}. "
            "The function may have a kink or a jump here.",
        )

    def _descent(self) -> Vector | None:
        """A step that promises more than the noise, or None at a stationary point."""
        step = self._newton_step()
        if self._gain > self._probes.noise and self._probes.length(step) > _NEGLIGIBLE:
            return step
        return self._overlooked_step()

    def _newton_step(self) -> Vector:
        """A few conjugate-gradient steps, with curvature from differences of the gradient."""
        probes, point, sizes = self._probes, self._point, self._probes.sizes
        step, residual, self._gain = np.zeros_like(point.x), self._g, 0.0
        conjugates: list[tuple[Vector, Vector, float]] = []
        stiffnesses = self._stiffnesses = []
        first_length = 0.0
        most = min(_MOST_PROBES, int(self._free.sum()), _FEWEST_PROBES + 10**6 // len(step))
        for count in range(most):
            if count >= _FEWEST_PROBES and max(stiffnesses) < 300 * min(stiffnesses):
                break  # Only a wide spread of curvatures can hide a gain from the first probes.
            scaled = residual * sizes
            length = float(np.abs(scaled).max())
            first_length = first_length or length
            if length <= 1e-10 * first_length:
                break
            downhill = -scaled / length * sizes
            if (probe := probes.along(downhill)) is None:
                self._gain = inf
                return downhill
            p, y = probe.x - point.x, (probe.g - point.g) * self._free
            for earlier_p, earlier_y, curvature in conjugates:
                overlap = dot(p, earlier_y) / curvature
                p, y = p - overlap * earlier_p, y - overlap * earlier_y
            slope, curvature = dot(self._g, p), dot(p, y)
            least = abs(slope) * probes.reach  # Keeps the step within each variable's own size.
            if not least:
                break
            multiple = -slope / max(abs(curvature), least)
            step, residual = step + multiple * p, residual + multiple * y
            self._gain -= multiple * slope / 2
            if curvature <= least:
                break
            conjugates.append((p, y, curvature))
            stiffnesses.append(curvature / norm(p / sizes) ** 2)
        return step

    def _overlooked_step(self) -> Vector | None:
        """Follow the variables whose slope a probe hardly changes: their units may be huge."""
        probes, point, g = self._probes, self._point, self._g
        probe = probes.along(probes.everywhere)
        if probe is None:
            return None
        steady = np.abs(probe.g - point.g) < np.abs(g) / 2
        if probes.steps is not None:  # A differenced slope may be nothing but noise.
            steady &= np.abs(g) * probes.steps > probes.noise
        reach, lowest, step = probes.reach, point.f - probes.noise, None
        while steady.any() and (reach := 30 * reach) < 1e40:
            x = probes.moved(-np.sign(g) * steady * reach * probes.sizes)
            if np.array_equal(x, probe.x) or not (probe := probes.objective(x)).finite:
                break
            if probe.f < lowest:
                lowest, step, self._gain = probe.f, x - point.x, point.f - probe.f
            bending = steady & (np.abs(probe.g - point.g) >= np.abs(g) / 2)
            if probe.f > point.f + probes.noise and not bending.any():
                break
            steady &= ~bending
        return step

    def _gradient_vanishes(self) -> bool:
        """Whether it is far smaller here than a little way off. At a kink it is not."""
        probes = self._probes
        nearby = (probes.along(side * probes.everywhere, 0.01) for side in (1, -1))
        here = norm(self._g * probes.sizes)
        return any(p and here < 0.01 * norm(p.g * self._free * probes.sizes) for p in nearby)

    def _stationary(self) -> Stop:
        probes = self._probes
        if probes.swamped():
            message = f"Stalled in noise of {probes.noise:.3g}, with no trend: {self._numbers()}."
            return Stop(Reason.STALLED, message)
        return probes.wrong_gradient(probes.everywhere) or Stop(
            Reason.STATIONARY,
            f"Converged to the precision of the function: {self._numbers()}, "
            f"predicted further decrease {self._gain:.3g}.",
        )

    def _numbers(self) -> str:
        return f"loss {self._point.f:.6g}, gradient norm {norm(self._g):.3g}"
