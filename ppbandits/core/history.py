"""Everything that an agent has seen, in columns that only grow."""

from array import array
from typing import Any

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.rows import Rows


class History:
    """Rows in order of arrival, each with its round. A late part of a round is a row of its own."""

    def __init__(self, input_size: int) -> None:
        self._input_size, self.length = input_size, 0
        self._excess = 0  # how many more values the totals stand for than they list
        self._rounds, self._stops, self._indices = array("q"), array("q"), array("q")
        self._values, self._inputs, self._weights = array("d"), array("d"), array("d")

    def append(self, round_: int, indices: Ints, values: Floats, inputs: Floats) -> None:
        self._indices.frombytes(indices.tobytes())
        self._values.frombytes(values.tobytes())
        if self._input_size:
            self._inputs.frombytes(inputs.tobytes())
        self._stops.append(len(self._indices))
        self._weights.append(1.0)
        self._rounds.append(round_)
        self.length += 1

    def extend(self, rounds: Ints, rows: Rows) -> None:
        stops = rows.starts[1:] + len(self._indices)
        new = rows.indices, rows.values, rows.inputs, stops, rows.weights, rounds
        for column, values in zip(self._columns(), new, strict=True):
            column.frombytes(np.asarray(values, dtype=column.typecode).tobytes())
        self.length += len(rounds)
        self._excess += int((rows.weights - 1) @ np.diff(rows.starts))

    def truncate(self, length: int) -> None:
        self.length = length
        entries = self._stops[length - 1] if length else 0
        sizes = entries, entries, length * self._input_size, length, length, length
        for column, size in zip(self._columns(), sizes, strict=True):
            del column[size:]
        if self._excess:
            _, rows = self.read()
            self._excess = int((rows.weights - 1) @ np.diff(rows.starts))

    @property
    def values_seen(self) -> int:
        return len(self._indices) + self._excess

    def _columns(self) -> tuple[Any, ...]:
        return self._indices, self._values, self._inputs, self._stops, self._weights, self._rounds

    def read(self) -> tuple[Ints, Rows]:
        """Return copies of each row's round, and of the rows."""
        indices, values, inputs, stops, weights, rounds = (
            np.frombuffer(
                column.tobytes(), dtype=np.int64 if column.typecode == "q" else float
            ).copy()
            for column in self._columns()
        )
        by_row = inputs.reshape(len(rounds), self._input_size)
        return rounds, Rows(np.concatenate([[0], stops]), indices, values, by_row, weights)


def join_rounds(rounds: Ints, rows: Rows) -> tuple[Ints, Rows]:
    """Make one row of each round's parts, as a model whose outcome entries are coupled needs."""
    distinct, first = np.unique(rounds, return_index=True)
    round_of_entry = np.repeat(rounds, np.diff(rows.starts))
    order = np.argsort(round_of_entry, kind="stable")
    starts = np.append(np.searchsorted(round_of_entry[order], distinct), len(order))
    seen = rows.indices[order], rows.values[order]
    return distinct, Rows(starts, *seen, rows.inputs[first], rows.weights[first])


def select(rows: Rows, kept: Any) -> Rows:
    """Return the rows where the mask `kept` holds."""
    lengths = np.diff(rows.starts)
    entries = np.repeat(kept, lengths)
    starts = np.concatenate([[0], lengths[kept].cumsum()])
    seen = rows.indices[entries], rows.values[entries]
    return Rows(starts, *seen, rows.inputs[kept], rows.weights[kept])
