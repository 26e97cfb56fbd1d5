"""Outcomes whose likelihood depends on the data through three numbers for each outcome entry."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.random import basic

from ppbandits.model.density.terms import Term
from ppbandits.model.functions import Variable, parameters

# What is kept beside an outcome entry's weight and mean, and which values are possible.
LISTED = 0  # no summary: the rows themselves are kept
REAL = 1  # the variance
LOGARITHM = 2  # the variance; both moments are those of the logarithm
POSITIVE = 3  # the mean logarithm
NONNEGATIVE = 4  # nothing more
COUNT = 5  # nothing more; whole numbers from 0 to a limit


class Summary(NamedTuple):
    kind: int
    logp: Callable[..., Variable]  # of the mean, the second statistic and the parameters


def _times(share: Variable, logarithm: Variable) -> Variable:
    return pt.switch(pt.eq(share, 0), 0, share * logarithm)


def _normal(mean: Variable, variance: Variable, mu: Variable, sigma: Variable) -> Variable:
    return -pt.log(sigma) - (variance + (mean - mu) ** 2) / (2 * sigma**2)


def _gamma(mean: Variable, mean_log: Variable, shape: Variable, scale: Variable) -> Variable:
    logp = shape * (mean_log - pt.log(scale)) - mean / scale - pt.gammaln(shape)
    return pt.switch(shape > 0, logp, -np.inf)


def _exponential(mean: Variable, _: Variable, scale: Variable) -> Variable:
    return -pt.log(scale) - mean / scale


def _poisson(mean: Variable, _: Variable, rate: Variable) -> Variable:
    return pt.switch(rate >= 0, _times(mean, pt.log(rate)) - rate, -np.inf)


def _binomial(mean: Variable, _: Variable, trials: Variable, p: Variable) -> Variable:
    if p.owner and p.owner.op == pt.sigmoid:
        (logit,) = p.owner.inputs
        return mean * logit - trials * pt.softplus(logit)
    logp = _times(mean, pt.log(p)) + _times(trials - mean, pt.log(1 - p))
    return pt.switch((p >= 0) & (p <= 1), logp, -np.inf)


def _bernoulli(mean: Variable, second: Variable, p: Variable) -> Variable:
    return _binomial(mean, second, 1, p)


_SUMMARIES = {
    basic.NormalRV: Summary(REAL, _normal),
    basic.LogNormalRV: Summary(LOGARITHM, _normal),
    basic.GammaRV: Summary(POSITIVE, _gamma),
    basic.ExponentialRV: Summary(NONNEGATIVE, _exponential),
    basic.PoissonRV: Summary(COUNT, _poisson),
    basic.BinomialRV: Summary(COUNT, _binomial),
    basic.BernoulliRV: Summary(COUNT, _bernoulli),
}


def summary_of(term: Term) -> Summary | None:
    """Return how the outcome's rows can be summarised, if they can."""
    outcome = term.spec.model[term.name]
    unknown_trials = isinstance(outcome.owner.op, basic.BinomialRV) and term.spec.parents(
        parameters(outcome)[:1]
    )
    return (
        None if term.covariates.size or unknown_trials else _SUMMARIES.get(type(outcome.owner.op))
    )


def largest_count(term: Term) -> Variable:
    op = term.distribution.owner.op
    if isinstance(op, basic.BinomialRV):
        return pt.broadcast_to(parameters(term.distribution)[0], term.batch)
    return pt.full(term.batch, 1.0 if isinstance(op, basic.BernoulliRV) else np.inf)


def summary_logp(term: Term, summary: Summary, statistics: list[Variable]) -> Variable:
    """Return each outcome entry's log likelihood, up to a constant, from its three statistics."""
    weight, mean, second = (part.reshape(term.batch) for part in statistics)
    numbers = [parameter.astype("float64") for parameter in parameters(term.distribution)]
    return _times(weight, summary.logp(mean, second, *numbers))
