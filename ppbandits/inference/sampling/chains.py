"""Chains take turns to draw, and each catches up with the rows that came since its last turn.

How far rows shift the posterior is measured at the two chains that moved last, since one can lie
just where a row has no gradient. No chain is told what was measured at its own position: its number
of transitions would then depend on that position, and bias its draws.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.inference.sampling.sampler import Sampler
from ppbandits.inference.sampling.state import Particles, Tuning
from ppbandits.inference.sampling.target import Target, evaluate_proposal, whiten
from ppbandits.jit import kernel
from ppbandits.jit.vectors import copy, dot

# The shift that may remain: in each coordinate, where it adds twice as much to the variance, and in
# all, since it may lie in a few directions.
_TOLERATED_SHIFT, _TOLERATED_TOTAL = 0.004, 0.25
# A trajectory of random length leaves half of any excess energy in the position.
_LEAST_REMAINDER = 0.5
_LARGEST_SHIFT = 1e6  # stands for a probe that the rows made impossible


class Lags(NamedTuple):
    """What each chain has missed. A shift is a squared change of the whitened gradient."""

    shifts: Floats  # (chain,): the sum of each update's shift
    drifts: Floats  # (chain, coordinate): the sum of the changes, which is larger if they agree

    @classmethod
    def zeros(cls, chains: int, size: int) -> Lags:
        return cls(np.zeros(chains), np.zeros((chains, size)))


def transitions_for(shift: float, tuning: Tuning) -> int:
    """Return how many transitions it takes to mix, and to catch up with `shift`."""
    if shift == 0:
        return 2 * tuning.transitions  # these draws share one posterior, so must not be alike
    tolerated = min(_TOLERATED_SHIFT * len(tuning.spreads), _TOLERATED_TOTAL)
    excess = min(shift, _LARGEST_SHIFT) / tolerated
    catching_up = math.log(excess) / -math.log(max(tuning.autocorrelation, _LEAST_REMAINDER))
    return max(tuning.transitions, math.ceil(catching_up))


def forget(sampler: Sampler, lags: Lags, factor: float) -> None:
    """Widen the rescaling for a table that was just discounted, and let the chains lag behind."""
    sampler.rescaling[:] = (1 - factor + factor / sampler.rescaling**2) ** -0.5
    sampler.particles.log_likelihoods[:] *= factor
    # Each variance may now be too small by this share.
    lags.shifts[:] += (1 - factor) * len(sampler.rescaling) / 2


@kernel
def take_shift(lags: Lags, chain: int) -> float:
    """Return what a chain has missed, and clear it."""
    drift = lags.drifts[chain]
    shift = max(lags.shifts[chain], dot(drift, drift))
    lags.shifts[chain] = 0.0
    for index in range(len(drift)):
        drift[index] = 0.0
    return shift


@kernel
def probe(
    target: Target, data: Any, particles: Particles, lags: Lags, turn: int, blind: bool
) -> tuple[float, float]:
    """Add the latest rows to the lags, and narrow the target's rescaling by their precision.

    `blind` says that some coordinates have no gradient. Return the shift, or the next chain's
    squared drift if that is larger, and the least entry of the rescaling.
    """
    proposal, rescaling, count = target.proposal, target.rescaling, len(lags.shifts)
    probes = (turn - 1) % count, (turn - 2) % count
    changes, added = np.empty((2, len(rescaling))), np.empty((2, len(proposal.logdensity)))
    for number, chain in enumerate(probes):
        change, gradient = changes[number], particles.gradients[chain]
        copy(particles.positions[chain], proposal.position)
        evaluate_proposal(target, data, change[:0])
        for index in range(len(change)):
            change[index] = proposal.gradient[index] - gradient[index]
        whiten(target, change, change)
        copy(proposal.gradient, gradient)
        for block, log_likelihood in enumerate(target.proposal_log_likelihood):
            added[number, block] = log_likelihood - particles.log_likelihoods[chain, block]
            particles.log_likelihoods[chain, block] = log_likelihood

    # The variance of the added log likelihood measures a shift too, and needs no gradient.
    variance = 0.0
    for block in range(added.shape[1]):
        variance += (added[0, block] - added[1, block]) ** 2 / 2
    least = np.inf if not variance < np.inf else variance if blind else 0.0
    first, second = changes[0], changes[1]
    first_shift, second_shift = dot(first, first), dot(second, second)
    for chain in range(count):
        share = 0.0 if chain == probes[0] else 1.0 if chain == probes[1] else 0.5
        lags.shifts[chain] += max(least, share * first_shift + (1 - share) * second_shift)
        drift = lags.drifts[chain]
        for index in range(len(drift)):
            drift[index] += share * first[index] + (1 - share) * second[index]

    narrowest = 1.0
    for index in range(len(rescaling)):
        # Rows that add the precision F have a mean squared gradient of F + F² at an older draw.
        precision = (np.sqrt(1 + 2 * (first[index] ** 2 + second[index] ** 2)) - 1) / 2
        rescaling[index] /= np.sqrt(1 + precision)
        narrowest = min(narrowest, rescaling[index])
    drift = lags.drifts[turn % count]
    return max(least, (first_shift + second_shift) / 2, dot(drift, drift)), narrowest
