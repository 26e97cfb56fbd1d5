"""Linear-Gaussian models, with known noise or with a gamma-distributed precision."""

import math
from typing import ClassVar

import numpy as np
from scipy import linalg, special

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import DataError
from ppbandits.core.rows import Rows
from ppbandits.inference.conjugate.family import Family
from ppbandits.inference.conjugate.gaussian.precision_root import absorb_local, absorb_shared, solve
from ppbandits.inference.conjugate.scalar.posterior import draw_gamma
from ppbandits.jit import Stream, Struct, kernel, struct
from ppbandits.jit.table import Table
from ppbandits.jit.vectors import add_multiple, dot, multiply
from ppbandits.model.distributions.record import GAMMA

# A row of an affine map: OFFSET + SLOPE * z[LOCAL] + row[SHARED:] @ z[shared]. LOCAL may be -1.
OFFSET, LOCAL, SLOPE, SHARED = range(4)
BATCH = 64
_WORTH_CONDENSING = 10_000_000  # multiplications


@struct
class Noise(Struct):
    """The outcomes' covariance, in blocks along the diagonal; a Normal's entry is its own block.

    Outcome entries `i` and `j` are in one block if they have the same `first`. Their covariance is
    then row `start[i] + j - first[i]` of the table. `group` is the precision that scales an entry.
    """

    table: Table
    first: Ints
    start: Ints
    logged: Ints
    group: Ints
    correlated: bool


@struct
class Precisions(Struct):
    """Unknown precisions: their place in θ, their Gamma priors, and the coordinates they scale."""

    entries: Ints
    kinds: Ints
    prior: Floats
    group: Ints


