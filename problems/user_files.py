"""Run a Python file of the user's, to get at what it defines."""

import os
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any


def run_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The file's variables. Whatever goes wrong in it is a `ValueError` that names the line.

    Like a script, it may import the files beside it, also later on from inside its functions.
    """
    file = Path(path).expanduser().resolve()
    if not file.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    try:
        return runpy.run_path(str(file))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(file)]
        place = f"{path}, line {lines[-1]}," if lines else path  # A SyntaxError names its own.
        raise ValueError(f"{place} raised {type(error).__name__}: {error}") from error
