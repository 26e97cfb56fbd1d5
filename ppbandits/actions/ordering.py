"""Kernels that put costs in order, with ties in random order. Only a tie uses the stream."""

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.jit import Stream, kernel

# Values this close, relative to their size, differ only by rounding and count as tied.
ROUNDING = 1e-13


@kernel
def cheapest(values: Floats, sign: float, stream: Stream) -> int:
    """Return the index of the least `sign * value`, or -1 if none is finite."""
    least = np.inf
    for index in range(len(values)):
        cost = sign * values[index]
        least = cost if cost < least else least
    ceiling = least + ROUNDING * abs(least)
    if not ceiling < np.inf:
        return -1
    tied = found = 0
    for index in range(len(values)):
        within = sign * values[index] <= ceiling
        tied += within
        found += within * index
    if tied > 1:
        skip = int(stream.generator.random() * tied)
        for index in range(len(values)):
            skip -= sign * values[index] <= ceiling
            if skip < 0:
                return index
    return found


@kernel
def heap_push(keys: Floats, items: Ints, size: int, key: float, item: int) -> None:
    """Add an entry to the min-heap in the first `size` places."""
    place = np.uint32(size)
    while place > 0:
        parent = np.uint32((place - 1) >> 1)
        if keys[parent] <= key:
            break
        keys[place], items[place] = keys[parent], items[parent]
        place = parent
    keys[place], items[place] = key, item


@kernel
def heap_replace(keys: Floats, items: Ints, size: int, key: float, item: int) -> None:
    """Replace the heap's least entry. To pop, shrink `size` and pass the entry that falls out."""
    place = np.uint32(0)
    while 2 * place + 1 < size:
        left = np.uint32(2 * place + 1)
        right = np.uint32(left + (left + 1 < size))
        child = np.uint32(left + (keys[right] < keys[left]))
        if key <= keys[child]:
            break
        keys[place], items[place] = keys[child], items[child]
        place = child
    keys[place], items[place] = key, item


@kernel
def sort_by_cost(
    values: Floats, sign: float, items: Ints, count: int, keys: Floats, stream: Stream
) -> None:
    """Sort the first `count` items by rising `sign * values[item]`. `keys` is scratch space."""
    for size in range(count):
        heap_push(keys, items, size, -sign * values[items[size]], items[size])
    for size in range(count - 1, 0, -1):
        key, item = keys[0], items[0]
        heap_replace(keys, items, size, keys[size], items[size])
        keys[size], items[size] = key, item
    first_tied = 0
    for place in range(1, count):
        if keys[first_tied] - keys[place] <= ROUNDING * abs(keys[first_tied]):
            other = first_tied + int(stream.generator.random() * (place - first_tied + 1))
            items[place], items[other] = items[other], items[place]
        else:
            first_tied = place
