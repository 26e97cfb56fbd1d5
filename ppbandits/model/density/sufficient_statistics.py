"""Outcomes whose likelihood depends on the data through three numbers for each outcome entry."""

import numpy as np
import pytensor.tensor as pt

from ppbandits.model.density.terms import Term
from ppbandits.model.distributions import record_of
from ppbandits.model.distributions.record import Summary, weighted
from ppbandits.model.functions import Variable, parameters


def summary_of(term: Term) -> Summary | None:
    """Return how the outcome's rows can be summarised, if they can."""
    outcome = term.spec.model[term.name]
    record = record_of(outcome)
    unknown_trials = record.has_trials and term.spec.parents(parameters(outcome)[:1])
    return None if term.covariates.size or unknown_trials else record.summary


def largest_count(term: Term) -> Variable:
    bounds = record_of(term.distribution).bounds
    high = bounds(*parameters(term.distribution))[1] if bounds else np.inf
    return pt.broadcast_to(high, term.batch)


def summary_logp(term: Term, summary: Summary, statistics: list[Variable]) -> Variable:
    """Return each outcome entry's log likelihood, up to a constant, from its three statistics."""
    weight, mean, second = (part.reshape(term.batch) for part in statistics)
    numbers = [parameter.astype("float64") for parameter in parameters(term.distribution)]
    return weighted(weight, summary.logp(mean, second, *numbers))
