"""Metropolis steps that need no gradient: for discrete variables, edges and distant modes."""

from typing import Any

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.sampling.target import Target, accept, evaluate_proposal
from ppbandits.jit import Stream, Struct, kernel, struct
from ppbandits.jit.vectors import copy

# The best share of a difference is this over the root of the dimension (ter Braak 2006, 2.38/√2),
# with some room above, since shares are drawn below it.
_LARGEST_SHARE = 2.5
_SHARE_RANGE = 30.0  # the archive may span modes that are this much narrower than itself
_PRIOR_RANGES = 10.0  # the longest step along one axis


@struct
class Proposals(Struct):
    archive: Floats
    prior_ranges: Floats
    discrete: Ints  # (block,): how many of the block's first coordinates are discrete
    random_walks: int  # how many steps stand in for a Hamiltonian transition, if there is none


@kernel
def metropolis_steps(target: Target, data: Any, proposals: Proposals, stream: Stream) -> int:
    """Try a jump between modes, a step along any axis, and one along each discrete axis.

    Return the number of evaluations.
    """
    starts, position, most_discrete = target.starts, target.proposal.position, 0
    for count in proposals.discrete:
        most_discrete = max(most_discrete, count)
    for attempt in range(-2, most_discrete + proposals.random_walks):
        copy(target.current.position, position)
        for block, discrete in enumerate(proposals.discrete):
            start, stop = starts[block], starts[block + 1]
            if -1 <= attempt < discrete:
                axis = attempt if attempt >= 0 else pick(stream, stop - start)
                index = start + axis
                position[index] += _along_axis(
                    proposals, stream, index, target.scales[index], axis < discrete
                )
                continue
            # Differential evolution from an archive (ter Braak and Vrugt 2008). A whole difference
            # leads from one mode to another, and a share of one follows the correlations.
            share, archive = 1.0, proposals.archive
            if attempt >= 0:
                share = _LARGEST_SHARE / np.sqrt(stop - start)
                share /= _SHARE_RANGE ** (stream.generator.random() ** 3)
                start += discrete
            first, second = pick(stream, len(archive)), pick(stream, len(archive))
            for index in range(start, stop):
                position[index] += share * (archive[first, index] - archive[second, index])
        evaluate_proposal(target, data, position[:0])
        for block in range(len(proposals.discrete)):
            rise = target.proposal.logdensity[block] - target.current.logdensity[block]
            if rise > np.log(stream.generator.random()):
                accept(target, block)
    return 2 + most_discrete + proposals.random_walks


@kernel
def _along_axis(
    proposals: Proposals, stream: Stream, index: int, scale: float, discrete: bool
) -> float:
    """Return a symmetric step of any length, from the posterior's width to beyond the prior's."""
    rng, archive, prior_range = stream.generator, proposals.archive, proposals.prior_ranges[index]
    sign = 1.0 if rng.random() < 0.5 else -1.0
    if discrete:
        return sign * np.floor((prior_range + 1) ** rng.random())
    if rng.random() < 0.5:
        first, second = pick(stream, len(archive)), pick(stream, len(archive))
        return archive[first, index] - archive[second, index]
    shortest = scale / 2
    return sign * shortest * (2 + _PRIOR_RANGES * prior_range / shortest) ** rng.random()


@kernel
def pick(stream: Stream, count: int) -> int:
    return int(stream.generator.random() * count)
