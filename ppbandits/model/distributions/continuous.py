"""The distributions of one real number."""

import math

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import continuous as pm_rv
from pytensor.tensor.random import basic as rv

from ppbandits.jit import Stream, kernel
from ppbandits.model.distributions.record import (
    ABOVE_ZERO,
    BETA,
    GAMMA,
    INVERSE_GAMMA,
    LOGARITHM,
    NONNEGATIVE,
    POSITIVE,
    REAL,
    Distribution,
    Increments,
    ScalarLikelihood,
    ScalarPrior,
    Summary,
    Unimodal,
    require_valid,
)
from ppbandits.model.functions import Variable, parameters

RECORDS: dict[type, Distribution] = {}

SMALLEST_DRAW = 1e-300  # with a small shape a draw underflows to 0, which is outside the support


@kernel
def _normal(stream: Stream, mu: float, sigma: float) -> float:
    require_valid(sigma >= 0)
    return mu + sigma * stream.generator.standard_normal()


def _normal_logp(mean: Variable, variance: Variable, mu: Variable, sigma: Variable) -> Variable:
    return -pt.log(sigma) - (variance + (mean - mu) ** 2) / (2 * sigma**2)


def _precision_increments(mu: Variable, c: Variable) -> Increments:
    return Increments(a_fixed=0.5, b_square=0.5 / c**2, centre=mu)


RECORDS[rv.NormalRV] = Distribution(
    variate=_normal,
    total_needs=(1,),
    summary=Summary(REAL, _normal_logp),
    likelihood=ScalarLikelihood(GAMMA, -0.5, _precision_increments),
    unimodal=Unimodal.ALWAYS,
)


@kernel
def _lognormal(stream: Stream, mu: float, sigma: float) -> float:
    return math.exp(_normal(stream, mu, sigma))


RECORDS[rv.LogNormalRV] = Distribution(
    variate=_lognormal,
    summary=Summary(LOGARITHM, _normal_logp),
    likelihood=ScalarLikelihood(
        GAMMA, -0.5, lambda mu, c: _precision_increments(mu, c)._replace(logged=1)
    ),
    unimodal=Unimodal.ALWAYS,
)


@kernel
def _exponential(stream: Stream, scale: float, _: float) -> float:
    require_valid(scale >= 0)
    return scale * stream.generator.standard_exponential()


RECORDS[rv.ExponentialRV] = Distribution(
    bounds=lambda scale: (0, math.inf),
    variate=_exponential,
    total_needs=(),
    summary=Summary(NONNEGATIVE, lambda mean, _, scale: -pt.log(scale) - mean / scale),
    prior=ScalarPrior(GAMMA, lambda scale: (1.0, 1 / scale)),
    likelihood=ScalarLikelihood(GAMMA, -1, lambda c: Increments(a_fixed=1, b_slope=1 / c)),
    unimodal=Unimodal.ALWAYS,
)


@kernel
def _gamma(stream: Stream, shape: float, scale: float) -> float:
    require_valid(scale >= 0)
    return max(scale * stream.generator.standard_gamma(shape), SMALLEST_DRAW)


def _gamma_logp(mean: Variable, mean_log: Variable, shape: Variable, scale: Variable) -> Variable:
    logp = shape * (mean_log - pt.log(scale)) - mean / scale - pt.gammaln(shape)
    return pt.switch(shape > 0, logp, -math.inf)


RECORDS[rv.GammaRV] = Distribution(
    variate=_gamma,
    total_needs=(0,),
    summary=Summary(POSITIVE, _gamma_logp),
    prior=ScalarPrior(GAMMA, lambda shape, scale: (shape, 1 / scale)),
    likelihood=ScalarLikelihood(
        GAMMA, -1, lambda shape, c: Increments(a_fixed=shape, b_slope=1 / c)
    ),
    unimodal=Unimodal.ALWAYS,
)

RECORDS[rv.InvGammaRV] = Distribution(
    tail_index=lambda shape, scale: shape,
    prior=ScalarPrior(INVERSE_GAMMA, lambda shape, scale: (shape, scale)),
    unimodal=Unimodal.AS_PRIOR,
)

RECORDS[rv.BetaRV] = Distribution(
    bounds=lambda alpha, beta: (ABOVE_ZERO, 1),
    prior=ScalarPrior(BETA, lambda alpha, beta: (alpha, beta)),
    unimodal=Unimodal.ALWAYS,
)


