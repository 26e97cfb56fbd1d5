"""A visit takes a point from the swarm, moves it, and puts it back."""

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.sampling.hmc import fly, whiten
from ppbandits.inference.sampling.jumps import jump, pick
from ppbandits.inference.sampling.swarm import (
    ACCEPTANCE,
    DISCOVERED,
    EXCESS,
    REPEATS,
    TRANSITIONS,
    TURN,
    UPDATES,
    VISITS,
    Swarm,
    evaluate,
)
from ppbandits.jit import Stream, call_address, kernel
from ppbandits.jit.vectors import copy, dot, multiply

FITS, WORN, USELESS = range(3)
# A distance of more than this many robust standard deviations counts no more, in measuring
# the mixing. Otherwise one point in a heavy tail would outweigh all the others.
_FAR = 6.0
# What may remain of the share by which a chain that missed some rows is too widely spread.
_TOLERATED = 0.02


@kernel
def _fetch(swarm: Swarm, floats: Floats, ints: Ints) -> float:
    """Assemble the chosen point. Return how far the posterior has shifted since its last visit.

    That is the squared change of the whitened gradient, which stays in `swarm.vectors[3]`.
    """
    change, whitened = swarm.vectors[2], swarm.vectors[3]
    for block in range(len(swarm.chosen)):
        start, stop = swarm.starts[block], swarm.starts[block + 1]
        copy(swarm.points[swarm.chosen[block]][start:stop], swarm.here[start:stop])
    evaluate(swarm, floats, ints, swarm.here, swarm.slope, swarm.height)
    if swarm.weighted:
        return 0.0
    old, slope = swarm.gradients[swarm.chosen[0]], swarm.slope
    for index in range(len(change)):
        change[index] = slope[index] - old[index]
    whiten(swarm, change, whitened)
    shift = 0.0
    for block in range(len(swarm.chosen)):
        total = 0.0 if swarm.height[0, block] > -np.inf else np.inf
        for index in range(swarm.starts[block], swarm.starts[block + 1]):
            total += whitened[index] ** 2
        shift = max(shift, total)
    return shift


@kernel
def _put_back(swarm: Swarm, stream: Stream) -> None:
    count = len(swarm.points)
    offset = 1 + pick(stream, count - 1)
    for block in range(len(swarm.chosen)):
        row, start, stop = swarm.chosen[block], swarm.starts[block], swarm.starts[block + 1]
        here, old = swarm.here[start:stop], swarm.points[row][start:stop]
        other, spreads = swarm.points[(row + offset) % count][start:stop], swarm.spreads[start:stop]
        moved, apart = swarm.moved[start:stop], swarm.apart[start:stop]
        for index in range(len(here)):
            far = (_FAR * spreads[index]) ** 2
            moved[index] += min((here[index] - old[index]) ** 2, far)
            apart[index] += min((here[index] - other[index]) ** 2, far)
        copy(here, old)
        copy(swarm.slope[start:stop], swarm.gradients[row][start:stop])
        swarm.likelihoods[row, block] = swarm.height[1, block]
    swarm.visited[swarm.chosen[0]] = swarm.counters[UPDATES]
    swarm.counters[VISITS] += 1


@kernel
def _choose(swarm: Swarm, stream: Stream) -> None:
    """Choose chains in turn, and weighted points at random."""
    count = len(swarm.points)
    for block in range(len(swarm.chosen)):
        row = int(swarm.counters[TURN]) % count
        while swarm.weighted:
            # The largest log weight is 0, and the weights are never very uneven.
            row = pick(stream, count)
            if swarm.log_weights[row, block] > -stream.generator.standard_exponential():
                break
        swarm.chosen[block] = row


@kernel
def _too_far(swarm: Swarm, shift: float) -> bool:
    return not shift < 32 + len(swarm.here) / len(swarm.chosen)


@kernel
def _transitions(swarm: Swarm, shift: float) -> int:
    """Return how many transitions it takes to mix, and to catch up with the rows missed."""
    repeats = int(swarm.counters[REPEATS])
    if shift == 0:
        return repeats
    excess = shift / 16  # a shift may be spread thinly over many coordinates
    for change in swarm.vectors[3]:
        excess = max(excess, change * change)
    # A chain can lie just where the missed rows have no gradient, so the others' shifts count too.
    usual = swarm.counters[EXCESS] = 0.75 * swarm.counters[EXCESS] + 0.25 * min(excess, 10)
    # A transition leaves less than half of a point's excess variance.
    catching_up = np.ceil(np.log(min(max(excess, usual), 1e6) / _TOLERATED) / np.log(2.4))
    return int(max(catching_up, repeats + np.log(max(min(shift, 1e6) / 2, 1)) / np.log(4)))


