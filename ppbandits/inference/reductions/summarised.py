"""Running statistics for each entry of an outcome whose likelihood needs no more."""

import numpy as np

from ppbandits.core.arrays import Bools, Floats, Ints
from ppbandits.core.errors import DataError
from ppbandits.jit import kernel
from ppbandits.model.density.posterior import Density
from ppbandits.model.density.sufficient_statistics import STATISTICS
from ppbandits.model.distributions.record import (
    COUNT,
    LISTED,
    LOGARITHM,
    NONNEGATIVE,
    POSITIVE,
    REAL,
)


def summarised(
    density: Density, statistics: Floats, indices: Ints, values: Floats, weights: Floats
) -> Floats:
    statistics = statistics.copy()
    support = density.kinds, density.limits, density.hurdles
    refused = _add_values(statistics, *support, indices, values, weights)
    if refused >= 0:
        name = density.spec.outcomes.name_at(indices[refused])
        raise DataError(
            f"{name!r} cannot be {values[refused]:g}: its distribution never gives that value. "
            "Correct the outcome, or choose a distribution that allows it"
        )
    return statistics


def discounted(statistics: Floats, factor: float) -> Floats:
    statistics = statistics.copy()
    statistics[1:].reshape(STATISTICS, -1)[:: STATISTICS - 1] *= factor  # the two weights
    return statistics


@kernel
def _add_summary(
    statistics: Floats, index: int, kind: int, weight: float, mean: float, second: float
) -> None:
    """Fold the statistics of further data into an entry's own, without cancellation."""
    indices = len(statistics) // STATISTICS
    at_weight, at_mean, at_second = 1 + index, 1 + indices + index, 1 + 2 * indices + index
    statistics[at_weight] += weight
    share, gap = weight / statistics[at_weight], mean - statistics[at_mean]
    statistics[at_mean] += share * gap
    statistics[at_second] += share * (second - statistics[at_second])
    if kind in (REAL, LOGARITHM):
        statistics[at_second] += share * (1 - share) * gap * gap


@kernel
def add_summaries(statistics: Floats, other: Floats, power: float, kinds: Ints) -> None:
    statistics[0] += power * other[0]
    indices = len(kinds)
    for index in range(indices):
        statistics[1 + 3 * indices + index] += power * other[1 + 3 * indices + index]
        weight = power * other[1 + index]
        if weight > 0:
            mean, second = other[1 + indices + index], other[1 + 2 * indices + index]
            _add_summary(statistics, index, kinds[index], weight, mean, second)


@kernel
def _add_values(
    statistics: Floats, kinds: Ints, limits: Floats, hurdles: Bools,
    indices: Ints, values: Floats, weights: Floats,
) -> int:  # fmt: skip
    """Return the place of the first impossible value, or -1. One weight may serve all."""
    for place in range(len(indices)):
        index, value = indices[place], values[place]
        kind, weight = kinds[index], weights[place % len(weights)]
        if kind == LISTED:
            continue
        if hurdles[index] and value == 0:
            statistics[1 + 3 * len(kinds) + index] += weight
            continue
        if (
            not np.isfinite(value)
            or (kind in (LOGARITHM, POSITIVE) and value <= 0)
            or (kind in (NONNEGATIVE, COUNT) and value < 0)
            or (kind == COUNT and (value != np.floor(value) or value > limits[index]))
        ):
            return place
        mean = np.log(value) if kind == LOGARITHM else value
        _add_summary(
            statistics, index, kind, weight, mean, np.log(value) if kind == POSITIVE else 0.0
        )
    return -1
