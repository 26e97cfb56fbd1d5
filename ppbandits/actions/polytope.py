"""The feasible points of a linear or integer program: found by HiGHS, or listed where few."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.optimize import milp

from ppbandits.arrays import Bools, Floats, Ints
from ppbandits.errors import ActionError

# HiGHS has absolute tolerances near 1e-6. On costs this large, they lie well below the noise.
_COST_SCALE = 1e7
_VARIABLES_PER_BATCH = 2000
_MOST_CELLS = 20_000_000


@dataclass(frozen=True, eq=False)
class Polytope:
    """Points with `low <= matrix @ x <= high` and `lower <= x <= upper`, in milp's terms."""

    matrix: sparse.csr_array
    low: Floats
    high: Floats
    lower: Floats
    upper: Floats
    integrality: Ints

    @property
    def whole(self) -> Bools:
        return self.integrality % 2 == 1

    @property
    def may_skip(self) -> Bools:
        """Which entries can be zero though their bounds exclude it."""
        return self.integrality >= 2

    def only(self, available: Bools | None) -> Polytope:
        """Return the part where entries that are not available are zero."""
        if available is None:
            return self
        return replace(
            self,
            lower=np.where(available, self.lower, self.lower.clip(min=0) * ~self.may_skip),
            upper=np.where(available, self.upper, self.upper.clip(max=0)),
            integrality=np.where(available, self.integrality, 1),
        )

    def cheapest(self, costs: Floats, scales: Floats) -> Floats:
        """Return the best point for each row of costs, whose relevant sizes are `scales`."""
        costs = (costs / scales[:, None] * _COST_SCALE).clip(-1e18, 1e18)
        # Linear programs are solved side by side, as one. Branching would multiply their trees.
        batch = 1 if self.integrality.any() else max(_VARIABLES_PER_BATCH // len(self.lower), 1)
        starts = range(0, len(costs), batch)
        points = np.concatenate([self._solve(costs[start : start + batch]) for start in starts])
        # Rounded, so that one vertex is always the same tuple.
        return np.where(self.whole, points.round(), points.round(9)) + 0.0

    def _solve(self, costs: Floats) -> Floats:
        copies = len(costs)
        matrix = self.matrix if copies == 1 else sparse.kron(sparse.eye_array(copies), self.matrix)
        low, high, lower, upper, integrality = (
            np.tile(part, copies)
            for part in (self.low, self.high, self.lower, self.upper, self.integrality)
        )
        result = milp(
            costs.ravel(),
            constraints=(matrix, low, high),
            bounds=(lower, upper),
            integrality=integrality,
            options={"mip_rel_gap": 0},
        )
        if result.success:
            return result.x.reshape(costs.shape)
        if result.status == 2 or ("infeasible" in result.message and not costs.any()):
            raise ActionError(
                "the program is infeasible: no point meets its constraints and bounds, with the "
                "entries that are not available at 0; relax them"
            )
        if "unbounded" in result.message:
            self._solve(np.zeros_like(costs))  # HiGHS may not have told the two causes apart.
            raise ActionError("the program is unbounded for these scores; give it finite bounds")
        raise ActionError(f"HiGHS could not solve the program; rescale it. {result.message}")

    def spans(self) -> Floats:
        """Return how many values each entry can take; infinite unless it is a bounded integer."""
        spans = (np.floor(self.upper) - np.ceil(self.lower) + 1).clip(min=0)
        return np.where(self.integrality == 1, spans, np.inf)

    def points(self, limit: int) -> Floats | None:
        """Return every point of a bounded integer program, or None if they are too many."""
        spans, (rows, size) = self.spans(), self.matrix.shape
        if not np.isfinite(spans).all() or rows * size > _MOST_CELLS:
            return None
        matrix = self.matrix.toarray()
        extremes = np.sort([matrix * self.lower, matrix * self.upper], axis=0)
        least, most = extremes.sum(axis=2)
        points, totals = np.zeros((1, 0)), np.zeros((1, rows))
        # Fix one entry at a time, keeping the beginnings that the other entries might complete.
        for index in range(size):
            tried = len(points) * spans[index]
            if len(points) > 2 * limit + 1000 or tried * (index + rows + 1) > _MOST_CELLS:
                return None
            values = np.tile(np.ceil(self.lower[index]) + np.arange(spans[index]), len(points))
            parents = np.repeat(np.arange(len(points)), int(spans[index]))
            totals = totals[parents] + values[:, None] * matrix[:, index]
            least, most = least - extremes[0, :, index], most - extremes[1, :, index]
            slack = 1e-9 + 1e-12 * np.abs(totals)
            kept = (
                (totals + least <= self.high + slack) & (totals + most >= self.low - slack)
            ).all(axis=1)
            points, totals = np.c_[points[parents[kept]], values[kept]], totals[kept]
        return points + 0.0 if len(points) <= limit else None
