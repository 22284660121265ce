"""Pointwise formulas as expression graphs.

A `Node` stands for an array with one number for each point. NumPy's (and so autograd.numpy's)
elementwise functions accept it and return new nodes, so ordinary code traces itself. Equal
expressions are one object, which shares work and lets compiled code be cached by identity.
"""

import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy.special import erf

from problems.compiler import complex_pairs

CONSTANT, VARIABLE, ARRAY = "constant", "variable", "array"
COMPLEX = "complex"  # A real and an imaginary part. Operations take it apart; it is never computed.


class NotPointwise(TypeError):
    """The code did something that a graph cannot express."""


class Node(NDArrayOperatorsMixin):
    """`operation(*arguments)`, or a leaf: a constant, a named variable or an array's bytes."""

    def __init__(self, operation: Any, arguments: tuple["Node", ...], value: Any) -> None:
        self.operation, self.arguments, self.value = operation, arguments, value

    __hash__ = object.__hash__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise NotPointwise(f"{ufunc.__name__} is used in place or across points")
        return apply(ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        if options:
            raise NotPointwise(f"{function.__name__} is given options")
        return apply(function, *inputs)

    real = property(lambda self: apply(np.real, self))
    imag = property(lambda self: apply(np.imag, self))

    def conjugate(self) -> "Node":
        return apply(np.conjugate, self)

    conj = conjugate

    def __bool__(self) -> bool:
        raise NotPointwise("a value that differs from point to point is used in an `if`")

    def _rebind(self, other: Any) -> Any:
        return NotImplemented  # Python then computes `a += b` as `a = a + b`.

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = _rebind


_nodes: weakref.WeakValueDictionary[Hashable, Node] = weakref.WeakValueDictionary()
_lock = threading.Lock()


def _intern(operation: Any, arguments: tuple[Node, ...] = (), value: Hashable = None) -> Node:
    with _lock:
        key = (operation, value, *map(id, arguments))
        return _nodes.setdefault(key, Node(operation, arguments, value))


def variable(name: Hashable) -> Node:
    return _intern(VARIABLE, value=name)


def as_node(value: Any) -> Node:
    if isinstance(value, Node):
        return value
    array = np.asarray(value)
    if array.dtype == object and array.size == 1 and isinstance(array.item(), Node):
        return array.item()  # From np.array or np.stack.
    if array.dtype.kind == "c":
        return _intern(COMPLEX, (as_node(array.real), as_node(array.imag)))
    if array.dtype.kind not in "biuf" or array.ndim > 1:
        raise NotPointwise(f"a {array.dtype} value of shape {array.shape} is no number per point")
    if array.ndim == 0:
        return _intern(CONSTANT, value=float(array))
    return _intern(ARRAY, value=array.astype(float).tobytes())


ZERO, ONE = as_node(0.0), as_node(1.0)


def parts(node: Node) -> tuple[Node, ...]:
    """The real and imaginary parts."""
    return node.arguments if node.operation is COMPLEX else (node, ZERO)


def partner(values: Any) -> Any:
    """The values with points 2i and 2i + 1 exchanged, for conditions that tie two points."""
    if isinstance(values, Node):
        return apply(partner, values)
    return values[np.arange(len(values)) ^ 1] if np.shape(values) else values


def _flat(result: Node, *arguments: Node) -> tuple[float, ...]:
    return (0.0,) * len(arguments)


# For each operation, its partial derivatives from its result and its arguments.
_PARTIALS: dict[Any, Callable[..., tuple[Any, ...]]] = {
    np.add: lambda r, a, b: (1, 1),
    np.subtract: lambda r, a, b: (1, -1),
    np.multiply: lambda r, a, b: (b, a),
    np.divide: lambda r, a, b: (1 / b, -r / b),
    np.power: lambda r, a, b: (b * a ** (b - 1), 0 if b.operation is CONSTANT else r * np.log(a)),
    np.where: lambda r, test, a, b: (0, test != 0, test == 0),
    np.sqrt: lambda r, a: (0.5 / r,),
    np.exp: lambda r, a: (r,),
    np.expm1: lambda r, a: (r + 1,),
    np.log: lambda r, a: (1 / a,),
    np.log1p: lambda r, a: (1 / (1 + a),),
    np.sin: lambda r, a: (np.cos(a),),
    np.cos: lambda r, a: (-np.sin(a),),
    np.tan: lambda r, a: (1 + r * r,),
    np.sinh: lambda r, a: (np.cosh(a),),
    np.cosh: lambda r, a: (np.sinh(a),),
    np.tanh: lambda r, a: (1 - r * r,),
    np.arcsin: lambda r, a: ((1 - a * a) ** -0.5,),
    np.arccos: lambda r, a: (-((1 - a * a) ** -0.5),),
    np.arctan: lambda r, a: (1 / (1 + a * a),),
    np.arcsinh: lambda r, a: ((1 + a * a) ** -0.5,),
    np.arctanh: lambda r, a: (1 / (1 - a * a),),
    erf: lambda r, a: (2 / np.sqrt(np.pi) * np.exp(-a * a),),
    np.less: _flat,
    np.less_equal: _flat,
    np.equal: _flat,
    np.not_equal: _flat,
    partner: lambda r, a: (1,),  # Its factor is 1; `_carry` moves it to the other point.
}

_SPELLED_OUT: dict[Any, Callable[..., Any]] = {
    np.positive: lambda a: a,
    np.conjugate: lambda a: a,
    np.real: lambda a: a,
    np.imag: lambda a: 0,
    np.negative: lambda a: -1 * a,
    np.square: lambda a: a * a,
    np.reciprocal: lambda a: 1 / a,
    np.hypot: lambda a, b: np.sqrt(a * a + b * b),
    np.log10: lambda a: np.log(a) / np.log(10),
    np.greater: lambda a, b: b < a,
    np.greater_equal: lambda a, b: b <= a,
    np.sign: lambda a: (a > 0) - (a < 0),
    np.absolute: lambda a: np.sign(a) * a,
    np.maximum: lambda a, b: np.where((a > b) | (a != a), a, b),
    np.minimum: lambda a, b: np.where((a < b) | (a != a), a, b),
    np.clip: lambda a, low, high: np.minimum(np.maximum(a, low), high),
    np.bitwise_and: lambda a, b: a * b,
    np.bitwise_or: lambda a, b: a + b != 0,
    np.invert: lambda a: a == 0,
    np.zeros_like: lambda a: 0,
    np.ones_like: lambda a: 1,
}


def apply(operation: Any, *inputs: Any) -> Node:
    """The node for `operation(*inputs)`, simplified."""
    arguments = tuple(map(as_node, inputs))
    is_complex = any(argument.operation is COMPLEX for argument in arguments)
    if is_complex and operation in complex_pairs.RULES:
        result = complex_pairs.RULES[operation](*map(parts, arguments))
        return _intern(COMPLEX, result) if isinstance(result, tuple) else result
    if operation in _SPELLED_OUT:
        return as_node(_SPELLED_OUT[operation](*arguments))
    if operation not in _PARTIALS:
        raise NotPointwise(f"{operation.__name__} is not among the compiled functions")
    if all(argument.operation is CONSTANT for argument in arguments):
        return as_node(operation(*(argument.value for argument in arguments)))
    shortcut = _shortcut(operation, *arguments) if len(arguments) == 2 else None
    if is_complex and shortcut is None:
        raise NotPointwise(f"{operation.__name__} is not compiled for complex numbers")
    return _intern(operation, arguments) if shortcut is None else shortcut


def _shortcut(operation: Any, a: Node, b: Node) -> Node | None:
    if operation is np.multiply and (a is ZERO or b is ZERO):
        return ZERO
    if (operation is np.multiply and a is ONE) or (operation is np.add and a is ZERO):
        return b
    if operation in (np.multiply, np.divide) and b is ONE:
        return a
    if operation in (np.add, np.subtract) and b is ZERO:
        return a
    if operation is np.power and b.value == 0.5:
        return apply(np.sqrt, a)
    if operation is np.power and a.operation is np.sqrt and b.value in range(2, 65, 2):
        return a.arguments[0] ** (b.value // 2)  # |q|² has a derivative at 0, though |q| has none.
    if operation is np.power and b.operation is CONSTANT and b.value in range(-64, 65):
        if b.value <= 0:
            return ONE if b is ZERO else 1 / a**-b.value
        root = a ** (b.value // 2)
        return root * root * a if b.value % 2 else root * root
    return None


def in_order(outputs: Iterable[Node]) -> list[Node]:
    """Every node that the outputs need, each after its arguments."""
    done: dict[Node, None] = {}
    pending = list(outputs)[::-1]
    while pending:
        missing = [argument for argument in pending[-1].arguments if argument not in done]
        if missing:
            pending += missing[::-1]
        else:
            done[pending.pop()] = None
    return list(done)


def fold(outputs: Sequence[Node], rule: Callable[..., Any]) -> list[Any]:
    """Compute `rule(node, *results for its arguments)` upwards, and return the outputs' results."""
    nodes = in_order(outputs)
    last_user = {argument: node for node in nodes for argument in node.arguments}
    wanted = set(outputs)
    results: dict[Node, Any] = {}
    for node in nodes:
        results[node] = rule(node, *[results[argument] for argument in node.arguments])
        for argument in node.arguments:  # Results may be large arrays.
            if last_user[argument] is node and argument not in wanted:
                results.pop(argument, None)
    return [results[node] for node in outputs]


def evaluate(outputs: Sequence[Node], given: Mapping[Node, Any]) -> list[Any]:
    """The outputs' values when the variables have the given ones."""

    def rule(node: Node, *arguments: Any) -> Any:
        if arguments:
            return np.asarray(node.operation(*arguments), float)
        return node.value if node.operation is CONSTANT else given[node]

    return fold(outputs, rule)


def substitute(outputs: Sequence[Node], replacements: Mapping[Node, Any]) -> list[Node]:
    def rule(node: Node, *arguments: Node) -> Node:
        if node in replacements:
            return as_node(replacements[node])
        return apply(node.operation, *arguments) if arguments else node

    return fold(outputs, rule)


def _carry(node: Node, partial: Any, change: Node) -> Node:
    return partner(change) if node.operation is partner else partial * change


def derivatives(outputs: Sequence[Node], leaf: Node) -> list[Node]:
    """Each output's derivative with respect to one leaf (forward mode)."""

    def rule(node: Node, *changes: Node) -> Node:
        if all(change is ZERO for change in changes):
            return ONE if node is leaf else ZERO
        partials = _PARTIALS[node.operation](node, *node.arguments)
        return sum((_carry(node, *pair) for pair in zip(partials, changes, strict=True)), ZERO)

    return fold(outputs, rule)


def gradient(output: Node, leaves: Sequence[Node]) -> list[Node]:
    """The derivatives of the output's sum over points with respect to each leaf (reverse mode)."""
    adjoints = {output: ONE}
    for node in reversed(in_order([output])):
        if node.arguments:
            partials = _PARTIALS[node.operation](node, *node.arguments)
            for argument, partial in zip(node.arguments, partials, strict=True):
                share = _carry(node, partial, adjoints[node])
                adjoints[argument] = adjoints.get(argument, ZERO) + share
    return [adjoints.get(leaf, ZERO) for leaf in leaves]
