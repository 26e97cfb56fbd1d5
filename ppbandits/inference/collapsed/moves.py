"""Gradient-free transitions of ψ. Each leaves its target invariant for fixed arguments.

`conditionals` has room for two posteriors of u: the current point's and a candidate's.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import InferenceError
from ppbandits.inference.collapsed.proposal import Proposal
from ppbandits.jit import Stream, Struct, check_signals, kernel, struct
from ppbandits.jit.vectors import copy

SLICE_WIDTH = 3.0  # in fitted sds: the mean width of a slice through a Gaussian
SLICE_STEPS = 32  # the limit m on stepping out, in Neal (2003)


@struct
class Target(Struct):
    """The density `marginal ** power * base ** (1 - power)`."""

    marginal: Any
    base: Proposal
    power: float
    conditionals: Floats

    @kernel
    def at(self, point: Floats) -> float:
        """Return the marginal's log density, and keep u's posterior as the first conditional."""
        check_signals()
        return self.marginal.logdensity(point, self.conditionals[0])

    @kernel
    def tempered(self, logdensity: float, point: Floats) -> float:
        if self.power == 1:
            return logdensity
        return self.power * logdensity + (1 - self.power) * self.base.logdensity(point)


class Info(NamedTuple):
    logdensity: float  # the marginal's, where the point ended
    kept: int  # which of the conditionals belongs to that point, if it has moved
    staying: float  # the probability that every independence proposal was refused


@kernel
def transition(
    target: Target,
    proposal: Proposal,
    steps: int,
    sweeps: int,
    point: Floats,
    logdensity: float,
    stream: Stream,
) -> Info:
    """Move `point` by independence Metropolis-Hastings steps, then by sweeps of slice sampling."""
    candidate, kept, staying = np.empty(len(point)), 0, 1.0
    weight = target.tempered(logdensity, point) - proposal.logdensity(point)
    for _ in range(steps):
        proposal.draw(stream, candidate)
        found = target.marginal.logdensity(candidate, target.conditionals[1 - kept])
        new_weight = target.tempered(found, candidate) - proposal.logdensity(candidate)
        acceptance = math.exp(min(new_weight - weight, 0.0)) if found > -np.inf else 0.0
        staying *= 1 - acceptance
        if stream.generator.random() < acceptance:
            copy(candidate, point)
            logdensity, weight, kept = found, new_weight, 1 - kept
    for _ in range(sweeps):
        for axis in range(len(point)):
            line = proposal.root[:, axis]
            logdensity = _slice(target, point, logdensity, line, candidate, stream)
            kept = 0
    return Info(logdensity, kept, staying)


@kernel
def _slice(
    target: Target,
    point: Floats,
    logdensity: float,
    line: Floats,
    candidate: Floats,
    stream: Stream,
) -> float:
    """Step out and shrink along `line`, as in figures 3 and 5 of Neal (2003)."""
    generator = stream.generator
    level = target.tempered(logdensity, point) + math.log1p(-generator.random())
    low = -SLICE_WIDTH * generator.random()
    high, downwards = low + SLICE_WIDTH, int(SLICE_STEPS * generator.random())
    for _ in range(downwards):
        if target.tempered(_along(target, point, line, low, candidate), candidate) < level:
            break
        low -= SLICE_WIDTH
    for _ in range(SLICE_STEPS - 1 - downwards):
        if target.tempered(_along(target, point, line, high, candidate), candidate) < level:
            break
        high += SLICE_WIDTH
    while True:
        step = low + (high - low) * generator.random()
        found = _along(target, point, line, step, candidate)
        # The second test ends the loop if rounding has put the point itself below its level.
        if target.tempered(found, candidate) >= level or low == 0 or high == 0:
            copy(candidate, point)
            return found
        low, high = (step, high) if step < 0 else (low, step)


@kernel
def _along(target: Target, point: Floats, line: Floats, step: float, candidate: Floats) -> float:
    for axis in range(len(point)):
        candidate[axis] = point[axis] + step * line[axis]
    return target.at(candidate)


@kernel
def evaluate(target: Target, points: Floats) -> Floats:
    """Return the marginal's log density at each point."""
    found = np.empty(len(points))
    for index in range(len(points)):
        found[index] = target.at(points[index])
    return found


@kernel
def move_all(
    target: Target,
    proposal: Proposal,
    steps: int,
    sweeps: int,
    points: Floats,
    logdensities: Floats,
    staying: Floats,
    stream: Stream,
) -> None:
    for index in range(len(points)):
        check_signals()
        point, logdensity = points[index], logdensities[index]
        info = transition(target, proposal, steps, sweeps, point, logdensity, stream)
        logdensities[index] = info.logdensity
        staying[index] *= info.staying


@kernel
def draw_in_turn(
    target: Target,
    proposal: Proposal,
    steps: int,
    sweeps: int,
    points: Floats,
    heights: Floats,
    level: float,
    turns: Ints,
    stream: Stream,
    thetas: Floats,
) -> float:
    """Move each chain in `turns` and draw θ there. Return the sum of their chances of staying."""
    marginal, conditionals, staying = target.marginal, target.conditionals, 0.0
    for turn, chain in enumerate(turns):
        point, logdensity = points[chain], -np.inf
        for other in range(len(points)):  # new rows may have left a chain with no weight at all
            copy(points[(chain + other) % len(points)], point)
            logdensity = target.at(point)
            if logdensity > -np.inf:
                break
        if logdensity == -np.inf:
            raise InferenceError("the outcomes are impossible under every chain's hyperparameters")
        info = transition(target, proposal, steps, sweeps, point, logdensity, stream)
        marginal.draw(point, conditionals[info.kept], stream, thetas[turn])
        heights[chain] = info.logdensity - level
        staying += info.staying
    return staying


@kernel
def propose(proposal: Proposal, count: int, stream: Stream) -> Floats:
    points = np.empty((count, len(proposal.location)))
    for index in range(count):
        proposal.draw(stream, points[index])
    return points


@kernel
def proposal_logdensities(proposal: Proposal, points: Floats) -> Floats:
    found = np.empty(len(points))
    for index in range(len(points)):
        found[index] = proposal.logdensity(points[index])
    return found
