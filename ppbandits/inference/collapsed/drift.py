"""Notice when the posterior of ψ has left the proposal that was fitted to it.

The density is read at sigma points, which are fixed round the fit, and at draws far from it. So
the verdict owes nothing to the chain that moves next.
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
# towards a sigma point, or that the variance has halved.
TOLERANCE = 0.7
FLOOR = -20.0  # how steep a wall is matters to no draw
FAR = 30.0  # a sigma point this far above the centre puts the mean 16 sds away
ELSEWHERE = 6.0  # in fitted sds; a point out there that is as high as the chains is on another hill
SURPRISE = 4.5  # the extra fall in log density that an outcome brings if it is 3 sds off


@kernel
def survey(target: Target, proposal: Proposal, heights: Floats) -> float:
    """Return the log density at the centre, and write each sigma point's height over it."""
    level, point = target.at(proposal.location), np.empty(len(proposal.location))
    for number in range(len(heights)):
        heights[number] = _height(target, proposal, number, level, point)
    return level


@kernel
def watch(
    target: Target,
    proposal: Proposal,
    heights: Floats,
    peak: float,
    expected: float,
    turn: int,
    far_draws: int,
    stream: Stream,
) -> tuple[float, int]:
    """Return the log density at the centre, and a verdict.

    `heights` were the sigma points' at the fit, and a far draw must top `peak`. One of either takes
    its `turn`. All the sigma points are read if there are `far_draws`, or if the centre lies far
    under what was `expected`.
    """
    level, point = target.at(proposal.location), np.empty(len(proposal.location))
    first, stop = 0, len(heights)
    if not far_draws and level > expected - SURPRISE:
        first, far_draws = turn // 2 % len(heights), turn % 2
        stop = first + 1 - far_draws
    verdict = STILL
    for number in range(first, stop):
        height = _height(target, proposal, number, level, point)
        if not height < FAR:
            return level, LOST
        if not abs(math.asinh(height) - math.asinh(heights[number])) < TOLERANCE:
            verdict = MOVED
    for _ in range(far_draws):
        proposal.draw_wide(stream, point)
        if proposal.squared_distance(point) > ELSEWHERE**2 and target.at(point) > level + peak:
            return level, LOST
    return level, verdict


@kernel
def _height(target: Target, proposal: Proposal, number: int, level: float, point: Floats) -> float:
    """Sigma points stand on one side along each fitted axis, and then on the other."""
    step, axis = RADIUS if number < len(point) else -RADIUS, number % len(point)
    for coordinate in range(len(point)):
        point[coordinate] = proposal.location[coordinate] + step * proposal.root[coordinate, axis]
    height = target.at(point) - level
    return FLOOR if height < FLOOR else height
