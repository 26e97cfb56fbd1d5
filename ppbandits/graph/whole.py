"""Outcomes, such as a Multinomial, that have a density only as whole vectors."""

import math
from typing import Any

import numpy as np

from ppbandits.arrays import Ints
from ppbandits.errors import BanditError, DataError
from ppbandits.graph.terms import has_marginals
from ppbandits.graph.world import World


class WholeVectors:
    def __init__(self, world: World) -> None:
        self._outcomes = world.outcomes
        # For each slot, the first slot of the vector that must be seen with it.
        self._firsts = np.arange(world.outcomes.size)
        for outcome in world.outcomes.variables:
            shape, place = world.shapes[outcome.name], world.outcomes.slices[outcome.name]
            if not has_marginals(outcome):
                width = math.prod(shape[len(shape) - outcome.owner.op.ndim_supp :])
                self._firsts[place] -= (self._firsts[place] - place.start) % width
        self._widths = np.bincount(self._firsts)
        self.exist = bool(self._widths.max() > 1)

    def require(self, slots: Ints, rounds: Any = 0, error: type[BanditError] = DataError) -> None:
        size = len(self._firsts)
        vectors, counts = np.unique(rounds * size + self._firsts[slots], return_counts=True)
        short = vectors[counts < self._widths[vectors % size]] % size
        if len(short):
            raise error(
                f"only a part of {self._outcomes.name_at(short[0])!r} is seen, but its "
                "distribution has no density for a part. Report all of its entries together, under "
                'feedback="full", or give each component its own distribution, such as a Binomial'
            )
