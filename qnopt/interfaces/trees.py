"""`minimize` for nested parameters: the part that the JAX and autograd fronts share."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf, prod
from typing import Any

import numpy as np
from scipy.optimize import Bounds, OptimizeResult

from qnopt.interfaces.auxiliary import Evaluate, KeptAux
from qnopt.interfaces.functions import wants_result
from qnopt.interfaces.minimize import minimize
from qnopt.linalg.arrays import Vector
from qnopt.objective.rounding import rounded_inwards, with_lost_digits
from qnopt.quasi_newton.state import State

Children = Callable[[Any], dict[Any, Any] | None]  # A node's children by key, or None for a leaf.


@dataclass(frozen=True)
class Layout:
    """Where the variable leaves lie in one vector. A complex leaf has its real parts first."""

    positions: tuple[int, ...]  # Among all the leaves.
    shapes: tuple[tuple[int, ...], ...]
    dtypes: tuple[np.dtype, ...]

    @classmethod
    def of(cls, leaves: Sequence[Any], positions: Sequence[int], dtype_of: Callable) -> "Layout":
        shapes = tuple(np.shape(leaves[i]) for i in positions)
        return cls(tuple(positions), shapes, tuple(dtype_of(leaves[i]) for i in positions))

    @cached_property
    def sizes(self) -> list[int]:
        pairs = zip(self.shapes, self.dtypes, strict=True)
        return [prod(shape) * (1 + (dtype.kind == "c")) for shape, dtype in pairs]

    def ravel(self, leaves: Sequence[Any]) -> Vector:
        arrays = (np.asarray(leaves[i]).ravel() for i in self.positions)
        pieces = [np.append(a.real, a.imag) if a.dtype.kind == "c" else a for a in arrays]
        return np.concatenate([piece.astype(float, copy=False) for piece in pieces])

    def split(self, x: Vector) -> list[Vector]:
        return np.split(x, np.cumsum(self.sizes[:-1], dtype=int))

    def fill(self, leaves: Sequence[Any], pieces: Sequence[Any]) -> list[Any]:
        """The leaves, with the variables made from the pieces of a vector, traced or not."""
        filled = list(leaves)
        for i, shape, dtype, piece in zip(
            self.positions, self.shapes, self.dtypes, pieces, strict=True
        ):
            if dtype.kind == "c":
                piece = piece[: prod(shape)] + 1j * piece[prod(shape) :]
            filled[i] = (piece if piece.dtype == dtype else piece.astype(dtype)).reshape(shape)
        return filled


@dataclass(frozen=True)
class Tree:
    """The caller's parameters, taken apart by their framework."""

    whole: Any
    leaves: list[Any]
    layout: Layout
    children: Children
    rebuild: Callable[[list[Any]], Any]
    precision: float

    def at(self, x: Vector) -> Any:
        return self.rebuild(self.layout.fill(self.leaves, self.layout.split(x.copy())))

    def start(self, state: State | None) -> Vector:
        """The leaves, with the digits that their type has no room for taken from the state."""
        layout = self.layout
        x = layout.ravel(self.leaves)
        if isinstance(state, State) and len(state.point.x) == len(x):
            rounded = layout.ravel(layout.fill(self.leaves, layout.split(state.point.x)))
            return with_lost_digits(x, state.point.x, rounded)
        return x

    def box(self, bounds: Any) -> Bounds:
        sides = (bounds.lb, bounds.ub) if isinstance(bounds, Bounds) else bounds
        if not (isinstance(sides, tuple) and len(sides) == 2):
            raise ValueError(
                "'bounds' must be a tuple (lower, upper), each None, a number or a tree like the "
                "parameters."
            )
        return Bounds(self._limits(sides[0], -inf), self._limits(sides[1], inf))

    def _limits(self, side: Any, open_end: float) -> Vector:
        """Each limit is moved inwards to a number that its leaf can hold."""
        layout, given = self.layout, list(_spread(side, self.whole, self.children))
        pieces = []
        for i, shape, dtype, size in zip(
            layout.positions, layout.shapes, layout.dtypes, layout.sizes, strict=True
        ):
            if given[i] is None:
                pieces.append(np.full(size, open_end))
                continue
            if dtype.kind == "c":
                raise ValueError("A complex leaf cannot have bounds. Give None for it.")
            try:
                limit = np.broadcast_to(np.asarray(given[i], dtype=float), shape).ravel()
            except (TypeError, ValueError):
                message = f"The bound {given[i]!r:.60} does not fit a leaf of shape {shape}."
                raise ValueError(message) from None
            pieces.append(rounded_inwards(limit, limit.astype(dtype), -open_end).astype(float))
        return np.concatenate(pieces)