@kernel
def visit(
    swarm: Swarm,
    floats: Floats,
    ints: Ints,
    stream: Stream,
    rows: Ints,
    extra: int,
    gain: float,
    thetas: Floats,
    trace: Floats,
) -> int:
    """Make one visit for each row of `thetas`, and return how many were made.

    `rows` names the point for each block of each visit. Without it this draws for an agent, and
    stops early if the swarm must be tuned first. Each row of `trace` receives a number that is
    above 0 after a divergence and, if it has room, the point, its gradient and its log densities.
    """
    size, blocks, drawing = len(swarm.here), len(swarm.chosen), len(rows) == 0
    for turn in range(len(thetas)):
        if drawing:
            if needs_review(swarm) or is_upset(swarm):
                return turn
            _choose(swarm, stream)
        else:
            for block in range(blocks):
                swarm.chosen[block] = rows[turn, block]
        shift = _fetch(swarm, floats, ints)
        if drawing and _too_far(swarm, shift):
            return turn
        transitions = extra + _transitions(swarm, shift)
        if drawing:
            swarm.counters[TURN] += 1
            if not swarm.weighted and swarm.visited[swarm.chosen[0]] == swarm.counters[UPDATES]:
                transitions *= 2  # these draws share one posterior, so they must not be alike
        multiply(swarm.numbers[2], 0.0)
        for transition in range(transitions):
            if swarm.smooth:
                # Some short steps let a point leave a narrow part of the posterior.
                care = 0.25 if transition and stream.generator.random() < 0.15 else 1.0
                fly(swarm, floats, ints, stream, care, gain)
            if swarm.jumps:
                jump(swarm, floats, ints, stream)
        swarm.counters[TRANSITIONS] += transitions
        _put_back(swarm, stream)
        if thetas.shape[1]:
            output = call_address(
                swarm.address, (swarm.here, swarm.centring, swarm.no_floats, swarm.no_ints)
            )
            for index in range(thetas.shape[1]):
                thetas[turn, index] = output[2 * blocks + size + index]
        if len(trace):
            trace[turn, 0] = dot(swarm.numbers[2], swarm.numbers[2])
        if trace.shape[1] > 1:
            copy(swarm.here, trace[turn][1 : 1 + size])
            copy(swarm.slope, trace[turn][1 + size : 1 + 2 * size])
            copy(swarm.height[0], trace[turn][1 + 2 * size :])
    return len(thetas)


@kernel
def needs_review(swarm: Swarm) -> bool:
    """Reviews come sooner in the first rounds, when the posterior changes fastest."""
    return swarm.counters[VISITS] >= min(max(swarm.counters[TURN] / 2, 64), 256)


@kernel
def is_upset(swarm: Swarm) -> bool:
    return swarm.counters[DISCOVERED] > 0 or swarm.counters[ACCEPTANCE] < 0.2


@kernel
def is_due(swarm: Swarm, tuned_at: float) -> bool:
    """Whether the data have grown so much that the tuning should be checked in any case."""
    return swarm.counters[UPDATES] > 4 * tuned_at + 16


@kernel
def follow(swarm: Swarm, floats: Floats, ints: Ints, tuned_at: float) -> int:
    """Let unweighted chains take note of new rows, and return what has become of the tuning.

    Rows that add the precision F have a mean squared gradient of F + F² at an older draw.
    """
    row = int(swarm.counters[TURN]) % len(swarm.points)
    for block in range(len(swarm.chosen)):
        swarm.chosen[block] = row
    swarm.counters[UPDATES] += 1
    shift = _fetch(swarm, floats, ints)
    if _too_far(swarm, shift if swarm.jumps else shift / 16):
        return USELESS
    missed = swarm.counters[UPDATES] - swarm.visited[row]
    shrinks, change, narrow = swarm.shrinks, swarm.vectors[3], 0
    for index in range(len(shrinks)):
        added = (np.sqrt(1 + 4 * change[index] ** 2) - 1) / 2
        shrinks[index] /= np.sqrt(1 + added / missed)
        narrow += shrinks[index] < 0.25
    return WORN if narrow or _too_far(swarm, shift) or is_due(swarm, tuned_at) else FITS