@kernel
def _uniform(stream: Stream, lower: float, upper: float) -> float:
    require_valid(lower <= upper)
    return lower + (upper - lower) * stream.generator.random()


RECORDS[rv.UniformRV] = Distribution(
    variate=_uniform,
    bounds=lambda lower, upper: (lower, upper),
    prior=ScalarPrior(BETA, lambda lower, upper: (1.0, 1.0)),  # the recogniser checks the bounds
    unimodal=Unimodal.AS_PRIOR,
)


def density_at(draw: Variable, bound: Variable) -> Variable:
    finite = pt.switch(pt.isinf(bound), 0.0, bound)
    return pt.switch(pt.isinf(bound), 0.0, pt.exp(pm.logp(draw, finite, warn_rvs=False)))


def _truncated_normal_mean(draw: Variable) -> Variable:
    mu, sigma, lower, upper = parameters(draw)
    return mu + sigma**2 * (density_at(draw, lower) - density_at(draw, upper))


RECORDS[pm_rv.TruncatedNormalRV] = Distribution(
    bounds=lambda mu, sigma, lower, upper: (lower, upper),
    mean=_truncated_normal_mean,
    unimodal=Unimodal.ALWAYS,
)


def _skew_student_mean(draw: Variable) -> Variable:
    """PyMC's formula overflows."""
    a, b, mu, sigma = parameters(draw)
    ratios = pt.exp(sum(pt.gammaln(side - 0.5) - pt.gammaln(side) for side in (a, b)))
    mean = mu + sigma * (a - b) * pt.sqrt(a + b) * ratios / 2
    return pt.switch(pt.minimum(a, b) > 0.5, mean, math.nan)


RECORDS[pm_rv.SkewStudentTRV] = Distribution(
    mean=_skew_student_mean, tail_index=lambda a, b, *_: 2 * pt.minimum(a, b)
)


@kernel
def _pareto(stream: Stream, alpha: float, minimum: float) -> float:
    require_valid(alpha > 0 and minimum > 0)
    return minimum * math.exp(stream.generator.standard_exponential() / alpha)


RECORDS[rv.ParetoRV] = Distribution(
    bounds=lambda alpha, minimum: (minimum, math.inf),
    tail_index=lambda alpha, minimum: alpha,
    variate=_pareto,
    unimodal=Unimodal.AS_PRIOR,
)


@kernel
def _half_normal(stream: Stream, zero: float, sigma: float) -> float:
    return zero + abs(_normal(stream, 0.0, sigma))


RECORDS[rv.HalfNormalRV] = Distribution(
    bounds=lambda zero, sigma: (0, math.inf), variate=_half_normal, unimodal=Unimodal.ALWAYS
)


@kernel
def _weibull(stream: Stream, shape: float, scale: float) -> float:
    require_valid(shape > 0 and scale >= 0)
    return max(scale * stream.generator.standard_exponential() ** (1 / shape), SMALLEST_DRAW)


RECORDS[pm_rv.WeibullBetaRV] = Distribution(variate=_weibull, unimodal=Unimodal.ALWAYS)


@kernel
def _laplace(stream: Stream, mu: float, scale: float) -> float:
    require_valid(scale >= 0)
    generator = stream.generator
    return mu + scale * (generator.standard_exponential() - generator.standard_exponential())


RECORDS[rv.LaplaceRV] = Distribution(variate=_laplace, unimodal=Unimodal.ALWAYS)

RECORDS[rv.StudentTRV] = Distribution(tail_index=lambda nu, *_: nu)
RECORDS[pm_rv.HalfStudentTRV] = Distribution(
    bounds=lambda nu, sigma: (0, math.inf),
    tail_index=lambda nu, sigma: nu,
    unimodal=Unimodal.AS_PRIOR,
)
RECORDS[rv.CauchyRV] = Distribution(tail_index=lambda *_: 1.0)
RECORDS[rv.HalfCauchyRV] = RECORDS[pm_rv.HalfCauchyRV] = Distribution(
    tail_index=lambda *_: 1.0, unimodal=Unimodal.AS_PRIOR
)
RECORDS[rv.LogisticRV] = Distribution(unimodal=Unimodal.ALWAYS)
RECORDS[rv.GumbelRV] = Distribution(unimodal=Unimodal.ALWAYS)
RECORDS[rv.TriangularRV] = Distribution(unimodal=Unimodal.AS_PRIOR)
RECORDS[pm_rv.WaldRV] = Distribution(unimodal=Unimodal.AS_PRIOR)
