"""Order a sparse matrix's columns as blocks and hubs, so that a triangular root stays sparse.

No row reads two blocks, and any row may read the hubs. Independent entries are blocks of one, a
regression for each arm is a block for each, a hierarchy has hubs, and a dense matrix is one block.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ppbandits.core.arrays import Floats, Ints
from ppbandits.jit import kernel

HUB = -1
_MAX_TRIALS = 24
_NEGLIGIBLE = 1e-280  # a square that is still far from denormal, whose rounding is coarse


class Arrow(NamedTuple):
    """Blocks are padded to one `width`. A row is stored as its block's part, then the hubs'."""

    blocks: Ints  # each column's, or HUB
    places: Ints  # each column's place in a stored row
    block_count: int
    width: int
    hubs: int

    @classmethod
    def of(cls, blocks: Ints, ranks: Any = 0) -> Arrow:
        """Within a block, columns go in the order of `ranks`."""
        sizes = np.bincount(blocks + 1, minlength=1)
        order = np.lexsort((np.broadcast_to(ranks, blocks.shape), blocks))
        places = np.argsort(order) - (sizes.cumsum() - sizes)[blocks + 1]
        width = int(sizes[1:].max(initial=0))
        return cls(blocks, places + width * (blocks == HUB), len(sizes) - 1, width, int(sizes[0]))

    def blocks_read(self, pattern: Any) -> Ints:
        """Return the block that each row of `pattern` reads, or HUB."""
        found, (rows, columns) = np.full(pattern.shape[0], HUB), pattern.nonzero()
        np.maximum.at(found, rows, self.blocks[columns])
        return found


def partition(pattern: Any, owners: Ints) -> Ints:
    """Return each column's block. The hubs are the most read columns, as many as is cheapest.

    Columns that have the same owner and are read equally often are treated alike.
    """
    pattern = sparse.csc_array(pattern)
    degrees = np.diff(pattern.indptr)
    _, kinds = np.unique(owners - degrees * (owners.max() + 1), return_inverse=True)
    trials = np.unique(np.geomspace(1, kinds.max() + 1, _MAX_TRIALS).round()) - 1

    def work(blocks: Ints) -> float:
        arrow, read = Arrow.of(blocks), np.unique(blocks[(degrees > 0) & (blocks != HUB)])
        return (len(read) * arrow.width + arrow.hubs) * (arrow.width + arrow.hubs + 1.0) ** 2

    return min((_blocks(pattern, kinds < trial) for trial in trials), key=work)


def _blocks(pattern: Any, is_hub: Any) -> Ints:
    rest = pattern[:, np.flatnonzero(~is_hub)]
    graph = sparse.block_array([[None, rest.T], [rest, None]])
    labels = connected_components(graph, directed=False)[1][: rest.shape[1]]
    blocks = np.full(len(is_hub), HUB)
    blocks[~is_hub] = np.unique(labels, return_inverse=True)[1]
    return blocks


@kernel
def reflect(
    root: Floats, top: int, first: int, stop: int, rows: Floats, begin: int, end: int, work: Floats
) -> None:
    """Absorb the columns `first:stop` of `rows[begin:end]` into a root, by Householder's method.

    The root's rows start at `root[top]`. The later columns of `rows` keep what is left of them.
    """
    # Unsigned indices spare Numba's test for negative ones, which keeps loops from vectorising.
    one, width = np.uint64(1), np.uint64(root.shape[1])
    for pivot in range(np.uint64(first), np.uint64(stop)):
        # Triangular rows leave a run of zeros at one end of the column, which takes no part.
        low, high, added = np.uint64(begin), np.uint64(end), 0.0
        while low < high and rows[low, pivot] == 0:
            low += one
        while low < high and rows[high - one, pivot] == 0:
            high -= one
        for row in range(low, high):
            added += rows[row, pivot] ** 2
        if added < _NEGLIGIBLE:
            continue
        at = np.uint64(top - first) + pivot
        old = root[at, pivot]
        new = root[at, pivot] = math.sqrt(old**2 + added)
        for column in range(pivot + one, width):
            work[column] = old * root[at, column]
        for row in range(low, high):
            entry = rows[row, pivot]
            for column in range(pivot + one, width):
                work[column] += entry * rows[row, column]
        shrink, average = 1 / new, -1 / (old + new)
        for column in range(pivot + one, width):
            updated = work[column] * shrink
            work[column] = (root[at, column] + updated) * average
            root[at, column] = updated
        for row in range(low, high):
            entry = rows[row, pivot]
            for column in range(pivot + one, width):
                rows[row, column] += entry * work[column]
