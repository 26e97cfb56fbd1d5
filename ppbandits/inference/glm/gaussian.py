"""A Gaussian whose precision is stored by its envelope (George and Liu 1981).

Row `i` of the lower triangle is kept from column `first[i]` on. A Cholesky factor has the same
envelope, so blocks, bands and a few shared weights each cost only what they hold.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.reductions.linear_rows import LinearRows
from ppbandits.jit import Struct, kernel, struct
from ppbandits.jit.vectors import add_multiple, dot, multiply


def narrow_order(rows: LinearRows, size: int) -> Ints:
    """Order the weights by block, with those that several of the outcome's indices read last."""
    reads = (rows.matrix(size) != 0).astype(np.int32).tocoo()
    _, blocks = connected_components(reads.T @ reads, directed=False)
    readers = np.unique(reads.col * np.int64(rows.indices.max() + 1) + rows.indices[reads.row])
    shared = np.bincount(readers // (rows.indices.max() + 1), minlength=size) > 1
    local = reads.tocsr() @ sparse.diags_array(~shared, dtype=np.int32)
    local.eliminate_zeros()
    return np.lexsort((connected_components(local.T @ local, directed=False)[1], shared, blocks))


def widened(first: Ints, rows: LinearRows) -> Ints:
    """Return an envelope that also holds the products of each row's coefficients."""
    read, columns = rows.numbers[:, : rows.width] != 0, rows.places[:, :-1]
    least = np.where(read, columns, len(first)).min(axis=1, initial=len(first))
    first = first.copy()
    np.minimum.at(first, columns[read], least[np.nonzero(read)[0]])
    return first


def block_starts(first: Ints) -> Ints:
    reached = np.minimum.accumulate(first[::-1])[::-1]
    return np.append(np.flatnonzero(reached == np.arange(len(first))), len(first))


def dearest_factorisation(first: Ints) -> float:
    """Return about how many multiplications the largest block's Cholesky factor takes."""
    lengths = np.arange(len(first)) - first
    sums = np.append(0, lengths.cumsum())
    return float(np.add.reduceat(sums[:-1] - sums[first], block_starts(first)[:-1]).max())


@struct
class Gaussian(Struct):
    """The density is exp(shift · z - z · precision · z / 2), and `precision` is root · rootᵀ.

    Entry (i, j) is at `offsets[i] + j`. The root's diagonal is stored as its reciprocal. Block `b`
    has the coordinates from `starts[b]` to `starts[b + 1]`.
    """

    first: Ints
    offsets: Ints
    starts: Ints
    precision: Floats
    shift: Floats
    root: Floats
    mean: Floats

    @kernel
    def fade(self, block: int, factor: float) -> None:
        """Multiply all that was added to the standard normal prior by `factor`."""
        for row in range(self.starts[block], self.starts[block + 1]):
            own = self.precision[self.offsets[row] + self.first[row] : self.offsets[row] + row + 1]
            for column in range(len(own)):
                own[column] *= factor
            own[-1] += 1 - factor
            self.shift[row] *= factor

    @kernel
    def add(self, columns: Ints, coefficients: Floats, slope: float, curvature: float) -> None:
        """Multiply by exp(slope · η - curvature · η² / 2), where η is `coefficients · z`."""
        precision, offsets = self.precision, self.offsets
        for one in range(len(columns)):
            if coefficients[one] == 0:  # only padding follows
                break
            own, scale = np.uint64(columns[one]), curvature * coefficients[one]
            self.shift[own] += slope * coefficients[one]
            for at in range(np.uint64(one + 1)):
                other = np.uint64(columns[at])
                entry = np.uint64(offsets[max(own, other)]) + min(own, other)
                precision[entry] += scale * coefficients[at]

    @kernel
    def add_each(self, block: int, design: Floats, slopes: Floats, curvatures: Floats) -> None:
        """As `add`, for each column of `design`, whose lines are the block's coordinates."""
        start, scaled = self.starts[block], np.empty(len(slopes))
        for row in range(start, self.starts[block + 1]):
            own = design[row - start]
            self.shift[row] += dot(own, slopes)
            for at in range(len(scaled)):
                scaled[at] = own[at] * curvatures[at]
            for column in range(self.first[row], row + 1):
                self.precision[self.offsets[row] + column] += dot(scaled, design[column - start])

    @kernel
    def factorise(self, block: int) -> None:
        """Bring the block's root and mean up to date."""
        first, offsets, root = self.first, self.offsets, self.root
        start, stop = self.starts[block], self.starts[block + 1]
        for row in range(start, stop):
            for column in range(first[row], row + 1):
                rest = self.precision[offsets[row] + column]
                here, there = np.uint64(offsets[row]), np.uint64(offsets[column])
                for at in range(np.uint64(max(first[row], first[column])), np.uint64(column)):
                    rest -= root[here + at] * root[there + at]
                if column < row:
                    root[offsets[row] + column] = rest * root[offsets[column] + column]
                else:  # the prior alone makes a pivot 1, so anything less is rounding error
                    root[offsets[row] + row] = 1 / np.sqrt(max(rest, 1.0))
            self.mean[row] = self.shift[row]
        self.whiten(start, stop, self.mean)
        self.colour(block, self.mean)

    @kernel
    def whiten(self, start: int, stop: int, gradient: Floats) -> None:
        """Solve by the root in place, for a vector that is 0 in its block before `start`."""
        root = self.root
        for row in range(start, stop):
            rest, offset = gradient[row], np.uint64(self.offsets[row])
            for at in range(np.uint64(max(self.first[row], start)), np.uint64(row)):
                rest -= root[offset + at] * gradient[at]
            gradient[row] = rest * root[self.offsets[row] + row]

    @kernel
    def colour(self, block: int, noise: Floats) -> None:
        """Solve by the root's transpose in place, which gives standard normals this covariance."""
        root = self.root
        for row in range(self.starts[block + 1] - 1, self.starts[block] - 1, -1):
            value, offset = noise[row] * root[self.offsets[row] + row], np.uint64(self.offsets[row])
            noise[row] = value
            for at in range(np.uint64(self.first[row]), np.uint64(row)):
                noise[at] -= value * root[offset + at]

    @kernel
    def moments(
        self, block: int, columns: Ints, coefficients: Floats, work: Floats
    ) -> tuple[float, float]:
        """Return the mean and variance of `coefficients · z`, and whiten those into `work`."""
        mean, start, stop = 0.0, self.starts[block + 1], self.starts[block + 1]
        work[self.starts[block] : stop] = 0
        for at in range(len(columns)):
            if coefficients[at] != 0:
                work[columns[at]], start = coefficients[at], min(start, columns[at])
                mean += coefficients[at] * self.mean[columns[at]]
        self.whiten(start, stop, work)
        return mean, dot(work[start:stop], work[start:stop])

    @kernel
    def follow(self, block: int, work: Floats, step: float, curvature: float) -> None:
        """Change the root as `add` changed the precision, and move the mean along that row.

        `work` has three lines. The first is as `moments` left it. This is method C1 of Gill, Golub,
        Murray and Saunders (1974), which costs as much as one solve.
        """
        whitened, scales, gains, root = work[0], work[1], work[2], self.root
        start, stop, total = self.starts[block], self.starts[block + 1], 1.0
        for row in range(start, stop):
            scales[row] = step * whitened[row]
        self.colour(block, scales)
        for row in range(start, stop):
            self.mean[row] += scales[row]
        while start < stop and whitened[start] == 0:
            start += 1
        for row in range(start, stop):
            before, total = total, total + curvature * whitened[row] ** 2
            scales[row] = np.sqrt(total / before)
            gains[row] = curvature * whitened[row] / (before * scales[row])
            diagonal = self.offsets[row] + row
            rest = whitened[row] / root[diagonal]
            root[diagonal] /= scales[row]
            for back in range(1, row + 1 - max(self.first[row], start)):
                entry, column = np.uint64(diagonal - back), np.uint64(row - back)
                own = root[entry]
                root[entry] = own * scales[column] + gains[column] * rest
                rest += own * whitened[column]

    @kernel
    def moments_of_each(self, block: int, design: Floats) -> tuple[Floats, Floats]:
        """As `moments`, for each column of `design`."""
        start, count = self.starts[block], design.shape[1]
        means, variances, solved = np.zeros(count), np.zeros(count), design.copy()
        for row in range(start, self.starts[block + 1]):
            own = solved[row - start]
            add_multiple(means, self.mean[row], own)
            for column in range(self.first[row], row):
                add_multiple(own, -self.root[self.offsets[row] + column], solved[column - start])
            multiply(own, self.root[self.offsets[row] + row])
            for at in range(count):
                variances[at] += own[at] ** 2
        return means, variances

    @kernel
    def squared_distance(self, block: int, point: Floats) -> float:
        """Return how far `point` lies from the mean, in standard deviations, squared."""
        total = 0.0
        for row in range(self.starts[block], self.starts[block + 1]):
            gap, offset, inner = point[row] - self.mean[row], self.offsets[row], 0.0
            for at in range(self.first[row], row):
                inner += self.precision[offset + at] * (point[at] - self.mean[at])
            total += gap * (2 * inner + self.precision[offset + row] * gap)
        return total
