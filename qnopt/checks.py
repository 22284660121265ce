"""Checking the numbers and the names that callers give."""

from collections.abc import Collection
from math import inf, nan
from numbers import Real
from typing import Any


def number(name: str, value: Any, least: float = -inf, most: float = inf) -> float:
    """A real number in a range. It may be held in an array or a tensor with one entry."""
    result = _real(value)
    if not least <= result <= most:
        raise ValueError(f"{name} must be a number{_range(least, most)}, not {value!r}.")
    return result


def whole_number(name: str, value: Any, least: float = -inf, most: float = inf) -> int:
    """The same for an integer, which may be written as a float, such as 1e4."""
    result = _real(value)
    if not (least <= result <= most and result.is_integer()):
        raise ValueError(f"{name} must be a whole number{_range(least, most)}, not {value!r}.")
    return value if type(value) is int else int(result)


def choice(name: str, value: Any, choices: Collection[str]) -> str:
    """One of some lower-case names, in any letter case, with hyphens or underscores."""
    chosen = str(value).lower().replace("_", "-")
    if chosen not in choices:
        raise ValueError(f"{name} must be one of {tuple(choices)}, not {value!r}.")
    return chosen


def _real(value: Any) -> float:
    """NaN for anything that is not one real number."""
    try:
        value = value.item() if hasattr(value, "item") else value
    except (ValueError, RuntimeError):  # NumPy's and torch's errors for several entries.
        return nan
    return float(value) if isinstance(value, Real) else nan


def _range(least: float, most: float) -> str:
    limits = [f"at least {least:,}"] if least > -inf else []
    if most < inf:
        limits.append(f"at most {most:,}")
    return " of " + " and ".join(limits) if limits else ""
