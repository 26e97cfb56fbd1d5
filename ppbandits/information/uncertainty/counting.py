"""Estimate an entropy from draws that may seldom repeat.

The entropy is Σ_v Σ_a p_a (1 - p_a)^v / v. Counts estimate the first N - 1 terms without bias
(Zhang 2012). The rest is a mean over the actions drawn once, and needs their probabilities:
those drawn twice limit it from below (Chao, Wang and Jost 2013), and any code from above.
"""

import numpy as np
from scipy import special

from ppbandits.core.arrays import Floats
from ppbandits.core.estimate import REACH, Estimate, standard_error
from ppbandits.information.optima import Optima

_TAIL = 0.01


def entropy_of_draws(optima: Optima, lengths: Floats, ceiling: float) -> Estimate:
    """`lengths` is as `code_lengths` returns it, and `ceiling` is a bound that is known."""
    count, alone = len(optima), optima.counts == 1
    singles, doubles = int(alone.sum()), int((optima.counts == 2).sum())
    counted = special.digamma(count) - special.digamma(optima.counts)

    def bound(log_expected: Floats, side: int) -> float:
        """`log_expected` is log(N p) for the actions drawn once."""
        terms = counted.copy()
        terms[alone] += _remainder(log_expected)
        terms = terms[optima.which]
        return terms.mean() + side * REACH * standard_error(terms, optima.independent)

    # Over the actions drawn once, N p sums to about twice the number drawn twice.
    fewest = 2 * special.gammaincinv(doubles, _TAIL) if doubles else 0.0
    most = 2 * special.gammainccinv(doubles + 1, _TAIL)
    guess, safe = np.log(count) - lengths[:, alone]
    if singles:
        implied = special.logsumexp(guess)
        guess += np.clip(implied, np.log(fewest) if fewest else -np.inf, np.log(most)) - implied
        # A code might spend all its mass on the rare actions, whose true mass is only this share.
        safe += np.log(singles / count)
    unseen = 3 * np.log(count) / count
    low = bound(np.full(singles, np.log(most / max(singles, 1))), -1) - 3 / count
    value = bound(guess, 0)
    return Estimate.within(value, low, max(bound(safe, 1), bound(guess, 1)) + unseen, ceiling)


def _remainder(log_expected: Floats) -> Floats:
    """Return Σ (1 - p)^(v - N + 1) / v over v ≥ N, for large N."""
    expected = np.exp(log_expected.clip(-30, 6))
    return np.exp(expected) * special.exp1(expected) + (-30 - log_expected).clip(min=0)
