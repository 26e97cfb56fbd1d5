"""Pareto priors on the upper ends of Uniform outcomes that start at 0.

Each y ~ Uniform(0, c θ) adds 1 to the Pareto's shape, and lifts its minimum to at least y / c.
"""

import math
from typing import ClassVar

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import DataError
from ppbandits.inference.conjugate.common import (
    Match,
    NotConjugate,
    monomial,
    positive_prior,
    unpaired,
)
from ppbandits.inference.conjugate.family import Family
from ppbandits.jit import Stream, kernel, struct
from ppbandits.jit.table import Table
from ppbandits.jit.vectors import multiply
from ppbandits.model.analysis.forms import Reach
from ppbandits.model.analysis.tables import entry_rows, evaluate, is_fixed, tabulate_rows
from ppbandits.model.distributions import follows
from ppbandits.model.functions import Variable, parameters
from ppbandits.model.spec import ModelSpec

_LARGEST_DRAW = 1e300  # with a small shape a draw overflows, and would poison the scores


def recognise(spec: ModelSpec) -> Match | None:
    variables = spec.theta.variables
    if not all(follows(variable, "Pareto") for variable in variables):
        return None
    prior = np.concatenate([positive_prior(spec, v, parameters(v)) for v in variables])
    rows = [_upper_ends(spec, outcome) for outcome in spec.outcomes.variables]

    def build() -> Paretos:
        shape, minimum = prior.T.copy()
        return Paretos(shape, np.zeros_like(shape), minimum, tabulate_rows(spec, rows, 2))

    return Match("Pareto", build)


def _upper_ends(spec: ModelSpec, outcome: Variable) -> Variable:
    if not follows(outcome, "Uniform"):
        raise unpaired(outcome, spec)
    lower, upper = parameters(outcome)
    if not is_fixed(spec, lower) or evaluate(spec, lower).any():
        raise NotConjugate(f"{outcome.name} does not start at 0")
    return entry_rows(spec, outcome, monomial(spec, spec.theta, outcome, upper, 1, Reach.SCALED))


@struct
class Paretos(Family):
    """A row of `table` is the entry of θ that an outcome entry reads (-1: none), and its c."""

    prior_shape: Floats
    counts: Floats
    minimum: Floats
    table: Table

    STATE: ClassVar = ("counts", "minimum")

    @kernel
    def draw(self, stream: Stream, theta: Floats) -> None:
        for entry in range(len(theta)):
            shape = self.prior_shape[entry] + self.counts[entry]
            ratio = math.exp(stream.generator.standard_exponential() / shape)
            theta[entry] = min(self.minimum[entry] * ratio, _LARGEST_DRAW)

    @kernel
    def mean(self, theta: Floats) -> bool:
        for entry in range(len(theta)):
            shape = self.prior_shape[entry] + self.counts[entry]
            if shape <= 1:
                return False
            theta[entry] = self.minimum[entry] * shape / (shape - 1)
        return True

    @kernel
    def update(
        self, indices: Ints, values: Floats, inputs: Floats, weight: float, known: int
    ) -> None:
        table = self.table.at(inputs)
        for position in range(known, len(indices)):
            entry, factor = int(table[indices[position], 0]), table[indices[position], 1]
            value, is_informative = values[position], entry >= 0 and factor != 0
            if not 0 <= factor < np.inf or (not is_informative and value > factor):
                raise DataError("the outcome is impossible with this round's context")
            if is_informative:
                self.counts[entry] += weight
                self.minimum[entry] = max(self.minimum[entry], value / factor)

    @kernel
    def forget(self, factor: float) -> None:
        # No power of the likelihood brings back a θ that it has ruled out.
        multiply(self.counts, factor)

    def quantiles(self, levels: Floats) -> Floats:
        with np.errstate(over="ignore", divide="ignore"):
            ratios = np.exp(-np.log1p(-levels)[:, None] / (self.prior_shape + self.counts))
            return np.minimum(self.minimum * ratios, _LARGEST_DRAW)
