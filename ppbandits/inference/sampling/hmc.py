"""One transition of Hamiltonian Monte Carlo (Neal 2011), and the adaptation of its step size.

The mass matrix is the identity, so the target must be whitened. A target is a struct with a kernel
`evaluate(data, state)`, which fills in `state.logdensity` and `state.gradient` at `state.position`.
An impossible position has the log density -inf and a finite gradient. `data` is passed through.

Independent blocks share each evaluation, but have their own step sizes and accept decisions.
"""

from typing import Any

import numpy as np

from ppbandits.core.arrays import Bools, Floats, Ints
from ppbandits.jit import Stream, Struct, kernel, struct

# Stan's is 0.8. A rejection repeats a draw here, and this integrator makes high rates cheap.
TARGET_ACCEPTANCE = 0.9
# The duration after which a standard Normal has forgotten where it began.
QUARTER_PERIOD = np.pi / 2
MAX_STEPS = 128
# The outer kicks' share of a two-stage step (Blanes, Casas and Sanz-Serna 2014). On a nearly Normal
# target, its energy error is that of a leapfrog with twice as many gradients.
_OUTER_KICK = 0.211781
# Durations vary by this share, so that no trajectory keeps returning to its start (Neal 2011).
_JITTER = 0.5
_DIVERGENCE = 1000.0  # Stan's limit on the energy error


@struct
class HMCState(Struct):
    position: Floats
    gradient: Floats
    logdensity: Floats  # (block,)

    @classmethod
    def zeros(cls, starts: Ints) -> HMCState:
        return cls(np.zeros(starts[-1]), np.zeros(starts[-1]), np.zeros(len(starts) - 1))


@struct
class HMCInfo(Struct):
    """What the last transition did in each block. `hmc_step` reads only `starts`."""

    starts: Ints  # block `b` has the coordinates from `starts[b]` to `starts[b + 1]`
    proposal: HMCState  # the last state that was evaluated
    momentum: Floats
    step_size: Floats  # as it was used, which is no more than was allowed
    energy: Floats  # at the start
    acceptance_rate: Floats
    is_accepted: Bools
    is_divergent: Bools
    left_support: Bools

    @classmethod
    def zeros(cls, starts: Ints) -> HMCInfo:
        numbers, flags = np.zeros((3, len(starts) - 1)), np.zeros((3, len(starts) - 1), dtype=bool)
        return cls(starts, HMCState.zeros(starts), np.zeros(starts[-1]), *numbers, *flags)


@kernel
def hmc_step(
    target: Any,
    data: Any,
    state: HMCState,
    step_sizes: Floats,
    durations: Floats,
    stream: Stream,
    info: HMCInfo,
) -> int:
    """Move `state`, fill in `info`, and return the number of evaluations.

    Each block has a largest step size and a mean duration. A step takes two gradients, and is
    stable on a standard Normal up to a size of 2.6.
    """
    rng, starts, proposal, momentum = stream.generator, info.starts, info.proposal, info.momentum
    blocks, stretch, steps = len(step_sizes), 1 + _JITTER * (2 * rng.random() - 1), 1.0
    for block in range(blocks):
        steps = max(steps, np.ceil(min(stretch * durations[block] / step_sizes[block], MAX_STEPS)))
    for block in range(blocks):
        info.step_size[block] = min(stretch * durations[block] / steps, step_sizes[block])
        info.is_divergent[block] = info.left_support[block] = False
        info.energy[block] = -state.logdensity[block]
        for index in range(starts[block], starts[block + 1]):
            momentum[index] = rng.standard_normal()
            info.energy[block] += momentum[index] ** 2 / 2
            proposal.position[index] = state.position[index]
            proposal.gradient[index] = state.gradient[index]

    stage, moving = 0, blocks
    while moving and stage < 2 * steps:
        kick = 1 - 2 * _OUTER_KICK if stage % 2 else 2 * _OUTER_KICK if stage else _OUTER_KICK
        for block in range(blocks):
            size, start, stop = info.step_size[block], starts[block], starts[block + 1]
            position, gradient = proposal.position[start:stop], proposal.gradient[start:stop]
            velocity = momentum[start:stop]
            for index in range(stop - start):
                velocity[index] += kick * size * gradient[index]
                position[index] += size / 2 * velocity[index]
        target.evaluate(data, proposal)
        for block in range(blocks):
            stopped = info.is_divergent[block] or info.left_support[block]
            if not stopped and -proposal.logdensity[block] > info.energy[block] + _DIVERGENCE:
                # A step that leaves the support at once is too long, like one that diverges.
                info.left_support[block] = stage > 0 and proposal.logdensity[block] == -np.inf
                info.is_divergent[block] = not info.left_support[block]
                moving -= 1
        stage += 1

    for block in range(blocks):
        error = -proposal.logdensity[block] - info.energy[block]
        for index in range(starts[block], starts[block + 1]):
            momentum[index] += _OUTER_KICK * info.step_size[block] * proposal.gradient[index]
            error += momentum[index] ** 2 / 2
        if not info.left_support[block] and not error < _DIVERGENCE:
            info.is_divergent[block] = True
        stopped = info.is_divergent[block] or info.left_support[block]
        info.acceptance_rate[block] = 0.0 if stopped else np.exp(-max(error, 0.0))
        info.is_accepted[block] = rng.random() < info.acceptance_rate[block]
        if info.is_accepted[block]:
            state.logdensity[block] = proposal.logdensity[block]
            for index in range(starts[block], starts[block + 1]):
                state.position[index] = proposal.position[index]
                state.gradient[index] = proposal.gradient[index]
    return stage


@kernel
def adapt_step_sizes(step_sizes: Floats, durations: Floats, info: HMCInfo, gain: float) -> None:
    """Take one Robbins-Monro step towards the target acceptance (Andrieu and Thoms 2008).

    A gain of 0.25 shrinks a useless step tenfold in ten transitions, and leaves it 10% of noise.
    """
    for block in range(len(step_sizes)):
        # Running into an edge of the support says nothing against the step size.
        if not info.left_support[block]:
            change = np.exp(gain * (info.acceptance_rate[block] - TARGET_ACCEPTANCE))
            step_sizes[block] = min(step_sizes[block] * change, (1 + _JITTER) * durations[block])
