"""Models of the kinds that applied users bring. None of them is conjugate."""

from collections.abc import Callable
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
import pymc as pm

import ppbandits as ppb


class Case(NamedTuple):
    problem: ppb.Problem
    visitor: Callable = lambda rng: None  # draws one round's context


def arms(count, **others):
    sizes = {"arm": count} | others
    return pm.Model(coords={dim: range(size) for dim, size in sizes.items()})


def logistic(count=10, width=20):
    with arms(count, feature=width) as model:
        weights = pm.Normal("weights", dims=("arm", "feature"))
        traits = pm.Data("traits", np.zeros(width), dims="feature")
        pm.Bernoulli("click", logit_p=weights @ traits, dims="arm")

    def visitor(rng):
        traits = rng.normal(0, width**-0.5, width)
        traits[0] = 1
        return {"traits": traits}

    return Case(ppb.Problem(model, "click", context="traits"), visitor)


def logistic_100_arms():
    return logistic(count=100, width=5)


def pooled_logistic():
    with arms(5, segment=4, feature=3) as model:
        traits = pm.Data("traits", np.zeros(3), dims="feature")
        group = pm.Data("group", np.array(0))
        offsets = pm.Normal("offsets", dims=("segment", "arm"))
        levels = pm.Normal("level", -2) + pm.HalfNormal("level_sd", 0.5) * offsets
        shared = pm.Normal("shared", sigma=0.5, dims="feature")
        slope_sd = pm.HalfNormal("slope_sd", 0.3)
        slopes = pm.Normal("slopes", shared, slope_sd, dims=("arm", "feature"))
        pm.Bernoulli("click", logit_p=levels[group] + slopes @ traits, dims="arm")
    return Case(
        ppb.Problem(model, "click", context=["traits", "group"]),
        lambda rng: {"traits": rng.standard_normal(3), "group": rng.integers(4)},
    )


def counts_with_exposure():
    with arms(5) as model:
        effect = pm.ZeroSumNormal("effect", 0.5, dims="arm")
        mean = pm.Data("hours", 1.0) * pm.math.exp(pm.Normal("level") + effect)
        pm.NegativeBinomial("orders", mean, pm.Gamma("shape", 2, 1), dims="arm")
    problem = ppb.Problem(model, "orders", context="hours")
    return Case(problem, lambda rng: {"hours": 1 + 9 * rng.random()})


def raw_regression():
    with arms(3, feature=4) as model:
        weights = pm.Normal("weights", sigma=100, dims=("arm", "feature"))
        traits = pm.Data("traits", np.zeros(4), dims="feature")
        pm.Normal("spend", weights @ traits, pm.HalfCauchy("noise", 2.5), dims="arm")

    def visitor(rng):
        """Age in years, membership and their product, as they come from a table."""
        return {"traits": np.kron([1, rng.normal(45, 8)], [1, rng.binomial(1, 0.7)])}

    return Case(ppb.Problem(model, "spend", context="traits"), visitor)


def correlated_slopes():
    with arms(10, term=2) as model:
        sds = pm.Exponential.dist(1, shape=2)
        cholesky = pm.LKJCholeskyCov("cholesky", n=2, eta=2, sd_dist=sds)[0]
        offsets = cholesky @ pm.Normal("offsets", dims=("term", "arm"))
        lines = pm.Normal("usual", dims="term") + offsets.T
        mean = lines[:, 0] + lines[:, 1] * pm.Data("dose", 0.0)
        pm.Normal("response", mean, pm.HalfNormal("noise"), dims="arm")
    problem = ppb.Problem(model, "response", context="dose")
    return Case(problem, lambda rng: {"dose": rng.standard_normal()})


def hurdle_revenue():
    with arms(5) as model:
        chance = pm.Beta("chance", 2, 18, dims="arm")
        basket = pm.Normal("basket", 3, 0.5, dims="arm")
        pm.HurdleLogNormal("revenue", chance, basket, pm.HalfNormal("noise"), dims="arm")
    return Case(ppb.Problem(model, "revenue"))


