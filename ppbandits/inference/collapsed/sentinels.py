"""Notice when the posterior of ψ has left the proposal that was fitted to it.

Sentinels are fixed points round the fit, and scouts are random points far from it. The density is
read there, so the verdict owes nothing to the chain that moves next.
"""

import math

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.inference.collapsed.moves import Target
from ppbandits.inference.collapsed.proposal import Proposal
from ppbandits.jit import Stream, kernel

# The verdicts. After LOST, the chains' places say nothing of where the posterior lies.
STILL, MOVED, LOST = range(3)

RADIUS = 2.0  # in fitted sds, where a Gaussian lies 2 below its peak
# A change in asinh(height) of this much means, for a Gaussian, that the mean has moved by 0.6 sd
# towards a sentinel, or that the variance has halved.
TOLERANCE = 0.7
FLOOR = -20.0  # how steep a wall is matters to no draw
FAR = 30.0  # a sentinel this far above the centre puts the mean 16 sds away
ELSEWHERE = 6.0  # in fitted sds; a point out there that is as high as the chains is on another hill
SURPRISE = 4.5  # the extra fall in log density that an outcome brings if it is 3 sds off


@kernel
def survey(target: Target, proposal: Proposal, heights: Floats) -> float:
    """Return the log density at the centre, and write each sentinel's height over it."""
    level, point = target.at(proposal.location), np.empty(len(proposal.location))
    for sentinel in range(len(heights)):
        heights[sentinel] = _height(target, proposal, sentinel, level, point)
    return level


@kernel
def watch(
    target: Target,
    proposal: Proposal,
    heights: Floats,
    summit: float,
    expected: float,
    turn: int,
    scouts: int,
    stream: Stream,
) -> tuple[float, int]:
    """Return the log density at the centre, and a verdict.

    `heights` were the sentinels' at the fit, and a scout must top `summit`. One sentinel or one
    scout takes its `turn`. All the sentinels are read if there are `scouts`, or if the centre lies
    far under what was `expected`.
    """
    level, point = target.at(proposal.location), np.empty(len(proposal.location))
    first, stop = 0, len(heights)
    if not scouts and level > expected - SURPRISE:
        first, scouts = turn // 2 % len(heights), turn % 2
        stop = first + 1 - scouts
    verdict = STILL
    for sentinel in range(first, stop):
        height = _height(target, proposal, sentinel, level, point)
        if not height < FAR:
            return level, LOST
        if not abs(math.asinh(height) - math.asinh(heights[sentinel])) < TOLERANCE:
            verdict = MOVED
    for _ in range(scouts):
        proposal.draw_wide(stream, point)
        if proposal.squared_distance(point) > ELSEWHERE**2 and target.at(point) > level + summit:
            return level, LOST
    return level, verdict


@kernel
def _height(
    target: Target, proposal: Proposal, sentinel: int, level: float, point: Floats
) -> float:
    """The sentinels stand on one side along each fitted axis, and then on the other."""
    step, axis = RADIUS if sentinel < len(point) else -RADIUS, sentinel % len(point)
    for coordinate in range(len(point)):
        point[coordinate] = proposal.location[coordinate] + step * proposal.root[coordinate, axis]
    height = target.at(point) - level
    return FLOOR if height < FLOOR else height
