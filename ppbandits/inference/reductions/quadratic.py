"""The sum of many sites, as one sparse quadratic in the features."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.reductions.linear_rows import LinearRows
from ppbandits.inference.reductions.sites import Sites
from ppbandits.jit import kernel

_MAX_DENSE = 2_000  # features whose joint curvature can be factorised in a fraction of a second
_BATCH = 256  # features that are factorised together, though they may be independent
_ROUNDING = 1e-9  # how far a sum of many curvatures may fall below 0, as a share of its size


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
        return self._replace(
            levels=self.levels * factor,
            slope=self.slope * factor,
            curvature=self.curvature * factor,
        )

    def is_concave(self) -> bool:
        """Whether it has no direction in which it rises for ever, as far as that can be told."""
        if len(self.centre) <= _BATCH:
            return _is_semidefinite(self.curvature.toarray())
        _, labels = connected_components(self.curvature, directed=False)
        order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
        if sizes.max() > _MAX_DENSE:
            return False
        matrix = self.curvature[order][:, order]
        bounds = np.unique(np.append(0, sizes.cumsum()))
        bounds = np.append(bounds[np.unique(bounds // _BATCH, return_index=True)[1]], len(order))
        return all(_is_semidefinite(matrix[a:b, a:b].toarray()) for a, b in pairwise(bounds))

    def packed(self) -> tuple[list[Floats], list[Ints]]:
        matrix = self.curvature
        floats = [self.levels, self.centre, self.slope, matrix.data]
        return floats, [self.owners, matrix.indptr, matrix.indices]


def _is_semidefinite(matrix: Floats) -> bool:
    try:
        np.linalg.cholesky(matrix + np.diag(_ROUNDING * np.abs(matrix.diagonal()) + 1e-300))
    except np.linalg.LinAlgError:
        return False
    return True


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
