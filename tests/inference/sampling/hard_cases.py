"""Posteriors that defeat simple samplers, each with an answer that needs no sampler.

A case writes its model, with the outcome "y". It returns rows, and the posterior mean and standard
deviation of some entries of θ.
"""

import functools

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from scipy import special, stats

from ppbandits.core.rows import Rows
from ppbandits.inference import sampling
from ppbandits.model.roles import read_model
from tests.inference.sampling.support import rows_of

CASES = {}
normal = stats.norm.logpdf


def case(function):
    CASES[function.__name__] = function
    return function


@functools.cache
def build(name):
    with pm.Model() as model:
        rows, expected = CASES[name]()
    return read_model(model, ["y"], [data.name for data in model.data_vars]), rows, expected


@functools.cache
def plan_for(name, engine):
    return sampling.plan(build(name)[0], engine)


def moments(points, log_weights):
    weights = special.softmax(log_weights)
    mean = weights @ points
    return mean, np.sqrt(weights @ (points - mean) ** 2)


def on_grid(log_density, low, high):
    points = np.linspace(low, high, 100_001)
    return moments(points, log_density(points))


def repeated(values):
    return rows_of(*({0: value} for value in values))


def one_each(values):
    return rows_of(*({index: value} for index, value in enumerate(values)))


def _funnel(noise, seen):
    log_variance = pm.Normal("log_variance", 0, 3)
    pm.Normal("y", pm.Normal("x", 0, pt.exp(log_variance / 2), shape=9), noise)

    def log_density(v):
        return normal(v, 0, 3) + normal(np.c_[seen], 0, np.sqrt(noise**2 + np.exp(v))).sum(axis=0)

    return one_each(seen), {0: on_grid(log_density, -20, 20)}


@case
def centred_funnel():
    return _funnel(1, [0.1, -0.3, 0.5, 0.2, -0.1])


@case
def centred_funnel_with_sharp_data():
    return _funnel(1e-3, [0.1, -0.3, 0.5])


@case
def standardised_hierarchy_with_much_data():
    mu, tau = pm.Normal("mu"), pm.HalfNormal("tau")
    pm.Normal("y", mu + tau * pm.Normal("z", shape=6))
    means, count = np.array([0.1, -0.3, 0.5]), 33_000
    noise = np.random.default_rng(0).normal(size=(3, count))
    values = (means[:, None] + noise - noise.mean(axis=1, keepdims=True)).ravel()
    indices, total = np.repeat(np.arange(3), count), 3 * count
    rows = Rows(np.arange(total + 1), indices, values, np.empty((total, 0)), np.ones(total))

    def log_density(tau):
        v = tau**2 + 1 / count
        form = (means @ means - means.sum() ** 2 / (v + 3)) / v
        return normal(tau) - np.log(v) - np.log(v + 3) / 2 - form / 2

    return rows, {1: on_grid(log_density, 1e-4, 6)}


@case
def two_modes():
    pm.Normal("y", pm.Normal("x", 0.3, 2) ** 2, 0.1)
    expected = on_grid(lambda x: normal(x, 0.3, 2) + 20 * normal(9, x**2, 0.1), -4, 4)
    return repeated([9] * 20), {0: expected}


@case
def two_modes_in_20_dimensions():
    centres, variances = np.array([-5.0, 5.0]), np.array([1.0, 0.5])
    parts = [pm.MvNormal.dist(np.full(20, centres[k]), variances[k] * np.eye(20)) for k in (0, 1)]
    pm.Normal("y", pm.Mixture("x", [0.3, 0.7], parts), 8)
    log_shares = np.log([0.3, 0.7]) + normal(-2, centres, np.sqrt(64 + variances))
    mean, between = moments(centres, log_shares)
    return repeated([-2]), {
        1: (mean, np.sqrt(between**2 + special.softmax(log_shares) @ variances))
    }


def _linear(covariance, design, noise, seen):
    """Entries of `design @ x`, seen once each from the first on."""
    x = pm.MvNormal("x", np.zeros(len(covariance)), covariance)
    pm.Normal("y", design @ x, noise)
    rows = design[: len(seen)]
    predictive = rows @ covariance @ rows.T + noise**2 * np.eye(len(seen))
    gain = np.linalg.solve(predictive, rows @ covariance).T
    deviations = np.sqrt(np.diag(covariance - gain @ rows @ covariance))
    return one_each(seen), dict(enumerate(zip(gain @ seen, deviations, strict=True)))


