"""The feasible points of a linear or integer program: found by HiGHS, or listed where few."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.optimize import milp

from ppbandits.actions.points import SLACK
from ppbandits.core.arrays import Bools, Floats, Ints
from ppbandits.core.errors import ActionError

# HiGHS has absolute tolerances near 1e-6. On costs this large, they lie well below the noise.
_COST_SCALE = 1e7
_VARIABLES_PER_BATCH = 2000
_LARGEST_SEMI = 1e5  # HiGHS takes no semi-continuous variable further from zero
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
            lower=np.where(available, self.lower, self._hull[0].clip(min=0)),
            upper=np.where(available, self.upper, self._hull[1].clip(max=0)),
            integrality=np.where(available, self.integrality, 1),
        )

    @cached_property
    def _hull(self) -> tuple[Floats, Floats]:
        """The bounds, stretched to zero for the entries that may skip."""
        return (
            np.where(self.may_skip, self.lower.clip(max=0), self.lower),
            np.where(self.may_skip, self.upper.clip(min=0), self.upper),
        )

    @cached_property
    def _limits(self) -> Floats:
        """Each constraint's larger finite limit, without its sign."""
        return np.nan_to_num(np.abs([self.low, self.high]), posinf=0).max(axis=0)

    @cached_property
    def _implied(self) -> Floats:
        """For each entry, the largest size at which it alone reaches a constraint's limit."""
        inverses = abs(self.matrix)
        inverses.data = 1 / inverses.data
        return (inverses * self._limits[:, None]).max(axis=0).toarray()

    @cached_property
    def units(self) -> Floats:
        """For each entry a power of ten: below 1 where its bounds or coefficients keep it tiny."""
        far = np.abs([self.lower, self.upper]).max(axis=0)
        pull = (abs(self.matrix) / self._limits.clip(min=1)[:, None]).max(axis=0).toarray()
        sizes = np.where(far < np.inf, far, np.maximum(self._implied, np.abs(self.lower)))
        sizes = np.minimum(np.where(sizes, sizes, 1), 1 / pull.clip(min=1))
        return np.where(self.whole, 1.0, 10 ** np.ceil(np.log10(sizes)))

    @cached_property
    def _row_units(self) -> Floats:
        """For each constraint, a power of two that brings its coefficients into HiGHS's range."""
        sizes = (abs(self.matrix) * self.units).max(axis=1).toarray()
        sizes = np.where(sizes, sizes, 1)
        return 2 ** np.round(np.log2(sizes / sizes.clip(1, 1e9)))

    def violated(self, points: Floats) -> Bools:
        """Return which constraints a point, or each row, breaks by more than rounding can."""
        totals, sizes = points @ self.matrix.T, abs(self.matrix).T
        slack = SLACK * (self._row_units + (self.units * ~self.whole) @ sizes)
        slack = slack + 1e-9 * np.abs(points) @ sizes
        return (totals < self.low - slack) | (totals > self.high + slack)

    def outside(self, point: Floats) -> Bools:
        """Return which entries break their bounds by more than rounding can."""
        slack = SLACK * self.units + 1e-9 * np.abs(point)
        beyond = (point < self.lower - slack) | (point > self.upper + slack)
        return beyond & ~(self.may_skip & (np.abs(point) <= slack))

    @cached_property
    def _scaled(self) -> tuple[Polytope, Floats]:
        """The same points as HiGHS can take them, and the factors that turn its points to ours."""
        skips = self.may_skip & ((self.lower > 0) | (self.upper < 0))
        factors = np.where(skips & (self.upper < 0), -self.units, self.units)
        if (stretched := skips & ~self.whole).any():
            near, far = np.sort(np.abs([self.lower, self.upper]), axis=0)
            sizes = np.where(far < np.inf, far, np.maximum(near, self._implied)) / self.units
            factors[stretched] *= (10 * sizes[stretched] / _LARGEST_SEMI).clip(min=1)
        ends, rows = np.array([self.lower, self.upper]) / factors, self._row_units
        lower, upper = np.where(factors < 0, ends[::-1], ends)
        matrix = sparse.csr_array(self.matrix * factors / rows[:, None])
        kinds = self.whole + 2 * skips
        return Polytope(matrix, self.low / rows, self.high / rows, lower, upper, kinds), factors

    def cheapest(self, costs: Floats, scales: Floats) -> Floats:
        """Return the best point for each row of costs, whose relevant sizes are `scales`."""
        scaled, factors = self._scaled
        costs = costs / scales[:, None] * (_COST_SCALE * factors / self.units.max())
        costs = costs.clip(-1e18, 1e18)
        # Linear programs are solved side by side, as one. Branching would multiply their trees.
        batch = 1 if self.integrality.any() else max(_VARIABLES_PER_BATCH // len(self.lower), 1)
        starts = range(0, len(costs), batch)
        found = np.concatenate([scaled._solve(costs[start : start + batch]) for start in starts])
        points = self._rounded(found * factors)
        # A large coefficient can make much of an entry that HiGHS takes for a whole number.
        for row in np.flatnonzero(self.violated(points).any(axis=1)):
            strict = scaled._solve(costs[row : row + 1], mip_feasibility_tolerance=1e-10)
            points[row] = self._rounded(strict * factors)
            if self.violated(points[row]).any():
                raise ActionError("HiGHS cannot meet the program's constraints; rescale them")
        return points

    def _rounded(self, points: Floats) -> Floats:
        """Round, so that one vertex is always the same tuple."""
        shifts = np.where(self.whole, 1.0, np.round(1e9 / self.units))
        return (points * shifts).round() / shifts + 0.0

    def _solve(self, costs: Floats, **options: float) -> Floats:
        copies = len(costs)
        matrix = self.matrix if copies == 1 else sparse.kron(sparse.eye_array(copies), self.matrix)
        low, high, lower, upper, integrality = (
            np.tile(part, copies)
            for part in (self.low, self.high, self.lower, self.upper, self.integrality)
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Unrecognized options")  # SciPy passes them on
            result = milp(
                costs.ravel(),
                constraints=(matrix, low, high),
                bounds=(lower, upper),
                integrality=integrality,
                options={"mip_rel_gap": 0, **options},
            )
        if result.success:
            return result.x.reshape(costs.shape)
        if result.status == 2 or ("infeasible" in result.message and not costs.any()):
            raise ActionError(
                "the program is infeasible: no point meets its constraints and bounds, with the "
                "entries that are not available at 0; relax them"
            )
        if "unbounded" in result.message and costs.any():
            self._solve(np.zeros_like(costs))  # HiGHS may not have told the two causes apart.
            raise ActionError("the program is unbounded for these scores; give it finite bounds")
        if (self.may_skip & (self.upper > _LARGEST_SEMI)).any():
            raise ActionError(
                "HiGHS cannot follow a semi-continuous or semi-integer variable that far. Give it "
                f"finite bounds, within ±{_LARGEST_SEMI:,.0f} if it is whole"
            )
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
            slack = 1e-9 * self._row_units + 1e-12 * np.abs(totals)
            kept = (
                (totals + least <= self.high + slack) & (totals + most >= self.low - slack)
            ).all(axis=1)
            points, totals = np.c_[points[parents[kept]], values[kept]], totals[kept]
        return points + 0.0 if len(points) <= limit else None
