"""A numerical mean is accurate or refused. The references are SciPy's."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import ppbandits as ppb
from ppbandits.model.mean.payoff import Payoff
from ppbandits.model.roles import read_model

T = np.array([0.3, 1.0, 2.2])
COUNTS = np.arange(3000)[:, None]


def between(distribution, low, high):
    return distribution.cdf(high) - distribution.cdf(low)


def each(reference):
    return np.array([reference(t) for t in T])


def far_laplace(value, mu):
    return -pt.abs(value - mu - 5000) - np.log(2)


def cauchy_logp(value, mu):
    return -pt.log1p((value - mu) ** 2) - np.log(np.pi)


def two_humps(t):
    parts = [pm.Normal.dist(t, 1), pm.StudentT.dist(3, mu=t + 50, sigma=0.01)]
    return pm.Mixture("y", [0.4, 0.6], parts)


def mirrored_logp(value, mu):
    parts = [pm.logp(pm.Normal.dist(sign * mu), value) for sign in (1, -1)]
    return pt.logsumexp(pt.stack(parts, -1), axis=-1) - np.log(2)


ACCURATE = {
    "window by abs": (
        lambda t: abs(pm.Gamma("y", 2, t) - 1.5) < 1e-4,
        between(stats.gamma(2, scale=1 / T), 1.5 - 1e-4, 1.5 + 1e-4),
    ),
    "window under a parabola": (
        lambda t: (y := pm.Normal("y", t, 3)) * (1.4 - y) > 0.49 - 1e-6,
        between(stats.norm(T, 3), 0.699, 0.701),
    ),
    "window on a rounded value": (
        lambda t: pt.eq(pt.round(100 * pm.StudentT("y", 3, mu=t, sigma=1)), 70),
        between(stats.t(3, T), 0.695, 0.705),
    ),
    "window on a mixture": (
        lambda t: ((y := two_humps(t)) > 51) & (y < 51.001),
        0.6 * between(stats.t(3, T + 50, 0.01), 51, 51.001),
    ),
    "narrow bump": (
        lambda t: pt.exp(-(((pm.Normal("y", t, 1) - 0.77) / 1e-3) ** 2) / 2),
        1e-3 * np.sqrt(2 * np.pi) * stats.norm(T, np.hypot(1, 1e-3)).pdf(0.77),
    ),
    "staircase": (lambda t: pt.floor(pm.Exponential("y", t)), 1 / np.expm1(T)),
    "two poles": (
        lambda t: pm.Beta("y", t / 10, 0.1) ** 2,
        stats.beta(T / 10, 0.1).moment(2),
    ),
    "barely a mean": (
        lambda t: pm.Truncated("y", pm.Pareto.dist(1.05, t), lower=3),
        np.full(3, 63.0),
    ),
    "heavy square": (lambda t: pm.StudentT("y", 2.2, mu=t, sigma=1) ** 2, T**2 + 11),
    "Cauchy, censored at both ends": (
        lambda t: pm.Censored("y", pm.Cauchy.dist(t, 1), -1, 4),
        each(lambda t: stats.cauchy(t).expect(lb=-1, ub=4) + 4 * stats.cauchy(t).sf(4))
        - stats.cauchy(T).cdf(-1),
    ),
    "wide lognormal": (lambda t: pt.sqrt(pm.LogNormal("y", t, 6)), np.exp(T / 2 + 4.5)),
    "far from its support point": (lambda t: pm.CustomDist("y", t, logp=far_laplace), T + 5000),
    "mixed by hand": (
        lambda t: abs(pm.CustomDist("y", t, logp=mirrored_logp)),
        stats.foldnorm(T).mean(),
    ),
    "two reals": (
        lambda t: pt.minimum(pm.Exponential("y", t), pm.Exponential("z", 2, shape=3)),
        1 / (T + 2),
    ),
    "nested counts": (
        lambda t: pt.minimum(pm.Binomial("z", pm.Poisson("y", 1000 * t), 0.1), 100),
        (np.minimum(COUNTS, 100) * stats.poisson(100 * T).pmf(COUNTS)).sum(0),
    ),
    "nested counts, both read": (
        lambda t: pt.minimum(pm.Binomial("z", (y := pm.Poisson("y", 100 * t)), 0.3), y),
        30 * T,
    ),
    "entries beside constants": (
        lambda t: pt.sqrt(pt.concatenate([pm.Gamma("y", 2, t)[[1, 0]], [4.0]])),
        [*special.gamma(2.5) / np.sqrt(T[[1, 0]]), 2],
    ),
    "capped normal": (
        lambda t: pt.minimum(pm.Normal("y", t, 2), np.array([0.3, np.inf, 2.2])),
        T - np.array([2, 0, 2]) * stats.norm.pdf(0),
    ),
    "huge count": (lambda t: pm.Poisson("y", 1e7 * t) > 1e7, stats.poisson(1e7 * T).sf(1e7)),
    "skewed, nearly normal": (
        lambda t: pm.SkewStudentT("y", a=300, b=200, mu=t, sigma=1),
        T + 50 * np.sqrt(500) / special.poch(299.5, 0.5) / special.poch(199.5, 0.5),
    ),
}

NO_MEAN = {
    "censored on one side": lambda t: pm.Censored("y", pm.Cauchy.dist(t, 1), None, 3),
    "truncated Pareto": lambda t: pm.Truncated("y", pm.Pareto.dist(0.9, t), lower=3),
    "a part of a mixture": lambda t: pm.Mixture(
        "y", [0.99, 0.01], [pm.Normal.dist(t), pm.Cauchy.dist(t, 1)]
    ),
    "unknown degrees of freedom": lambda t: pm.StudentT("y", pm.Uniform("nu", 0.2, 3), mu=t),
    "inverse gamma": lambda t: pm.InverseGamma("y", 1, t),
    "joint": lambda t: pm.MvStudentT("y", 1, mu=t, scale=np.eye(3)),
    "custom": lambda t: pm.CustomDist("y", t, logp=cauchy_logp),
    "square": lambda t: pm.StudentT("y", 2, mu=t, sigma=1) ** 2,
    "exp": lambda t: pt.exp(pm.StudentT("y", 30, mu=t, sigma=0.1)),
    "reciprocal": lambda t: 1 / pm.Normal("y", t / 10, 1),
    "exp of a count": lambda t: pt.exp(pm.Geometric("y", 0.5 / (1 + t))),
    "best of heavy tails": lambda t: t + pm.Cauchy("y", t, 1).max(),
    "window between entries": lambda t: abs((y := pm.Gamma("y", 2, t)) - y[[1, 2, 0]]) < 1e-7,
}


def model_of(write):
    with pm.Model() as model:
        pm.Deterministic("score", write(pm.Gamma("theta", 2, 2, shape=3)))
    return model, [name for name in "yz" if name in model]


@pytest.mark.slow
@pytest.mark.parametrize("name", ACCURATE)
def test_a_hard_mean_is_accurate(name):
    write, expected = ACCURATE[name]
    payoff = Payoff(read_model(*model_of(write)), "score")
    mean = payoff.try_mean(T[None], np.empty(0))[0]
    np.testing.assert_allclose(mean, expected, rtol=2e-5, atol=1e-12)


@pytest.mark.slow
def test_the_compiled_mean_is_the_same():
    write, expected = ACCURATE["window by abs"]
    payoff = Payoff(read_model(*model_of(write)), "score")
    np.testing.assert_allclose(payoff.mean.at(T, np.empty(0)), expected, rtol=2e-5)


@pytest.mark.parametrize("name", NO_MEAN)
def test_a_mean_that_is_missing_or_unsettled_is_refused(name):
    with pytest.raises(ppb.ModelError, match=r"mean.*score="):
        ppb.Problem(*model_of(NO_MEAN[name]), score="score", feedback="full")


def test_the_usual_robust_model_is_scored_by_its_centre():
    model, outcomes = model_of(lambda t: pm.StudentT("y", pm.Gamma("nu", 2, 0.1), mu=t))
    spec = read_model(model, outcomes)
    theta = spec.theta.pack({"theta": T, "nu": 4})
    np.testing.assert_allclose(Payoff(spec, "score").try_mean(theta[None], np.empty(0))[0], T)