@case
def correlated_at_999():
    return _linear(0.999 + 0.001 * np.eye(10), np.eye(10), 1, [1, 2, 0.5])


@case
def scales_a_million_apart():
    scales = np.geomspace(1e-3, 1e3, 10)
    return _linear(np.diag(scales**2), np.tri(10)[::-1] / scales, 0.01, [1])


@case
def twenty_deviations_away():
    return _linear(np.eye(10), np.eye(10), 0.1, [20])


@case
def sharp_regression_on_100_features():
    design = np.random.default_rng(0).normal(size=(80, 100))
    return _linear(100 * np.eye(100), design, 1, 5 * design.sum(axis=1))


@case
def a_mode_that_rises_far_away():
    pm.StudentT("y", 4, mu=pm.Normal("x"), sigma=0.1)
    expected = on_grid(lambda x: normal(x) + 12 * stats.t.logpdf(20, 4, x, 0.1), -5, 25)
    return repeated([20] * 12), {0: expected}


@case
def impossible_for_every_particle():
    pm.Uniform("y", 0, pm.LogNormal("x", 0, 0.3, shape=2))
    seen = [*np.linspace(0.1, 0.9, 10), 6]
    expected = on_grid(lambda x: normal(np.log(x), 0, 0.3) - 12 * np.log(x), 6, 12)
    return repeated(seen), {0: expected, 1: (np.exp(0.045), stats.lognorm.std(0.3))}


@case
def narrow_window():
    x = pm.Normal("x", 0, 3)
    pm.Uniform("y", x - 0.05, x + 0.05)
    return repeated([7, 7.08]), {0: on_grid(lambda x: normal(x, 0, 3), 7.03, 7.05)}


@case
def hundred_thousand_distinct_rows():
    pm.Bernoulli("y", logit_p=pm.Data("features", np.zeros(3)) @ pm.Normal("x", shape=3))
    rng, count, x = np.random.default_rng(0), 100_000, np.zeros(3)
    features = rng.normal(size=(count, 3))
    seen = 1.0 * (rng.random(count) < special.expit(features @ [1, -1, 0.5]))
    for _ in range(10):  # with so much data, Laplace's approximation is as good as exact
        p = special.expit(features @ x)
        covariance = np.linalg.inv(features.T * (p * (1 - p)) @ features + np.eye(3))
        x += covariance @ (features.T @ (seen - p) - x)
    rows = Rows(np.arange(count + 1), np.zeros(count, dtype=int), seen, features, np.ones(count))
    return rows, dict(enumerate(zip(x, np.sqrt(np.diag(covariance)), strict=True)))


@case
def hundred_spikes_and_slabs():
    pm.Normal("y", pm.Bernoulli("on", 0.2, shape=100) * pm.Normal("x", 0, 3, shape=100))
    expected = moments(np.arange(2), np.log([0.8, 0.2]) + normal(2.5, 0, np.sqrt([1, 10])))
    return one_each([2.5] * 100), dict.fromkeys(range(100), expected)


@case
def category_as_an_index():
    means = np.array([0, 5, 1, 9, 3, 7, -4, 2.5])
    pm.Normal("y", pt.as_tensor(means)[pm.Categorical("k", np.ones(8) / 8)], 2)
    return repeated([2] * 6), {0: moments(np.arange(8), 6 * normal(2, means, 2))}


@case
def no_gradient():
    total = pytensor.wrap_py(itypes=[pt.dvector], otypes=[pt.dscalar])(lambda x: np.array(x.sum()))
    pm.Normal("y", total(pm.Normal("x", shape=3)), 0.1)
    return repeated([1]), dict.fromkeys(range(3), (1 / 3.01, np.sqrt(1 - 1 / 3.01)))


@case
def ordered_with_prior_knowledge():
    x = pm.Normal("x", [1, 0], transform=pm.distributions.transforms.ordered, initval=[0.5, 1])
    pm.Potential("positive", pt.switch(x[0] > 0, 0, -np.inf))
    pm.Normal("earlier", x[1], 2, observed=[3.0, 1.0])
    pm.Normal("y", x)
    low, gap = (axis.ravel() for axis in np.mgrid[0.005:6:0.01, 0.005:6:0.01])
    high = low + gap
    log_weights = normal(low, 1) + normal(high) + normal([[3], [1]], high, 2).sum(0) + normal(low)
    return repeated([0]), {0: moments(low, log_weights), 1: moments(high, log_weights)}


