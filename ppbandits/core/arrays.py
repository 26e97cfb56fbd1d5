"""Names for the array types that cross the package's seams."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

# NumPy takes these faster than it takes `float` or `np.int64`, which counts in a short round.
FLOAT, INT = np.dtype(np.float64), np.dtype(np.int64)

PLAIN_NUMBERS = {float, bool, np.float64, np.int64, np.bool_}


def is_plain_number(value: object) -> bool:
    """Whether `value` converts to one float as it is. A Python int can be too large."""
    return type(value) in PLAIN_NUMBERS or (type(value) is int and value.bit_length() < 64)
