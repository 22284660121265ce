"""Where a loss is measured: points in a box and on its faces."""

from collections.abc import Sequence

import numpy as np

from problems.arrays import Array
from problems.settings import Settings
from problems.statement.conditions import Term

Bounds = Sequence[tuple[float, float]]

RIM = 0.1  # The share of a lattice's points that crowd towards each face.
MOST_CROWDING = 30  # Along each coordinate. More would magnify a coefficient such as 1/r.


def latin_hypercube(bounds: Bounds, count: int, rng: np.random.Generator) -> Array:
    """Points of which one lies in each of `count` equal slabs along every coordinate."""
    low, high = np.transpose(bounds)
    slabs = np.column_stack([rng.permutation(count) for _ in bounds])
    return low + (high - low) * (slabs + rng.random(slabs.shape)) / count


def lattice(
    bounds: Bounds, count: int, rng: np.random.Generator, crowding: float = MOST_CROWDING
) -> tuple[Array, Array]:
    """A randomly shifted lattice that is denser near the faces, and each point's share of volume.

    The first coordinate advances evenly and the others by powers of a generalised golden ratio, so
    the points leave no gaps. They crowd towards the faces as Chebyshev's do, because a solution
    on a box is roughest where faces meet.
    """
    low, high = np.transpose(bounds)
    ratio, others = 2.0, len(bounds) - 1
    for _ in range(40):  # ratio^(others + 1) = ratio + 1
        ratio = (1 + ratio) ** (1 / (others + 1))
    steps = np.append(1 / count, ratio ** -np.arange(1.0, others + 1))
    shifted = np.arange(count) * steps[:, None] + rng.random((len(bounds), 1))
    even = shifted - np.floor(shifted)
    # The spacing grows linearly from each face until RIM, and `depth` is its integral.
    distance, least = np.minimum(even, 1 - even), 1 / crowding
    ramp = np.minimum(distance / RIM, 1)
    depth = distance - (1 - least) * RIM * ramp * (1 - ramp / 2)
    depth /= 1 - (1 - least) * RIM
    shares = np.where(even < 0.5, depth, 1 - depth)
    volumes = np.prod(least + (1 - least) * ramp, axis=0)
    return low + (high - low) * shares.T, volumes / volumes.mean()


def lattice_for(
    term: Term, bounds: Bounds, count: int, rng: np.random.Generator, crowding: float
) -> tuple[Array, Array]:
    """About `count` points for a term, at the same places on each of its faces."""
    if term.points is not None:
        return term.points, np.ones(len(term.points))
    if not term.faces:
        return lattice(bounds, count, rng, crowding)
    axis, sides = term.faces[0].axis, len(term.faces)
    places, volumes = np.empty((1, 0)), np.ones(1)  # An interval's face is a single point.
    if along := [ends for other, ends in enumerate(bounds) if other != axis]:
        places, volumes = lattice(along, max(1, count // sides), rng, crowding)
    points = [np.insert(places, axis, bounds[axis][end], axis=1) for _, end in term.faces]
    return np.stack(points, axis=1).reshape(-1, len(bounds)), np.repeat(volumes, sides)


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