def _spread(side: Any, node: Any, children: Children) -> Iterator[Any]:
    """One side's bound for each leaf. A bound on a node holds for everything under it."""
    below = children(node)
    if below is None:
        yield side
        return
    given = children(side)
    if given and (unknown := given.keys() - below.keys()):
        raise ValueError(f"The bounds name {unknown.pop()!r}, which the parameters lack there.")
    for key, child in below.items():
        yield from _spread(side if given is None else given.get(key), child, children)


def choose_variables(leaves: Sequence[Any], fixed: Sequence[bool], inexact: Callable) -> list[int]:
    """The positions of the floating-point leaves, or of the integer ones if there is no other."""
    numbers = [i for i, leaf in enumerate(leaves) if not fixed[i] and _is_number(leaf)]
    floats = [i for i in numbers if inexact(leaves[i])]
    if not floats:
        floats = [i for i in numbers if np.asarray(leaves[i]).dtype.kind in "iu"]
    elif whole := [leaves[i] for i in numbers if type(leaves[i]) is int]:
        message = f"The integer leaf {whole[0]} stays fixed. Write {whole[0]}.0 to optimize it."
        warnings.warn(message, stacklevel=4)
    if not any(np.size(leaves[i]) for i in floats):
        raise ValueError("The parameters hold no floating-point leaf to optimize.")
    return floats


def _is_number(leaf: Any) -> bool:
    return isinstance(leaf, int | float | complex) or hasattr(type(leaf), "dtype")


def minimize_tree(
    tree: Tree,
    evaluate: Evaluate,
    has_aux: bool,
    method: Any,
    bounds: Any,
    tol: float | None,
    callback: Callable[..., Any] | None,
    options: Mapping[str, Any] | None,
    state: State | None,
) -> OptimizeResult:
    with_aux = KeptAux(evaluate) if has_aux else None
    gives_result = callback is not None and wants_result(callback)

    def nested(result: OptimizeResult) -> OptimizeResult:
        if with_aux:
            result.aux = with_aux.at(result.x, result.fun)
            result.nfev += with_aux.extra_calls
        result.x, result.jac = tree.at(result.x), tree.at(result.jac)
        return result

    def observer(intermediate_result: OptimizeResult) -> None:
        if with_aux:
            with_aux.accept(intermediate_result.x, intermediate_result.fun)
        if callback is not None and gives_result:
            callback(intermediate_result=nested(intermediate_result))
        elif callback is not None:
            callback(tree.at(intermediate_result.x))

    options = {"x_precision": tree.precision, "state": state, **(options or {})}
    try:
        result = minimize(
            with_aux or (lambda x: evaluate(x)[:2]),
            tree.start(options["state"]),
            method=method,
            jac=True,
            bounds=None if bounds is None else tree.box(bounds),
            tol=tol,
            callback=observer if has_aux or callback is not None else None,
            options=options,
        )
    except BaseException as error:
        if accepted := vars(error).get("qnopt_state"):
            vars(error)["qnopt_x"] = tree.at(accepted.point.x)
        raise
    if "allvecs" in result:
        result.allvecs = list(map(tree.at, result.allvecs))
    return nested(result)
