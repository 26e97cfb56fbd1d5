"""Problems and answers that several of these tests share."""

import functools

import numpy as np
import pymc as pm
from scipy import special

import ppbandits as ppb


def trained(problem, rounds, seed=0, policy=None):
    agent, world = ppb.Agent(problem, policy, rng=seed), ppb.Environment(problem, rng=seed)
    for _ in range(rounds):
        decision = agent.choose()
        agent.observe(decision, world.step(decision.action))
    return agent


def normals(means, sds=1.0, actions=None, pick=slice(None), **options):
    """Gaussian components. With `pick`, several of them share one mean."""
    with pm.Model() as model:
        mu = pm.Normal("mu", np.array(means, dtype=float), sds)
        pm.Normal("y", mu[pick], 1)
    return ppb.Problem(model, "y", actions, **options)


def beta_items(alpha, beta, actions=None, feedback="semi"):
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", np.array(alpha, float), np.array(beta, float)))
    return ppb.Problem(model, "y", actions, feedback=feedback)


@functools.cache
def uniform_items(count, actions=None, feedback="semi"):
    return beta_items(np.ones(count), np.ones(count), actions, feedback)


def counted_entropy(rows):
    return chao_wang_jost(np.unique(np.asarray(rows), axis=0, return_counts=True)[1])


def chao_wang_jost(counts):
    """An estimate of entropy that is sound where most draws repeat."""
    total, once, twice = counts.sum(), (counts == 1).sum(), (counts == 2).sum()
    rate, later = 2 * (twice + 1) / ((total - 1) * once + 2 * (twice + 1)), np.arange(1, 40 * total)
    unseen = once / total * ((1 - rate) ** later / (total - 1 + later)).sum()
    return counts @ (special.digamma(total) - special.digamma(counts)) / total + unseen


def log_choose(count, m):
    return np.log(special.comb(count, m))


def coverage(estimates, truth, slack=0.0):
    return np.mean([low - slack <= truth <= high + slack for _, low, high in estimates])
