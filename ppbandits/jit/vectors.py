"""Loops over vectors. In a kernel, NumPy's own spellings allocate, or take seconds to compile."""

from ppbandits.core.arrays import Floats
from ppbandits.jit import kernel


@kernel
def copy(source: Floats, target: Floats) -> None:
    for index in range(len(target)):
        target[index] = source[index]


@kernel
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@kernel
def multiply(values: Floats, factor: float) -> None:
    for index in range(len(values)):
        values[index] *= factor


@kernel
def add_multiple(target: Floats, multiple: float, source: Floats) -> None:
    if multiple != 0:
        for index in range(len(target)):
            target[index] += multiple * source[index]
