"""The loop that takes each tile of points through the network and back.

Layers, activations and what happens to the network's outputs are all routines (machine.py) that
this loop calls by address. So Numba compiles it once, for every network and equation.
"""

import sys
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import event
from numba.extending import intrinsic
from numpy.typing import NDArray

from qnopt.linalg.compiling import compiled

# Points that need the same derivatives and the same routines.
BATCH = np.dtype(
    [
        (name, np.int64)
        for name in [
            "start",
            "tile_size",
            "row_length",
            "features",
            "activate",
            "head",
            "pull_back",
        ]
    ]
)
# One layer as one batch sees it. `start` is the position of its weights.
LAYER = np.dtype(
    [(name, np.int64) for name in ["start", "neurons", "forward", "backward", "weight_gradient"]]
)


@intrinsic
def _call(typing_context: Any, *types: Any) -> Any:
    """_call(address, count, a, b, c, d) calls a routine on four arrays."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, count, *arrays = (builder.extract_value(arguments[0], i) for i in range(6))
        pointers = [
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(types[2:], arrays, strict=True)
        ]
        kind = ir.FunctionType(ir.VoidType(), [count.type, *(p.type for p in pointers)])
        builder.call(builder.inttoptr(address, kind.as_pointer()), [count, *pointers])

    return numba.void(numba.types.StarArgTuple(types)), generate


@compiled()
def sweep(
    batches: NDArray[np.void],
    layers: NDArray[np.void],
    spans: NDArray[np.int64],
    data: NDArray[np.float64],
    weights: NDArray[np.float64],
    gradient: NDArray[np.float64],
    totals: NDArray[np.float64],
    buffer_size: int,
    keep_inputs: bool,
    reverse: bool,
) -> None:
    """Process tiles spans[b, 0] to spans[b, 1] of each batch b, and add to gradient and totals."""
    depth = layers.shape[1]
    # Buffer l holds layer l's input. Then come two adjoints, then the activations' inputs if kept.
    buffers = 2 * depth + 3 if keep_inputs else depth + 3
    memory = np.empty(buffers * buffer_size + 8)
    aligned = 8 - np.int64(memory.ctypes.data) // 8 % 8
    work = memory[aligned : aligned + buffers * buffer_size].reshape(buffers, buffer_size)
    kept = depth + 3 if keep_inputs else 1
    for b in range(len(batches)):
        batch = batches[b]
        for tile in range(spans[b, 0], spans[b, 1]):
            points = data[batch.start + tile * batch.tile_size :]
            _call(batch.features, 1, work[0], points, points, points)
            for level in range(depth):
                layer = layers[b, level]
                hidden = level < depth - 1
                z = work[kept + level if hidden else depth]
                _call(layer.forward, 1, weights[layer.start :], work[level], z, z)
                if hidden:
                    _call(batch.activate, layer.neurons, z, work[level + 1], z, z)
            _call(batch.head, 1, work[depth], points, work[depth + 1 + depth % 2], totals[b])
            if not reverse:
                continue
            for level in range(depth - 1, -1, -1):
                layer = layers[b, level]
                adjoint, below = work[depth + 2 - level % 2], work[depth + 1 + level % 2]
                if level < depth - 1:
                    z, a = work[kept + level], work[level + 1]
                    _call(batch.pull_back, layer.neurons, z, a, adjoint, z)
                _call(
                    layer.weight_gradient, 1, gradient[layer.start :], adjoint, work[level], below
                )
                if level > 0:
                    _call(layer.backward, 1, weights[layer.start :], adjoint, below, below)


class _Announcer(event.Listener):
    """Numba reports a compilation only when its cache on disk does not have the result."""

    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"] is sweep:
            print("Compiling the network's kernel. This happens only once.", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


@cache
def prepare() -> None:
    """Load or compile `sweep` by running it on nothing, before any thread needs it."""
    batches, layers, spans = np.empty(0, BATCH), np.empty((0, 0), LAYER), np.empty((0, 2), np.int64)
    vector, totals = np.empty(0), np.empty((0, 1, 1))
    with event.install_listener("numba:compile", _Announcer()):
        sweep(batches, layers, spans, vector, vector, vector, totals, 0, False, False)
