"""Metropolis moves that need no gradient: for discrete variables, edges and distant modes."""

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.sampling.swarm import DISCOVERED, Swarm, adopt, evaluate
from ppbandits.jit import Stream, kernel
from ppbandits.jit.vectors import copy

# No point of a settled swarm lies this far, plus its dimension, below another that it can reach.
GULF = 15.0


@kernel
def pick(stream: Stream, count: int) -> int:
    return int(stream.generator.random() * count)


@kernel
def _along_difference(swarm: Swarm, stream: Stream, block: int, whole: bool) -> None:
    """Add a multiple of the difference of two archived points (differential evolution).

    The whole difference leads from one mode to another. A fraction follows the correlations.
    """
    rng, start, stop = stream.generator, swarm.starts[block], swarm.starts[block + 1]
    first = swarm.archive[pick(stream, len(swarm.archive))]
    second = swarm.archive[pick(stream, len(swarm.archive))]
    share = 1.0 if whole else 2.5 / np.sqrt(stop - start) * 30 ** -(rng.random() ** 3)
    for index in range(start if whole else start + swarm.discrete[block], stop):
        swarm.there[index] += share * (first[index] - second[index])


@kernel
def _along_axis(swarm: Swarm, stream: Stream, block: int, index: int) -> None:
    """Move one coordinate by any distance, from the posterior's width to beyond the prior's."""
    rng = stream.generator
    sign = 1.0 if rng.random() < 0.5 else -1.0
    if index < swarm.starts[block] + swarm.discrete[block]:
        swarm.there[index] += sign * np.floor((swarm.spans[index] + 1) ** rng.random())
    elif rng.random() < 0.5:
        first, second = pick(stream, len(swarm.archive)), pick(stream, len(swarm.archive))
        swarm.there[index] += swarm.archive[first, index] - swarm.archive[second, index]
    else:
        near = swarm.scales[index] / 2
        swarm.there[index] += sign * near * (2 + 10 * swarm.spans[index] / near) ** rng.random()


@kernel
def jump(swarm: Swarm, floats: Floats, ints: Ints, stream: Stream) -> None:
    """Try a long jump, a move of one coordinate, and a move of each discrete one."""
    blocks, discrete, continuous = len(swarm.steps), 0, 0
    for block in range(blocks):
        size = swarm.starts[block + 1] - swarm.starts[block]
        discrete = max(discrete, swarm.discrete[block])
        continuous = max(continuous, size - swarm.discrete[block])
    for attempt in range(-2, discrete + (0 if swarm.smooth else 2 * continuous)):
        copy(swarm.here, swarm.there)
        for block in range(blocks):
            start, stop = swarm.starts[block], swarm.starts[block + 1]
            if attempt == -1:
                _along_axis(swarm, stream, block, start + pick(stream, stop - start))
            elif 0 <= attempt < swarm.discrete[block]:
                _along_axis(swarm, stream, block, start + attempt)
            else:
                _along_difference(swarm, stream, block, attempt == -2)
        evaluate(swarm, floats, ints, swarm.there, swarm.next_slope, swarm.next_height)
        for block in range(blocks):
            rise = swarm.next_height[0, block] - swarm.height[0, block]
            if rise > -stream.generator.standard_exponential():
                adopt(swarm, block)
                if rise > GULF + swarm.starts[block + 1] - swarm.starts[block]:
                    swarm.counters[DISCOVERED] = 1
