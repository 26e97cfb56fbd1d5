"""Measure how well a swarm mixes, from the sums that its visits keep."""

import math
from typing import NamedTuple

import numpy as np

from ppbandits.core.arrays import Bools, Floats
from ppbandits.inference.sampling.population import Population
from ppbandits.inference.sampling.swarm import DISCOVERED, TRANSITIONS, VISITS

# One minus the largest correlation that any coordinate may keep over one visit.
RENEWAL = 0.55
# A rare discrete value changes too seldom to be judged, so both sums start from this.
_PSEUDO_CHANGES = 8.0


class Mixing(NamedTuple):
    renewals: Floats  # (coordinate,): 1 for independent visits, and 0 for no movement
    wanted: float  # the least renewal that passes
    stepping: bool  # whether enough trajectories are accepted
    discovered: bool  # whether a jump found a far better place
    transitions: float  # per visit

    @property
    def worst(self) -> float:
        return float(self.renewals.min())

    @property
    def needed(self) -> int:
        """The transitions that a visit needs, if each removes the same share of the correlation."""
        ratio = math.log1p(-self.wanted) / math.log1p(-min(max(self.worst, 0.01), 0.9))
        return max(1, math.ceil(self.transitions * ratio - 0.01))

    @property
    def passes(self) -> bool:
        return self.worst >= self.wanted and self.stepping and not self.discovered


def measure(population: Population) -> Mixing:
    """Compare how far points move in a visit with how far they lie from each other."""
    swarm = population.swarm
    visits = max(swarm.counters[VISITS], 1)
    start = np.where(population.setup.density.discrete, _PSEUDO_CHANGES, 1e-300)
    renewals = np.nan_to_num((swarm.moved + start) / (swarm.apart + start))
    # The least of many noisy ratios is low even when the visits are independent.
    noise = np.sqrt(2 * np.log(2 * len(renewals))) * 1.8 / np.sqrt(visits)
    stepping = not swarm.smooth or swarm.accepted.min() >= 0.5 * swarm.counters[TRANSITIONS]
    wanted = min(RENEWAL, 0.9 * np.exp(-noise))
    transitions = swarm.counters[TRANSITIONS] / visits
    return Mixing(renewals, wanted, bool(stepping), bool(swarm.counters[DISCOVERED]), transitions)


def mixed_blocks(population: Population, mixing: Mixing) -> Bools:
    return np.minimum.reduceat(mixing.renewals, population.swarm.starts[:-1]) >= mixing.wanted


def is_steady(before: Floats, after: Floats) -> bool:
    """Whether the points' log densities, as `(point, block)`, have stopped rising or falling."""
    change = (after - before).mean(axis=0)
    return bool((np.abs(change) <= 0.1 + 4.5 * np.sqrt(2 * after.var(axis=0) / len(after))).all())
