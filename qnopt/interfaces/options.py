"""Reading and checking `minimize`'s options."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from difflib import get_close_matches
from math import inf
from typing import Any

from scipy.optimize import OptimizeWarning

from qnopt import checks
from qnopt.driver.stopping import Tolerances
from qnopt.linesearch.searches import KINDS
from qnopt.quasi_newton.state import State
from qnopt.sqp.state import SqpState


@dataclass
class Options:
    """Every option with its default; docs/minimize.md says what each one means."""

    gtol: float | None = None
    norm: float = inf
    ftol: float | None = None
    xrtol: float | None = None
    stop: str | None = None
    maxiter: float | None = None
    maxfun: float = inf
    maxtime: float = inf
    line_search: str | None = None
    c1: float = 1e-4
    c2: float = 0.9
    maxls: int = 40
    maxcor: int | None = None
    u_guard: float | None = None
    hess_inv0: Any = None
    eps: Any = None
    finite_diff_rel_step: Any = None
    workers: Any = None
    x_precision: float = 0.0
    state: State | SqpState | None = None
    checkpoint: Any = None
    checkpoint_interval: float | None = None
    progress: bool = False
    disp: bool = False
    iprint: int = -1
    return_all: bool = False

    @property
    def tolerances(self) -> Tolerances:
        return Tolerances(self.gtol, self.norm, self.ftol, self.xrtol, self.stop == "himmelblau")


_NAMES = [field.name for field in fields(Options)]
_LEAST = {
    **dict.fromkeys(["gtol", "ftol", "xrtol", "maxiter", "maxtime", "u_guard"], 0),
    **dict.fromkeys(["c1", "c2", "norm", "iprint"], -inf),
    "maxfun": 1,
    "checkpoint_interval": 0,
    "x_precision": 0,
}
_CHOICES = {"line_search": KINDS, "stop": ("himmelblau",)}


def read_options(given: Mapping[str, Any]) -> Options:
    """None stands for an option's default. As in SciPy, an unknown name is only a warning."""
    options = Options()
    for spelling, value in given.items():
        name = str(spelling).lower()
        if name not in _NAMES:
            (nearest,) = get_close_matches(name, _NAMES, n=1, cutoff=0)
            message = f"Unknown solver options: {spelling}. The nearest real one is {nearest!r}."
            warnings.warn(message, OptimizeWarning, stacklevel=3)
        elif value is not None:
            setattr(options, name, _checked(name, value))
    if not 0 < options.c1 < options.c2 < 1:
        raise ValueError("'c1' and 'c2' do not satisfy '0 < c1 < c2 < 1'.")
    return options


def with_tol(options: Options, tol: float | None, names: Iterable[str]) -> Options:
    """As in SciPy, `tol` sets those of the named tolerances that were not given."""
    if tol is None:
        return options
    unset = (name for name in names if getattr(options, name) is None)
    return replace(options, **{name: _checked(name, tol) for name in unset})


def _checked(name: str, value: Any) -> Any:
    title = f"Option {name!r}"
    if name in _LEAST:
        return checks.number(title, value, _LEAST[name])
    if name in ("maxls", "maxcor"):
        return checks.whole_number(title, value, 1)
    if name in _CHOICES:
        return checks.choice(title, value, _CHOICES[name])
    if name == "checkpoint" and not (isinstance(value, str | os.PathLike) and os.fspath(value)):
        raise ValueError(f"Option 'checkpoint' must be the path of a file, not {value!r}.")
    if name == "state" and not isinstance(value, State | SqpState):
        raise ValueError(f"Option 'state' must be an earlier result.state, not {type(value)}.")
    return value
