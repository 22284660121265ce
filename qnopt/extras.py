"""Optional frameworks."""

from importlib.util import find_spec


def require(name: str) -> None:
    """Name the extra that installs a missing framework."""
    if find_spec(name) is None:
        message = f"qnopt.{name} needs {name}. Install it with: pip install 'qnopt[{name}]'"
        raise ModuleNotFoundError(message, name=name)
