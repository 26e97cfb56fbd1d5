"""Read one observed entry as a row: its noise group, its coefficients and its value."""

import math

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.jit import Struct, VectorFunction, kernel, struct
from ppbandits.jit.table import Table

GROUP, FACTOR, LOGGED = range(3)


@struct
class Reader(Struct):
    """An entry's sd is its FACTOR times its GROUP's scale, both from the table `noise`.

    `design` gives an entry's coefficients and then its offset. Its address is 0 if each mean
    is a feature of its own. It reads the round's inputs, then `multipliers` more: functions of ψ
    in which the mean is affine too. The features then come once as they are, and once times each.
    """

    design: VectorFunction
    multipliers: int
    noise: Table

    @kernel
    def coefficients(
        self, index: int, inputs: Floats, read: Ints, found: Floats
    ) -> tuple[int, float]:
        """Write the features read and their coefficients. Return their number, and the offset."""
        if not self.design.address:
            read[0], found[0] = index, 1.0
            return 1, 0.0
        point, covariates = np.full(1, float(index)), np.zeros(len(inputs) + self.multipliers)
        for place in range(len(inputs)):
            covariates[place] = inputs[place]
        plain, count = self.design.at(point, covariates), 0
        for feature in range(len(plain) - 1):
            if plain[feature] != 0:
                read[count], found[count] = feature, plain[feature]
                count += 1
        for multiplier in range(self.multipliers):
            covariates[len(inputs) + multiplier] = 1
            raised = self.design.at(point, covariates)
            covariates[len(inputs) + multiplier] = 0
            for feature in range(len(plain)):
                if raised[feature] != plain[feature]:
                    read[count] = (multiplier + 1) * len(plain) - 1 + feature
                    found[count] = raised[feature] - plain[feature]
                    count += 1
        return count, plain[-1]

    @kernel
    def row(
        self, index: int, value: float, inputs: Floats, weight: float, read: Ints, found: Floats
    ) -> tuple[int, int, float]:
        """Scale a row to its group's noise. Return the group, the count and the outcome.

        The outcome is NaN if any part of the row is invalid.
        """
        count, offset = self.coefficients(index, inputs, read, found)
        noise = self.noise.at(inputs)[index]
        scale = math.sqrt(weight) / noise[FACTOR]
        outcome = scale * ((math.log(value) if noise[LOGGED] else value) - offset)
        squares = outcome**2
        for place in range(count):
            found[place] *= scale
            squares += found[place] ** 2
        valid = 0 < noise[FACTOR] < np.inf and math.isfinite(squares)
        return int(noise[GROUP]), count, outcome if valid else np.nan
