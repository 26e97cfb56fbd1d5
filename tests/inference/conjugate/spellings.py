"""Conjugate models, spelled in many ways. Each takes the number of arms and a generator."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

SPELLINGS = {}


def spelling(function):
    SPELLINGS[function.__name__] = function
    return function


def positive(rng, *shape):
    return rng.uniform(0.5, 3, shape)


def covariance(rng, size):
    factor = rng.normal(size=(size, size))
    return factor @ factor.T + 0.5 * np.eye(size)


def groups(rng, arms):
    return rng.integers(2, size=arms)


@spelling
def beta_bernoulli_through_data_and_a_deterministic(arms, rng):
    p = pm.Beta("p", pm.Data("alpha", positive(rng, arms)), 2)
    pm.Bernoulli("y", pm.Deterministic("reversed", p[::-1]))


@spelling
def beta_by_mean_and_sd_with_binomial(arms, rng):
    p = pm.Beta("p", mu=rng.uniform(0.3, 0.7, 2), sigma=0.2)
    pm.Binomial("y", rng.integers(1, 9, arms), p[groups(rng, arms)])


@spelling
def uniform_geometric(arms, rng):
    pm.Geometric("y", pm.Uniform("p", 0, 1, shape=arms))


@spelling
def one_beta_for_all_negative_binomials(arms, rng):
    pm.NegativeBinomial("y", n=positive(rng, arms), p=pm.Beta("p", 5, 3))


@spelling
def two_betas_and_a_known_arm(arms, rng):
    parts = [pm.Beta("p", 2, 1, shape=arms), [0.5], pm.Uniform("q")[None]]
    pm.Bernoulli("y", pt.concatenate(parts))


@spelling
def gamma_poisson_with_exposure(arms, rng):
    pm.Poisson("y", positive(rng, arms) * pm.Gamma("rate", mu=2, sigma=1, shape=arms) / 2)


@spelling
def exponential_exponential(arms, rng):
    pm.Exponential("y", pm.Exponential("rate", positive(rng, arms)))


@spelling
def inverse_gamma_mean_of_a_gamma(arms, rng):
    shape = positive(rng, arms)
    pm.Gamma("y", shape, shape / pm.InverseGamma("mean", 4, 3, shape=arms))


@spelling
def gamma_precision(arms, rng):
    pm.Normal("y", rng.normal(size=arms), tau=2 * pm.Gamma("tau", 3, 2, shape=arms))


@spelling
def inverse_gamma_variance_of_a_lognormal(arms, rng):
    pm.LogNormal("y", rng.normal(size=arms), pt.sqrt(pm.InverseGamma("variance", 5, 2)))


@spelling
def normal_inverse_gamma(arms, rng):
    variance = pm.InverseGamma("variance", 3, positive(rng, arms))
    mu = pm.Normal("mu", rng.normal(size=arms), pt.sqrt(variance / 0.5))
    pm.Normal("y", mu, variance**0.5)


@spelling
def regression_with_one_unknown_precision(arms, rng):
    tau = pm.Gamma("tau", 3, 2)
    beta = pm.MvNormal("beta", np.ones(2), covariance(rng, 2) / tau)
    pm.Normal("y", rng.normal(size=(arms, 2)) @ beta, tau=tau * positive(rng, arms))


@spelling
def dirichlet_categorical(arms, rng):
    pm.Categorical("y", pm.Dirichlet("p", positive(rng, 2, 3))[groups(rng, arms)])


@spelling
def dirichlet_multinomial(arms, rng):
    p = pm.Dirichlet("p", positive(rng, arms, 3))
    pm.Deterministic("score", pm.Multinomial("y", 5, p) @ np.arange(3))


@spelling
def normal_by_precision(arms, rng):
    mu = pm.Normal("mu", rng.normal(size=arms), tau=pm.Data("tau", positive(rng, arms)))
    pm.Normal("y", 3 - 2 * mu, positive(rng, arms))


@spelling
def lognormal_prior_and_outcome(arms, rng):
    mean = pm.LogNormal("mean", -0.5, 1, shape=arms)
    pm.LogNormal("y", pt.log(mean * positive(rng, arms)) - 0.5, 1)


@spelling
def centred_hierarchy(arms, rng):
    level = pm.Normal("level", pm.Normal("top", 1, 2), 0.7, shape=2)
    pm.Normal("y", pm.Normal("mu", level[groups(rng, arms)], positive(rng, arms)), 0.5)


@spelling
def noncentred_hierarchy(arms, rng):
    mu = pm.Normal("top", 1, 2) + 0.4 * pm.Normal("z", shape=arms)
    pm.LogNormal("y", pm.Deterministic("mu", mu), 0.5)


@spelling
def two_way_table(arms, rng):
    table = pm.Normal("row", shape=(arms, 1)) + pm.Normal("column", shape=2)
    pm.Normal("y", table.mean(axis=1) + table.T.ravel()[:arms].cumsum(), 1)


@spelling
def regression_by_einsum_and_solve(arms, rng):
    beta = pt.linalg.solve(covariance(rng, 3), pm.Normal("beta", 1, 2, shape=3))
    pm.Normal("y", pt.einsum("ij,j->i", rng.normal(size=(arms, 3)), beta), 1)


@spelling
def correlated_prior_and_noise(arms, rng):
    mu = pm.MvNormal("mu", rng.normal(size=arms), chol=np.linalg.cholesky(covariance(rng, arms)))
    pm.MvNormal("y", mu, tau=covariance(rng, arms))


@spelling
def gaussian_process(arms, rng):
    process = pm.gp.Latent(cov_func=pm.gp.cov.Matern32(1, 0.3))
    pm.Normal("y", process.prior("f", np.linspace(0, 1, arms)[:, None]), 0.5)


@spelling
def random_walk(arms, rng):
    walk = pm.GaussianRandomWalk("walk", 0.1, 0.5, init_dist=pm.Normal.dist(0, 2), steps=arms)
    pm.Normal("y", pt.where(groups(rng, arms), walk[1:], 0.3), 1)


@spelling
def contextual_slopes(arms, rng):
    x = pm.Data("x", np.zeros(2))
    slopes = pm.Normal("slopes", shape=(arms, 2))
    pm.Normal("y", pm.Normal("base", shape=arms) * x[0] + slopes @ x, 1 + x[1] ** 2)


@spelling
def pareto_ends_of_scaled_uniforms(arms, rng):
    top = pm.Pareto("top", 1 + positive(rng, 2), positive(rng, 2))
    pm.Uniform("y", 0, positive(rng, arms) * top[groups(rng, arms)])


@spelling
def contextual_exposure(arms, rng):
    pm.Poisson("y", pm.Gamma("rate", 2, 1, shape=arms) * pt.exp(pm.Data("x", np.zeros(2)).sum()))


def build(name, arms, rng):
    with pm.Model() as model:
        SPELLINGS[name](arms, rng)
    options = {"score": "score"} if "score" in model else {}
    return model, options | ({"context": "x"} if "x" in model else {})
