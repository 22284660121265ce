"""The hardware and software that a measurement came from."""

import hashlib
import platform
import re
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import psutil

_ROOT = Path(__file__).parents[1]
_MEASURED = "qnopt/**/*.py", "problems/**/*.py", "bench/suite/measuring/*.py"


@cache
def hardware() -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return {
        "processor": model[1] if model else platform.processor() or platform.machine(),
        "cores": joblib.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "system": f"{platform.system()} {platform.machine()}",
    }


@cache
def versions(packages: Iterable[str] = ()) -> dict[str, str]:
    """Those of Python, of qnopt and its numerical libraries, and of `packages`."""
    names = "qnopt", "numpy", "scipy", "numba", *packages
    return {"python": platform.python_version()} | {name: version(name) for name in names}


def source_digest() -> str:
    """Changes with any edit to the code that a run goes through, as a version number does not."""
    files = [file for pattern in _MEASURED for file in sorted(_ROOT.glob(pattern))]
    return hashlib.sha256("".join(file.read_text("utf-8") for file in files).encode()).hexdigest()
