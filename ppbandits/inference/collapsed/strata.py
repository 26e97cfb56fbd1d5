"""Gaussian rows, reduced without loss to triangular roots of their Gram matrices.

A row says that an outcome is a known combination of features, plus noise with one group's unknown
scale. A stratum has the root for one group and one block of features, or one group and the hubs.
Roots keep twice the digits of Gram matrices, which unscaled and collinear features need.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.collapsed.arrow import HUB, Arrow, partition, reflect
from ppbandits.jit import Struct, kernel, struct
from ppbandits.jit.vectors import multiply

ABSENT = -1
WEIGHT, SQUARES = range(2)


@struct
class Strata(Struct):
    """Stratum `c` has the rows `tops[c]:tops[c + 1]` of `roots`, each ending in its outcome.

    Attributes
    ----------
    keys
        Each stratum's block and group, sorted. Block `b` has `firsts[b + 1]:firsts[b + 2]`.
    features
        The feature in each column of each stratum, or ABSENT.
    totals
        Each group's WEIGHT of rows, and the sum of SQUARES that no features can explain.
    statistics
        The memory of `roots`, `totals` and `used`, which is 1 for a stratum that has had a row.
    """

    blocks: Ints
    places: Ints
    width: int
    keys: Ints
    firsts: Ints
    tops: Ints
    features: Ints
    statistics: Floats
    roots: Floats
    totals: Floats
    used: Floats
    row: Floats
    work: Floats

    @classmethod
    def empty(cls, blocks: Ints, keys: Ints, groups: int) -> Strata:
        arrow = Arrow.of(blocks)
        columns = arrow.width + arrow.hubs
        members = np.full((arrow.block_count + 1, columns), ABSENT)
        members[blocks + 1, arrow.places] = np.arange(len(blocks))
        members[:, arrow.width :] = members[0, arrow.width :]
        tops = np.append(0, np.where(keys[:, 0] == HUB, arrow.hubs, arrow.width).cumsum())
        ends = np.cumsum([tops[-1] * (columns + 1), 2 * groups, len(keys)])
        statistics = np.zeros(ends[-1])
        roots, totals, used = np.split(statistics, ends[:-1])
        return cls(
            blocks=blocks,
            places=arrow.places,
            width=arrow.width,
            keys=keys,
            firsts=np.searchsorted(keys[:, 0], np.arange(HUB, arrow.block_count + 1)),
            tops=tops,
            features=members[keys[:, 0] + 1],
            statistics=statistics,
            roots=roots.reshape(-1, columns + 1),
            totals=totals.reshape(groups, 2),
            used=used,
            row=np.empty((1, columns + 1)),
            work=np.empty(columns + 1),
        )

    @classmethod
    def holding(cls, pattern: Any, row_groups: Ints, groups: int, owners: Ints) -> Strata:
        """Return empty strata with room for rows that read the features in `pattern`."""
        arrow = Arrow.of(partition(pattern, owners))
        own = np.column_stack([arrow.blocks_read(pattern), row_groups])
        hubs = np.column_stack([np.full(len(own), HUB), row_groups])
        keys = np.concatenate([own, hubs]) if arrow.hubs else own[own[:, 0] != HUB]
        return cls.empty(arrow.blocks, np.ascontiguousarray(np.unique(keys, axis=0)), groups)

    def pattern(self) -> Any:
        """Mark the features that each stratum can read."""
        strata, columns = np.nonzero(self.features != ABSENT)
        entries = np.ones(len(strata)), (strata, self.features[strata, columns])
        return sparse.csr_array(entries, shape=(len(self.keys), len(self.blocks)))

    def widened(self, group: int, read: Ints, owners: Ints) -> Strata:
        """Return strata with the same rows, and room for one more that reads these features."""
        new = sparse.csr_array((np.ones(len(read)), read, [0, len(read)]), (1, len(self.blocks)))
        pattern, groups = sparse.vstack([self.pattern(), new]), np.append(self.keys[:, 1], group)
        strata = self.holding(pattern, groups, len(self.totals), owners)
        strata.totals[:] = self.totals
        for stratum in np.flatnonzero(self.used):
            for row in self.roots[self.tops[stratum] : self.tops[stratum + 1]]:
                at = np.flatnonzero(row[:-1])
                strata.absorb(self.keys[stratum, 1], self.features[stratum, at], row[at], row[-1])
        return strata

    @kernel
    def absorb(self, group: int, read: Ints, coefficients: Floats, outcome: float) -> bool:
        """Take in a row, apart from its WEIGHT. If there is no room for it, change nothing."""
        row, block, last = self.row, HUB, self.row.shape[1] - 1
        for column in range(last):
            row[0, column] = 0
        row[0, last] = outcome
        for index, feature in enumerate(read):
            if self.blocks[feature] != HUB:
                if block != HUB and block != self.blocks[feature]:
                    return False
                block = self.blocks[feature]
            row[0, self.places[feature]] = coefficients[index]
        own, shared = self.find(block, group), self.find(HUB, group)
        if (block != HUB and own == ABSENT) or (self.width < last and shared == ABSENT):
            return False
        for stratum, first, stop in ((own, 0, self.width), (shared, self.width, last)):
            if first < stop and (block != HUB or first == self.width):
                reflect(self.roots, self.tops[stratum], first, stop, row, 0, 1, self.work)
                self.used[stratum] = 1
        self.totals[group, SQUARES] += row[0, last] ** 2
        return True

    @kernel
    def find(self, block: int, group: int) -> int:
        for stratum in range(self.firsts[block + 1], self.firsts[block + 2]):
            if self.keys[stratum, 1] == group:
                return stratum
        return ABSENT

    @kernel
    def forget(self, factor: float) -> None:
        size = self.roots.size
        multiply(self.statistics[:size], math.sqrt(factor))
        multiply(self.statistics[size : size + self.totals.size], factor)
