"""A move takes a particle through some transitions, each of which leaves the posterior invariant.

Nothing about them depends on where the particle stands.
"""

from typing import Any

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.sampling.hmc import (
    TARGET_ACCEPTANCE,
    HMCInfo,
    HMCState,
    adapt_step_sizes,
    hmc_step,
)
from ppbandits.inference.sampling.metropolis import Proposals, metropolis_steps
from ppbandits.inference.sampling.settings import Settings
from ppbandits.inference.sampling.state import Particles, Trace, Tuning
from ppbandits.inference.sampling.target import Target, accept, evaluate_proposal, whiten
from ppbandits.jit import Stream, Struct, kernel, struct
from ppbandits.jit.vectors import copy

# In a sample of the posterior, no log density lies this far, plus the dimension, below another.
# For a Normal, the chance of that is below one in a million.
IMPLAUSIBLE_GAP = 15.0
# After a move's first transition, some are shortened, so that a particle can leave a region that
# is too narrow for the usual step (Neal 2011, section 4.2).
_SHORT_SHARE = 0.1
_SHORTENING = 0.25


@struct
class Transition(Struct):
    """A tuning in the form that compiled code reads, with room to work in."""

    target: Target
    proposals: Proposals
    hamiltonian: bool
    metropolis: bool
    step_sizes: Floats
    durations: Floats
    short_step_sizes: Floats
    short_durations: Floats
    whitened: HMCState
    info: HMCInfo

    @classmethod
    def of(
        cls, settings: Settings, tuning: Tuning, rescaling: Floats, old: Transition | None = None
    ) -> Transition:
        """Making a struct is slow, so this takes over the working room of `old`, if given."""
        density, starts = settings.density, settings.density.starts
        discrete = np.add.reduceat(density.discrete.astype(np.int64), starts[:-1])
        # A random walk needs a number of steps in proportion to the dimension.
        random_walks = 0 if density.smooth else 2 * int((np.diff(starts) - discrete).max())
        target = Target(
            density.address,
            starts,
            tuning.centring,
            tuning.metric.scales,
            np.ascontiguousarray(tuning.metric.directions),
            np.ascontiguousarray(tuning.metric.stretches),
            rescaling,
            old.target.current if old else HMCState.zeros(starts),
            old.target.proposal if old else HMCState.zeros(starts),
            np.zeros(len(discrete)),
            np.zeros(len(discrete)),
        )
        archive = np.ascontiguousarray(tuning.archive)
        return cls(
            target,
            Proposals(archive, settings.prior_ranges, discrete, random_walks),
            density.smooth,
            tuning.metropolis,
            tuning.step_sizes,
            tuning.durations,
            np.empty_like(tuning.step_sizes),
            _SHORTENING * tuning.durations,
            old.whitened if old else HMCState.zeros(starts),
            old.info if old else HMCInfo.zeros(starts),
        )


@kernel
def move(
    transition: Transition, data: Any, no_data: Any, stream: Stream, particles: Particles,
    rows: Ints, transitions: int, gain: float, trace: Trace, first: int, thetas: Floats,
) -> tuple[int, float, bool]:  # fmt: skip
    """Move the particle in each of `rows`, which names one for each block.

    The results go to `trace` and, if it has columns, to `thetas`; in `trace`, from the row `first`.
    Step sizes adapt with `gain`. Return the number of evaluations, the mean acceptance rate, and
    whether a particle proved not to come from the posterior.
    """
    target, info, starts = transition.target, transition.info, transition.target.starts
    current, proposal, blocks = target.current, target.proposal, rows.shape[1]
    evaluations, acceptance, implausible = 0, 0.0, False
    for turn in range(len(rows)):
        at = first + turn
        for block in range(blocks):
            position = particles.positions[rows[turn, block]]
            for index in range(starts[block], starts[block + 1]):
                trace.origins[at, index] = proposal.position[index] = position[index]
                trace.flights[at, index] = 0.0
        evaluate_proposal(target, data, proposal.position[:0])
        for block in range(blocks):
            accept(target, block)
            trace.logdensities[at, block] = current.logdensity[block]
            trace.acceptance_rates[at, block] = 0.0 if transition.hamiltonian else 1.0
        trace.transitions[at], trace.is_divergent[at] = transitions, False
        evaluations += 1

        for number in range(transitions):
            if transition.hamiltonian:
                short = number > 0 and stream.generator.random() < _SHORT_SHARE
                evaluations += _hamiltonian(transition, data, stream, short, trace.flights[at])
                for block in range(blocks):
                    edge = info.left_support[block]
                    rate = TARGET_ACCEPTANCE if edge else info.acceptance_rate[block]
                    trace.acceptance_rates[at, block] += rate / transitions
                    trace.is_divergent[at] |= info.is_divergent[block]
                if gain and not short:
                    adapt_step_sizes(transition.step_sizes, transition.durations, info, gain)
            if transition.metropolis:
                evaluations += metropolis_steps(target, data, transition.proposals, stream)

        for block in range(blocks):
            row, start, stop = rows[turn, block], starts[block], starts[block + 1]
            for index in range(start, stop):
                particles.positions[row, index] = current.position[index]
                particles.gradients[row, index] = current.gradient[index]
            particles.log_likelihoods[row, block] = target.current_log_likelihood[block]
            rise = current.logdensity[block] - trace.logdensities[at, block]
            implausible |= not rise < IMPLAUSIBLE_GAP + stop - start
            trace.logdensities[at, block] = current.logdensity[block]
            acceptance += trace.acceptance_rates[at, block] / rows.size
        copy(current.position, trace.positions[at])
        copy(current.gradient, trace.gradients[at])
        if thetas.shape[1]:
            copy(current.position, proposal.position)
            evaluate_proposal(target, no_data, thetas[turn])
    return evaluations, acceptance, implausible


@kernel
def _hamiltonian(
    transition: Transition, data: Any, stream: Stream, short: bool, flight: Floats
) -> int:
    target, whitened, info = transition.target, transition.whitened, transition.info
    step_sizes, durations = transition.step_sizes, transition.durations
    if short:
        for block in range(len(step_sizes)):
            transition.short_step_sizes[block] = _SHORTENING * step_sizes[block]
        step_sizes, durations = transition.short_step_sizes, transition.short_durations
    for index in range(len(flight)):
        whitened.position[index], flight[index] = 0.0, -target.current.position[index]
    whiten(target, target.current.gradient, whitened.gradient)
    copy(target.current.logdensity, whitened.logdensity)
    evaluations = hmc_step(target, data, whitened, step_sizes, durations, stream, info)
    for block in range(len(step_sizes)):
        if info.is_accepted[block]:
            accept(target, block)
    for index in range(len(flight)):
        flight[index] += target.current.position[index]
    return evaluations
