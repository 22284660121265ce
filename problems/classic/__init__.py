"""Classic test functions with known minima: `classic.get("wood")`, `classic.get("tridia:5000")`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from problems.classic import scalable, small
from qnopt.linalg.arrays import Vector


@dataclass(frozen=True)
class Classic:
    name: str
    x0: Vector
    minimum: float
    local_minimum: float | None  # A higher, published minimum that descent from x0 often finds.
    formula: Callable[[Vector], scalable.Evaluation]

    def value_and_grad(self, x: Vector) -> tuple[float, Vector]:
        with np.errstate(all="ignore"):  # Overflow at a trial point is for the search to handle.
            value, gradient = self.formula(np.asarray(x, dtype=float))
        return float(value), gradient


class _Fixed(NamedTuple):
    formula: Callable[[Vector], scalable.Evaluation]
    start: Sequence[float] | Vector
    minimum: float = 0.0
    local_minimum: float | None = None


class _Scalable(NamedTuple):
    formula: Callable[[Vector], scalable.Evaluation]
    start: Callable[[int], Vector]
    size: int
    multiple: int = 1


def _squares(residuals: Callable[[Vector], small.Residuals]) -> Callable[..., scalable.Evaluation]:
    def formula(x: Vector) -> scalable.Evaluation:
        r, transposed_jacobian = residuals(x)
        return r @ r, 2 * (transposed_jacobian @ r)

    return formula


def _repeated(*pattern: float) -> Callable[[int], Vector]:
    return lambda n: np.resize(np.array(pattern, dtype=float), n)


def _parabola(n: int) -> Vector:
    t = np.arange(1, n + 1) / (n + 1)
    return t * (t - 1)


# The paper gives six digits of each minimum; the rest come from solving to rounding error.
_FIXED = {
    "rosenbrock": _Fixed(scalable.extended_rosenbrock, [-1.2, 1]),
    "freudenstein-roth": _Fixed(_squares(small.freudenstein_roth), [0.5, -2], 0, 48.98425367924),
    "powell-badly-scaled": _Fixed(_squares(small.powell_badly_scaled), [0, 1]),
    "brown-badly-scaled": _Fixed(_squares(small.brown_badly_scaled), [1, 1]),
    "beale": _Fixed(_squares(small.beale), [1, 1]),
    "jennrich-sampson": _Fixed(_squares(small.jennrich_sampson), [0.3, 0.4], 124.36218235561),
    "helical-valley": _Fixed(_squares(small.helical_valley), [-1, 0, 0]),
    "bard": _Fixed(_squares(small.bard), [1, 1, 1], 8.214877306579e-3),
    "gaussian": _Fixed(_squares(small.gaussian), [0.4, 1, 0], 1.1279327696187e-8),
    "meyer": _Fixed(_squares(small.meyer), [0.02, 4000, 250], 87.945855170603),
    "gulf": _Fixed(_squares(small.gulf), [5, 2.5, 0.15]),
    "box-3d": _Fixed(_squares(small.box_3d), [0, 10, 20]),
    "powell-singular": _Fixed(scalable.extended_powell, [3, -1, 0, 1]),
    "wood": _Fixed(_squares(small.wood), [-3, -1, -3, -1]),
    "kowalik-osborne": _Fixed(
        _squares(small.kowalik_osborne), [0.25, 0.39, 0.415, 0.39], 3.0750560384924e-4
    ),
    "brown-dennis": _Fixed(_squares(small.brown_dennis), [25, 5, -5, -1], 85822.201626356),
    "osborne-1": _Fixed(_squares(small.osborne_1), [0.5, 1.5, -1, 0.01, 0.02], 5.4648946974826e-5),
    "biggs-exp6": _Fixed(_squares(small.biggs_exp6), [1, 2, 1, 1, 1, 1], 0, 5.6556499254999e-3),
    "chebyquad": _Fixed(_squares(small.chebyquad), np.arange(1, 9) / 9, 3.5168737256779e-3),
    "watson": _Fixed(_squares(small.watson), np.zeros(9), 1.3997601380975e-6),
    "penalty-1": _Fixed(_squares(small.penalty_1), np.arange(1.0, 11), 7.0876514670904e-5),
    "trigonometric": _Fixed(scalable.trigonometric, [0.1] * 10, 0, 2.7950561218794e-5),
}

# Every one has the minimum 0.
_SCALABLE = {
    "brown-almost-linear": _Scalable(scalable.brown_almost_linear, _repeated(0.5), 30),
    "chained-rosenbrock": _Scalable(scalable.chained_rosenbrock, _repeated(-1.2, 1), 50),
    "boundary-value": _Scalable(scalable.boundary_value, _parabola, 50),
    "variably-dimensioned": _Scalable(
        scalable.variably_dimensioned, lambda n: 1 - np.arange(1, n + 1) / n, 50
    ),
    "graded-quadratic": _Scalable(scalable.graded_quadratic, _repeated(1), 100),
    "broyden-tridiagonal": _Scalable(scalable.broyden_tridiagonal, _repeated(-1), 100),
    "broyden-banded": _Scalable(scalable.broyden_banded, _repeated(-1), 100),
    "extended-powell": _Scalable(scalable.extended_powell, _repeated(3, -1, 0, 1), 100, 4),
    "tridia": _Scalable(scalable.tridia, _repeated(1), 200),
    "raydan": _Scalable(scalable.raydan, _repeated(1), 200),
    "extended-rosenbrock": _Scalable(scalable.extended_rosenbrock, _repeated(-1.2, 1), 1000, 2),
    "liarwhd": _Scalable(scalable.liarwhd, _repeated(4), 1000),
    "integral-equation": _Scalable(scalable.integral_equation, _parabola, 2000),
}

SMALL, SCALABLE = tuple(_FIXED), tuple(_SCALABLE)
NAMES = SMALL + SCALABLE


def get(name: str, n: int | None = None) -> Classic:
    """The function called `name`. A scalable one takes its size from `n` or from "name:n"."""
    key, colon, size = name.strip().lower().replace("_", "-").partition(":")
    if key not in NAMES:
        (nearest,) = get_close_matches(key, NAMES, n=1, cutoff=0)
        raise ValueError(f"No classic function is called {name!r}. The nearest is {nearest!r}.")
    if colon:
        if not size.isdecimal():
            raise ValueError(f"The size in {name!r} must be a whole number.")
        n = int(size)
    if key in _FIXED:
        formula, start, minimum, local_minimum = _FIXED[key]
        if n not in (None, len(start)):
            raise ValueError(f"{key} has {len(start)} variables and no other size.")
        return Classic(key, np.array(start, dtype=float), float(minimum), local_minimum, formula)
    entry = _SCALABLE[key]
    n = entry.size if n is None else n
    if n < 2 or n % entry.multiple:
        rule = f"a multiple of {entry.multiple}" if entry.multiple > 1 else "at least 2"
        raise ValueError(f"The size of {key} must be {rule}, not {n}.")
    return Classic(key if n == entry.size else f"{key}:{n}", entry.start(n), 0, None, entry.formula)
