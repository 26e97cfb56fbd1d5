"""Gaussian rows whose features are `m(ψ) + J(ψ) z`, with standard normals z integrated out.

Given ψ, the strata's rows are written in z and reflected into the identity, which is the root of
z's prior precision. That gives z's posterior, and its diagonal and residuals give ψ's density.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import DataError
from ppbandits.core.rows import Rows
from ppbandits.inference.collapsed.arrow import HUB, Arrow, partition, reflect
from ppbandits.inference.collapsed.rows import Reader
from ppbandits.inference.collapsed.strata import SQUARES, WEIGHT, Strata
from ppbandits.jit import (
    Stream,
    Struct,
    VectorFunction,
    call_address,
    check_signals,
    kernel,
    struct,
)

_LARGE = 1e100  # a product of diagonal entries is logged before it can overflow


@struct
class Loadings(Struct):
    """`function` gives ψ's log prior, each noise group's scale, m, and m + `step` J c for some c.

    Feature `f` reads the normals `normals[starts[f]:starts[f + 1]]`, and each such entry of J comes
    from its place in `sources`. The other fields only guide the order of elimination.
    """

    function: VectorFunction
    step: float
    starts: Ints
    normals: Ints
    sources: Ints
    feature_owners: Ints
    normal_owners: Ints
    ranks: Ints


@struct
class Elimination(Struct):
    """The arrow of z, and room for its rows. The hubs count as a last block."""

    blocks: Ints
    places: Ints
    width: int
    hubs: int
    columns: Ints  # the place of each entry of J in a stored row
    strata: Ints  # in the order of the blocks that they read
    stratum_blocks: Ints
    rows: Floats
    ends: Ints  # of each block's rows, or 0 if it has none
    work: Floats

    @kernel
    def factorise(self, root: Floats) -> float:
        """Reflect the rows into the identity. Return the log of their integral over z's prior."""
        rows, ends, width, last = self.rows, self.ends, self.width, self.width + self.hubs
        total, product, begin = 0.0, 1.0, 0
        for block, end in enumerate(ends):
            top, first, stop = block * width, 0, width
            if block == len(ends) - 1:
                begin, first, stop = 0, width, last
            elif end == 0:
                root[top, 0] = 0
                continue
            if (first, stop, end) == (0, 1, begin + 1):  # one rotation, for most hierarchies
                root[top, 0] = math.sqrt(1 + rows[begin, 0] ** 2)
                for column in range(1, last + 1):
                    rows[begin, column] /= root[top, 0]
                    root[top, column] = rows[begin, 0] * rows[begin, column]
            else:
                for pivot in range(first, stop):
                    for column in range(last + 1):
                        root[top + pivot - first, column] = column == pivot
                reflect(root, top, first, stop, rows, begin, end, self.work)
            for pivot in range(first, stop):
                product *= root[top + pivot - first, pivot]
                if product > _LARGE:
                    total, product = total + math.log(product), 1.0
            begin = end
        for row in range(ends[-1]):
            total += rows[row, last] ** 2 / 2
        return -total - math.log(product)


class Order(NamedTuple):
    arrow: Arrow
    stratum_blocks: Ints


def order_of(strata: Strata, starts: Ints, normals: Ints, owners: Ints, ranks: Ints) -> Order:
    loadings = sparse.csr_array(
        (np.ones(len(normals)), normals, starts), (len(starts) - 1, len(ranks))
    )
    pattern = strata.pattern() @ loadings
    arrow = Arrow.of(partition(pattern, owners), ranks)
    return Order(arrow, arrow.blocks_read(pattern))


def eliminate(strata: Strata, loadings: Loadings) -> Elimination:
    arrow, read = order_of(
        strata, loadings.starts, loadings.normals, loadings.normal_owners, loadings.ranks
    )
    read = np.where(read == HUB, arrow.block_count, read)
    order, columns = np.argsort(read, kind="stable"), arrow.width + arrow.hubs + 1
    return Elimination(
        blocks=arrow.blocks,
        places=arrow.places,
        width=arrow.width,
        hubs=arrow.hubs,
        columns=arrow.places[loadings.normals],
        strata=order,
        stratum_blocks=read[order],
        ends=np.zeros(arrow.block_count + 1, dtype=np.int64),
        rows=np.empty((len(strata.roots), columns)),
        work=np.empty(columns),
    )


