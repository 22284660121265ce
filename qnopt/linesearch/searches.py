"""Line searches. Each returns the accepted trial, or None where it found no lower point."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import copysign, inf, isfinite, isnan, nan, sqrt

from qnopt.linalg.arrays import Vector
from qnopt.linalg.vectors import dot
from qnopt.linesearch.line import Line, Trial

KINDS = ("strong-wolfe", "wolfe", "exact")
_NULL_MISFIT = 0.05  # From 0.025 to 0.17, evaluations on CUTEst differ by under a hundredth.


@dataclass(frozen=True)
class Search:
    kind: str = "strong-wolfe"
    c1: float = 1e-4
    c2: float = 0.9
    max_trials: int = 40
    hessp: Callable[[Vector, Vector], Vector] | None = None  # (x, p) -> Qp, for the exact search.

    def __call__(self, line: Line, step: float, may_be_null: bool = False) -> Trial | None:
        """With `may_be_null`, a Wolfe search ends at a first trial that overshoots a parabola."""
        if self.kind == "exact":
            return self._exact(line, step)
        return self._wolfe(line, step, may_be_null)

    def demanding(self, c1: float) -> "Search":
        """The same search with at least this c₁, as far as c₂ leaves room for it."""
        return replace(self, c1=max(self.c1, min(c1, self.c2 / 2)))

    def _wolfe(self, line: Line, step: float, may_be_null: bool) -> Trial | None:
        """Moré and Thuente's search (ACM TOMS 20, 1994).

        `low` is the lowest trial with sufficient decrease. Once `high` is set, an acceptable step
        lies between the two.
        """
        low, high = line.start, None
        least_slope = self.c2 * low.slope
        most_slope = -least_slope if self.kind == "strong-wolfe" else inf
        widths = inf, inf
        for attempt in range(self.max_trials):
            trial = line.trial(step, self.c1)
            sufficient = trial.change <= self.c1 * step * line.start.slope
            if sufficient and least_slope <= trial.slope <= most_slope:
                return trial
            if may_be_null and not attempt and _overshoots_parabola(line, trial):
                return trial._replace(is_null=True)
            if trial.change > low.change:
                step, high = _retreat(low, trial, attempt), trial
            elif not sufficient:  # Lower, but by too little: minimize f less the required decrease.
                tilt = self.c1 * line.start.slope
                step, high = _retreat(_tilted(low, tilt), _tilted(trial, tilt), attempt), trial
            elif trial.slope * low.slope < 0:
                step, low, high = _between(low, trial), trial, low
            else:
                step, low = _advance(low, trial, high, attempt + line.can_leap(step)), trial
            if high is not None:
                if not line.separates(low.step, high.step) or _jumps(low, high):
                    break
                width = abs(high.step - low.step)
                if width > 0.66 * widths[0] or not _inside(step, low, high):
                    step = (low.step + high.step) / 2
                widths = widths[1], width
        return _if_lower(line, low)

    def _exact(self, line: Line, step: float) -> Trial | None:
        """α = −gᵀd / dᵀQd, repeated inside a bracket until the slope vanishes."""
        low = previous = best = line.start
        high = None
        step = newton if (newton := self._newton(line, low)) > 0 else step
        for attempt in range(self.max_trials):
            trial = line.trial(step)
            if trial.change < 0 and trial.change <= best.change + line.noise:
                if abs(trial.slope) <= -1e-10 * line.start.slope:
                    return trial
                best = trial
            if trial.slope < 0 and trial.change <= low.change + line.noise:
                low = trial
            else:
                high = trial
            step = self._newton(line, trial)
            if isnan(step):
                step = _secant(previous, trial)
            if high is None:
                farthest = trial.step * 10.0 ** (attempt + 2)
                step = min(step, farthest) if step > trial.step else 4 * trial.step
            elif not line.separates(low.step, high.step):
                break
            elif trial.change > low.change + line.noise:
                step = _retreat(low, trial, attempt)
            if high is not None and not _inside(step, low, high):
                step = (low.step + high.step) / 2
            if not line.separates(step, trial.step):
                break
            previous = trial
        flattened = abs(best.slope) <= -self.c2 * line.start.slope
        return best if flattened else _if_lower(line, best)

    def _newton(self, line: Line, trial: Trial) -> float:
        if self.hessp is None or trial.projected or isnan(trial.slope):
            return nan
        curvature = dot(line.direction, self.hessp(trial.point.x, line.direction))
        return trial.step - trial.slope / curvature if curvature > 0 else nan


def _if_lower(line: Line, trial: Trial) -> Trial | None:
    """Where no step meets both conditions, as at a kink, a real decrease is worth having."""
    return trial if trial.point.f < line.start.point.f - line.noise else None


def _overshoots_parabola(line: Line, trial: Trial) -> bool:
    """Then the gradient is known all along the line, and its minimum would show nothing new."""
    return trial.slope > 0 and line.is_parabola(trial, _NULL_MISFIT)


def _jumps(low: Trial, high: Trial) -> bool:
    """Whether f rises across a narrow bracket by far more than its slopes can explain."""
    width = abs(high.step - low.step)
    explained = width * (abs(low.slope) + abs(high.slope))
    return width < 0.1 * low.step and high.change - low.change > 100 * explained


def _tilted(trial: Trial, slope: float) -> Trial:
    return trial._replace(change=trial.change - slope * trial.step, slope=trial.slope - slope)


def _inside(step: float, a: Trial, b: Trial) -> bool:
    return a.step < step < b.step or b.step < step < a.step


def _retreat(low: Trial, trial: Trial, attempt: int) -> float:
    """The next step after one that went too far."""
    span = trial.step - low.step
    if trial.change == inf:
        return low.step + span * (0.5 if low.step else 0.3 ** min(attempt + 1, 8))
    descent = low.slope * span
    excess = trial.change - low.change - descent
    if not excess > 0 > descent:
        return nan
    quadratic = -descent / (2 * excess)
    if isnan(trial.slope):
        return low.step + span * max(quadratic, 0.1 ** min(attempt + 1, 8))
    # A cubic cannot follow a wall. Fit f₀ + descent·t + excess·tᵖ to it instead.
    power = (trial.slope * span - descent) / excess
    if 3 < power < inf:
        share = min((-descent / (power * excess)) ** (1 / (power - 1)), 0.5)
    else:
        share = (_cubic(low, trial) - low.step) / span
        if not share < quadratic:
            share = (share + quadratic) / 2 if isfinite(share) else quadratic
    return low.step + span * max(share, 1e-3 ** min(attempt + 1, 3))


def _between(low: Trial, trial: Trial) -> float:
    """The next step after the slope has changed sign."""
    cubic, secant = _cubic(low, trial), _secant(low, trial)
    return cubic if abs(cubic - trial.step) > abs(secant - trial.step) else secant


def _advance(low: Trial, trial: Trial, high: Trial | None, attempt: int) -> float:
    """The next step after one that was too short."""
    span = trial.step - low.step
    reaches = [inf]  # How far beyond the trial each model puts the minimum, in spans.
    if span and abs(trial.slope) < abs(low.slope):
        models = _cubic(low, trial), _secant(low, trial)
        reaches = [reach if (reach := (m - trial.step) / span) > 0 else inf for m in models]
    elif high is not None:
        return _cubic(trial, high)
    if high is None:  # The limit grows, so that a badly scaled step is mended in a few trials.
        return trial.step + span * min(max(*reaches, 1.1), 4.0 ** min(attempt + 1, 6))
    return trial.step + span * min(*reaches, 0.66 * (high.step - trial.step) / span)


def _secant(a: Trial, b: Trial) -> float:
    """Where the slope, taken as linear, vanishes."""
    return a.step + (b.step - a.step) * a.slope / (a.slope - b.slope) if a.slope != b.slope else nan


def _cubic(a: Trial, b: Trial) -> float:
    """The minimum of the cubic through two values and slopes, or NaN if it has none."""
    span = b.step - a.step
    theta = a.slope + b.slope - 3 * (b.change - a.change) / span
    size = max(
        abs(theta), abs(a.slope), abs(b.slope)
    )  # Divided out, so that squares stay in range.
    radicand = (theta / size) ** 2 - (a.slope / size) * (b.slope / size) if 0 < size < inf else nan
    if not radicand >= 0:
        return nan
    gamma = copysign(size * sqrt(radicand), span)
    denominator = 2 * gamma + b.slope - a.slope
    return a.step + span * (gamma - a.slope + theta) / denominator if denominator else nan