@case
def cauchy_priors():
    pm.Normal("y", pm.Cauchy("x", 0, 1, shape=10))
    return repeated([4]), {0: on_grid(lambda x: normal(4, x) - np.log1p(x**2), -10, 15)}


@case
def horseshoe():
    scale = pm.HalfCauchy("overall", 0.5) * pm.HalfCauchy("own", 1, shape=20)
    pm.Normal("y", pm.Normal("x", 0, scale, shape=20))
    seen, overall = np.r_[6, 3, np.linspace(-1, 1, 18)], np.exp(np.linspace(-9, 3, 200))
    variances = (overall[:, None] * np.tan(np.pi / 2 * (np.arange(4000) + 0.5) / 4000)) ** 2
    densities = np.exp(normal(seen[:, None, None], 0, np.sqrt(1 + variances)))
    outer = densities.mean(axis=2).prod(axis=0) * overall / (1 + 4 * overall**2)
    weights = outer[:, None] / outer.sum() * densities[1] / densities[1].sum(1, keepdims=True)
    kept = variances / (1 + variances)
    mean = (weights * 3 * kept).sum()
    return one_each(seen), {22: (mean, np.sqrt((weights * (9 * kept**2 + kept)).sum() - mean**2))}


@case
def process_with_unknown_length():
    places = np.linspace(0, 1, 15)[:, None]
    kernel = pm.gp.cov.ExpQuad(1, pm.LogNormal("length", -1, 0.5))
    pm.Normal("y", pm.MvNormal("f", np.zeros(15), kernel(places) + 1e-6 * np.eye(15)), 0.2)
    seen, gaps = np.sin(6 * places[::2, 0]), (places[::2] - places[::2].T) ** 2
    lengths = np.exp(np.linspace(-4, 2, 600))
    covariances = np.exp(-gaps / 2 / lengths[:, None, None] ** 2) + 0.04 * np.eye(8)
    fits = [stats.multivariate_normal.logpdf(seen, cov=cov) for cov in covariances]
    rows = rows_of(*({2 * place: value} for place, value in enumerate(seen)))
    return rows, {0: moments(lengths, fits + normal(np.log(lengths), -1, 0.5))}


@case
def correlation_and_simplex():
    correlation, shares = pm.LKJCorr("correlation", n=2, eta=2), pm.Dirichlet("shares", [1.0, 2.0])
    pm.MvNormal("y", shares, chol=correlation)
    r, share = (axis.ravel() for axis in np.mgrid[-0.9975:1:0.005, 0.0025:1:0.005])
    pairs, log_weights = [(2, 2.5), (-1, -0.5), (1.5, 1)], np.log((1 - r**2) * (1 - share))
    for first, second in pairs:
        given_first = 1 - share + r * (first - share)
        log_weights += normal(first, share) + normal(second, given_first, np.sqrt(1 - r**2))
    log_weights += normal(-2, 1 - share)
    rows = rows_of(*(dict(enumerate(pair)) for pair in pairs), {1: -2})
    return rows, {2: moments(r, log_weights), 4: moments(share, log_weights)}


def _scaled_vector(write, covariance):
    """A vector with the covariance `covariance(scale)`, of which three entries are seen."""
    pm.Normal("y", write(pm.HalfNormal("scale")), 0.5)
    seen, scales = np.array([0.2, -0.4, 0.3]), np.linspace(0.002, 5, 1250)
    totals = [covariance(scale)[:3, :3] + 0.25 * np.eye(3) for scale in scales]
    fits = [stats.multivariate_normal.logpdf(seen, cov=total) for total in totals]
    return one_each(seen), {0: moments(scales, fits + normal(scales))}


@case
def random_walk_with_unknown_steps():
    return _scaled_vector(
        lambda scale: pm.GaussianRandomWalk("x", sigma=scale, init_dist=pm.Normal.dist(), shape=20),
        lambda scale: 1 + scale**2 * np.minimum.outer(*[np.arange(20)] * 2),
    )


@case
def zero_sum_hierarchy():
    return _scaled_vector(
        lambda scale: pm.ZeroSumNormal("x", sigma=scale, shape=20),
        lambda scale: scale**2 * (np.eye(20) - 1 / 20),
    )
