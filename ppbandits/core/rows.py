"""Observations, as every layer passes them on."""

from typing import NamedTuple

from ppbandits.core.arrays import Floats, Ints


class Rows(NamedTuple):
    """Observations in bulk. Row `r` saw `values[starts[r]:starts[r + 1]]` at those `indices`.

    Rows are independent given θ. Row `r` had `inputs[r]`, and its likelihood is raised to the
    power `weights[r]`, which is positive and need not be whole.
    """

    starts: Ints
    indices: Ints
    values: Floats
    inputs: Floats
    weights: Floats

    def between(self, first: int, stop: int) -> Rows:
        starts = self.starts[first : stop + 1]
        entries, rows = slice(starts[0], starts[-1]), slice(first, stop)
        seen = self.indices[entries], self.values[entries]
        return Rows(starts - starts[0], *seen, self.inputs[rows], self.weights[rows])
