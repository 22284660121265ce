"""Lagaris's trial solutions u = A + B·network, which hold conditions by construction.

B vanishes on the faces where conditions are given. A interpolates the conditions across the box,
one coordinate after another, and so reads the given functions on those faces only.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from problems import compiler
from problems.arrays import Array
from problems.compiler import Node
from problems.statement.conditions import Face, Term, matching
from problems.statement.equation import Equation
from problems.statement.names import Formula
from problems.taylor import Jet, Order


class Trial:
    """A and B for each output. `penalties` are the terms that they do not take care of."""

    def __init__(self, equation: Equation) -> None:
        self._equation = equation
        self._coordinates = [compiler.variable(name) for name in equation.coordinates]
        self._given: dict[tuple[int, Face, int], list[Node]] = {}
        for term in equation.terms:
            for key, target in term.targets.items():
                for place in self._places(term, key):
                    self._given.setdefault(place, self._trace(term, key, target, place[0]))
        built = [
            self._build(field, part)
            for field, outputs in enumerate(equation.names.outputs)
            for part in range(len(outputs))
        ]
        formulas = [formula for pair in built for formula in pair]
        self._jets = compiler.FormulaJets(formulas, self._coordinates)
        self.penalties: list[Term] = []
        self.held: list[Term] = []
        for term in equation.terms:
            self._sort(term)

    def jets(self, points: Array, orders: tuple[Order, ...]) -> list[tuple[Jet, Jet]]:
        """The derivatives of A and B at the points, for each output. `orders` is a closure."""
        found = self._jets(points, orders)
        return list(zip(found[::2], found[1::2], strict=True))

    def _places(self, term: Term, key: str) -> Iterator[tuple[int, Face, int]]:
        """The field, face and order across the face, wherever a target might be built in."""
        names = self._equation.names
        field, order = names.derivative(key) or (0, ())
        if set(term.targets[key].needs) <= set(names.coordinates):
            for face in term.faces:
                if order[face.axis] == sum(order):
                    yield field, face, sum(order)

    def _depth(self, field: int, face: Face) -> int:
        """How many of the value and its successive derivatives across a face are given.

        A slope without the value cannot be held: a B flat enough to keep it would pin the value.
        """
        return next(order for order in range(9) if (field, face, order) not in self._given)

    def _sort(self, term: Term) -> None:
        def is_held(key: str) -> bool:
            places = self._places(term, key)
            held = [order < self._depth(field, face) for field, face, order in places]
            return bool(held) and all(held)

        if not term.targets or not term.faces:
            (self.held if term.kind == "periodic" else self.penalties).append(term)
            return
        for group, held in (self.held, True), (self.penalties, False):
            targets = {key: f for key, f in term.targets.items() if is_held(key) == held}
            if targets:
                some = matching(term.name, term.kind, targets)
                group.append(replace(some, weight=term.weight, faces=term.faces))

    def _trace(self, term: Term, key: str, target: Formula, field: int) -> list[Node]:
        """The target as a formula, or as two for a complex field."""
        parts = (np.real, np.imag)[: len(self._equation.names.outputs[field])]
        coordinates = dict(zip(self._equation.coordinates, self._coordinates, strict=True))
        try:
            # A kink or jump in A would stay in the solution, and no point's residual would show it.
            value = target(coordinates)
            return [compiler.smooth_formula(part(value)) for part in parts]
        except Exception as error:
            raise ValueError(
                f"a trial solution must differentiate {key} in {term.name!r}, and cannot: {error}. "
                'Use conditions="penalty"'
            ) from error

    def _build(self, field: int, part: int) -> tuple[Node, Node]:
        offset, factor = compiler.smooth_formula(0), compiler.smooth_formula(1)
        for axis, (low, high) in enumerate(self._equation.bounds):
            coordinate = self._coordinates[axis]
            across = (coordinate - low) * (1 / (high - low))
            depths = [self._depth(field, Face(axis, end)) for end in (0, 1)]
            slopes = [offset]
            for _ in range(1, max(depths)):
                slopes += compiler.derivatives(slopes[-1:], coordinate)
            for (end, order), blend in _hermite_basis(across, depths).items():
                gap = self._given[field, Face(axis, end), order][part] - slopes[order]
                [on_face] = compiler.substitute([gap], {coordinate: (low, high)[end]})
                offset += blend * (high - low) ** order * on_face
            peak = math.prod((depth / sum(depths)) ** depth for depth in depths if depth)
            factor *= across ** depths[0] * (1 - across) ** depths[1] * (1 / peak)
        return offset, factor


def _hermite_basis(s: Node, depths: Sequence[int]) -> Mapping[tuple[int, int], Any]:
    """Polynomials on [0, 1], each with one of the given derivatives 1 at one end and the rest 0."""
    places = [(end, order) for end in (0, 1) for order in range(depths[end])]
    powers = range(len(places))
    matrix = [
        [math.perm(p, order) * end ** max(p - order, 0) for p in powers] for end, order in places
    ]
    inverse = np.linalg.inv(np.reshape(matrix, (len(places), len(places))))
    return {place: sum(inverse[p, i] * s**p for p in powers) for i, place in enumerate(places)}
