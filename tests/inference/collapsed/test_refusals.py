"""Near misses go to the general sampler, with the reason."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import ppbandits as ppb
from tests.inference.collapsed import spellings


def scaled():
    return pm.Normal("mu", 0, pm.HalfNormal("tau"), shape=3)


def heavy_tails():
    pm.StudentT("y", 4, mu=scaled())


def curved_mean():
    pm.Normal("y", pt.tanh(scaled()))


def mean_in_the_noise():
    mu = scaled()
    pm.Normal("y", mu, pt.exp(mu))


def context_inside_the_noise():
    pm.Normal("y", scaled(), pt.exp(pm.HalfNormal("slope") * pm.Data("x", 0.0)))


def context_inside_a_curve():
    pm.Normal("y", scaled() * pt.exp(-pm.HalfNormal("decay") * pm.Data("x", 0.0)))


def unknown_switch():
    pm.Normal("y", pt.switch(pm.Uniform("edge", 0, 3) > np.arange(3), scaled(), 0))


def signed_scale():
    pm.Normal("y", pm.Normal("z", shape=3) * pm.Normal("scale"))


def unknown_period():
    pm.Normal("y", scaled() + pt.sin(pm.HalfNormal("frequency") * np.arange(3)))


def mean_of_the_context_alone():
    sigma = pm.HalfNormal("sigma")
    pm.Normal("unread", 0, sigma)
    pm.Normal("y", pm.Data("x", 0.0) * np.arange(3), sigma)


def dense_but_cheap_to_differentiate():
    pm.Normal("y", pm.ZeroSumNormal("mu", pm.HalfNormal("tau"), shape=100))


def discrete_hyperparameter():
    pm.Normal("y", scaled() * pm.Bernoulli("on", 0.5))


def many_scales():
    pm.Normal("y", pm.Normal("mu", shape=40), pm.HalfNormal("sigma", shape=40))


def correlated_outcomes():
    pm.MvNormal("y", scaled(), np.eye(3) + 1)


def potential():
    mu = scaled()
    pm.Potential("close", -(mu.sum() ** 2))
    pm.Normal("y", mu)


def scaled_probability():
    pm.Bernoulli("y", 0.5 * pm.Beta("p", pm.HalfNormal("a"), 1, shape=3))


def unknown_count():
    pm.NegativeBinomial("y", n=pm.HalfNormal("n"), p=pm.Beta("p", 1, 1, shape=3))


REASONS = {
    heavy_tails: "no prior pairs with y ~ StudentT",
    curved_mean: "y depends on Gaussian variables through tanh",
    mean_in_the_noise: "the noise of y depends on mu",
    context_inside_the_noise: "the noise of y is no unknown scale times a function of the context",
    context_inside_a_curve: "the mean joins the context with unknowns through",
    unknown_switch: "the formula for the parameters of 'y' may create several modes",
    signed_scale: "the formula for the parameters of 'y' may create several modes",
    unknown_period: "the formula for the parameters of 'y' may create several modes",
    mean_of_the_context_alone: "its Gaussian form does not give the model's own density",
    dense_but_cheap_to_differentiate: "100 Gaussian entries are linked",
    discrete_hyperparameter: "on is discrete",
    many_scales: "40 entries would be left to sample (sigma)",
    correlated_outcomes: "a round's outcomes depend on each other",
    potential: "the prior has observed variables, potentials or constraints",
    scaled_probability: "y depends on p through a factor",
    unknown_count: "no prior pairs with y ~ NegativeBinomial",
}


@pytest.mark.parametrize("write", REASONS)
def test_a_near_miss_is_refused(write):
    with pm.Model() as model:
        write()
    problem = ppb.Problem(model, "y", context=[data.name for data in model.data_vars])
    assert f"No part can be integrated out, because {REASONS[write]}" in problem.plan().reason


def test_the_explanation_names_what_is_integrated_out():
    problem = spellings.process()[0]
    assert "the posterior of f_rotated_ is exact" in " ".join(str(problem.explain()).split())
    assert [problem.plan(name).name for name in ("auto", "mcmc", "smc")] == ["mcmc", "mcmc", "smc"]
    assert "integrated out, and" in problem.plan("mcmc").reason
