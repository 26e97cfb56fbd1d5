"""Any spelling of a regression is read as one, with the model's own likelihood. Others are not."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

from ppbandits.inference import glm
from ppbandits.inference.glm.recognition import GLM
from ppbandits.inference.reductions.linear_rows import LinearRows, constants_of, predict, read_rows
from ppbandits.jit import VectorFunction
from ppbandits.model.density.factors import Factors
from ppbandits.model.roles import read_model

COVARIANCE = np.array([[2.0, 0.7], [0.7, 1.0]])


def weights(shape=(3, 2)):
    return pm.Normal("w", np.arange(6).reshape(shape) / 10, [0.5, 2, 1][: shape[1]], shape=shape)


# The outcome, given a context of two numbers, and SciPy's, given θ as one vector.
SPELLINGS = {
    "einsum and invlogit": (
        lambda x: pm.Bernoulli("y", pm.math.invlogit(pt.einsum("af,f->a", weights(), x))),
        lambda w, x: stats.bernoulli(special.expit(w.reshape(3, 2) @ x)),
    ),
    "transposed, with a shared intercept": (
        lambda x: pm.Binomial("y", 4, logit_p=pm.Normal("b", -1, 3) + x @ weights((2, 3))),
        lambda w, x: stats.binom(4, special.expit(w[0] + x @ w[1:].reshape(2, 3))),
    ),
    "correlated weights and a probit": (
        lambda x: pm.Bernoulli(
            "y", pm.math.invprobit((pm.MvNormal("w", 0, COVARIANCE, shape=(3, 2)) * x).sum(-1))
        ),
        lambda w, x: stats.bernoulli(special.ndtr(w.reshape(3, 2) @ x)),
    ),
    "centred, with an exposure": (
        lambda x: pm.Poisson("y", x[0] * pt.exp(pm.Normal("w", pm.Normal("m"), shape=3) * x[1])),
        lambda w, x: stats.poisson(x[0] * np.exp(w[1:] * x[1])),
    ),
}
NEAR_MISSES = {
    "unknown scale": lambda x: pm.Bernoulli("y", logit_p=pm.HalfNormal("s") * weights() @ x),
    "Laplace prior": lambda x: pm.Bernoulli("y", logit_p=pm.Laplace("w", 0, 1, shape=(3, 2)) @ x),
    "hidden layer": lambda x: pm.Bernoulli("y", logit_p=pt.tanh(weights() * x).sum(-1)),
    "two predictors": lambda x: pm.Normal("y", weights() @ x, pt.exp(pm.Normal("s"))),
    "no link": lambda x: pm.Bernoulli("y", weights() @ x),
    "heavy tails": lambda x: pm.StudentT("y", nu=3, mu=weights() @ x),
    "bounded weights": lambda x: pm.Bernoulli(
        "y", logit_p=pm.Normal("w", shape=(3, 2), transform=pm.distributions.transforms.ordered) @ x
    ),
}


def spec_of(outcome):
    with pm.Model() as model:
        outcome(pm.Data("x", np.ones(2)))
    return read_model(model, ["y"], ["x"])


@pytest.mark.slow
@pytest.mark.parametrize("name", SPELLINGS)
def test_rows_have_the_models_likelihood(name):
    outcome, distribution = SPELLINGS[name]
    model, rng = GLM(spec_of(outcome)), np.random.default_rng(0)
    normals, contexts = rng.normal(size=model.size) / 2, rng.uniform(0.1, 1, (12, 2))
    arms, values, each = np.arange(12) % 3, np.arange(12.0) % 2, np.arange(12)
    seen = Factors(contexts, each, arms[:, None], values[:, None], np.ones(12))
    rows = read_rows(model.design, seen, LinearRows.empty(model.design))
    function = VectorFunction(model.predictors.compiled[0], 12)
    found = function.at(predict(*rows, each, normals), constants_of(*rows[:2], each))
    theta = model.compile_theta().at(normals, np.empty(0))
    cases = zip(contexts, values, arms, strict=True)
    exact = [distribution(theta, x).logpmf(value)[arm] for x, value, arm in cases]
    np.testing.assert_allclose(found, exact, rtol=1e-7)


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_is_left_to_the_general_sampler(name):
    assert glm.plan(spec_of(NEAR_MISSES[name])) is None
