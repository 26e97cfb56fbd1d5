"""The entropy of the optimal action."""

import numpy as np
from scipy import special

from ppbandits.core.estimate import REACH, Estimate
from ppbandits.information.belief import Belief
from ppbandits.information.optima import Optima, log_count, require_draws
from ppbandits.information.quadrature import ProbabilityOfBest
from ppbandits.information.uncertainty.codes import code_lengths
from ppbandits.information.uncertainty.counting import entropy_of_draws

_DRAWS_FOR_SETS = 2_000


def entropy(belief: Belief, draws: int | None = None) -> Estimate:
    """Estimate H(A*) in nats. `Ball` rounds A* to its `resolution`.

    `draws` is how many posterior draws to use. Independent arms need none.
    """
    require_draws(belief, draws)
    p_best, ceiling = ProbabilityOfBest.of(belief), log_count(belief)
    if p_best is None:
        return entropy_of_optima(belief, Optima.draw(belief, draws))
    if p_best.width > 1:
        return _of_sets(p_best, Optima.draw(belief, draws or _DRAWS_FOR_SETS), ceiling)
    fine, coarse = (special.entr(c.win_probabilities()).sum() for c in (p_best, p_best.coarser()))
    # The error falls with the square of the step, so a third of the difference is left.
    return Estimate.around(fine + (fine - coarse) / 3, abs(fine - coarse) + 1e-3, ceiling)


def entropy_of_optima(belief: Belief, optima: Optima) -> Estimate:
    optima, ceiling = optima.thinned(), log_count(belief)
    alone = optima.counts == 1
    lengths = np.full((2, len(alone)), ceiling)
    if alone.any():
        coded = code_lengths(belief, optima)
        lengths = coded if coded[1, alone].mean() < ceiling else lengths
    return entropy_of_draws(optima, lengths, ceiling)


def _of_sets(p_best: ProbabilityOfBest, optima: Optima, ceiling: float) -> Estimate:
    """Sum -p log p over the optima that were drawn, each divided by its chance of being drawn."""
    surprise = -p_best.log_probabilities(optima.distinct).clip(max=-1e-12)
    chance = np.exp(-surprise.clip(max=200))
    missed = len(optima) * np.log1p(-chance)
    weights = chance / -np.expm1(missed)
    # The probabilities sum to 1, so any centre may be taken out. This one leaves the least noise.
    spread = weights**2 * np.exp(missed)
    centre = np.average(surprise, weights=spread + 1e-9 * weights / len(optima))
    value = centre + weights @ (surprise - centre)
    error = np.sqrt(spread @ (surprise - centre) ** 2)
    return Estimate.around(value, REACH * error + 0.003 * value + 0.02, ceiling)
