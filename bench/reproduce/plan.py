"""Which runs each part of the report needs. Parts that ask for the same run share it."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

from bench.reproduce import paper
from bench.reproduce.paper import Settings
from qnopt import METHODS

IPINN, PINN, OURS, OUR_SLOPES = "paper's IPINN", "paper's PINN", "our recipe", "ours, with slopes"
PARTS = ("headline", "ipinn", "table1", "table2", "sweep", "methods")
SWEEP_POINTS, FIT_POINTS = (1000, 2000, 4000, 10_000), (1000, 2000, 3000, 4000)
IPINN_ITERATIONS, METHOD_EVALUATIONS = 1000, 4000
NEURON_ITERATIONS = 300_000  # Their product: a small network needs more, and each costs less.
QUICK_DIVISOR, MOST_SEEDS = 5, 25

Cells = Mapping[Any, list[Settings]]  # For each cell of a table, a run for each seed.


@dataclass(frozen=True)
class Plan:
    """A quick plan has a fifth of the steps, and small networks only."""

    quick: bool = False
    seeds: int = 3  # For our recipe in the headline and the tables, and for the methods.

    def __post_init__(self) -> None:
        if not 1 <= self.seeds <= MOST_SEEDS:
            raise ValueError(f"seeds must be from 1 to {MOST_SEEDS}, not {self.seeds}")

    def cells(self, part: str) -> Cells:
        return getattr(self, part)()

    def headline(self) -> Cells:
        return {
            recipe: self._nls(recipe, self.seeds, paper.HEADLINE, paper.OUR_HEADLINE)
            for recipe in (IPINN, OURS)
        }

    def ipinn(self) -> Cells:
        size = paper.HEADLINE | {"initial_points": 150, "boundary_points": 150}
        return {
            recipe: self._nls(recipe, 1, size, {"iterations": IPINN_ITERATIONS})
            for recipe in (PINN, IPINN, OURS, OUR_SLOPES)
        }

    def table1(self) -> Cells:
        depths = [2, 4] if self.quick else list(paper.TABLE_1)
        return {
            (recipe, layers, width): self._cell(recipe, self.seeds, layers, width, 10_000, 200)
            for recipe, layers, width in product((PINN, OURS), depths, self._widths)
        }

    def table2(self) -> Cells:
        recipes = IPINN, PINN, OURS
        return {
            (recipe, points, edge): self._cell(recipe, self.seeds, 8, 10, points, edge)
            for recipe, points, edge in product(recipes, paper.TABLE_2, paper.CONDITION_POINTS)
        }

    def sweep(self) -> Cells:
        sizes = {*product(SWEEP_POINTS, self._widths), *product(FIT_POINTS, paper.WIDTHS[:1])}
        return {
            (recipe, points, width): self._cell(recipe, 1, 8, width, points, 200)
            for recipe, (points, width) in product((PINN, OURS), sorted(sizes))
        }

    def methods(self) -> Cells:
        budget = dict.fromkeys(["iterations", "evaluations"], METHOD_EVALUATIONS)
        dense = [name for name, method in METHODS.items() if not method.limited]
        return {
            (method, name): self._runs({"equation": name, "method": method} | budget, self.seeds)
            for method, name in product(dense, ("cbs", "kp"))
        }

    @property
    def _widths(self) -> tuple[int, ...]:
        return paper.WIDTHS[:2] if self.quick else paper.WIDTHS

    def _cell(
        self, recipe: str, seeds: int, layers: int, width: int, points: int, edge: int
    ) -> list[Settings]:
        size = {"layers": layers, "width": width, "points": points}
        size |= dict.fromkeys(["initial_points", "boundary_points"], edge // 2)
        budget = {"iterations": round(NEURON_ITERATIONS // (layers * width), -2)}
        return self._nls(recipe, seeds, size, budget)

    def _nls(self, recipe: str, seeds: int, size: Settings, our_budget: Settings) -> list[Settings]:
        """The paper reports one run of each, so its recipe gets one seed."""
        how, seeds = (paper.RECIPE, 1) if recipe in (PINN, IPINN) else (our_budget, seeds)
        network = size | {"slopes": recipe in (IPINN, OUR_SLOPES)}
        return self._runs({"equation": "nls"} | how | network, seeds)

    def _runs(self, settings: Settings, seeds: int) -> list[Settings]:
        if self.quick:
            for name in settings.keys() & {"adam", "iterations", "evaluations"}:
                settings[name] //= QUICK_DIVISOR
            if settings.get("width", 0) > paper.WIDTHS[-1]:
                settings |= {"layers": 4, "width": 20}
        return [settings | {"seed": seed} for seed in range(seeds)]
