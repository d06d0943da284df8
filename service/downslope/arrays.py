"""The types of the arrays that every package passes around."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)
