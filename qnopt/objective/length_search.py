"""Finding the length of a probe whose second difference lies in a band."""

from math import inf, sqrt

from qnopt.objective.scales import LEAST_RESPONSE, Band

# A response that is lost in the noise can grow by this squared and still be near its target.
_FIRST_GROWTH = 32.0
# The foot of a wall can be far narrower than the plateau before it, so bisection goes on this far.
_NARROWEST_BRACKET = 1.001
# Close to where a function overflows its digits are lost, so that edge is not looked for closely.
_NARROWEST_AT_OVERFLOW = 10
_MOST_TRIALS = 40
# A first difference this far above the band needs no curvature to be understood.
_STEEP = 1e3


class LengthSearch:
    """Try `length`, and pass the outcome to `update`, until that returns True.

    Growth pauses at `size`, so that nothing far away is evaluated unless all that is near is flat.
    At the end, `found` says whether the last trial is of use.
    """

    def __init__(
        self, band: Band, length: float, shortest: float, size: float, longest: float
    ) -> None:
        self._band, self._shortest, self.size, self._longest = band, shortest, size, longest
        self.length = max(min(length, size), shortest)
        self.found = False
        self._too_short, self._too_long, self._narrowest = 0.0, inf, _NARROWEST_BRACKET
        self._growth, self._trials = _FIRST_GROWTH, 0

    def limit(self, factor: float) -> None:
        """Try nothing beyond this multiple of the present length."""
        if factor * self.length < self._longest:
            self._longest, self._growth = factor * self.length, max(self._growth, sqrt(factor))

    def update(self, first_difference: float, second_difference: float) -> bool:
        band, length, response = self._band, self.length, abs(second_difference)
        if response <= band.most:
            self.found = response >= band.least or abs(first_difference) > _STEEP * band.most
            self._too_short = length
        else:  # Or it is NaN, outside the function's domain.
            self.found = length <= self._shortest and response < inf
            self._too_long = length
            self._narrowest = _NARROWEST_BRACKET if response < inf else _NARROWEST_AT_OVERFLOW
        self._trials += 1
        if (
            self.found
            or self._trials == _MOST_TRIALS
            or self._too_short >= self._longest
            or self._too_long <= max(self._shortest, self._narrowest * self._too_short)
        ):
            return True
        self.length = max(self._next_length(response), self._shortest)
        return False

    def _next_length(self, response: float) -> float:
        band, length, short, long = self._band, self.length, self._too_short, self._too_long
        is_visible = band.least / LEAST_RESPONSE < response < inf
        quadratic = length * sqrt(band.target / response) if is_visible else 0.0
        if short and long < inf:
            middle = sqrt(short) * sqrt(long)
            is_safe = sqrt(short) * sqrt(middle) < quadratic < sqrt(middle) * sqrt(long)
            return quadratic if is_safe else middle
        growth, self._growth = self._growth, min(self._growth**2, 1e30)
        if not short:
            return quadratic or length / growth
        grown = quadratic or length * growth
        if length < self.size <= grown:
            self._growth = _FIRST_GROWTH
            grown = self.size
        return min(grown, self._longest)
