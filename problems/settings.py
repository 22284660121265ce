"""What `problems.get` can be told."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from problems.compiler import ACTIVATIONS
from qnopt.checks import choice, number, whole_number

MOST_POINTS = MOST_WEIGHTS = 10**7
CHOICES = {"activation": tuple(ACTIVATIONS), "conditions": ("mixed", "penalty", "trial")}


@dataclass(frozen=True)
class Settings:
    layers: int = 4  # Hidden layers.
    width: int = 20
    points: int = 4000  # Inside the domain.
    initial_points: int = 200
    boundary_points: int = 200  # On all faces together.
    seed: int = 0
    activation: str = "tanh"
    conditions: str = "mixed"  # Periodicity is exact, and the other conditions are penalties.
    slopes: bool = False  # The IPINN: a trained slope for each neuron, and slope recovery.
    slope_weight: float = 1.0

    def __post_init__(self) -> None:
        # A layer takes buffers however narrow it is.
        if self.layers * max(self.width, 100) ** 2 > MOST_WEIGHTS:
            raise ValueError(
                f"{self.layers} layers of {self.width} are too large a network; the limits are "
                f"1,000 layers and {MOST_WEIGHTS:,} for layers × width²"
            )
        most = max(self.points, self.initial_points, self.boundary_points)
        if most > MOST_POINTS:
            raise ValueError(f"{most:,} points are too many; the limit is {MOST_POINTS:,}")


def read(given: Mapping[str, Any]) -> Settings:
    """Check settings, and convert them to plain Python values."""
    kinds = {field.name: field.type for field in fields(Settings)}
    for name in given:
        if name not in kinds:
            raise ValueError(f"there is no setting {name!r}; there are {', '.join(kinds)}")
    return Settings(**{name: _clean(name, kinds[name], value) for name, value in given.items()})


def _clean(name: str, kind: Any, value: Any) -> Any:
    if kind is str:
        return choice(name, value, CHOICES[name])
    if kind is bool:
        return flag(name, value)
    if kind is int:
        return whole_number(name, value, least=0 if name == "seed" else 1)
    return number(name, value, 0, sys.float_info.max)


def flag(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)
