"""The type of points, parameters and values."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
