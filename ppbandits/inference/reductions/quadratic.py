"""The sum of many sites, as one sparse quadratic in the features."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.reductions.linear_rows import LinearRows
from ppbandits.inference.reductions.sites import Sites
from ppbandits.jit import kernel

_MAX_DENSE = 2_000  # features whose joint curvature can be factorised in a fraction of a second


class Quadratic(NamedTuple):
    """`levels + slope · d - d · curvature · d / 2`, at a distance d from `centre`.

    `levels` has an entry for each index of the outcome, and `owners` names an index that reads
    each feature. That lets independent blocks of θ keep their shares apart.
    """

    centre: Floats
    levels: Floats
    slope: Floats
    curvature: Any
    owners: Ints

    @classmethod
    def zero(cls, centre: Floats, indices: int) -> Quadratic:
        size = len(centre)
        nothing = sparse.csr_array((size, size))
        return cls(centre, np.zeros(indices), np.zeros(size), nothing, np.zeros(size, np.int64))

    def plus(self, rows: LinearRows, sites: Sites) -> Quadratic:
        """Add sites whose centres are the rows' predictors at `centre`."""
        design, weights, lines = rows.matrix(len(self.centre)), rows.weights, np.arange(rows.size)
        bends = sparse.bsr_array(
            (sites.curvatures * weights[:, None, None], lines, np.append(lines, rows.size)),
            shape=(design.shape[0],) * 2,
        )
        owners, (row, place) = self.owners.copy(), np.nonzero(rows.numbers[:, : rows.width])
        owners[rows.places[row, place]] = rows.indices[row]
        return Quadratic(
            self.centre,
            self.levels + np.bincount(rows.indices, weights * sites.levels, len(self.levels)),
            self.slope + (sites.slopes * weights[:, None]).ravel() @ design,
            sparse.csr_array(self.curvature + design.T @ (bends.tocsr() @ design)),
            owners,
        )

    def scaled(self, factor: float) -> Quadratic:
        parts = self.levels, self.slope, self.curvature
        return Quadratic(self.centre, *(part * factor for part in parts), self.owners)

    def is_concave(self) -> bool:
        """Whether it has no direction in which it rises for ever, as far as that can be told."""
        _, labels = connected_components(self.curvature, directed=False)
        order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
        if sizes.max() > _MAX_DENSE:
            return False
        floor = 1e-9 * np.abs(self.curvature.diagonal()) + 1e-300
        padded = (self.curvature + sparse.diags_array(floor))[order][:, order]
        bounds = np.unique(np.append(0, sizes.cumsum()))
        bounds = np.append(bounds[np.unique(bounds // 256, return_index=True)[1]], len(order))
        try:
            for start, stop in pairwise(bounds):
                linalg.cholesky(padded[start:stop, start:stop].toarray())
        except linalg.LinAlgError:
            return False
        return True

    def packed(self) -> tuple[list[Floats], list[Ints]]:
        matrix = self.curvature
        floats = [self.levels, self.centre, self.slope, matrix.data]
        return floats, [self.owners, matrix.indptr, matrix.indices]


@kernel
def add_quadratic(
    floats: Floats, ints: Ints, features: Floats, logps: Floats, gradient: Floats
) -> None:
    """Add what `Quadratic.packed` laid out to each index's log likelihood, and to the gradient."""
    size, indices = len(features), len(logps)
    slope, entries = floats[indices + size :], floats[indices + 2 * size :]
    starts, columns, gaps = ints[size:], ints[2 * size + 1 :], np.empty(size)
    for index in range(indices):
        logps[index] += floats[index]
    for feature in range(size):
        gaps[feature] = features[feature] - floats[indices + feature]
    for feature in range(size):
        bend = 0.0
        for at in range(np.uint64(starts[feature]), np.uint64(starts[feature + 1])):
            bend += entries[at] * gaps[np.uint64(columns[at])]
        if bend != 0 or slope[feature] != 0:
            gradient[feature] += slope[feature] - bend
            logps[ints[feature]] += gaps[feature] * (slope[feature] - bend / 2)
