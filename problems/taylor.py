"""Rules that carry partial derivatives through products and compositions.

An `Order` says how often each coordinate is differentiated: (2, 1) is ∂³/∂x²∂t. A `Jet` maps orders
to a function's derivatives. The rules take graph nodes, arrays and autograd's values alike.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

Order = tuple[int, ...]
Jet = Mapping[Order, Any]


def splits(order: Order) -> Iterator[tuple[int, Order, Order]]:
    """The terms of Leibniz's rule: a binomial factor and two orders that add up to this one."""
    for part in itertools.product(*(range(count + 1) for count in order)):
        rest = tuple(count - taken for count, taken in zip(order, part, strict=True))
        yield math.prod(map(math.comb, order, part)), part, rest


def closure(orders: Iterable[Order]) -> tuple[Order, ...]:
    """The orders and all that they depend on, each after those below it. The value comes first."""
    return tuple(sorted({part for order in orders for _, part, _ in splits(order)}))


def product(f: Jet, g: Jet, order: Order) -> Any:
    return sum(factor * f[part] * g[rest] for factor, part, rest in splits(order))


def rarest_axis(order: Order) -> int:
    """The axis to take one derivative off, such that Leibniz's rule has fewest terms."""
    return min((count, axis) for axis, count in enumerate(order) if count)[1]


def moved(order: Order, axis: int, change: int) -> Order:
    return (*order[:axis], order[axis] + change, *order[axis + 1 :])


def chain(slope: Jet, z: Jet, order: Order) -> Any:
    """A derivative of f(z), from lower derivatives of slope = f'(z)."""
    axis = rarest_axis(order)
    terms = splits(moved(order, axis, -1))
    return sum(factor * slope[part] * z[moved(rest, axis, 1)] for factor, part, rest in terms)
