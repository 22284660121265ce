"""The first matrix: a diagonal of the variables' squared lengths."""

from math import inf, log, sqrt

import numpy as np

from qnopt.linalg.arrays import EPS, Vector
from qnopt.linalg.vectors import dot, norm
from qnopt.linesearch.line import Line
from qnopt.objective.box import Box
from qnopt.objective.counted import Objective
from qnopt.objective.lengths import LOG_VARIANCE, measure_lengths
from qnopt.objective.neighbourhood import Neighbourhood
from qnopt.objective.point import Point
from qnopt.objective.scales import MOST_DENSE, Scales

_SAMPLE = 1000  # Variables enough to see a trend.
LEAST_POWER = 0.25  # A network's weights give about 0, and a physical model's parameters about 1.
SMALL_SPREAD = 2  # Of Σ(log|x|)². It keeps two or three similar sizes from making a trend.
# The variance of log|gᵢ| that suggests different units. Normal deviates in one unit give 1.2.
_SUSPICIOUS_VARIANCE = 4
_ZERO_SLOPE = 10 * EPS  # Beside the others. It is what rounding leaves of a zero due to symmetry.
# Where sizes do behave as units, little curvature may mean a plateau, on which a long step gets
# lost. So a measured length exceeds the guess only by what is beyond this factor.
_DOUBT = 7
_RANGE = 1e100  # Squares and products of numbers inside it do not overflow.
_LONGEST = 1e140
_FARTHEST_BOUND = 100  # In units. A bound beyond that only stands in for none.
# A bound often lies on a plateau, so a first step in a box must gain this share of what its slope
# promises. With 0.01, Gaussian processes take 14% more evaluations. With 0.25, CUTEst takes 3%.
FIRST_DECREASE_IN_BOX = 0.1


def identity_in_range(g: Vector) -> Vector | None:
    """A multiple of I for which gᵀHg is in range, unless I itself will do."""
    size = norm(g)
    return np.full(len(g), 1 / size) if _LONGEST**-2 < size < 1 / _RANGE or size > _RANGE else None


def squared(lengths: Vector) -> Vector:
    return np.clip(lengths, 1 / _LONGEST, _LONGEST) ** 2


def fitted_diagonal(
    objective: Objective, point: Point, g: Vector, box: Box | None, scales: Scales, may_probe: bool
) -> tuple[Vector | None, float]:
    """The diagonal, and the decrease to expect of the first step, or infinity if none is known.

    Differencing has measured the lengths already. With a gradient they cost two evaluations, which
    on CUTEst is more than they save, so they are probed only where the units seem to differ.
    """
    x = point.x
    guess, lengths, variance = _guessed_units(x, g), scales.lengths, 0.0
    if lengths is None and may_probe and (guess is not None or _slopes_differ(g)):
        around = Neighbourhood(objective, point, g, box, scales)
        movable = np.ones(len(x), bool) if box is None else box.lower < box.upper
        lengths = measure_lengths(around, movable, np.ones(len(x)) if guess is None else guess)
        variance = LOG_VARIANCE
    if lengths is None:
        in_range = identity_in_range(g)
        return guess * guess if in_range is None and guess is not None else in_range, inf

    lengths, typical = _beside_guess(lengths, variance, guess)
    # The first step is Newton's, or moves the typical variable by its unit if that is shorter.
    newton = norm(g * lengths)
    return squared(lengths), newton * min(newton, 1 / typical) / 2


def first_step(line: Line, box: Box | None) -> float:
    """About one unit. Where a bound lies ahead of every variable, it goes on to the nearest."""
    length = sqrt(-line.start.slope)  # Of the direction, in the first matrix's units.
    if not 1e-30 < length < 1e30:  # That matrix may hold the size of f, and no units.
        length = line.length
    unit = 1.01 / length
    if box is None:
        return unit
    steps = box.steps_to_bounds(line.start.point.x, line.direction)
    return max(unit, min(steps.min(), _FARTHEST_BOUND * unit)) if steps.max() < inf else unit


def first_size(sy: float, yHy: float) -> float:
    """The factor for the first matrix, from the first pair.

    That pair sees mostly the stiffest directions, so the usual sᵀy/yᵀHy is too small for the rest.
    """
    return 2 * sy / yHy


def _beside_guess(lengths: Vector, variance: float, guess: Vector | None) -> tuple[Vector, float]:
    """Lengths whose logarithms have an error of this variance, and their median ratio to the units.

    They are shrunk towards the guessed units, or towards equal ones if those fit better (as James
    and Stein shrink a mean), so that an error of measurement does not become a scale.
    """
    logs = np.log(lengths)
    is_confirmed = guess is not None and (logs - np.log(guess)).var() <= logs.var()
    excess = logs - np.log(guess) if guess is not None and is_confirmed else logs
    centre = np.sort(excess)[len(excess) // 2]
    excess = excess - centre
    kept = excess * (1 - variance / max(excess.var(), variance)) if variance else excess
    if is_confirmed:
        kept = kept - np.clip(kept, 0.0, log(_DOUBT))
    return lengths * np.exp(kept - excess), float(np.exp(centre))


def _slopes_differ(g: Vector) -> bool:
    """A network's many weights differ in slope too, but are too strongly coupled for probes."""
    if not 1 < len(g) <= MOST_DENSE:
        return False
    least = _ZERO_SLOPE * norm(g)
    logs = [log(abs(slope)) for slope in g.tolist() if abs(slope) > least]
    mean = sum(logs) / max(len(logs), 1)
    return sum((value - mean) ** 2 for value in logs) > _SUSPICIOUS_VARIANCE * len(logs)


def _guessed_units(x: Vector, g: Vector) -> Vector | None:
    """Units for the variables, where their sizes and their slopes agree that they differ.

    A change of unit multiplies a variable and divides its slope. So fit |g| ∝ |x|⁻ᵖ, and take |x|ᵖ.
    """
    stride = 1 + len(x) // _SAMPLE
    some_x, some_g = x[::stride], g[::stride]
    is_seen = np.logical_and(some_x, some_g)
    if (count := np.count_nonzero(is_seen)) < 2:
        return None
    log_x, log_g = np.log(np.abs(some_x[is_seen])), np.log(np.abs(some_g[is_seen]))
    centre = log_x.sum() / count
    log_x -= centre
    power = min(1.0, -dot(log_x, log_g) / (dot(log_x, log_x) + SMALL_SPREAD))
    if power < LEAST_POWER:
        return None
    return np.clip(np.where(x == 0, np.exp(centre), np.abs(x)), 1 / _RANGE, _RANGE) ** power
