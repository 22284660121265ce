"""The types of arrays."""

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Matrix = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]

EPS = 2.0**-52  # The machine epsilon of float64.
UNDERFLOW, OVERFLOW = 1e-285, 1e285  # A product between these has all its digits, and an inverse.
SERIAL_PRODUCT = 2**18  # OpenBLAS keeps a matrix product of this many terms on one thread.
