"""Independent Beta, Gamma and inverse-gamma entries: two running sums for each."""

import math
from typing import ClassVar

import numpy as np
from scipy import special

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import DataError
from ppbandits.inference.conjugate.family import Family
from ppbandits.jit import Stream, kernel, struct
from ppbandits.jit.table import Table
from ppbandits.model.distributions.continuous import SMALLEST_DRAW
from ppbandits.model.distributions.record import BETA, GAMMA, INVERSE_GAMMA

# A table row: the entry of θ that an outcome entry reads (-1: none), then its `Increments`.
COLUMNS = 8
INDEX, A_FIXED, A_SLOPE, B_FIXED, B_SLOPE, B_SQUARE, CENTRE, LOGGED = range(COLUMNS)


@kernel
def draw_gamma(stream: Stream, shape: float, rate: float) -> float:
    # Vague priors underflow to 0, whose reciprocal would poison the scores.
    return max(stream.generator.standard_gamma(shape) / rate, SMALLEST_DRAW)


def _inverse_gamma_quantile(shape: Floats, scale: Floats, level: Floats) -> Floats:
    return scale / special.gammainccinv(shape, level).clip(SMALLEST_DRAW)


@struct
class Scalars(Family):
    """`prior + seen` holds each entry's two parameters: alpha and beta, or shape and rate."""

    kinds: Ints
    prior: Floats
    seen: Floats
    table: Table

    STATE: ClassVar = ("seen",)

    @kernel
    def draw(self, stream: Stream, theta: Floats) -> None:
        generator, prior, seen, kinds = stream.generator, self.prior, self.seen, self.kinds
        for entry in range(len(theta)):
            a, b = prior[entry, 0] + seen[entry, 0], prior[entry, 1] + seen[entry, 1]
            if kinds[entry] == BETA:
                theta[entry] = generator.beta(a, b)
            else:
                value = draw_gamma(stream, a, b)
                theta[entry] = value if kinds[entry] == GAMMA else 1 / value

    @kernel
    def mean(self, theta: Floats) -> bool:
        prior, seen, kinds = self.prior, self.seen, self.kinds
        for entry in range(len(theta)):
            a, b = prior[entry, 0] + seen[entry, 0], prior[entry, 1] + seen[entry, 1]
            if kinds[entry] != INVERSE_GAMMA:
                theta[entry] = a / (a + b) if kinds[entry] == BETA else a / b
            elif a > 1:
                theta[entry] = b / (a - 1)
            else:
                return False
        return True

    @kernel
    def update(
        self, indices: Ints, values: Floats, inputs: Floats, weight: float, known: int
    ) -> None:
        table = self.table.at(inputs)
        for position in range(known, len(indices)):
            row = table[indices[position]]
            u = math.log(values[position]) if row[LOGGED] else values[position]
            a = row[A_FIXED] + row[A_SLOPE] * u
            b = row[B_FIXED] + row[B_SLOPE] * u + row[B_SQUARE] * (u - row[CENTRE]) ** 2
            if not (0 <= a < np.inf and 0 <= b < np.inf):
                raise DataError("the outcome is impossible with this round's context")
            if row[INDEX] >= 0:
                self.seen[int(row[INDEX]), 0] += weight * a
                self.seen[int(row[INDEX]), 1] += weight * b

    @kernel
    def forget(self, factor: float) -> None:
        for entry in range(len(self.seen)):
            self.seen[entry, 0] *= factor
            self.seen[entry, 1] *= factor

    def quantiles(self, levels: Floats) -> Floats:
        # Arms with the same counts are common, and each inversion is dear.
        keys = np.column_stack([self.kinds, self.prior + self.seen])
        distinct, inverse = keys, np.arange(len(keys))
        if len(keys) * len(levels) > 100:
            distinct, inverse = np.unique(keys, axis=0, return_inverse=True)
        result = np.empty((len(levels), len(distinct)))
        for kind, invert in (
            (BETA, special.betaincinv),
            (GAMMA, lambda a, b, level: special.gammaincinv(a, level) / b),
            (
                INVERSE_GAMMA,
                _inverse_gamma_quantile,
            ),
        ):
            chosen = distinct[:, 0] == kind
            if chosen.any():
                a, b = distinct[chosen, 1:].T
                result[:, chosen] = invert(a, b, levels[:, None])
        return result.take(inverse.ravel(), axis=1)
