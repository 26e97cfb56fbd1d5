"""One Hamiltonian transition. Independent blocks fly together, and are accepted one by one."""

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.sampling.swarm import ACCEPTANCE, Swarm, adopt, evaluate
from ppbandits.jit import Stream, kernel
from ppbandits.jit.vectors import copy, dot

TARGET_ACCEPTANCE = 0.8
MAX_LEAPS = 256
_MAX_STEP = 1.4
_DIVERGENCE = 30.0


@kernel
def _stretch(swarm: Swarm, vector: Floats) -> None:
    if not len(swarm.directions):
        return
    for block in range(len(swarm.steps)):
        start, stop = swarm.starts[block], swarm.starts[block + 1]
        for rank in range(len(swarm.directions)):
            if swarm.stretches[block, rank] == 1:
                break
            part, direction = vector[start:stop], swarm.directions[rank][start:stop]
            amount = (swarm.stretches[block, rank] - 1) * dot(part, direction)
            for index in range(len(part)):
                part[index] += amount * direction[index]


@kernel
def whiten(swarm: Swarm, gradient: Floats, result: Floats) -> None:
    """Express a gradient in the coordinates in which the posterior is about standard Normal."""
    scales, shrinks = swarm.scales, swarm.shrinks
    for index in range(len(result)):
        result[index] = gradient[index] * scales[index]
    _stretch(swarm, result)
    for index in range(len(result)):
        result[index] *= shrinks[index]


@kernel
def _kick(swarm: Swarm, gradient: Floats, share: float) -> None:
    momentum, steps, force = swarm.vectors[0], swarm.vectors[1], swarm.vectors[2]
    whiten(swarm, gradient, force)
    for index in range(len(force)):
        momentum[index] += share * steps[index] * force[index]


@kernel
def _drift(swarm: Swarm) -> None:
    momentum, steps, shift = swarm.vectors[0], swarm.vectors[1], swarm.vectors[2]
    there, scales, shrinks = swarm.there, swarm.scales, swarm.shrinks
    for index in range(len(shift)):
        shift[index] = steps[index] * momentum[index] * shrinks[index]
    _stretch(swarm, shift)
    for index in range(len(shift)):
        there[index] += scales[index] * shift[index]


@kernel
def _kinetic(swarm: Swarm, block: int) -> float:
    momentum = swarm.vectors[0][swarm.starts[block] : swarm.starts[block + 1]]
    return dot(momentum, momentum) / 2


@kernel
def fly(swarm: Swarm, floats: Floats, ints: Ints, stream: Stream, care: float, gain: float) -> None:
    """Move `swarm.here`, with steps shortened by `care`. `gain` is the rate of their tuning."""
    rng, blocks = stream.generator, len(swarm.steps)
    momentum, steps = swarm.vectors[0], swarm.vectors[1]
    energies, lost = swarm.numbers[0], swarm.numbers[1]
    # A random length avoids trajectories that come back to where they began.
    length, leaps = 0.5 + rng.random(), 1
    for block in range(blocks):
        needed = min(length * swarm.durations[block] / swarm.steps[block], MAX_LEAPS)
        leaps = max(leaps, int(np.ceil(needed)))
    for block in range(blocks):
        step = care * min(length * swarm.durations[block] / leaps, swarm.steps[block])
        for index in range(swarm.starts[block], swarm.starts[block + 1]):
            momentum[index], steps[index] = rng.standard_normal(), step
        energies[block], lost[block] = _kinetic(swarm, block) - swarm.height[0, block], -1
    copy(swarm.here, swarm.there)
    _kick(swarm, swarm.slope, 0.5)
    flying = blocks
    for leap in range(leaps):
        _drift(swarm)
        evaluate(swarm, floats, ints, swarm.there, swarm.next_slope, swarm.next_height)
        for block in range(blocks):
            logp = swarm.next_height[0, block]
            if lost[block] < 0 and -logp > energies[block] + 1000:
                # Running into an edge of the support says nothing against the step size.
                lost[block] = leap > 0 and logp == -np.inf
                flying -= 1
        if not flying:
            break
        _kick(swarm, swarm.next_slope, 0.5 if leap == leaps - 1 else 1.0)
    mean_merit = 0.0
    for block in range(blocks):
        error = _kinetic(swarm, block) - swarm.next_height[0, block] - energies[block]
        chance = np.exp(-max(error, 0.0)) if lost[block] < 0 and not np.isnan(error) else 0.0
        if rng.random() < chance:
            for index in range(swarm.starts[block], swarm.starts[block + 1]):
                swarm.travelled[index] += (swarm.there[index] - swarm.here[index]) ** 2
            adopt(swarm, block)
        merit = TARGET_ACCEPTANCE if lost[block] == 1 else chance
        swarm.accepted[block] += merit
        mean_merit += merit / blocks
        diverged = lost[block] == 0 or (lost[block] < 0 and error > _DIVERGENCE)
        swarm.numbers[2, block] += diverged
        if care == 1:
            change = gain * (merit - TARGET_ACCEPTANCE)
            # Rare blow-ups among good trajectories mark a region that this step cannot enter.
            if diverged and swarm.counters[ACCEPTANCE] > 0.6:
                change = -min(10 * gain, 0.4)
            step = swarm.steps[block] * np.exp(change)
            swarm.steps[block] = min(step, _MAX_STEP, 2 * swarm.durations[block])
    swarm.counters[ACCEPTANCE] += 0.2 * (mean_merit - swarm.counters[ACCEPTANCE])
