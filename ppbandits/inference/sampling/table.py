"""All that was seen, in the form that the compiled density reads. A table never changes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import DataError
from ppbandits.core.rows import Rows
from ppbandits.jit import kernel
from ppbandits.model.density.factors import UNSEEN, Factors, pack
from ppbandits.model.density.posterior import Density
from ppbandits.model.density.sufficient_statistics import (
    COUNT,
    LISTED,
    LOGARITHM,
    NONNEGATIVE,
    POSITIVE,
    REAL,
)

# A discounted factor with less weight than this is dropped, so that the table stops growing.
_NEGLIGIBLE = 1e-9
_FIRST_PIECE = 256


class Table(NamedTuple):
    density: Density
    statistics: (
        Floats  # the weight of the prior terms, then the outcome entries' summary statistics
    )
    factors: tuple[Factors, ...]  # one for each outcome that has no summary
    merged: int  # how many factors there were when equal ones were last merged
    floats: Floats
    ints: Ints

    @classmethod
    def of(
        cls, density: Density, statistics: Floats, factors: tuple[Factors, ...], merged: int
    ) -> Table:
        if not factors:
            return cls(density, statistics, factors, 0, statistics, _NO_INTS)
        return cls(density, statistics, factors, merged, *pack(statistics, factors))

    @classmethod
    def empty(cls, density: Density, prior_terms: float = 0.0) -> Table:
        inputs = np.empty((0, density.spec.inputs.size))
        table = cls.from_rows(density, Rows(np.zeros(1, int), _NO_INTS, _NONE, inputs, _NONE))
        return cls.of(
            density, np.concatenate([[prior_terms], table.statistics[1:]]), table.factors, 0
        )

    @classmethod
    def from_rows(cls, density: Density, rows: Rows) -> Table:
        weights = np.repeat(rows.weights, np.diff(rows.starts))
        statistics = np.zeros(1 + 3 * len(density.kinds))
        statistics = _summarised(density, statistics, rows.indices, rows.values, weights)
        factors = tuple(_merge(term.factors(rows)[0]) for term in density.listed)
        return cls.of(density, statistics, factors, _count(factors))

    def with_row(
        self, indices: Ints, values: Floats, inputs: Floats, weight: float, known: int
    ) -> Table:
        """Add one row, of which the first `known` entries were added before."""
        density, weights = self.density, np.array([weight])
        fresh = (indices[known:], values[known:]) if known else (indices, values)
        statistics = _summarised(density, self.statistics, *fresh, weights)
        if not self.factors:
            return Table(density, statistics, (), 0, statistics, _NO_INTS)
        row = Rows(np.array([0, len(indices)]), indices, values, inputs[None], weights)
        factors = []
        for term, old in zip(density.listed, self.factors, strict=True):
            added = _append(old, term.factors(row, 0 if term.multivariate else known)[0])
            if term.multivariate and known:
                part = Rows(
                    np.array([0, known]), indices[:known], values[:known], row.inputs, -weights
                )
                added = _append(added, term.factors(part)[0])
            factors.append(added)
        return self._tidied(statistics, tuple(factors))

    def joined(self, other: Table, power: float = 1.0) -> Table:
        """Add `other`, with its weights multiplied by `power`."""
        statistics = self.statistics.copy()
        _pool_all(statistics, other.statistics, power, self.density.kinds)
        pairs = zip(self.factors, other.factors, strict=True)
        factors = tuple(_append(old, _scaled(new, power)) for old, new in pairs)
        # A tempered factor may have almost no weight, but it still rules some points out.
        return (
            Table.of(self.density, statistics, factors, 0)
            if power < 1
            else self._tidied(statistics, factors)
        )

    @property
    def size(self) -> int:
        return _count(self.factors)

    def discounted(self, factor: float) -> Table:
        statistics = self.statistics.copy()
        statistics[1 : 1 + len(self.density.kinds)] *= factor
        factors = tuple(_scaled(part, factor) for part in self.factors)
        return Table.of(self.density, statistics, factors, self.merged)

    def pieces(self, rng: np.random.Generator) -> Iterator[Table]:
        """Split at random into growing pieces, so that most of the tempering reads few factors."""
        total = _count(self.factors)
        if total <= 2 * _FIRST_PIECE:
            yield self
            return
        merged = [_merge(factors) for factors in self.factors]
        lots = [rng.random(len(factors.weights)) * total for factors in merged]
        statistics, low, high = self.statistics, 0, _FIRST_PIECE
        while low < total:
            chosen = [(lot >= low) & (lot < high) for lot in lots]
            factors = tuple(map(_selected, merged, chosen, strict=True))
            yield Table.of(self.density, statistics, factors, _count(factors))
            statistics, low, high = np.zeros_like(statistics), high, 4 * high

    def _tidied(self, statistics: Floats, factors: tuple[Factors, ...]) -> Table:
        # Merging sorts the factors, so it waits until their number has grown by a fixed share.
        if _count(factors) > 1.125 * self.merged + 8:
            factors = tuple(_merge(part, _NEGLIGIBLE) for part in factors)
            return Table.of(self.density, statistics, factors, _count(factors))
        return Table.of(self.density, statistics, factors, self.merged)


_NONE: Floats = np.empty(0)
_NO_INTS: Ints = np.empty(0, dtype=np.int64)


def _count(tables: tuple[Factors, ...]) -> int:
    return sum(len(factors.weights) for factors in tables)


def _scaled(factors: Factors, factor: float) -> Factors:
    # A weight of 0 would turn an impossible factor's -inf into NaN.
    weights = factors.weights * factor
    factors = factors._replace(weights=weights)
    return factors if weights.all() else _selected(factors, weights != 0)


def _selected(factors: Factors, chosen: np.ndarray) -> Factors:
    used, groups = np.unique(factors.groups[chosen], return_inverse=True)
    return Factors(factors.covariates[used], groups, *(field[chosen] for field in factors[2:]))


def _append(old: Factors, new: Factors) -> Factors:
    if not len(new.weights):
        return old
    width = max(old.entries.shape[1], new.entries.shape[1])
    old, new = _widened(old, width), _widened(new, width)
    new = new._replace(groups=new.groups + len(old.covariates))
    return Factors(*map(np.concatenate, zip(old, new, strict=True)))


def _widened(factors: Factors, width: int) -> Factors:
    if factors.entries.shape[1] == width:
        return factors
    padding = (0, 0), (0, width - factors.entries.shape[1])
    entries = np.pad(factors.entries, padding, constant_values=UNSEEN)
    return factors._replace(entries=entries, values=np.pad(factors.values, padding))


def _distinct(matrix: Floats) -> tuple[Ints, Ints]:
    """Return where each distinct row first occurs, and which of them each row is."""
    keys = np.column_stack([np.zeros(len(matrix)), matrix])
    records = np.ascontiguousarray(keys).view(f"V{keys.shape[1] * keys.itemsize}").ravel()
    _, first, inverse = np.unique(records, return_index=True, return_inverse=True)
    return first, inverse


def _merge(factors: Factors, negligible: float = 0.0) -> Factors:
    """Add up the weights of equal factors."""
    first_covariates, group_of = _distinct(factors.covariates)
    groups = group_of[factors.groups]
    first, factor_of = _distinct(np.column_stack([groups, factors.entries, factors.values]))
    weights = np.bincount(factor_of, factors.weights, len(first)).astype(np.float64)
    covariates = factors.covariates[first_covariates]
    merged = Factors(
        covariates, groups[first], factors.entries[first], factors.values[first], weights
    )
    floor = negligible * min(1.0, weights.max(initial=0.0))
    return _selected(merged, np.abs(weights) > floor)


def _summarised(
    density: Density, statistics: Floats, indices: Ints, values: Floats, weights: Floats
) -> Floats:
    statistics = statistics.copy()
    refused = _add_values(statistics, density.kinds, density.limits, indices, values, weights)
    if refused >= 0:
        name = density.spec.outcomes.name_at(indices[refused])
        raise DataError(
            f"{name!r} cannot be {values[refused]:g}: its distribution never gives that value. "
            "Correct the outcome, or choose a distribution that allows it"
        )
    return statistics


@kernel
def _pool(
    statistics: Floats, index: int, kind: int, weight: float, mean: float, second: float
) -> None:
    """Fold the statistics of further data into an outcome entry's own, without cancellation."""
    indices = len(statistics) // 3
    at_weight, at_mean, at_second = 1 + index, 1 + indices + index, 1 + 2 * indices + index
    statistics[at_weight] += weight
    share, gap = weight / statistics[at_weight], mean - statistics[at_mean]
    statistics[at_mean] += share * gap
    statistics[at_second] += share * (second - statistics[at_second])
    if kind in (REAL, LOGARITHM):
        statistics[at_second] += share * (1 - share) * gap * gap


@kernel
def _pool_all(statistics: Floats, other: Floats, power: float, kinds: Ints) -> None:
    statistics[0] += power * other[0]
    indices = len(kinds)
    for index in range(indices):
        weight = power * other[1 + index]
        if weight > 0:
            mean, second = other[1 + indices + index], other[1 + 2 * indices + index]
            _pool(statistics, index, kinds[index], weight, mean, second)


@kernel
def _add_values(
    statistics: Floats, kinds: Ints, limits: Floats, indices: Ints, values: Floats, weights: Floats
) -> int:
    """Return the place of the first impossible value, or -1. One weight may serve all."""
    for place in range(len(indices)):
        index, value = indices[place], values[place]
        kind, weight = kinds[index], weights[place % len(weights)]
        if kind == LISTED:
            continue
        if (
            not np.isfinite(value)
            or (kind in (LOGARITHM, POSITIVE) and value <= 0)
            or (kind in (NONNEGATIVE, COUNT) and value < 0)
            or (kind == COUNT and (value != np.floor(value) or value > limits[index]))
        ):
            return place
        mean = np.log(value) if kind == LOGARITHM else value
        _pool(statistics, index, kind, weight, mean, np.log(value) if kind == POSITIVE else 0.0)
    return -1