@struct
class LinearGaussian(Family):
    """The posterior of standard normals `z`, of which θ and the outcomes' means are affine maps.

    `seen` holds what the data add to each precision's shape and rate.
    """

    diagonal: Floats
    rest: Floats
    root: Floats
    seen: Floats
    to_theta: Floats
    exponentiated: Ints
    to_means: Table
    noise: Noise
    precisions: Precisions
    point: Floats
    rows: Floats
    work: Floats

    STATE: ClassVar = ("diagonal", "rest", "root", "seen")

    @kernel
    def draw(self, stream: Stream, theta: Floats) -> None:
        point, generator, precisions = self.point, stream.generator, self.precisions
        for index in range(len(point)):
            point[index] = generator.standard_normal()
        drawn = self.work[: len(self.seen)]
        for group in range(len(drawn)):
            shape = precisions.prior[group, 0] + self.seen[group, 0]
            drawn[group] = draw_gamma(
                stream, shape, precisions.prior[group, 1] + self.seen[group, 1]
            )
        if len(drawn):
            for index in range(len(point)):
                point[index] /= math.sqrt(drawn[precisions.group[index]])
        self.place(theta)
        for group in range(len(drawn)):
            is_precision = precisions.kinds[group] == GAMMA
            theta[precisions.entries[group]] = drawn[group] if is_precision else 1 / drawn[group]

    @kernel
    def mean(self, theta: Floats) -> bool:
        precisions = self.precisions
        for index in range(len(self.point)):
            self.point[index] = 0
        self.place(theta)
        for group in range(len(self.seen)):
            shape = precisions.prior[group, 0] + self.seen[group, 0]
            rate = precisions.prior[group, 1] + self.seen[group, 1]
            is_precision = precisions.kinds[group] == GAMMA
            if shape <= 1 and not is_precision:
                return False
            theta[precisions.entries[group]] = shape / rate if is_precision else rate / (shape - 1)
        logged = 0
        for flag in self.exponentiated:
            logged += flag
        return logged == 0

    @kernel
    def place(self, theta: Floats) -> None:
        """Turn the noise in `point` into the Gaussian entries of θ."""
        point = self.point
        solve(self.diagonal, self.rest, self.root, point)
        to_theta, shared, exponentiated = (
            self.to_theta,
            point[len(self.diagonal) :],
            self.exponentiated,
        )
        for entry in range(len(theta)):
            local = int(to_theta[entry, LOCAL])
            value = to_theta[entry, OFFSET]
            if local >= 0:
                value += to_theta[entry, SLOPE] * point[local]
            if len(shared):
                value += dot(to_theta[entry, SHARED:], shared)
            theta[entry] = math.exp(value) if exponentiated[entry] else value

    @kernel
    def update(
        self, indices: Ints, values: Floats, inputs: Floats, weight: float, known: int
    ) -> None:
        noise = self.noise
        design, covariances = self.to_means.at(inputs), noise.table.at(inputs)
        size, root_weight = len(self.root), math.sqrt(weight)
        batch = len(indices) if noise.correlated else BATCH
        space = np.empty((batch, size + 1)) if noise.correlated else self.rows
        for begin in range(0 if noise.correlated else known, len(indices), batch):
            part = indices[begin : begin + batch]
            rows = space[: len(part)]
            for at, index in enumerate(part):
                value, row = values[begin + at], rows[at]
                variance = 1.0 if noise.correlated else covariances[noise.start[index], 0]
                scale = root_weight / math.sqrt(variance)
                for column in range(size):
                    row[column] = scale * design[index, SHARED + column]
                value = math.log(value) if noise.logged[index] else value
                row[size] = scale * (value - design[index, OFFSET])
                if not math.isfinite(dot(row, row)):
                    raise DataError("the outcome's mean or noise is invalid, or it is too large")
                if design[index, LOCAL] >= 0:
                    local, slope = int(design[index, LOCAL]), scale * design[index, SLOPE]
                    absorb_local(self.diagonal, self.rest, local, slope, row)
            if noise.correlated:
                _decorrelate(noise, covariances, part, rows)
                part, rows = part[known:], rows[known:]
            absorb_shared(self.root, rows, self.work)
            if len(self.seen):
                for at, index in enumerate(part):
                    self.seen[noise.group[index], 0] += weight / 2
                    self.seen[noise.group[index], 1] += rows[at, size] ** 2 / 2

    @kernel
    def forget(self, factor: float) -> None:
        """Shrink the whole precision, then put back the share of the prior that went with it."""
        kept, restored = math.sqrt(factor), math.sqrt(1 - factor)
        locals_, size = len(self.diagonal), len(self.root)
        multiply(self.diagonal, kept)
        multiply(self.rest.reshape(self.rest.size), kept)
        multiply(self.root.reshape(self.root.size), kept)
        multiply(self.seen.reshape(self.seen.size), factor)
        for begin in range(0, locals_ + size, BATCH):
            rows = self.rows[: min(BATCH, locals_ + size - begin)]
            for index in range(len(rows)):
                for column in range(size + 1):
                    rows[index, column] = 0
                if begin + index < locals_:
                    absorb_local(self.diagonal, self.rest, begin + index, restored, rows[index])
                else:
                    rows[index, begin + index - locals_] = restored
            absorb_shared(self.root, rows, self.work)
            if len(self.seen):
                for index in range(len(rows)):
                    self.seen[self.precisions.group[begin + index], 1] += rows[index, size] ** 2 / 2

    def condense(self, rows: Rows) -> Rows:
        """Replace each outcome entry's values by their weighted mean, if that loses nothing."""
        noise = self.noise
        if self.to_means.varies or noise.table.varies or noise.correlated or len(self.seen):
            return rows
        if len(rows.indices) * self.root.size < _WORTH_CONDENSING:
            return rows  # a rebuilt engine then matches the first to the last bit
        weights = np.repeat(rows.weights, np.diff(rows.starts))
        values = np.log(rows.values, out=rows.values.copy(), where=noise.logged[rows.indices] > 0)
        totals, sums = (np.bincount(rows.indices, part) for part in (weights, weights * values))
        indices = np.flatnonzero(totals)
        means = sums[indices] / totals[indices]
        np.exp(means, out=means, where=noise.logged[indices] > 0)
        return Rows(
            np.arange(len(indices) + 1),
            indices,
            means,
            np.empty((len(indices), 0)),
            totals[indices],
        )

    def quantiles(self, levels: Floats) -> Floats | None:
        local = self.to_theta[:, LOCAL].astype(int)
        if len(self.root) or len(self.seen) or not np.array_equal(local, np.arange(len(local))):
            return None
        return self.marginals(levels)

    def marginals(self, levels: Floats) -> Floats | None:
        if len(self.seen):
            return None
        to_theta, size = self.to_theta, len(self.root)
        local = to_theta[:, LOCAL].astype(int)
        own, rest = np.zeros(len(local)), np.zeros((len(local), size + 1))
        has = slice(None) if local.min(initial=0) >= 0 else local >= 0
        own[has], rest[has] = (
            to_theta[has, SLOPE] / self.diagonal[local[has]],
            self.rest[local[has]],
        )
        mean, variance = to_theta[:, OFFSET] + own * rest[:, size], own**2
        if size:
            shared = to_theta[:, SHARED:] - own[:, None] * rest[:, :size]
            loadings = linalg.solve_triangular(self.root[:, :size], shared.T, trans="T")
            mean, variance = mean + self.root[:, size] @ loadings, variance + (loadings**2).sum(0)
        theta = mean + np.sqrt(variance) * special.ndtri(levels)[:, None]
        return np.exp(theta, out=theta, where=self.exponentiated.astype(bool))


@kernel
def _decorrelate(noise: Noise, covariances: Floats, indices: Ints, rows: Floats) -> None:
    """Replace each row by its standardised surprise, given the rows before it."""
    lower = np.empty((len(indices), len(indices)))
    for at, index in enumerate(indices):
        for earlier in range(at + 1):
            other, value = indices[earlier], 0.0
            if noise.first[other] == noise.first[index]:
                value = covariances[noise.start[index] + other - noise.first[index], 0]
            value -= dot(lower[at, :earlier], lower[earlier, :earlier])
            if earlier < at:
                lower[at, earlier] = value / lower[earlier, earlier]
                add_multiple(rows[at], -lower[at, earlier], rows[earlier])
            elif value > 0:
                lower[at, at] = math.sqrt(value)
                multiply(rows[at], 1 / lower[at, at])
            else:
                raise DataError("the outcome's covariance is not positive definite")
