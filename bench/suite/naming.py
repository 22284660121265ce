"""From the names that a user gives to the problems and solvers that they stand for."""

import ast
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from difflib import get_close_matches
from itertools import product
from math import inf
from typing import Any

import problems
from bench.suite.measuring import cutest
from bench.suite.measuring.cases import Problem, Source, case_of
from bench.suite.measuring.peers import PEERS
from bench.suite.measuring.solvers import Solver
from bench.suite.user_code.files import Place, defined_in
from bench.suite.user_code.pickling import pack
from problems import Equation, classic
from qnopt import METHODS, Method
from qnopt.interfaces.options import Options, read_options

Settings = dict[str, Any]
QUICK_SIZE = 200  # Above it, the peers' dense updates take most of a suite's time.


def sources(given: Any) -> list[Source]:
    return _distinct(_sources(given), "problems")


def solvers(methods: Any, line_searches: Any, stops: Any) -> list[Solver]:
    """Every combination. A solver's name mentions only the settings that vary."""
    read = (read_options({"line_search": item}).line_search for item in _items(line_searches))
    searches, rules = list(dict.fromkeys(read)), list(dict.fromkeys(map(_stop, _items(stops))))
    if not (searches and rules):
        raise ValueError("Give at least one line search and one stopping rule.")
    combined = []
    for solver, stop, search in product(_methods(methods), rules, searches):
        varied = [search] * (len(searches) > 1 and not solver.peer) + [stop] * (len(rules) > 1)
        name = f"{solver.name} ({', '.join(varied)})" if varied else solver.name
        combined.append(
            replace(solver, name=name, stop=stop, line_search=None if solver.peer else search)
        )
    return _distinct(combined, "methods")


def _sources(given: Any) -> Iterator[Source]:
    groups = {
        "quick": [name for name in classic.NAMES if len(classic.get(name).x0) <= QUICK_SIZE],
        "classic": classic.NAMES,
        "small": classic.SMALL,
        "scalable": classic.SCALABLE,
        "pde": problems.NAMES,
        "cutest": [f"cutest:{name}" for name in cutest.UNCONSTRAINED],
        "cutest-bounded": [f"cutest:{name}" for name in cutest.BOUNDED],
    }
    for item in _items(given):
        if isinstance(item, Problem | Equation):
            yield _own_source(item, {})
            continue
        text, options = _split_options(item, Problem)
        name = text.lower().replace("_", "-")
        if name in problems.NAMES or name == "pde":
            for key in groups.get(name, [name]):
                yield _pde_source(key, options)
        elif name.endswith(".py"):
            yield from (
                _own_source(own, options, at) for own, at in defined_in(text, Problem, Equation)
            )
        elif options:
            raise _no_options(text)
        elif name in groups:
            yield from _sources(groups[name])
        elif name.startswith("cutest:"):
            key = name.removeprefix("cutest:").upper()
            yield Source(
                f"cutest:{key}", "cutest", key, bounded=cutest.load(key).bounds is not None
            )
        elif name.partition(":")[0] in classic.NAMES:
            key = classic.get(name).name
            yield Source(key, "classic", key)
        else:
            raise _unknown("problem", text, [*groups, *problems.NAMES, *classic.NAMES])


def _own_source(item: Problem | Equation, options: Settings, place: Place | None = None) -> Source:
    if isinstance(item, Equation):
        return _pde_source(item, options, place)
    if options:
        raise _no_options(item.name)
    try:
        if not callable(item.value_and_grad):
            raise TypeError("`value_and_grad` must be a function.")
        case = case_of(item, 0)
        if case.goal is not None and not abs(case.goal) < inf:
            raise ValueError("`minimum` must be finite, or None.")
    except (ValueError, TypeError) as error:
        raise ValueError(f"Problem {item.name!r}: {error}") from error
    name = str(item.name)
    return Source(name, "own", parcel=pack(item, name, place), bounded=case.box is not None)


