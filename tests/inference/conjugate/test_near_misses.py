import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions.transforms import Interval, ordered

import ppbandits as ppb
from ppbandits.inference.choice import choose_plan
from ppbandits.model.roles import read_model


def beta():
    return pm.Beta("p", 2, 2, shape=3)


def normal(name="mu", **options):
    return pm.Normal(name, 0, 1, shape=3, **options)


def gamma():
    return pm.Gamma("rate", 2, 1, shape=3)


def second_consumer():
    pm.Bernoulli("y", p := beta())
    pm.Normal("child", p, 1)


def observed_consumer():
    pm.Bernoulli("y", p := beta())
    pm.Normal("seen", p, 1, observed=[0.1, 0.2, 0.3])


def potential():
    pm.Normal("y", mu := normal(), 1)
    pm.Potential("smooth", -pt.abs(mu).sum())


def tail_switch():
    pm.Normal("y", pt.switch((mu := normal()) > 40, 0.0, mu), 1)


def shared_mean_and_scale():
    pm.Normal("y", rate := gamma(), tau=rate)


def semi_conjugate():
    pm.Normal("y", normal(), tau=gamma())


def crossed_precisions():
    pm.Normal("y", pm.Normal("mu", 0, tau=(tau := gamma()))[::-1], tau=tau)


def count_of_a_mask():
    pm.Normal("y", (mu := normal()) + mu[mu > 0].shape[0], 1)


def dependent_outcomes():
    pm.Normal("y", pm.Normal("first", normal(), 1), 1)


def switched_noise():
    sd = pt.sqrt(pm.InverseGamma("variance", 3, 1))
    pm.Normal("y", pm.Normal("mu", 0, sd, shape=3), pt.switch(pm.Data("x", 0.0) > 0, 1.0, sd))


NEAR_MISSES = {
    "second consumer": (second_consumer, "no closed form"),
    "observed consumer": (observed_consumer, "observed variable seen"),
    "potential": (potential, "Potential smooth"),
    "ordered": (lambda: pm.Normal("y", normal(transform=ordered), 1), "transform constrains mu"),
    "truncated prior": (
        lambda: pm.Normal("y", pm.TruncatedNormal("mu", 0, 1, lower=-30, shape=3), 1),
        "TruncatedNormal",
    ),
    "truncated outcome": (
        lambda: pm.Truncated("y", pm.Poisson.dist(gamma()), lower=1),
        "Truncated",
    ),
    "censored": (lambda: pm.Censored("y", pm.Normal.dist(normal(), 1), -50, 50), "Censored"),
    "link": (lambda: pm.Normal("y", pt.tanh(normal()), 1), "tanh"),
    "exp link": (lambda: pm.Normal("y", pt.exp(normal()), 1), "exp"),
    "lognormal mean": (lambda: pm.Normal("y", pm.LogNormal("m", shape=3), 1), "exp"),
    "logistic": (lambda: pm.Bernoulli("y", logit_p=normal()), "Bernoulli"),
    "random noise": (lambda: pm.Normal("y", normal(), pm.HalfNormal("sd")), "HalfNormal"),
    "noise from a normal": (lambda: pm.Normal("y", normal(), pt.exp(normal("s"))), "scale of y"),
    "random prior scale": (
        lambda: pm.Normal("y", pm.Normal("mu", 0, tau=gamma()), 1),
        "does not multiply every",
    ),
    "semi-conjugate": (semi_conjugate, "does not multiply every"),
    "crossed precisions": (crossed_precisions, "share a parameter"),
    "shared mean and scale": (shared_mean_and_scale, "mean of y depends on rate"),
    "gamma on an sd": (lambda: pm.Normal("y", 0, gamma()), "wrong power"),
    "gamma on an exponential's mean": (lambda: pm.Exponential("y", scale=gamma()), "wrong power"),
    "product": (lambda: pm.Normal("y", normal() * normal("other"), 1), "product"),
    "tail switch": (tail_switch, "switch"),
    "tail clip": (lambda: pm.Normal("y", pt.clip(normal(), -1e9, 1e9), 1), "clip"),
    "rounded": (lambda: pm.Normal("y", normal().astype("int64"), 1), "cast"),
    "count of a mask": (count_of_a_mask, "shape that is random"),
    "scaled probability": (lambda: pm.Bernoulli("y", 0.999999 * beta()), "a factor"),
    "mean of probabilities": (lambda: pm.Bernoulli("y", beta().mean() * np.ones(3)), "a sum"),
    "shifted rate": (lambda: pm.Poisson("y", gamma() + 1e-9), "a sum"),
    "uniform from 1": (lambda: pm.Uniform("y", 1, pm.Pareto("top", 3, 2, shape=3)), "start at 0"),
    "shifted end": (lambda: pm.Uniform("y", 0, pm.Pareto("top", 3, 2, shape=3) + 1), "a sum"),
    "narrow uniform": (lambda: pm.Bernoulli("y", pm.Uniform("p", 0, 0.9, shape=3)), "interval"),
    "shared hyperparameter": (
        lambda: pm.Poisson("y", pm.Gamma("rate", 2, pm.Gamma("top", 2, 1), shape=3)),
        "prior of rate depends on top",
    ),
    "unknown shape": (lambda: pm.Gamma("y", gamma(), 1), "shape or count"),
    "mixed probabilities": (
        lambda: pm.Categorical("y", pm.Dirichlet("p", np.ones((3, 2))) @ [[0.9, 0.1], [0.2, 0.8]]),
        "a sum",
    ),
    "student walk": (
        lambda: pm.Normal(
            "y",
            pm.RandomWalk(
                "w", innovation_dist=pm.StudentT.dist(3), init_dist=pm.Normal.dist(), steps=2
            ),
            1,
        ),
        "not Gaussian",
    ),
    "narrowed by a transform": (
        lambda: pm.Bernoulli("y", pm.Uniform("p", default_transform=Interval(0, 0.2), shape=3)),
        "transform constrains p",
    ),
    "noise that a context switches": (switched_noise, "changes by round"),
    "dependent outcomes": (dependent_outcomes, "mean of y depends on first"),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_miss_is_refused_with_its_reason(name):
    write, reason = NEAR_MISSES[name]
    with pm.Model() as model:
        write()
    spec = read_model(model, ["first", "y"] if "first" in model else ["y"], ["x"] * ("x" in model))
    with pytest.raises(ppb.ModelError, match=reason):
        choose_plan(spec, "conjugate")
    plan = choose_plan(spec, "auto")
    assert plan.name in ("smc", "mcmc")
    assert reason in plan.reason


def test_explain_gives_the_reason():
    with pm.Model() as model:
        tail_switch()
    problem = ppb.Problem(model, "y")
    assert "not conjugate, because y depends on mu through a switch." in problem.explain()
    with pytest.raises(ValueError, match="through a switch"):
        ppb.Agent(problem, engine="conjugate")
