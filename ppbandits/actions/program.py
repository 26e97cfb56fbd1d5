"""Actions that are points of a linear or integer program."""

import contextlib
import copy
import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint

from ppbandits.actions.components import fingerprint
from ppbandits.actions.noise import with_noise
from ppbandits.actions.points import SLACK, PointSolver
from ppbandits.actions.polytope import Polytope
from ppbandits.actions.protocol import USUAL, ActionSet, Constraints, Solver
from ppbandits.actions.structure import Structure
from ppbandits.core.arrays import Floats
from ppbandits.core.errors import ActionError
from ppbandits.core.labels import Labels
from ppbandits.jit import Stream

# Up to here, valuing every point is quicker than one call of HiGHS.
_MOST_LISTED = 50_000


class Program(ActionSet):
    """An action is a feasible point, as a tuple of floats.

    The arguments are `scipy.optimize.milp`'s. As there, entries
    are by default continuous and at least zero.
    """

    def __init__(
        self, constraints: Any = None, bounds: Any = None, integrality: Any = None
    ) -> None:
        self.constraints, self.bounds, self.integrality = copy.deepcopy(
            (constraints, bounds, integrality)
        )

    def bind(self, labels: Labels, minimize: bool) -> Solver:
        try:
            polytope = self._polytope(len(labels))
        except (TypeError, ValueError) as error:
            raise ActionError(
                f"Program takes scipy.optimize.milp's arguments, for the model's {len(labels):,} "
                f"components: {error}"
            ) from None
        polytope.cheapest(np.zeros((1, len(labels))), np.ones(1))
        return ProgramSolver(polytope, labels, minimize)

    def _polytope(self, size: int) -> Polytope:
        constraints = _listed(self.constraints) or [LinearConstraint(np.zeros(size))]
        matrix = sparse.csr_array(
            sparse.vstack([sparse.csr_array(c.A) for c in constraints]), dtype=float
        )
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        if matrix.shape[1] != size:
            raise ValueError(f"the constraints have {matrix.shape[1]} columns")
        bounds = (0, np.inf) if self.bounds is None else self.bounds
        bounds = bounds if isinstance(bounds, Bounds) else Bounds(*bounds)
        low, high = np.concatenate([(c.lb, c.ub) for c in constraints], axis=1)
        lower, upper, integrality = (
            np.broadcast_to(part, size).astype(float)
            for part in (bounds.lb, bounds.ub, 0 if self.integrality is None else self.integrality)
        )
        if not np.isin(integrality, range(4)).all():
            raise ValueError("each entry of integrality must be 0, 1, 2 or 3")
        if not np.isfinite(matrix.data).all() or np.isnan(np.r_[low, high, lower, upper]).any():
            raise ValueError("a coefficient is not finite, or a bound is NaN or None")
        return Polytope(matrix, low, high, lower, upper, integrality.astype(np.int64))


def _listed(constraints: Any) -> list[LinearConstraint]:
    if constraints is None or isinstance(constraints, LinearConstraint):
        return [] if constraints is None else [constraints]
    if len(constraints) == 3:
        # Three constraints, or one as (A, low, high): milp tells them apart in the same way.
        with contextlib.suppress(TypeError, ValueError):
            return [LinearConstraint(*constraints)]
    return [c if isinstance(c, LinearConstraint) else LinearConstraint(*c) for c in constraints]


class ProgramSolver(PointSolver):
    def __init__(self, polytope: Polytope, labels: Labels, minimize: bool) -> None:
        super().__init__(labels, minimize)
        self._polytope = polytope
        self.structure = Structure(
            points=True,
            fractional=not np.isin(polytope.integrality, (1, 3)).all(),
            span=(polytope.lower.min(initial=0), polytope.upper.max(initial=1)),
        )

    @cached_property
    def _all_points(self) -> Floats | None:
        return self._polytope.points(_MOST_LISTED)

    def _open_points(self, constraints: Constraints) -> Floats | None:
        points = self._all_points
        if points is None or constraints.available is None:
            return points
        points = points[~points[:, ~constraints.available].any(axis=1)]
        return points if len(points) else None

    def solve_many(self, scores: Floats, stream: Stream, constraints: Constraints = USUAL) -> Any:
        points = self._open_points(constraints)
        if points is None:
            return with_noise(
                self._polytope.only(constraints.available).cheapest, self.sign * scores, stream
            )

        def cheapest(costs: Floats, scales: Floats) -> Floats:
            batches = np.array_split(costs, len(costs) // 32 + 1)
            return points[np.concatenate([(batch @ points.T).argmin(axis=1) for batch in batches])]

        return with_noise(cheapest, self.sign * scores, stream)

    def admit(self, point: Floats) -> Floats:
        polytope = self._polytope
        rounded = np.where(polytope.whole, point.round() + 0.0, point)
        outside = polytope.outside(point)
        for index in np.flatnonzero(outside | (np.abs(point - rounded) > SLACK))[:1]:
            raise ActionError(
                f"the entry for {self.labels[index]!r} is {point[index]:g}; it must be a "
                f"{'whole ' * int(polytope.whole[index])}number from {polytope.lower[index]:g} to "
                f"{polytope.upper[index]:g}"
            )
        totals = polytope.matrix @ rounded
        for row in np.flatnonzero(polytope.violated(rounded))[:1]:
            raise ActionError(
                f"the point violates constraint {row}: it gives {totals[row]:g}, which must be "
                f"from {polytope.low[row]:g} to {polytope.high[row]:g}"
            )
        return rounded

    def enumerate(self, limit: int, constraints: Constraints = USUAL) -> Any | None:
        polytope = self._polytope.only(constraints.available)
        if constraints.available is not None:
            polytope.cheapest(np.zeros((1, self.width)), np.ones(1))  # Raises if infeasible.
        return polytope.points(limit)

    def log_count(self, constraints: Constraints = USUAL) -> float:
        if (points := self._open_points(constraints)) is not None:
            return float(np.log(len(points)))
        polytope = self._polytope.only(constraints.available)
        if polytope.integrality.any() and np.isfinite(polytope.spans()).all():
            return float(np.log(polytope.spans().clip(min=1)).sum())
        if self._polytope.integrality.any():
            return np.inf
        # An optimum is a vertex, where as many faces meet as there are entries.
        faces = np.isfinite(
            np.r_[polytope.low, polytope.high, polytope.lower, polytope.upper]
        ).sum()
        return math.log(max(math.comb(int(faces), self.width), 1))

    def describe(self) -> str:
        kind = "an integer" if self._polytope.integrality.any() else "a linear"
        return f"a point of {kind} program in {self.width:,} variables"

    def identity(self) -> str:
        polytope, matrix = self._polytope, self._polytope.matrix
        limits = polytope.low, polytope.high, polytope.lower, polytope.upper
        parts = matrix.indptr, matrix.indices, matrix.data, *limits, polytope.integrality
        return fingerprint(
            "program", self.minimize, self.labels.values, [(part + 0.0).tolist() for part in parts]
        )
