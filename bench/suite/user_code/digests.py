"""A hash of a user's object that changes whenever its behaviour may have."""

import hashlib
import pickle
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np


class Digest:
    """Covers a function's code and all it refers to, but not its comments, file or line numbers.

    A pickle would not do: it names importable functions without their code, and holds addresses.
    """

    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.own_modules: set[str] = set()
        self._seen: dict[int, tuple[int, object]] = {}

    def add(self, value: Any) -> None:
        self.hash.update(f"<{type(value).__name__}>".encode())
        if isinstance(value, str | int | float | complex | None):
            self.hash.update(ascii(value).encode())
        elif isinstance(value, bytes):
            self.hash.update(value)
        elif isinstance(value, tuple | list):
            self.add(len(value))
            for item in value:
                self.add(item)
        elif id(value) in self._seen:
            self.add(self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value  # Kept alive, so its id stays unique.
            self.add(self._parts(value))

    def _parts(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return list(value.items())
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, property):
            return value.fget
        if isinstance(value, ModuleType):
            own = self._is_own(value.__name__)
            return _members(value) if own else (value.__name__, _version(value.__name__))
        if isinstance(value, type):
            own = self._is_own(value.__module__)
            return (value.__bases__, _members(value)) if own else _public_name(value)
        if isinstance(value, FunctionType):
            return self._function_parts(value)
        if isinstance(value, np.ndarray) and value.dtype != object:
            return str(value.dtype), value.shape, value.tobytes(), getattr(value, "mask", None)
        if hasattr(type(value), "tolist"):  # Tensors of any framework.
            return str(getattr(value, "dtype", "")), value.tolist()
        if hasattr(value, "__wrapped__"):  # Compiled and cached functions.
            return value.__wrapped__
        try:
            recipe = value.__reduce_ex__(4)
        except (pickle.PicklingError, TypeError, ValueError, RuntimeError):
            return getattr(value, "__name__", None)
        if isinstance(recipe, str):
            return recipe
        return [list(part) if isinstance(part, Iterator) else part for part in recipe]

    def _function_parts(self, function: FunctionType) -> Any:
        held = [cell.cell_contents for cell in function.__closure__ or ()]
        scope = function.__globals__
        if not self._is_own(scope.get("__name__", "")):
            return _public_name(function), held
        used = [(name, scope[name]) for name in _names(function.__code__) if name in scope]
        return function.__code__, function.__defaults__, function.__kwdefaults__, held, used

    def _is_own(self, module: str) -> bool:
        """Whether this is the user's code, which may change while its name and version do not."""
        package = module.partition(".")[0]
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        file = getattr(sys.modules.get(module), "__file__", None) or file
        installed = package in sys.stdlib_module_names or "-packages" in file
        if module != "__main__" and (installed or package in ("qnopt", "problems", "bench")):
            return False
        self.own_modules.add(module)
        return True


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _members(holder: type | ModuleType) -> list[tuple[str, Any]]:
    """Without the entries that Python adds, such as `__file__`, but with special methods."""
    members = vars(holder).items()
    return [(k, v) for k, v in members if not k.startswith("__") or isinstance(v, FunctionType)]


def _public_name(value: type | FunctionType) -> tuple[str, str, str]:
    return value.__module__, value.__qualname__, _version(value.__module__ or "")


def _version(module: str) -> str:
    return str(getattr(sys.modules.get(module.partition(".")[0]), "__version__", ""))
