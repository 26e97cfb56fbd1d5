"""Measure how far the posterior of ψ has moved since the proposal was fitted.

The density is read at fixed points round the fit, so the verdict owes nothing to any chain.
"""

import math
from typing import NamedTuple

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.inference.collapsed.moves import Target, evaluate
from ppbandits.inference.collapsed.proposal import Proposal

RADIUS = 2.0  # in fitted sds, where a Gaussian lies 2 below its peak
# A change in asinh(height) of this much means, for a Gaussian, that the mean has moved by 0.6 sd
# towards a sentinel, or that the variance has halved.
TOLERANCE = 0.7
FLOOR = -20.0  # how steep a wall is matters to no draw
FAR = 30.0  # a sentinel this far above the centre puts the mean 16 sds away


class Sentinels(NamedTuple):
    """For each direction along the fitted axes, the centre and a point on that side."""

    pairs: Floats
    heights: Floats  # of that point over the centre, when the fit was made

    @classmethod
    def round(cls, proposal: Proposal, target: Target) -> tuple[Sentinels, float]:
        """Also return the log density at the centre."""
        pairs = pairs_round(proposal)
        level, heights = _survey(pairs, target)
        return cls(pairs, heights), level

    def check_one(self, turn: int, target: Target) -> tuple[float, bool]:
        """Return the log density at the centre, and whether the posterior has moved."""
        turn %= len(self.pairs)
        level, other = evaluate(target, self.pairs[turn]).tolist()
        return level, _differ(max(other - level, FLOOR), self.heights[turn])

    def check_all(self, target: Target) -> tuple[float, bool]:
        level, heights = _survey(self.pairs, target)
        return level, any(map(_differ, heights, self.heights, strict=True))

    def are_far(self, target: Target) -> bool:
        return not _survey(self.pairs, target)[1].max() < FAR


def pairs_round(proposal: Proposal) -> Floats:
    steps = RADIUS * np.concatenate([proposal.root.T, -proposal.root.T])
    return np.ascontiguousarray(proposal.location + np.stack([0 * steps, steps], axis=1))


def _survey(pairs: Floats, target: Target) -> tuple[float, Floats]:
    level, *others = evaluate(target, np.concatenate([pairs[0, :1], pairs[:, 1]])).tolist()
    return level, np.array([max(other - level, FLOOR) for other in others])


def _differ(now: float, then: float) -> bool:
    return not abs(math.asinh(now) - math.asinh(then)) < TOLERANCE
