"""A number with a bracket, and the Monte Carlo error from which brackets are made."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ppbandits.core.arrays import Floats

# Brackets reach this many standard errors to each side.
REACH = 2.6
_BATCHES = 16
_ROUNDING = 1e-5


class Estimate(NamedTuple):
    """`low` and `high` bracket the truth, allowing for both noise and bias."""

    value: float
    low: float
    high: float

    @classmethod
    def around(cls, value: float, margin: float, ceiling: float = np.inf) -> Estimate:
        return cls.within(value, value - margin, value + margin, ceiling)

    @classmethod
    def within(cls, value: float, low: float, high: float, ceiling: float = np.inf) -> Estimate:
        """Clip a quantity that cannot be negative, and keep the value inside its bracket."""
        low, high = np.clip(sorted([low, high]), 0.0, ceiling).tolist()
        # The truth is often the ceiling itself, which rounding must not put outside.
        outer = high * (1 + _ROUNDING) if high == ceiling != 1 else high
        return cls(float(min(max(value, low), high)), low, outer)


def most_expected(seen: int) -> float:
    """Return the largest expected count that fits an event's having been seen so many times."""
    return float(special.gammainccinv(seen + 1, special.ndtr(-REACH)))


def standard_error(terms: Floats, independent: bool = True) -> float:
    """Return the standard error of the mean of `terms`, which are in the order of the draws."""
    error = terms.std() / np.sqrt(max(len(terms) - 1, 1))
    if independent or len(terms) < 2 * _BATCHES:
        return float(error)
    means = np.array([batch.mean() for batch in np.array_split(terms, _BATCHES)])
    # The factor stands for Student's t, since the batches are few.
    return float(max(error, 1.15 * means.std(ddof=1) / np.sqrt(_BATCHES)))
