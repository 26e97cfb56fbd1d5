"""Outcomes, such as a Multinomial, that have a density only as whole vectors."""

import math
from typing import Any

import numpy as np

from ppbandits.core.arrays import Ints
from ppbandits.core.errors import BanditError, DataError
from ppbandits.model.density.terms import has_marginals
from ppbandits.model.spec import ModelSpec


class WholeVectors:
    def __init__(self, spec: ModelSpec) -> None:
        self._outcomes = spec.outcomes
        # For each outcome entry, the first entry of the vector that must be seen with it.
        self._firsts = np.arange(spec.outcomes.size)
        for outcome in spec.outcomes.variables:
            shape, place = spec.shapes[outcome.name], spec.outcomes.slices[outcome.name]
            if not has_marginals(outcome):
                width = math.prod(shape[len(shape) - outcome.owner.op.ndim_supp :])
                self._firsts[place] -= (self._firsts[place] - place.start) % width
        self._widths = np.bincount(self._firsts)
        self.exist = bool(self._widths.max() > 1)

    def require(self, indices: Ints, rounds: Any = 0, error: type[BanditError] = DataError) -> None:
        size = len(self._firsts)
        vectors, counts = np.unique(rounds * size + self._firsts[indices], return_counts=True)
        short = vectors[counts < self._widths[vectors % size]] % size
        if len(short):
            raise error(
                f"only a part of {self._outcomes.name_at(short[0])!r} is seen, but its "
                "distribution has no density for a part. Report all of its entries together, under "
                'feedback="full", or give each component its own distribution, such as a Binomial'
            )
