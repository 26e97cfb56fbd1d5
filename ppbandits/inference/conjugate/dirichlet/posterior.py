"""Dirichlet rows under Categorical or Multinomial outcomes: a count for each entry."""

import math
from typing import ClassVar

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.conjugate.family import Family
from ppbandits.jit import Stream, kernel, struct
from ppbandits.jit.table import Table


@struct
class Simplexes(Family):
    """Simplex `s` is `theta[starts[s]:starts[s + 1]]`.

    `table` gives the entry of θ (-1: none) behind each category. Those of the outcome entry `index`
    begin at row `first[index]`. Each entry of a Multinomial is one category, and is `counted`.
    """

    starts: Ints
    prior: Floats
    seen: Floats
    first: Ints
    counted: Ints
    table: Table

    STATE: ClassVar = ("seen",)

    @kernel
    def draw(self, stream: Stream, theta: Floats) -> None:
        generator = stream.generator
        for simplex in range(len(self.starts) - 1):
            start, stop = self.starts[simplex], self.starts[simplex + 1]
            largest, total = -math.inf, 0.0
            for entry in range(start, stop):
                # In logs, since with small concentrations every plain gamma draw can be 0.
                shape = self.prior[entry] + self.seen[entry]
                boosted = math.log(generator.standard_gamma(shape + 1))
                theta[entry] = boosted - generator.standard_exponential() / shape
                largest = max(largest, theta[entry])
            for entry in range(start, stop):
                theta[entry] = math.exp(theta[entry] - largest)
                total += theta[entry]
            for entry in range(start, stop):
                theta[entry] /= total

    @kernel
    def mean(self, theta: Floats) -> bool:
        for simplex in range(len(self.starts) - 1):
            start, stop, total = self.starts[simplex], self.starts[simplex + 1], 0.0
            for entry in range(start, stop):
                total += self.prior[entry] + self.seen[entry]
            for entry in range(start, stop):
                theta[entry] = (self.prior[entry] + self.seen[entry]) / total
        return True

    @kernel
    def update(
        self, indices: Ints, values: Floats, inputs: Floats, weight: float, known: int
    ) -> None:
        table = self.table.at(inputs)
        for position in range(known, len(indices)):
            index, value = indices[position], values[position]
            category, count = (0, value) if self.counted[index] else (int(value), 1.0)
            entry = int(table[self.first[index] + category, 0])
            if entry >= 0:
                self.seen[entry] += weight * count

    @kernel
    def forget(self, factor: float) -> None:
        for entry in range(len(self.seen)):
            self.seen[entry] *= factor
