"""The first matrix."""

import os
import numpy as np

from qnopt.vectors import Vector


def first_diagonal(x: Vector, g: Vector) -> Vector | None:
    return None
