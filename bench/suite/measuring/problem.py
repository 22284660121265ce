"""What a user states to put an objective in the suite."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from qnopt.linalg.arrays import Vector


@dataclass(frozen=True)
class Problem:
    """An objective. Without a `minimum`, the lowest loss that any solver finds serves.

    `constraints` is (function, lower, upper), for lower ≤ c(x) ≤ upper. The function returns c(x)
    and its Jacobian.
    """

    name: str
    value_and_grad: Callable[[Vector], tuple[Any, Any]]
    x0: Any  # A vector, which seeds above 0 scatter, or a function from the seed to a vector.
    minimum: float | None = None
    bounds: Any = None
    error: Callable[[Vector], float] | None = None  # Another measure of the final point.
    constraints: tuple[Callable[[Vector], tuple[Any, Any]], Any, Any] | None = None
