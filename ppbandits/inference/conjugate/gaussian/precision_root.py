"""A triangular root of a Gaussian's precision, updated by orthogonal transforms.

The prior is standard normal, so the root starts as the identity and can only grow: no prior or
design makes it singular. An observation reads at most one "local" coordinate, and any of the
"shared" ones. Independent arms are all local, a regression is all shared, and a hierarchy has
both. With L local and G shared coordinates the root holds (L + G) * G numbers, and an observation
costs O(G²).

Each row of the root, and each observation, ends in its right-hand side.
"""

import math

from ppbandits.core.arrays import Floats
from ppbandits.jit import kernel
from ppbandits.jit.vectors import add_multiple, dot


@kernel
def absorb_local(
    diagonal: Floats, rest: Floats, local: int, coefficient: float, row: Floats
) -> None:
    """Rotate an observation's local coefficient into the root. `row` keeps what is left."""
    length = math.sqrt(diagonal[local] ** 2 + coefficient**2)
    cosine, sine = diagonal[local] / length, coefficient / length
    diagonal[local] = length
    kept = rest[local]
    for column in range(len(row)):
        old, new = kept[column], row[column]
        kept[column] = cosine * old + sine * new
        row[column] = cosine * new - sine * old


@kernel
def absorb_shared(root: Floats, rows: Floats, work: Floats) -> None:
    """Reflect `rows` into the root. Their last column keeps the residuals."""
    for pivot in range(len(root)):
        old = root[pivot, pivot]
        added = 0.0
        for index in range(len(rows)):
            added += rows[index, pivot] ** 2
        if added == 0:
            continue
        new = math.sqrt(old**2 + added)
        root[pivot, pivot] = new
        kept, mixed = root[pivot, pivot + 1 :], work[pivot + 1 :]
        for column in range(len(kept)):
            mixed[column] = old * kept[column]
        for index in range(len(rows)):
            add_multiple(mixed, rows[index, pivot], rows[index, pivot + 1 :])
        shrink, average = 1 / new, -1 / (old + new)
        for column in range(len(kept)):
            updated = mixed[column] * shrink
            mixed[column] = (kept[column] + updated) * average
            kept[column] = updated
        for index in range(len(rows)):
            add_multiple(rows[index, pivot + 1 :], rows[index, pivot], mixed)


@kernel
def solve(diagonal: Floats, rest: Floats, root: Floats, point: Floats) -> None:
    """Turn noise, locals first, into the posterior draw that it stands for, in place."""
    size = len(root)
    shared = point[len(diagonal) :]
    for pivot in range(size - 1, -1, -1):
        later = dot(root[pivot, pivot + 1 : size], shared[pivot + 1 :])
        shared[pivot] = (root[pivot, size] + shared[pivot] - later) / root[pivot, pivot]
    for local in range(len(diagonal)):
        point[local] += rest[local, size]
        for column in range(size):
            point[local] -= rest[local, column] * shared[column]
        point[local] /= diagonal[local]
