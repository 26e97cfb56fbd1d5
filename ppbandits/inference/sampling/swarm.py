"""The arrays that the compiled moves read and write."""

import math
from typing import Any, NamedTuple

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.sampling.table import Table
from ppbandits.jit import Struct, call_address, kernel, struct
from ppbandits.jit.vectors import copy


class Tuning(NamedTuple):
    """What was learned about the posterior's shape. It never changes between two tunings.

    A whitened vector is stretched along each block's `directions`, then multiplied by `scales`.
    """

    scales: Floats  # (coordinate,)
    directions: Floats  # (direction, coordinate): orthonormal within each block
    stretches: Floats  # (block, direction): 1 after the block's last direction
    durations: Floats  # (block,): the mean length of a trajectory
    spreads: Floats  # (coordinate,): a robust standard deviation
    archive: Floats  # (point, coordinate): jumps are differences between these
    centring: Floats


@struct
class Swarm(Struct):
    """Points in the unconstrained coordinates. Each block of a point has its own weight.

    All that changes lies in `memory`, so one copy saves it.
    """

    address: int
    starts: Ints
    discrete: Ints  # (block,): how many of the block's first coordinates are discrete
    spans: Floats  # (coordinate,): about the prior's range
    no_floats: Floats  # a table without rows, for reading θ cheaply
    no_ints: Ints
    smooth: bool
    jumps: bool
    weighted: bool

    scales: Floats
    directions: Floats
    stretches: Floats
    durations: Floats
    spreads: Floats
    archive: Floats
    centring: Floats

    memory: Floats
    points: Floats  # (point, coordinate)
    gradients: Floats  # as they were at each point's last visit
    likelihoods: Floats  # (point, block)
    log_weights: Floats  # (point, block)
    families: Floats  # (point, block): the ancestor from which a point has not yet mixed away
    visited: Floats  # (point,): the number of updates at the last visit
    steps: Floats  # (block,)
    shrinks: Floats  # (coordinate,): how far new data have narrowed each whitened coordinate
    reaches: Floats  # (coordinate,): how far trajectories got when last measured
    counters: Floats
    # Sums over the visits since the last review.
    moved: Floats  # (coordinate,): squared distance from the same point's last position
    apart: Floats  # (coordinate,): squared distance from another point
    travelled: Floats  # (coordinate,): squared length of trajectories
    accepted: Floats  # (block,)

    # Working space: the point being moved, and the proposal.
    here: Floats
    slope: Floats
    height: Floats  # (2, block): the log density, and the part that comes from the rows
    there: Floats
    next_slope: Floats
    next_height: Floats
    vectors: Floats  # (4, coordinate)
    numbers: Floats  # (3, block): a trajectory's energy, whether it is lost, and divergences
    chosen: Ints  # (block,): the point that each block of `here` came from


# Places in `counters`.
REPEATS, UPDATES, TURN, VISITS, TRANSITIONS, EVALUATIONS, DISCOVERED, EXCESS, ACCEPTANCE = range(9)


def new_swarm(
    nothing: Table, spans: Floats, count: int, tuning: Tuning, memory: Any = None, **options: Any
) -> Swarm:
    """Make a swarm of `count` points, on `memory` if that is given."""
    density = nothing.density
    size, blocks = len(spans), len(density.starts) - 1
    shapes = {
        **dict.fromkeys(("points", "gradients"), (count, size)),
        **dict.fromkeys(("likelihoods", "log_weights", "families"), (count, blocks)),
        **dict.fromkeys(("shrinks", "reaches", "moved", "apart", "travelled"), (size,)),
        **dict.fromkeys(("steps", "accepted"), (blocks,)),
        "visited": (count,),
        "counters": (ACCEPTANCE + 1,),
    }
    if memory is None:
        memory = np.zeros(sum(map(math.prod, shapes.values())))
    views: dict[str, Any] = {
        **{name: np.zeros(size) for name in ("here", "slope", "there", "next_slope")},
        **{name: np.zeros((2, blocks)) for name in ("height", "next_height")},
    }
    start = 0
    for name, shape in shapes.items():
        views[name] = memory[start : start + math.prod(shape)].reshape(shape)
        start += math.prod(shape)
    return Swarm(
        address=density.address,
        starts=density.starts,
        discrete=np.add.reduceat(density.discrete.astype(np.int64), density.starts[:-1]),
        spans=spans,
        no_floats=nothing.floats,
        no_ints=nothing.ints,
        smooth=density.smooth,
        memory=memory,
        **options,
        **tuning._asdict(),
        **views,
        vectors=np.zeros((4, size)),
        numbers=np.zeros((3, blocks)),
        chosen=np.zeros(blocks, dtype=np.int64),
    )


@kernel
def evaluate(
    swarm: Swarm, floats: Floats, ints: Ints, point: Floats, slope: Floats, height: Floats
) -> Floats:
    """Fill in the gradient and log density at `point`, and return all of the function's output."""
    output = call_address(swarm.address, (point, swarm.centring, floats, ints))
    blocks = height.shape[1]
    for block in range(blocks):
        possible = np.isfinite(output[block])
        height[0, block] = output[block] if possible else -np.inf
        height[1, block] = output[blocks + block] if possible else -np.inf
    gradient = output[2 * blocks :]
    for index in range(len(slope)):
        # Any force that depends on the point alone leaves the posterior invariant.
        slope[index] = gradient[index] if abs(gradient[index]) < np.inf else 0.0
    swarm.counters[EVALUATIONS] += 1
    return output


@kernel
def evaluate_each(
    swarm: Swarm, floats: Floats, ints: Ints, points: Floats, slopes: Floats, heights: Floats,
    tails: Floats,
) -> None:  # fmt: skip
    """Evaluate at each point. `tails` receives the last entries of each output."""
    for row in range(len(points)):
        output = evaluate(swarm, floats, ints, points[row], slopes[row], heights[row])
        for index in range(tails.shape[1]):
            tails[row, index] = output[len(output) - tails.shape[1] + index]


@kernel
def adopt(swarm: Swarm, block: int) -> None:
    """Accept the proposal for one block."""
    start, stop = swarm.starts[block], swarm.starts[block + 1]
    copy(swarm.there[start:stop], swarm.here[start:stop])
    copy(swarm.next_slope[start:stop], swarm.slope[start:stop])
    swarm.height[0, block] = swarm.next_height[0, block]
    swarm.height[1, block] = swarm.next_height[1, block]
