"""Outcomes whose likelihood depends on the data through four numbers for each outcome entry."""

import numpy as np
import pytensor.tensor as pt

from ppbandits.model.density.terms import Term
from ppbandits.model.distributions import behind_hurdle, record_of
from ppbandits.model.distributions.record import Summary, weighted
from ppbandits.model.functions import Variable, parameters

# For each entry: a weight, a mean, a second statistic, and the weight of a hurdle's zeros.
STATISTICS = 4


def summary_of(term: Term) -> Summary | None:
    """Return how the outcome's rows can be summarised, if they can."""
    outcome = term.spec.model[term.name]
    if hurdle := behind_hurdle(outcome):
        outcome = hurdle[1]  # a count is truncated there, and so has no summary
    record = record_of(outcome)
    unknown_trials = record.has_trials and term.spec.parents(parameters(outcome)[:1])
    return None if term.covariates.size or unknown_trials else record.summary


def largest_count(term: Term) -> Variable:
    bounds = record_of(term.distribution).bounds
    high = bounds(*parameters(term.distribution))[1] if bounds else np.inf
    return pt.broadcast_to(high, term.batch)


def summary_logp(term: Term, summary: Summary, statistics: list[Variable]) -> Variable:
    """Return each outcome entry's log likelihood, up to a constant, from its statistics."""
    weight, mean, second, zeros = (part.reshape(term.batch) for part in statistics)
    chance, distribution = behind_hurdle(term.distribution) or (None, term.distribution)
    numbers = [parameter.astype("float64") for parameter in parameters(distribution)]
    logp = weighted(weight, summary.logp(mean, second, *numbers))
    if chance is None:
        return logp
    logp += weighted(weight, pt.log(chance)) + weighted(zeros, pt.log(1 - chance))
    return pt.switch((chance >= 0) & (chance <= 1) | pt.eq(weight + zeros, 0), logp, -np.inf)
