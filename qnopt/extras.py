"""Optional frameworks."""

from importlib.util import find_spec


def how_to_install(extra: str) -> str:
    return f'Install it by running this in your clone of qnopt: pip install ".[{extra}]"'


def require(name: str) -> None:
    """Name the extra that installs a missing framework."""
    if find_spec(name) is None:
        raise ModuleNotFoundError(f"qnopt.{name} needs {name}. {how_to_install(name)}", name=name)
