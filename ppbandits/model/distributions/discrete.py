"""The distributions of one whole number."""

import math
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.discrete import DiscreteUniformRV
from pymc.distributions.distribution import DiracDeltaRV
from pytensor.tensor.random import basic as rv

from ppbandits.jit import Stream, kernel
from ppbandits.model.distributions.record import (
    BETA,
    COUNT,
    GAMMA,
    Distribution,
    Increments,
    ScalarLikelihood,
    Summary,
    Unimodal,
    require_valid,
    weighted,
)
from ppbandits.model.functions import Variable

RECORDS: dict[type, Distribution] = {}

_LARGEST_RATE = 1e18  # near the largest 64-bit integer, where the noise is a billionth


@kernel
def _binomial(stream: Stream, trials: float, p: float) -> float:
    require_valid(0 <= p <= 1)
    return float(stream.generator.binomial(int(trials), p))


def _binomial_logp(mean: Variable, _: Variable, trials: Variable, p: Variable) -> Variable:
    if p.owner and p.owner.op == pt.sigmoid:
        (logit,) = p.owner.inputs
        return mean * logit - trials * pt.softplus(logit)
    logp = weighted(mean, pt.log(p)) + weighted(trials - mean, pt.log(1 - p))
    return pt.switch((p >= 0) & (p <= 1), logp, -math.inf)


RECORDS[rv.BinomialRV] = Distribution(
    bounds=lambda trials, p: (0, trials),
    has_trials=True,
    variate=_binomial,
    total_needs=(0,),
    summary=Summary(COUNT, _binomial_logp),
    likelihood=ScalarLikelihood(
        BETA, 1, lambda trials, c: Increments(a_slope=1, b_fixed=trials, b_slope=-1)
    ),
    unimodal=Unimodal.ALWAYS,
)


@kernel
def _bernoulli(stream: Stream, p: float, _: float) -> float:
    require_valid(0 <= p <= 1)
    return 1.0 if stream.generator.random() < p else 0.0


RECORDS[rv.BernoulliRV] = Distribution(
    bounds=lambda p: (0, 1),
    variate=_bernoulli,
    total_needs=(),
    summary=Summary(COUNT, lambda mean, second, p: _binomial_logp(mean, second, 1, p)),
    likelihood=ScalarLikelihood(BETA, 1, lambda c: Increments(a_slope=1, b_fixed=1, b_slope=-1)),
    unimodal=Unimodal.ALWAYS,
)


@kernel
def _poisson(stream: Stream, rate: float, _: float) -> float:
    require_valid(rate >= 0)
    return float(stream.generator.poisson(rate))


def _poisson_logp(mean: Variable, _: Variable, rate: Variable) -> Variable:
    return pt.switch(rate >= 0, weighted(mean, pt.log(rate)) - rate, -math.inf)


RECORDS[rv.PoissonRV] = Distribution(
    bounds=lambda rate: (0, math.inf),
    dispersion=lambda rate: 1.0,
    variate=_poisson,
    total_needs=(),
    summary=Summary(COUNT, _poisson_logp),
    # With no exposure, a count above 0 gives a negative increment, which is refused.
    likelihood=ScalarLikelihood(
        GAMMA, 1, lambda c: Increments(a_slope=pt.switch(c > 0, 1, -1), b_fixed=c)
    ),
    unimodal=Unimodal.ALWAYS,
)


@kernel
def _geometric(stream: Stream, p: float, _: float) -> float:
    require_valid(0 < p <= 1)
    return 1 + np.floor(stream.generator.standard_exponential() / -math.log1p(-p))


RECORDS[rv.GeometricRV] = Distribution(
    bounds=lambda p: (1, math.inf),
    dispersion=lambda p: 1 / p,
    variate=_geometric,
    total_needs=(),
    likelihood=ScalarLikelihood(BETA, 1, lambda c: Increments(a_fixed=1, b_fixed=-1, b_slope=1)),
)


@kernel
def _negative_binomial(stream: Stream, successes: float, p: float) -> float:
    require_valid(successes > 0 and 0 < p <= 1)
    rate = stream.generator.standard_gamma(successes) * (1 - p) / p
    return _poisson(stream, rate, rate) if rate < _LARGEST_RATE else np.floor(rate)


RECORDS[rv.NegBinomialRV] = Distribution(
    bounds=lambda successes, p: (0, math.inf),
    dispersion=lambda successes, p: 1 / p,
    variate=_negative_binomial,
    total_needs=(0,),
    likelihood=ScalarLikelihood(
        BETA, 1, lambda successes, c: Increments(a_fixed=successes, b_slope=1)
    ),
    unimodal=Unimodal.ALWAYS,
)


def _categorical_bounds(p: Variable) -> tuple[int, Any]:
    return 0, (p.type.shape[-1] or p.shape[-1]) - 1


RECORDS[rv.CategoricalRV] = Distribution(bounds=_categorical_bounds, unimodal=Unimodal.ALWAYS)
RECORDS[rv.BetaBinomialRV] = Distribution(bounds=lambda trials, *_: (0, trials), has_trials=True)
RECORDS[rv.HyperGeometricRV] = Distribution(bounds=lambda *_: (0, math.inf))
RECORDS[DiscreteUniformRV] = Distribution(bounds=lambda lower, upper: (lower, upper))
RECORDS[DiracDeltaRV] = Distribution(bounds=lambda value: (value, value))
