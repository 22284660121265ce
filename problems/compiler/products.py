"""The three matrix products of a layer, for one tile.

A tile is a matrix with a row for each neuron, in which each derivative takes TILE numbers. It is in
cache already, so unlike BLAS these routines pack nothing; a block of results stays in registers.
A layer's weights are a row-major (outputs, inputs) matrix followed by the biases.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from problems.compiler.machine import (
    LANES,
    TILE,
    WIDE,
    Address,
    Code,
    Routine,
    Vector,
    compile_routine,
    row_length,
)

# A block of sums, with one row of its operands, must fit in the registers.
_BLOCK_ROWS, _BLOCK_COLUMNS = (5, 4) if WIDE else (5, 2)


@cache
def forward(outputs: int, inputs: int, columns: int) -> Routine:
    """(weights, source, target): target = W source, plus the biases in the values' column."""
    return compile_routine(partial(_product, outputs, inputs, columns, False))


@cache
def backward(outputs: int, inputs: int, columns: int) -> Routine:
    """(weights, source, target): target = Wᵀ source."""
    return compile_routine(partial(_product, inputs, outputs, columns, True))


@cache
def weight_gradient(outputs: int, inputs: int, columns: int) -> Routine:
    """(gradient, adjoint, source): add adjoint sourceᵀ, and the biases' gradient after it."""
    stride = row_length(columns)

    def write(
        code: Code, _: Any, gradient: Address, adjoint: Address, source: Address, d: Any
    ) -> None:
        def row_block(row: Any, height: int) -> None:
            adjoints = [adjoint.at(row, stride).at(r * stride) for r in range(height)]

            def block(first: Any, width: int) -> None:
                sources = [source.at(first, stride).at(c * stride) for c in range(width)]

                def accumulate(point: Any, *sums: Vector) -> list[Vector]:
                    right = [address.at(point).load() for address in sources]
                    left = (address.at(point).load() for address in adjoints)
                    return _add_outer(sums, left, right)

                zeros = [code.vector(0)] * (height * width)
                sums = code.loop((0, columns * TILE, LANES), accumulate, zeros)
                for r in range(height):
                    target = gradient.at(row, inputs).at(first).at(r * inputs)
                    _add_totals(target, sums[r * width : (r + 1) * width])

            _in_blocks(code, inputs, _BLOCK_COLUMNS, block)
            for r, address in enumerate(adjoints):
                first, *rest = (address.at(point).load() for point in range(0, TILE, LANES))
                _add_totals(gradient.at(row).at(outputs * inputs + r), [sum(rest, first)])

        _in_blocks(code, outputs, _BLOCK_ROWS, row_block)

    return compile_routine(write)


def _product(
    rows: int, inner: int, columns: int, transposed: bool, code: Code, _: Any, *buffers: Address
) -> None:
    weights, source, target, _ = buffers
    stride = row_length(columns)
    row_step, inner_step = (1, rows) if transposed else (inner, 1)
    offsets = range(0, _BLOCK_COLUMNS * LANES, LANES)

    def block(point: Any, row: Any, height: int) -> None:
        def accumulate(k: Any, *sums: Vector) -> list[Vector]:
            factors, operands = (
                weights.at(row, row_step).at(k, inner_step),
                source.at(point).at(k, stride),
            )
            left = (factors.at(r * row_step).broadcast() for r in range(height))
            return _add_outer(sums, left, [operands.at(offset).load() for offset in offsets])

        def start(r: int) -> Vector:
            if transposed:
                return code.vector(0)
            is_value = code.icmp_signed("<", point, code.integer(TILE))
            return code.where(is_value, weights.at(row).at(rows * inner + r).broadcast(), 0)

        starts = [first for first in map(start, range(height)) for _ in offsets]
        sums = iter(code.loop((0, inner, 1), accumulate, starts))
        corner = target.at(point).at(row, stride)
        for r in range(height):
            for offset in offsets:
                corner.at(r * stride + offset).store(next(sums))

    code.loop(
        (0, columns * TILE, _BLOCK_COLUMNS * LANES),
        lambda point: _in_blocks(code, rows, _BLOCK_ROWS, partial(block, point)),
    )


def _in_blocks(code: Code, size: int, most: int, block: Callable[[Any, int], None]) -> None:
    """Cover range(size) with `block(start, length)`, in lengths that differ by one at most."""
    count = -(-size // most)
    length, longer = divmod(size, count)
    split = longer * (length + 1)
    if longer:
        code.loop((0, split, length + 1), lambda start: block(start, length + 1))
    code.loop((split, size, length), lambda start: block(start, length))


def _add_outer(sums: Sequence[Vector], left: Any, right: Sequence[Vector]) -> list[Vector]:
    previous = iter(sums)
    return [next(previous) + a * b for a in left for b in right]


def _add_totals(target: Address, vectors: Sequence[Vector]) -> None:
    """Add each vector's sum over its lanes to consecutive numbers."""
    count = len(vectors)
    evens, odds = range(0, 2 * LANES, 2), range(1, 2 * LANES, 2)
    # Each round halves the lanes that a sum is spread over.
    for _ in range(LANES.bit_length() - 1):
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
        vectors = [a.shuffle(evens, b) + a.shuffle(odds, b) for a, b in pairs]
    target.store(target.load(count) + vectors[0].shuffle(range(count)))