def _pde_source(equation: str | Equation, options: Settings, place: Place | None = None) -> Source:
    if "seed" in options:
        raise ValueError("The suite seeds the equations itself. Set the number of seeds instead.")
    key = equation if isinstance(equation, str) else equation.name
    parcel = None if isinstance(equation, str) else pack(equation, key, place)
    problems.get(equation, **options)  # Refuses bad options now, not in every run.
    return Source(_with_options(key, options), "pde", key, options, parcel)


def _no_options(name: str) -> ValueError:
    return ValueError(f"Only the equations take options, and {name!r} is not one.")


def _methods(given: Any) -> Iterator[Solver]:
    installed = [name for name, peer in PEERS.items() if peer.installed]
    groups = {"all": [*METHODS, *installed], "qnopt": list(METHODS), "peers": installed}
    for item in _items(given):
        if isinstance(item, Method):
            yield _solver(item, {})
            continue
        text, options = _split_options(item, Method)
        name = text.lower().replace("_", "-")
        name = "l-bfgs" if name == "l-bfgs-b" else name
        if name.endswith(".py"):
            yield from (_solver(own, options, at) for own, at in defined_in(text, Method))
        elif name in PEERS and name not in installed:
            raise ModuleNotFoundError(f"{name} needs the extra: pip install 'qnopt[peers]'")
        elif name in groups or name in groups["all"]:
            yield from (_solver(member, options) for member in groups.get(name, [name]))
        else:
            raise _unknown("method", text, [*groups, *METHODS, *PEERS])


def _solver(method: str | Method, options: Settings, place: Place | None = None) -> Solver:
    if isinstance(method, Method) and METHODS.get(method.name) == method:
        method = method.name
    name = str(method.name) if isinstance(method, Method) else method
    parcel = pack(method, name, place) if isinstance(method, Method) else None
    solver = Solver(_with_options(name, options), name, options=options, parcel=parcel)
    if not solver.peer:
        known = [field.name for field in fields(Options)]
        if unknown := options.keys() - known:
            raise _unknown("option", min(unknown), known)
        read_options(options)
    return solver


def _stop(item: Any) -> str:
    name = str(item).lower()
    if name in ("precision", "himmelblau"):
        return name
    if re.fullmatch(r"gtol=(\d+\.?\d*|\.\d+)(e-?\d+)?", name):
        return f"gtol={float(name.removeprefix('gtol='))}"
    raise ValueError(f"The stopping rules are precision, himmelblau and gtol=1e-6, not {item!r}.")


def _items(given: Any) -> Iterator[Any]:
    """One item or several, where a string may hold several names between commas."""
    for item in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        if isinstance(item, str) and not os.path.isfile(item):
            yield from filter(None, map(str.strip, item.split(",")))
        else:
            yield item


def _split_options(item: Any, kind: type) -> tuple[str, Settings]:
    """Read "name:option=value:option=value"."""
    if not isinstance(item, str | os.PathLike):
        raise ValueError(f"Expected a name, a Python file or a {kind.__name__}, not {item!r}.")
    name, *words = re.split(r":(\w+)=", os.fspath(item))
    return name, {k.lower(): _literal(v) for k, v in zip(words[::2], words[1::2], strict=True)}


def _literal(text: str) -> Any:
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
    return value if isinstance(value, int | float | str | None) else text


def _with_options(name: str, options: Settings) -> str:
    return name + "".join(f":{option}={value}" for option, value in sorted(options.items()))


def _distinct(items: Iterable[Any], what: str) -> list[Any]:
    named: dict[str, Any] = {}
    for item in items:
        if named.setdefault(item.name, item) != item:
            raise ValueError(f"Two different {what} are called {item.name!r}. Rename one.")
    if not named:
        raise ValueError(f"There are no {what} to run.")
    return list(named.values())


def _unknown(what: str, name: str, known: list[str]) -> ValueError:
    nearest = get_close_matches(name.lower(), known, n=1)
    advice = f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from {', '.join(known)}."
    return ValueError(f"Unknown {what} {name!r}. {advice}")
