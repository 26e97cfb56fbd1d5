"""The oracle must get each score's mean given θ, whatever the outcome."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import ppbandits as ppb
from ppbandits.model.forward import Sampler
from ppbandits.model.mean.payoff import Payoff
from ppbandits.model.roles import read_model
from tests.helpers import errors_away

THETA = np.array([0.3, 1.0, 2.2])


def laplace_logp(value, mu):
    return -pt.abs(value - mu) - np.log(2)


def laplace_draw(mu, rng, size):
    return rng.laplace(mu, size=size)


def spend_after_a_click(t):
    click = pm.Bernoulli("y", t / 3)
    return click * pm.LogNormal("spend", t * click, 0.4)


def correlated(t):
    return pm.MvNormal("y", t, 0.3 * np.eye(3) + 0.2)


def with_shock(t):
    return pm.LogNormal("y", t + pm.Normal("shock", 0.1, 0.4) * np.array([1, -1, 0.5]), 0.3)


SCORES = {
    "lognormal": lambda t: pm.LogNormal("y", t, 0.5),
    "censored": lambda t: pm.Censored("y", pm.Normal.dist(t, 1), 0, 2),
    "censored count": lambda t: pm.Censored("y", pm.Poisson.dist(3 * t), None, 4),
    "truncated normal": lambda t: pm.TruncatedNormal("y", t, 1, lower=1),
    "truncated gamma": lambda t: pm.Truncated("y", pm.Gamma.dist(2, t), upper=3),
    "hurdle count": lambda t: pm.HurdlePoisson("y", t / 3, 2 * t),
    "hurdle gamma": lambda t: pm.HurdleGamma("y", t / 3, 2, t),
    "zero-inflated, capped": lambda t: pt.minimum(pm.ZeroInflatedPoisson("y", 0.7, 3 * t), 3),
    "ordinal": lambda t: pm.OrderedLogistic("y", t, np.array([0.0, 1, 2]), compute_p=False),
    "looked up": lambda t: pt.as_tensor([5.0, 1, 2])[pm.Binomial("y", 2, t / 3)],
    "mixture, squared": lambda t: pm.NormalMixture("y", [0.3, 0.7], pt.stack([t, -t], -1), 1) ** 2,
    "custom by dist": lambda t: pm.CustomDist(
        "y", t, dist=lambda mu, size: pt.exp(pm.Normal.dist(mu, 0.5, size=size))
    ),
    "custom by logp": lambda t: pm.CustomDist("y", t, logp=laplace_logp, random=laplace_draw),
    "price times sales": lambda t: [1.0, 2, 3] * pt.minimum(pm.Poisson("y", 4 * t), [2, 5, 9]),
    "overdispersed, logged": lambda t: pt.log1p(pm.NegativeBinomial("y", mu=5 * t, alpha=1.5)),
    "threshold": lambda t: pm.Gamma("y", 2, t) > 1.5,
    "scaled threshold": lambda t: np.array([2, -1, 1]) * pm.Normal("y", t, 2) + 1 < 4,
    "either threshold": lambda t: ((y := pm.Normal("y", t, 1)) > 0) + (y > 1),
    "capped total": lambda t: pt.minimum(pm.Poisson("y", 2 * t).sum(), 6),
    "funnel": lambda t: pt.minimum(pm.Binomial("spend", pm.Poisson("y", 3 * t), t / 3), 1),
    "reordered": lambda t: pt.sqrt(pm.Poisson("y", t)[[2, 0, 0]]),
    "two outcomes": spend_after_a_click,
    "exp of correlated": lambda t: pt.exp(correlated(t)),
    "hinge of correlated": lambda t: pt.maximum(correlated(t).cumsum(), 2),
    "shock": with_shock,
    "total": lambda t: pm.Bernoulli("y", t / 3).sum(),
    "any success": lambda t: 1 - (1 - pm.Bernoulli("y", t / 3)).prod(),
    "best of all": lambda t: pm.Normal("y", t, 1).max(),
}


def mean_and_draws(write, count=4000):
    with pm.Model() as model:
        pm.Deterministic("score", write(pm.Gamma("theta", 2, 2, shape=3)))
    outcomes = [name for name in ("y", "spend") if name in model]
    spec = read_model(model, outcomes, per_round=["shock"] if "shock" in model else [])
    mean = Payoff(spec, "score").try_mean(THETA[None], np.empty(0))[0]
    theta, _, (score,) = spec.bind([spec.model["score"]])
    sampler = Sampler([theta], score.ravel(), compiled=False)
    return mean, sampler(np.random.default_rng(0), np.tile(THETA, (count, 1)))


@pytest.mark.slow
@pytest.mark.parametrize("name", SCORES)
def test_mean_matches_simulation(name):
    mean, values = mean_and_draws(SCORES[name], 1500)
    assert errors_away(values, mean) < 4


def test_the_median_would_not_pass_for_the_mean():
    assert errors_away(mean_and_draws(SCORES["lognormal"], 1500)[1], np.exp(THETA)) > 4


def test_quadrature_is_accurate_across_a_kink():
    from scipy.stats import norm

    mean, _ = mean_and_draws(lambda t: pm.Censored("y", pm.Normal.dist(t, 1), 0, None), 2)
    np.testing.assert_allclose(mean, THETA * norm.cdf(THETA) + norm.pdf(THETA), atol=1e-4)


def test_a_truncation_far_in_the_tail():
    with pm.Model() as model:
        pm.Truncated("y", pm.Exponential.dist(pm.Gamma("theta", 2, 2, shape=3)), lower=30)
    mean = Payoff(read_model(model, ["y"]), "y").try_mean(THETA[None], np.empty(0))[0]
    np.testing.assert_allclose(mean, 30 + 1 / THETA, atol=1e-3)


def test_an_outcome_with_no_mean_asks_for_a_score():
    with pm.Model() as model:
        pm.Cauchy("y", pm.Normal("centre", shape=3), 1)
    with pytest.raises(ppb.ModelError, match=r"no mean.*score="):
        ppb.Problem(model, "y")
    assert "mean of the score centre" in ppb.Problem(model, "y", score="centre").explain()
