"""All that was seen, in the form that the compiled density reads. A table never changes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ppbandits.arrays import Floats, Ints
from ppbandits.compiled import kernel
from ppbandits.engines.protocol import Rows
from ppbandits.errors import DataError
from ppbandits.graph.cells import UNSEEN, Cells, pack
from ppbandits.graph.density import Density
from ppbandits.graph.summaries import COUNT, LISTED, LOGARITHM, NONNEGATIVE, POSITIVE, REAL

# A discounted cell with less weight than this is dropped, so that the table stops growing.
_NEGLIGIBLE = 1e-9
_FIRST_PIECE = 256


class Table(NamedTuple):
    density: Density
    front: Floats  # the weight of the prior knowledge, then the slots' summary statistics
    cells: tuple[Cells, ...]  # one for each outcome that has no summary
    merged: int  # how many cells there were when equal ones were last merged
    floats: Floats
    ints: Ints

    @classmethod
    def of(cls, density: Density, front: Floats, cells: tuple[Cells, ...], merged: int) -> Table:
        if not cells:
            return cls(density, front, cells, 0, front, _NO_INTS)
        return cls(density, front, cells, merged, *pack(front, cells))

    @classmethod
    def empty(cls, density: Density, knowledge: float = 0.0) -> Table:
        inputs = np.empty((0, density.world.inputs.size))
        table = cls.from_rows(density, Rows(np.zeros(1, int), _NO_INTS, _NONE, inputs, _NONE))
        return cls.of(density, np.concatenate([[knowledge], table.front[1:]]), table.cells, 0)

    @classmethod
    def from_rows(cls, density: Density, rows: Rows) -> Table:
        weights = np.repeat(rows.weights, np.diff(rows.starts))
        front = np.zeros(1 + 3 * len(density.kinds))
        front = _summarised(density, front, rows.slots, rows.values, weights)
        cells = tuple(_merge(term.cells(rows)[0]) for term in density.listed)
        return cls.of(density, front, cells, _count(cells))

    def with_row(
        self, slots: Ints, values: Floats, inputs: Floats, weight: float, known: int
    ) -> Table:
        """Add one row, of which the first `known` entries were added before."""
        density, weights = self.density, np.array([weight])
        fresh = (slots[known:], values[known:]) if known else (slots, values)
        front = _summarised(density, self.front, *fresh, weights)
        if not self.cells:
            return Table(density, front, (), 0, front, _NO_INTS)
        row = Rows(np.array([0, len(slots)]), slots, values, inputs[None], weights)
        cells = []
        for term, old in zip(density.listed, self.cells, strict=True):
            added = _append(old, term.cells(row, 0 if term.multivariate else known)[0])
            if term.multivariate and known:
                part = Rows(
                    np.array([0, known]), slots[:known], values[:known], row.inputs, -weights
                )
                added = _append(added, term.cells(part)[0])
            cells.append(added)
        return self._tidied(front, tuple(cells))

    def joined(self, other: Table, power: float = 1.0) -> Table:
        """Add `other`, with its weights multiplied by `power`."""
        front = self.front.copy()
        _pool_all(front, other.front, power, self.density.kinds)
        pairs = zip(self.cells, other.cells, strict=True)
        cells = tuple(_append(old, _scaled(new, power)) for old, new in pairs)
        # A tempered cell may have almost no weight, but it still rules some points out.
        return Table.of(self.density, front, cells, 0) if power < 1 else self._tidied(front, cells)

    @property
    def size(self) -> int:
        return _count(self.cells)

    def discounted(self, factor: float) -> Table:
        front = self.front.copy()
        front[1 : 1 + len(self.density.kinds)] *= factor
        cells = tuple(_scaled(part, factor) for part in self.cells)
        return Table.of(self.density, front, cells, self.merged)

    def pieces(self, rng: np.random.Generator) -> Iterator[Table]:
        """Split at random into growing pieces, so that most of the tempering reads few cells."""
        total = _count(self.cells)
        if total <= 2 * _FIRST_PIECE:
            yield self
            return
        merged = [_merge(cells) for cells in self.cells]
        lots = [rng.random(len(cells.weights)) * total for cells in merged]
        front, low, high = self.front, 0, _FIRST_PIECE
        while low < total:
            chosen = [(lot >= low) & (lot < high) for lot in lots]
            cells = tuple(map(_selected, merged, chosen, strict=True))
            yield Table.of(self.density, front, cells, _count(cells))
            front, low, high = np.zeros_like(front), high, 4 * high

    def _tidied(self, front: Floats, cells: tuple[Cells, ...]) -> Table:
        # Merging sorts the cells, so it waits until their number has grown by a fixed share.
        if _count(cells) > 1.125 * self.merged + 8:
            cells = tuple(_merge(part, _NEGLIGIBLE) for part in cells)
            return Table.of(self.density, front, cells, _count(cells))
        return Table.of(self.density, front, cells, self.merged)


_NONE: Floats = np.empty(0)
_NO_INTS: Ints = np.empty(0, dtype=np.int64)


def _count(tables: tuple[Cells, ...]) -> int:
    return sum(len(cells.weights) for cells in tables)


def _scaled(cells: Cells, factor: float) -> Cells:
    # A weight of 0 would turn an impossible cell's -inf into NaN.
    weights = cells.weights * factor
    cells = cells._replace(weights=weights)
    return cells if weights.all() else _selected(cells, weights != 0)


def _selected(cells: Cells, chosen: np.ndarray) -> Cells:
    used, groups = np.unique(cells.groups[chosen], return_inverse=True)
    return Cells(cells.givens[used], groups, *(field[chosen] for field in cells[2:]))


def _append(old: Cells, new: Cells) -> Cells:
    if not len(new.weights):
        return old
    width = max(old.entries.shape[1], new.entries.shape[1])
    old, new = _widened(old, width), _widened(new, width)
    new = new._replace(groups=new.groups + len(old.givens))
    return Cells(*map(np.concatenate, zip(old, new, strict=True)))


def _widened(cells: Cells, width: int) -> Cells:
    if cells.entries.shape[1] == width:
        return cells
    padding = (0, 0), (0, width - cells.entries.shape[1])
    entries = np.pad(cells.entries, padding, constant_values=UNSEEN)
    return cells._replace(entries=entries, values=np.pad(cells.values, padding))


def _distinct(matrix: Floats) -> tuple[Ints, Ints]:
    """Return where each distinct row first occurs, and which of them each row is."""
    keys = np.column_stack([np.zeros(len(matrix)), matrix])
    records = np.ascontiguousarray(keys).view(f"V{keys.shape[1] * keys.itemsize}").ravel()
    _, first, inverse = np.unique(records, return_index=True, return_inverse=True)
    return first, inverse


def _merge(cells: Cells, negligible: float = 0.0) -> Cells:
    """Add up the weights of equal cells."""
    first_givens, group_of = _distinct(cells.givens)
    groups = group_of[cells.groups]
    first, cell_of = _distinct(np.column_stack([groups, cells.entries, cells.values]))
    weights = np.bincount(cell_of, cells.weights, len(first)).astype(np.float64)
    givens = cells.givens[first_givens]
    merged = Cells(givens, groups[first], cells.entries[first], cells.values[first], weights)
    floor = negligible * min(1.0, weights.max(initial=0.0))
    return _selected(merged, np.abs(weights) > floor)


def _summarised(
    density: Density, front: Floats, slots: Ints, values: Floats, weights: Floats
) -> Floats:
    front = front.copy()
    refused = _add_values(front, density.kinds, density.limits, slots, values, weights)
    if refused >= 0:
        name = density.world.outcomes.name_at(slots[refused])
        raise DataError(
            f"{name!r} cannot be {values[refused]:g}: its distribution never gives that value. "
            "Correct the outcome, or choose a distribution that allows it"
        )
    return front


@kernel
def _pool(front: Floats, slot: int, kind: int, weight: float, mean: float, second: float) -> None:
    """Fold the statistics of further data into a slot's own, without cancellation."""
    slots = len(front) // 3
    at_weight, at_mean, at_second = 1 + slot, 1 + slots + slot, 1 + 2 * slots + slot
    front[at_weight] += weight
    share, gap = weight / front[at_weight], mean - front[at_mean]
    front[at_mean] += share * gap
    front[at_second] += share * (second - front[at_second])
    if kind in (REAL, LOGARITHM):
        front[at_second] += share * (1 - share) * gap * gap


@kernel
def _pool_all(front: Floats, other: Floats, power: float, kinds: Ints) -> None:
    front[0] += power * other[0]
    slots = len(kinds)
    for slot in range(slots):
        weight = power * other[1 + slot]
        if weight > 0:
            mean, second = other[1 + slots + slot], other[1 + 2 * slots + slot]
            _pool(front, slot, kinds[slot], weight, mean, second)


@kernel
def _add_values(
    front: Floats, kinds: Ints, limits: Floats, slots: Ints, values: Floats, weights: Floats
) -> int:
    """Return the place of the first impossible value, or -1. One weight may serve all."""
    for place in range(len(slots)):
        slot, value = slots[place], values[place]
        kind, weight = kinds[slot], weights[place % len(weights)]
        if kind == LISTED:
            continue
        if (
            not np.isfinite(value)
            or (kind in (LOGARITHM, POSITIVE) and value <= 0)
            or (kind in (NONNEGATIVE, COUNT) and value < 0)
            or (kind == COUNT and (value != np.floor(value) or value > limits[slot]))
        ):
            return place
        mean = np.log(value) if kind == LOGARITHM else value
        _pool(front, slot, kind, weight, mean, np.log(value) if kind == POSITIVE else 0.0)
    return -1