@struct
class GaussianMarginal(Struct):
    """A conditional is the root of z's precision: each block's rows, then the hubs'.

    A block that no row has reached is marked by a 0 in its corner, and is drawn from its prior.
    """

    loadings: Loadings
    place: VectorFunction
    reader: Reader
    strata: Strata
    elimination: Elimination

    @property
    def statistics(self) -> Floats:
        return self.strata.statistics

    @kernel
    def logdensity(self, point: Floats, conditional: Floats) -> float:
        address = self.loadings.function.address
        values = np.ascontiguousarray(call_address(address, (point, point[:0])))
        totals, total, everything = self.strata.totals, values[0], 0.0
        for index in range(len(values)):
            everything += values[index]
        if not math.isfinite(everything):
            return -np.inf
        for group in range(len(totals)):
            if totals[group, WEIGHT] > 0:
                scale = values[1 + group]
                total -= totals[group, WEIGHT] * math.log(scale)
                total -= totals[group, SQUARES] / scale / scale / 2
        self.write_rows(values)
        total += self.elimination.factorise(conditional)
        return total if math.isfinite(total) else -np.inf

    @kernel
    def write_rows(self, values: Floats) -> None:
        """Write the strata's rows in terms of z and with unit noise, block by block."""
        strata, loadings, plan = self.strata, self.loadings, self.elimination
        roots, features, tops, keys = strata.roots, strata.features, strata.tops, strata.keys
        starts, sources, shrink = loadings.starts, loadings.sources, 1 / loadings.step
        rows, columns, ends, used = plan.rows, plan.columns, plan.ends, strata.used
        last, outcome, means = rows.shape[1] - 1, roots.shape[1] - 1, 1 + len(strata.totals)
        end = 0
        for block in range(len(ends)):
            ends[block] = 0
        for index, stratum in enumerate(plan.strata):
            if not used[stratum]:
                continue
            precision = 1 / values[1 + keys[stratum, 1]]
            shift = (strata.width if keys[stratum, 0] == HUB else 0) - tops[stratum]
            for source in range(tops[stratum], tops[stratum + 1]):
                if roots[source, source + shift] == 0:
                    continue
                for column in range(last):
                    rows[end, column] = 0
                residual = roots[source, outcome]
                for place in range(source + shift, outcome):
                    if roots[source, place] != 0:
                        feature = features[stratum, place]
                        mean = values[means + feature]
                        residual -= roots[source, place] * mean
                        weight = roots[source, place] * precision * shrink
                        for entry in range(starts[feature], starts[feature + 1]):
                            change = values[np.uint64(sources[entry])] - mean
                            rows[end, np.uint64(columns[entry])] += weight * change
                rows[end, last] = residual * precision
                end += 1
                ends[plan.stratum_blocks[index]] = end
        ends[-1] = end

    @kernel
    def draw(self, point: Floats, conditional: Floats, stream: Stream, theta: Floats) -> None:
        plan, generator = self.elimination, stream.generator
        width, last, blocks = plan.width, plan.width + plan.hubs, len(plan.ends) - 1
        drawn, current = np.empty(len(conditional)), plan.work
        for block in range(blocks, -1, -1):
            first, stop = (width, last) if block == blocks else (0, width)
            reached = block == blocks or conditional[block * width, 0] != 0
            for pivot in range(stop - 1, first - 1, -1):
                row, value = block * width + pivot - first, generator.standard_normal()
                if reached:
                    value += conditional[row, last]
                    for column in range(pivot + 1, last):
                        value -= conditional[row, column] * current[column]
                    value /= conditional[row, pivot]
                drawn[row] = current[pivot] = value
        normals = np.empty(len(plan.blocks))
        for normal, block in enumerate(plan.blocks):
            normals[normal] = drawn[
                (blocks - 1 if block == HUB else block) * width + plan.places[normal]
            ]
        self.place.into(point, normals, theta)

    @kernel
    def absorb(
        self, starts: Ints, indices: Ints, values: Floats, inputs: Floats, weights: Floats, at: int
    ) -> tuple[int, int, Ints]:
        """Take in the entries from `at` on, until one finds no room in the strata.

        Returns where it stopped, and that entry's group and features.
        """
        size = len(self.strata.blocks)
        read, found = np.empty(size, dtype=np.int64), np.empty(size)
        for row in range(len(weights)):
            check_signals()
            for entry in range(max(at, starts[row]), starts[row + 1]):
                seen = indices[entry], values[entry], inputs[row], weights[row]
                group, count, outcome = self.reader.row(*seen, read, found)
                if math.isnan(outcome):
                    raise DataError("the outcome's mean or noise is invalid, or it is too large")
                if not self.strata.absorb(group, read[:count], found[:count], outcome):
                    return entry, group, read[:count]
                self.strata.totals[group, WEIGHT] += weights[row]
        return len(indices), 0, read[:0]

    def conditional_shape(self) -> tuple[int, int]:
        plan = self.elimination
        return (len(plan.ends) - 1) * plan.width + plan.hubs, plan.width + plan.hubs + 1

    def observe(self, rows: Rows) -> GaussianMarginal:
        marginal, at = self, 0
        while True:
            at, group, read = marginal.absorb(*rows, at)
            if at == len(rows.indices):
                return marginal
            strata = marginal.strata.widened(group, read, self.loadings.feature_owners)
            marginal = replace(self, strata=strata, elimination=eliminate(strata, self.loadings))

    def forget(self, factor: float) -> None:
        self.strata.forget(factor)

    def state(self) -> dict[str, Any]:
        return {
            name: getattr(self.strata, name).copy() for name in ("blocks", "keys", "statistics")
        }

    def restored(self, state: Mapping[str, Any]) -> GaussianMarginal:
        blocks, keys, plan = np.array(state["blocks"]), np.array(state["keys"]), self.elimination
        strata = Strata.empty(blocks, keys, len(self.strata.totals))
        strata.statistics[:] = state["statistics"]
        if np.array_equal(blocks, self.strata.blocks) and np.array_equal(keys, self.strata.keys):
            plan = replace(
                plan, rows=np.empty_like(plan.rows), ends=plan.ends.copy(), work=plan.work.copy()
            )
        else:
            plan = eliminate(strata, self.loadings)
        return replace(self, strata=strata, elimination=plan)
