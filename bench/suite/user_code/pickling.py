"""A user's objects, pickled for a worker process, with a digest that changes when they do."""

import io
import marshal
import pickle
import sys
from dataclasses import dataclass, field
from functools import cached_property
from types import CodeType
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
        return super().reducer_override(value)
