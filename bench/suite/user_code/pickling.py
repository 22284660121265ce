"""A user's objects, pickled for a worker process, with a digest that changes when they do."""

import io
import marshal
import pickle
import pkgutil
import sys
from dataclasses import dataclass, field
from functools import cached_property
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from bench.suite.user_code.digests import Digest
from bench.suite.user_code.files import FileVariable


@dataclass(frozen=True)
class Pickled:
    content: bytes = field(compare=False, repr=False)  # Sent to workers, never stored.
    digest: str

    def load(self) -> Any:
        return pickle.loads(self.content)


def pickled(value: object, name: str, origin: FileVariable | None = None) -> Pickled:
    """The user's own modules are pickled by value, since a worker may be unable to import them."""
    digest = Digest()
    digest.add(value)
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[m] for m in digest.own_modules - registered if m in sys.modules]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(content := io.BytesIO()).dump(value)
        return Pickled(content.getvalue(), digest.hash.hexdigest())
    except (pickle.PicklingError, TypeError, ValueError, RuntimeError) as error:
        if origin is None:
            raise ValueError(
                f"{name!r} cannot be sent to a worker process: {error}. Define it in a Python "
                "file and give the file's path, so that each worker can build its own."
            ) from error
        digest.add(origin.file.read_bytes())
        return Pickled(pickle.dumps(origin), digest.hash.hexdigest())
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, cached_property):  # In Python 3.11 it holds a lock.
            return cached_property, (value.func,), {"attrname": value.attrname}
        if isinstance(value, CodeType):  # cloudpickle drops the file's name, which tracebacks need.
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, FunctionType) and (name := _autograd_name(value)):
            return pkgutil.resolve_name, (name,)
        return super().reducer_override(value)


def _autograd_name(function: FunctionType) -> str | None:
    """autograd's functions give NumPy as their module, so cloudpickle would copy them, and autograd
    knows no derivative of a copy."""
    if function.__globals__.get("__name__", "").startswith("autograd."):
        for name, module in list(sys.modules.items()):
            if name.startswith("autograd.") and vars(module).get(function.__name__) is function:
                return f"{name}:{function.__name__}"
    return None
