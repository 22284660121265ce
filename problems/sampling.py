"""Where a loss is measured: points in a box and on its faces."""

from collections.abc import Sequence

import numpy as np

from problems.arrays import Array
from problems.settings import Settings
from problems.statement.conditions import Term

Bounds = Sequence[tuple[float, float]]


def latin_hypercube(bounds: Bounds, count: int, rng: np.random.Generator) -> Array:
    """Points of which one lies in each of `count` equal slabs along every coordinate."""
    low, high = np.transpose(bounds)
    slabs = np.column_stack([rng.permutation(count) for _ in bounds])
    return low + (high - low) * (slabs + rng.random(slabs.shape)) / count


def lattice(bounds: Bounds, count: int, rng: np.random.Generator) -> Array:
    """A randomly shifted lattice, evenly spaced along the first coordinate.

    The other coordinates advance by powers of a generalised golden ratio, so the points leave no
    gaps, and a mean over them is far less noisy than one over random points.
    """
    low, high = np.transpose(bounds)
    ratio, others = 2.0, len(bounds) - 1
    for _ in range(40):  # ratio^(others + 1) = ratio + 1
        ratio = (1 + ratio) ** (1 / (others + 1))
    steps = np.append(1 / count, ratio ** -np.arange(1.0, others + 1))
    shares = np.arange(count) * steps[:, None] + rng.random((len(bounds), 1))
    return low + (high - low) * (shares - np.floor(shares)).T


def even(term: Term, bounds: Bounds, count: int, rng: np.random.Generator) -> Array:
    """About `count` lattice points for a term, at the same places on each of its faces."""
    if term.points is not None:
        return term.points
    if not term.faces:
        return lattice(bounds, count, rng)
    axis = term.faces[0].axis
    along = [ends for other, ends in enumerate(bounds) if other != axis]
    places = lattice(along, max(1, count // len(term.faces)), rng) if along else np.empty((1, 0))
    sides = [np.insert(places, axis, bounds[axis][end], axis=1) for _, end in term.faces]
    return np.stack(sides, axis=1).reshape(-1, len(bounds))


def draw(
    terms: Sequence[Term], bounds: Bounds, settings: Settings, rng: np.random.Generator
) -> dict[str, Array]:
    """Points for each term. The boundary points are shared equally among the boundary's faces."""
    faces = {face for term in terms if term.kind != "initial" for face in term.faces}
    per_face = -(-settings.boundary_points // max(1, len(faces)))

    def points_of(term: Term) -> Array:
        if term.points is not None:
            return term.points
        if not term.faces:
            return latin_hypercube(bounds, settings.points, rng)
        count = settings.initial_points if term.kind == "initial" else per_face
        count = count if len(bounds) > 1 else 1  # An interval's face is a single point.
        sides = [latin_hypercube(bounds, count, rng) for _ in term.faces]
        if term.kind == "periodic":
            sides[1] = sides[0].copy()
        for side, (axis, end) in zip(sides, term.faces, strict=True):
            side[:, axis] = bounds[axis][end]
        return np.stack(sides, axis=1).reshape(-1, len(bounds))  # Opposite points are neighbours.

    return {term.name: points_of(term) for term in terms}


def check_points(term: Term, points: Array) -> None:
    """Refuse points that cannot stand in for drawn ones."""
    if not len(points) or not np.isfinite(points).all():
        raise ValueError(f"{term.name!r} needs at least one point, and finite ones")
    if term.points is not None and not np.array_equal(points, term.points):
        raise ValueError(f"the points of {term.name!r} belong to its measurements, and cannot move")
    if term.kind == "periodic":
        along = np.delete(points, term.faces[0].axis, axis=1)
        if not np.array_equal(along[::2], along[1::2]):
            raise ValueError(f"{term.name!r} needs each point followed by the one opposite")
