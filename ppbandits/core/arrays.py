"""Names for the array types that cross the package's seams."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

# NumPy takes these faster than it takes `float` or `np.int64`, which counts in a short round.
FLOAT, INT = np.dtype(np.float64), np.dtype(np.int64)
