"""A quadratic model of the function, measured along conjugate directions.

Each direction is made conjugate to the earlier ones before it is probed, and each probe has the
length at which the function responds. So a curvature is measured to the same relative accuracy
however small it is beside the others.
"""

from collections.abc import Callable
from math import isfinite, sqrt

import numpy as np
from scipy.linalg.lapack import dgels

from qnopt.linalg.arrays import Matrix, Vector
from qnopt.linalg.vectors import all_of, any_of
from qnopt.objective.neighbourhood import Neighbourhood, Probe
from qnopt.stationarity.variables import Variables

Pairs = tuple[tuple[Vector, Vector], ...]  # Steps, each with its change of gradient.
Prober = Callable[[Vector], Probe | None]

# A conjugate direction is a combination of probes, and its curvature a difference of theirs. If
# those sum to this many times more, what is left may be error, so it is probed again directly.
_MOST_CANCELLATION = 8
MOST_DIRECTIONS = 60  # From values alone, these cost as much as 30 gradients.
_FEWEST_DIRECTIONS, _MOST_ENTRIES = 3, 10**6  # Long vectors get more only as far as they fit.
# A repetition shrinks what leaks in from stiff directions by the probes' accuracy, about 1e-3.
_MOST_REPEATS = 14  # Enough for the longest probe, of 1e40 sizes.


class Model:
    """f(x + Σ tₖpₖ) ≈ f + Σ (slopeₖ tₖ + tₖ²/2), for the directions pₖ.

    With `uses_gradients`, the products Apₖ with the Hessian are differences of the gradient.
    Otherwise each entry pⱼᵀApₖ costs one value.
    """

    def __init__(self, around: Neighbourhood, variables: Variables) -> None:
        self._around, self.free, self._lengths = around, variables.free, variables.lengths
        n, count = len(self.free), int(np.count_nonzero(self.free))
        most = min(MOST_DIRECTIONS, _FEWEST_DIRECTIONS + _MOST_ENTRIES // n)
        self.capacity = capacity = min(count, most)
        self.uses_gradients = not around.objective.approximate or count > MOST_DIRECTIONS
        self.count = 0
        self._directions, self._products = np.empty((capacity, n)), np.empty((capacity, n))
        self._slopes = np.zeros(capacity)
        self._curvatures = np.zeros(capacity)  # Of the probes.
        self._from_probes = np.zeros((capacity, capacity))  # Each direction as their combination.
        self.probes: list[Probe] = []
        self.unmodelled: list[Probe] = []  # Concave, or straight.
        self.is_null = False  # The function ignores the latest direction, however far it goes.
        self.flat = 0  # Directions along which nothing could be measured.

    @property
    def directions(self) -> Matrix:
        return self._directions[: self.count]

    @property
    def products(self) -> Matrix:
        return self._products[: self.count]

    @property
    def gain(self) -> float:
        """The decrease to the model's minimum."""
        slopes = self._slopes[: self.count]
        return slopes.dot(slopes) / 2

    @property
    def newton_step(self) -> Vector:
        return -self._slopes[: self.count].dot(self.directions)

    def pairs(self) -> Pairs:
        """The directions, each with its product with the Hessian."""
        directions, products = self.directions, self.products
        if self.count and not self.uses_gradients:  # They satisfy pⱼᵀApₖ = δⱼₖ.
            _, shortest, _ = dgels(directions / self._lengths, np.eye(len(self.free), self.count))
            products = shortest.T / self._lengths
        return tuple([(directions[k], products[k]) for k in range(self.count)])

    def lengths(self) -> Vector:
        """Those that equilibrate the model, for the variables that it has seen."""
        if not self.count:
            return self._lengths
        moved, changed = np.abs(self.pairs()).sum(axis=0)
        is_seen = (moved > 0) & (changed > 0)
        return np.sqrt(np.divide(moved, changed, out=self._lengths**2, where=is_seen))

    def extend(self, direction: Vector, prober: Prober) -> bool:
        """Add what is new in a direction. Return whether the function is convex along it."""
        probe, overlaps = self.conjugate_probe(direction, prober)
        if probe is None:
            self.flat += 1
            return False
        if probe.curvature < self._around.band.least:
            self.unmodelled.append(probe)
            return False
        k, scale = self.count, 1 / sqrt(probe.curvature - overlaps.dot(overlaps))
        self._directions[k] = (probe.step - overlaps.dot(self.directions)) * scale
        self._slopes[k] = (probe.slope - overlaps.dot(self._slopes[:k])) * scale
        if self.uses_gradients:
            product = self._product(probe)
            self._products[k] = (product - overlaps.dot(self.products)) * scale
            if not all_of(product):  # Leave out the variables that f ignores.
                self._directions[k][(product == 0) & (self._around.point.g == 0)] = 0
        self._from_probes[k] = -scale * overlaps.dot(self._from_probes[:k])
        self._from_probes[k, k] = scale
        self._curvatures[k] = probe.curvature
        self.probes.append(probe)
        self.count += 1
        return True

    def conjugate_probe(self, direction: Vector, prober: Prober) -> tuple[Probe | None, Vector]:
        """A probe that is nearly conjugate to the directions, and its products pₖᵀAp with them."""
        overlaps = np.zeros(self.count)
        if self.uses_gradients and self.count:
            direction = direction - self.products.dot(direction).dot(self.directions)
        for _ in range(_MOST_REPEATS):
            probe = prober(direction) if any_of(direction) else None
            self.is_null = probe is None
            if probe is None or probe.curvature < self._around.band.least or not self.count:
                return probe, overlaps
            overlaps = self._overlaps(probe)
            remainder = probe.curvature - overlaps.dot(overlaps)
            weights = overlaps.dot(self._from_probes[: self.count])
            parts = probe.curvature + (weights * weights).dot(self._curvatures)
            if parts <= _MOST_CANCELLATION * remainder:
                return probe, overlaps
            if not isfinite(remainder):
                break
            direction = probe.step - overlaps.dot(self.directions)
            direction /= sqrt(max(abs(remainder), self._around.noise))
        return None, overlaps

    def _product(self, probe: Probe) -> Vector:
        around = self._around
        end = probe.end if probe.end.finite else around.objective(probe.end.x)
        return (end.g - around.point.g) * self.free

    def _overlaps(self, probe: Probe) -> Vector:
        if self.uses_gradients:
            return self.directions.dot(self._product(probe))
        entries = [self._hessian_entry(probe, earlier) for earlier in self.probes]
        return self._from_probes[: self.count, : self.count].dot(entries)

    def _hessian_entry(self, a: Probe, b: Probe) -> float:
        step = a.step + b.step
        share = 1.0 if self._around.contains(step) else 0.5  # The midpoint is always in the box.
        change = self._around.change(share * step) - share * (a.slope + b.slope)
        return change / share**2 - (a.curvature + b.curvature) / 2
