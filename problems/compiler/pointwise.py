"""Compile expression graphs into loops over the points of a tile."""

import operator
from collections.abc import Callable, Mapping
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from scipy.special import erf

from problems.compiler import elementary, graph
from problems.compiler.graph import Node
from problems.compiler.machine import LANES, TILE, Address, Code, Routine, Vector, compile_routine


def slot(buffer: int, offset: int) -> Node:
    """The TILE numbers that start at an offset in one of a routine's four buffers."""
    return graph.variable((buffer, offset))


def compile_stores(stores: Mapping[Node, Any], step: int = 0) -> Routine:
    """A routine that stores each formula in its slot, `count` times, moving on by `step` each time.

    All loads come before all stores, so buffers may coincide.
    """
    return _compile(tuple(stores), tuple(map(graph.as_node, stores.values())), step)


@lru_cache(maxsize=256)
def _compile(slots: tuple[Node, ...], formulas: tuple[Node, ...], step: int) -> Routine:
    def write(code: Code, count: Any, *buffers: Address) -> None:
        def write_lanes(row: Any, point: Any) -> None:
            here = [buffer.at(row, step).at(point) for buffer in buffers]
            instructions = _instructions(code)

            def address(node: Node) -> Address:
                buffer, offset = node.value
                return here[buffer].at(offset)

            def rule(node: Node, *arguments: Vector) -> Vector:
                if arguments:
                    return instructions[node.operation](*arguments)
                is_constant = node.operation is graph.CONSTANT
                return code.vector(node.value) if is_constant else address(node).load()

            for target, result in zip(slots, graph.fold(formulas, rule), strict=True):
                address(target).store(result)

        code.loop((0, count, 1), lambda row: code.loop((0, TILE, LANES), partial(write_lanes, row)))

    return compile_routine(write)


def _instructions(code: Code) -> dict[Any, Callable[..., Vector]]:
    sin_cos = cache(elementary.sin_cos)

    def comparison(relation: str) -> Callable[[Vector, Vector], Vector]:
        return lambda a, b: code.where(a.compare(relation, b), 1, 0)

    in_libm = [np.exp, np.expm1, np.log, np.log1p, np.tan, np.sinh, np.cosh]
    in_libm += [np.arcsin, np.arccos, np.arctan, np.arcsinh, np.arctanh, erf]
    return {
        np.add: operator.add,
        np.subtract: operator.sub,
        np.multiply: operator.mul,
        np.divide: operator.truediv,
        np.sqrt: lambda a: Vector(code, code.external(f"llvm.sqrt.v{LANES}f64", a.value)),
        np.power: partial(elementary.from_libm, "pow"),
        np.tanh: elementary.tanh,
        np.sin: lambda a: sin_cos(a)[0],
        np.cos: lambda a: sin_cos(a)[1],
        np.less: comparison("<"),
        np.less_equal: comparison("<="),
        np.equal: comparison("=="),
        np.not_equal: comparison("!="),
        np.where: lambda test, a, b: code.where(test.compare("!=", 0), a, b),
        graph.partner: lambda a: a.shuffle([lane ^ 1 for lane in range(LANES)]),
        **{f: partial(elementary.from_libm, f.__name__.replace("arc", "a")) for f in in_libm},
    }