def beta_hierarchy():
    with arms(50) as model:
        usual, pooling = pm.Beta("usual", 1, 20), pm.Gamma("pooling", 4, 0.1)
        rates = pm.Beta("rates", usual * pooling, (1 - usual) * pooling, dims="arm")
        pm.Bernoulli("click", rates, dims="arm")
    return Case(ppb.Problem(model, "click"))


def gaussian_process():
    with arms(30) as model:
        matern = pm.gp.cov.Matern52(1, ls=pm.InverseGamma("reach", mu=2, sigma=1))
        process = pm.gp.Latent(cov_func=pm.Exponential("amplitude", 1) ** 2 * matern)
        curve = process.prior("curve", np.linspace([0], [10], 30), dims="arm")
        pm.Normal("response", curve, pm.HalfNormal("noise"), dims="arm")
    return Case(ppb.Problem(model, "response"))


def mixture():
    with arms(5, kind=2) as model:
        rising = {"transform": pm.distributions.transforms.ordered, "initval": np.array([0.0, 3])}
        centres = pm.Normal("centres", [0, 3], dims="kind", **rising)
        shares = pm.Dirichlet("shares", [1, 1], dims=("arm", "kind"))
        pm.NormalMixture("spend", shares, centres, pm.HalfNormal("noise", dims="kind"), dims="arm")
    return Case(ppb.Problem(model, "spend"))


def ratings(count=1000):
    with arms(count) as model:
        strength = pm.Normal("strength", dims="arm")
        lead = strength - strength[pm.Data("opponent", np.array(0))]
        pm.Bernoulli("win", logit_p=lead, dims="arm")
    problem = ppb.Problem(model, "win", context="opponent")
    return Case(problem, lambda rng: {"opponent": rng.integers(count)})


def pooled_streets():
    """A route across part of a town of 2,964 streets."""
    routes = ppb.ShortestPath(nx.grid_2d_graph(39, 39), source=(5, 5), target=(25, 25))
    usual = np.log(np.random.default_rng(0).uniform(0.5, 2, len(routes.labels)))
    with pm.Model(coords={"street": routes.labels}) as model:
        delay = pm.HalfNormal("spread", 0.5) * pm.Normal("offsets", dims="street")
        pm.LogNormal("minutes", usual + delay, pm.HalfNormal("noise", 0.3), dims="street")
    return Case(ppb.Problem(model, "minutes", routes))


def factorisation():
    with arms(30, user=50, theme=3) as model:
        likes = pm.Normal("likes", dims=("user", "theme"))[pm.Data("who", np.array(0))]
        pm.Normal("stars", pm.Normal("themes", dims=("arm", "theme")) @ likes, 0.5, dims="arm")
    return Case(ppb.Problem(model, "stars", context="who"), lambda rng: {"who": rng.integers(50)})


# Each model, and the most that its round should cost, in rounds of bayesianbandits.
TARGETS = {
    logistic: 1 / 10,
    logistic_100_arms: 1 / 4,
    pooled_logistic: 1 / 4,
    counts_with_exposure: 1 / 4,
    raw_regression: 1 / 4,
    correlated_slopes: 1 / 4,
    hurdle_revenue: 1 / 4,
    beta_hierarchy: 1 / 4,
    gaussian_process: 1 / 4,
    mixture: 1,
    ratings: 1,
    pooled_streets: 1,
    factorisation: 10,
}
REGRESSIONS = logistic, pooled_logistic, counts_with_exposure, raw_regression, correlated_slopes


def uniform_log(case, world, rows, rng):
    """Return what `observe_log` takes, from rounds in which each arm was equally likely."""
    problem, lines = case.problem, []
    (outcome,) = problem.spec.outcomes.names
    for place in rng.integers(len(problem.components), size=rows):
        arm, context = problem.components[place], case.visitor(rng)
        lines.append({"component": arm, outcome: world.step(arm, context)} | (context or {}))
    return pd.DataFrame(lines)
