"""Where the curvature lives: on the host or on a device, whole or split among the ranks."""

from functools import partial
from typing import Any

import torch
from numpy.typing import DTypeLike

from qnopt.linalg.rows import MakeRows, Rows, restore_rows
from qnopt.quasi_newton import stores
from qnopt.quasi_newton.methods import Method
from qnopt.quasi_newton.stores import Dense, InverseHessian
from qnopt.quasi_newton.stores.base import Arrays
from qnopt.quasi_newton.stores.staleness import Staleness
from qnopt.torch.devices import DeviceDense, DeviceRows, on_host
from qnopt.torch.shards import ShardedRows, Shards

LBFGS_PAIRS = 100  # As in torch.
_CPU = torch.device("cpu")

Device = torch.device | None  # None stands for qnopt's own kernels on the host.


def rows_on(device: Device) -> MakeRows:
    return Rows if device is None else partial(DeviceRows, device=device)


def device_of(store: InverseHessian | None) -> Device:
    return getattr(getattr(store, "rows", store), "device", None)


def is_sharded(store: InverseHessian | None) -> bool:
    return isinstance(getattr(store, "rows", None), ShardedRows)


def first_store(
    method: Method,
    n: int,
    memory: int | None,
    dtype: DTypeLike,
    device: Device,
    shards: Shards | None = None,
) -> InverseHessian:
    """The identity. `memory` counts pairs of vectors, and `dtype` is the type of L-BFGS's."""
    if method.limited or device is None:
        shares, make_rows = (shards.ranks.size, shards.empty) if shards else (1, rows_on(device))
        memory = memory or (LBFGS_PAIRS if method.keeps_pairs else None)
        return stores.first_store(method, n, memory, None, make_rows, dtype, shares)
    try:  # Refuse now, not at the first fold.
        torch.empty((n, n), dtype=torch.float64, device=device)
    except RuntimeError as error:
        raise MemoryError(
            f"Method {method.name!r} with {n:,} variables needs {8 * n * n / 1e9:,.1f} GB on "
            f"{device}, which refused it. Use method='l-ssbroyden' or storage='host'."
        ) from error
    return DeviceDense(torch.ones(n, dtype=torch.float64, device=device), Staleness())


def placed(store: Any, device: Device, shards: Shards | None) -> InverseHessian:
    """The same H, moved if it is not where it should be. `store` is spent."""
    if isinstance(store, DeviceDense):
        device = device or _CPU
        return store if store.device == device else store.from_arrays(store.arrays(), device)
    if isinstance(store, Dense):
        if device is None:
            return store
        return DeviceDense(torch.from_numpy(store.todense()).to(device), store.staleness)
    if shards:
        store.rows = store.rows if is_sharded(store) else shards.scatter(store.rows)
    elif is_sharded(store) or device_of(store) != device:
        store.rows = restore_rows(_movable(store.rows.arrays(), device), rows_on(device))
    return store


def restore_store(kind: str, arrays: Arrays, device: Device) -> InverseHessian:
    """From tensors on any device. What is large goes straight to `device`."""
    if kind == DeviceDense.kind:
        return DeviceDense.from_arrays(arrays, device or _CPU)
    if kind == "device":  # The first format had no test of staleness.
        arrays["tested"] = False
        return DeviceDense.from_arrays(arrays, device or _CPU)
    is_dense = "matrix" in arrays or "base" in arrays
    return stores.restore_store(
        kind, _movable(arrays, None if is_dense else device), rows_on(device)
    )


def _movable(arrays: Arrays, device: Device) -> Arrays:
    """With every tensor replaced by an array, except rows that are bound for a device."""
    for name in arrays:
        if name != "rows" or device is None:
            arrays[name] = on_host(arrays[name])
    return arrays
