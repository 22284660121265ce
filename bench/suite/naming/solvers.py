"""The solvers that names, files and objects stand for."""

import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from functools import partial
from itertools import product
from typing import Any

from bench.suite.measuring.cases import Limits
from bench.suite.measuring.peers import PEERS, SCIPY_PEERS
from bench.suite.measuring.solvers import DEFAULT, SQP, SolverSpec
from bench.suite.naming import syntax
from bench.suite.user_code.files import FileVariable, defined_in, names_a_file
from bench.suite.user_code.pickling import pickled
from qnopt import METHODS, Method, checks
from qnopt.extras import how_to_install
from qnopt.interfaces.options import Options, read_options
from qnopt.linesearch.searches import KINDS

_QUASI_NEWTON_PEERS = ["scipy-bfgs", "scipy-l-bfgs-b", *(p for p in PEERS if p not in SCIPY_PEERS)]
_CONSTRAINED_PEERS = ["scipy-slsqp", "scipy-trust-constr"]
_ALIASES = {"l-bfgs-b": "l-bfgs", "slsqp": SQP}  # As in `qnopt.minimize`.


def read_solvers(
    methods: Any, line_searches: Any, stops: Any, limits: Limits = Limits.NONE
) -> list[SolverSpec]:
    """Every combination. A solver's name mentions only the settings that vary.

    A set, such as "all", stands for those of its members that can take the problems' `limits`.
    """
    searches = list(dict.fromkeys(map(_line_search, syntax.items(line_searches))))
    rules = list(dict.fromkeys(map(_stopping_rule, syntax.items(stops))))
    if not (searches and rules):
        raise ValueError("Give at least one line search and one stopping rule.")
    if limits == Limits.CONSTRAINTS and rules != ["precision"]:
        raise ValueError("With general constraints, the only stopping rule is precision.")
    combined = []
    for solver, stop, search in product(_specs(methods, limits), rules, searches):
        varied = []
        if solver.line_search:
            solver = replace(solver, line_search=search)
            if len(searches) > 1:
                varied.append(search)
        if len(rules) > 1:
            varied.append(stop)
        name = f"{solver.name} ({', '.join(varied)})" if varied else solver.name
        combined.append(replace(solver, name=name, stop=stop))
    return syntax.distinct(combined, "methods")


def _sets(limits: Limits) -> dict[str, list[str]]:
    if limits == Limits.CONSTRAINTS:
        ours, peers = [SQP], _CONSTRAINED_PEERS
    else:
        ours, peers = list(METHODS), _QUASI_NEWTON_PEERS
    able = [name for name, peer in PEERS.items() if peer.limits >= limits and peer.installed]
    peers = [name for name in peers if name in able]
    scipy = [name for name in SCIPY_PEERS if name in able]
    return {"all": ours + peers, "qnopt": ours, "peers": peers, "scipy": scipy}


def _specs(given: Any, limits: Limits) -> Iterator[SolverSpec]:
    sets = _sets(limits)
    for item in syntax.items([given] if isinstance(given, Mapping) else given):
        if isinstance(item, Mapping):
            yield from (_own(own, str(name), {}) for name, own in item.items())
            continue
        if isinstance(item, Method) or callable(item):
            yield _own(item, _name_of(item), {})
            continue
        text, options = syntax.split_options(item, "a Method or a function")
        if names_a_file(text):
            for own, origin in defined_in(text, _is_method, "Method, or function of (fun, x0),"):
                is_named = isinstance(own, Method) or origin.index is not None
                yield _own(own, _name_of(own) if is_named else origin.name, options, origin)
        else:
            yield from (_named(name, options) for name in sets.get(text.lower(), [text]))


def _named(text: str, options: dict[str, Any]) -> SolverSpec:
    name = syntax.normalized(text)
    name = _ALIASES.get(name, name)
    label = syntax.with_options(name, options)
    if name in METHODS or name == DEFAULT:
        return SolverSpec(label, name, DEFAULT, options=_checked(options))
    if name == SQP:
        return SolverSpec(label, name, options=options)
    if f"scipy-{name}" in PEERS:
        return _named(f"scipy-{name}", options)
    if name not in PEERS:
        known = [*_sets(Limits.NONE), DEFAULT, *METHODS, SQP, *PEERS]
        raise syntax.unknown("method", text, known)
    if not PEERS[name].installed:
        raise ModuleNotFoundError(f"{name} is missing. {how_to_install('peers')}")
    return SolverSpec(label, name, options=options)


def _own(
    own: Any, name: str, options: dict[str, Any], origin: FileVariable | None = None
) -> SolverSpec:
    label = syntax.with_options(name, options)
    if isinstance(own, Method):
        if METHODS.get(name) == own:
            return _named(name, options)
        line_search, options = DEFAULT, _checked(options)
    elif callable(own):
        line_search = None
    else:
        raise ValueError(f"{name!r} must be a Method or a function, not {own!r}.")
    return SolverSpec(label, name, line_search, options=options, pickled=pickled(own, name, origin))


def _name_of(own: Any) -> str:
    if isinstance(own, Method):
        return str(own.name)
    if isinstance(own, partial):
        return syntax.with_options(_name_of(own.func), own.keywords)
    return getattr(own, "__name__", type(own).__name__)


def _is_method(value: Any) -> bool:
    """A `Method`, or a function that begins as `minimize` does and that was not just imported."""
    if isinstance(value, Method):
        return True
    if not (inspect.isfunction(value) or isinstance(value, partial)):
        return False
    imported = getattr(sys.modules.get(value.__module__), _name_of(value), None) is value
    return not imported and list(inspect.signature(value).parameters)[:2] == ["fun", "x0"]


def _checked(options: dict[str, Any]) -> dict[str, Any]:
    """`minimize` only warns of a misspelt option, and no one would see that in a worker."""
    known = [field.name for field in fields(Options)]
    if misspelt := options.keys() - known:
        raise syntax.unknown("option", min(misspelt), known)
    read_options(options)
    return options


def _line_search(item: Any) -> str:
    return checks.choice("A line search", item, (DEFAULT, *KINDS))


def _stopping_rule(item: Any) -> str:
    name = str(item).lower()
    if name in ("precision", "himmelblau"):
        return name
    if re.fullmatch(r"gtol=(\d+\.?\d*|\.\d+)(e-?\d+)?", name):
        return f"gtol={float(name.removeprefix('gtol='))}"
    raise ValueError(f"The stopping rules are precision, himmelblau and gtol=1e-6, not {item!r}.")
