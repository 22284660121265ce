"""The problems that names, files and objects stand for."""

from collections.abc import Iterator
from math import isfinite
from typing import Any

import problems
from bench.suite.measuring import cutest
from bench.suite.measuring.cases import Limits, ProblemSpec, case_of
from bench.suite.measuring.problem import Problem
from bench.suite.naming import syntax
from bench.suite.naming.cutest_sets import CUTEST_SETS
from bench.suite.user_code.files import FileVariable, defined_in, names_a_file
from bench.suite.user_code.pickling import pickled
from problems import Equation, classic

QUICK_SIZE = 200  # Above it, the peers' dense updates take most of a suite's time.

_SETS = {
    "quick": [name for name in classic.NAMES if len(classic.get(name).x0) <= QUICK_SIZE],
    "classic": classic.NAMES,
    "small": classic.SMALL,
    "scalable": classic.SCALABLE,
    **{title: [f"cutest:{name}" for name in names] for title, names in CUTEST_SETS.items()},
}


def read_problems(given: Any) -> list[ProblemSpec]:
    return syntax.distinct(_specs(given), "problems")


def _specs(given: Any) -> Iterator[ProblemSpec]:
    for item in syntax.items(given):
        if _is_problem(item):
            yield _own(item, {})
            continue
        text, options = syntax.split_options(item, "a Problem")
        name = syntax.normalized(text)
        if name == "pde":
            yield from (_equation(equation, options) for equation in problems.NAMES)
        elif name in problems.NAMES:
            yield _equation(name, options)
        elif names_a_file(text):
            for own, origin in defined_in(text, _is_problem, "Problem or Equation"):
                yield _own(own, options, origin)
        elif options:
            raise _takes_no_options(text)
        elif name in _SETS:
            yield from _specs(_SETS[name])
        elif name.startswith("cutest:"):
            problem = cutest.load(name.removeprefix("cutest:"))
            limits = case_of(problem, 0).limits
            yield ProblemSpec(f"cutest:{problem.name}", "cutest", problem.name, limits=limits)
        elif name.partition(":")[0] in classic.NAMES:
            key = classic.get(name).name
            yield ProblemSpec(key, "classic", key)
        else:
            raise syntax.unknown("problem", text, [*_SETS, "pde", *problems.NAMES, *classic.NAMES])


def _is_problem(value: Any) -> bool:
    return isinstance(value, Problem | Equation)


def _own(
    item: Problem | Equation, options: dict[str, Any], origin: FileVariable | None = None
) -> ProblemSpec:
    if isinstance(item, Equation):
        return _equation(item, options, origin)
    if options:
        raise _takes_no_options(item.name)
    name = str(item.name)
    return ProblemSpec(name, "own", pickled=pickled(item, name, origin), limits=_checked(item))


def _checked(problem: Problem) -> Limits:
    """Refuse a bad problem now, and not in every run."""
    try:
        if not callable(problem.value_and_grad):
            raise TypeError("`value_and_grad` must be a function.")
        case = case_of(problem, 0)
        if case.goal is not None and not isfinite(case.goal):
            raise ValueError("`minimum` must be finite, or None.")
    except (ValueError, TypeError) as error:
        raise ValueError(f"Problem {problem.name!r}: {error}") from error
    return case.limits


def _equation(
    equation: str | Equation, options: dict[str, Any], origin: FileVariable | None = None
) -> ProblemSpec:
    if "seed" in options:
        raise ValueError("The suite seeds the equations itself. Set the number of seeds instead.")
    key = equation if isinstance(equation, str) else equation.name
    own = None if isinstance(equation, str) else pickled(equation, key, origin)
    problems.get(equation, **options)  # Refuses bad options now, and not in every run.
    return ProblemSpec(syntax.with_options(key, options), "pde", key, options, own)


def _takes_no_options(name: str) -> ValueError:
    return ValueError(f"Only the equations take options, and {name!r} is not one.")
