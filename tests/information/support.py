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


@functools.cache
def uniform_items(count, actions=None, feedback="semi"):
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1, shape=count))
    return ppb.Problem(model, "y", actions, feedback=feedback)


def counted_entropy(rows):
    """Miller and Madow's estimate, which is sound where nearly every row repeats."""
    counts = np.unique(np.asarray(rows), axis=0, return_counts=True)[1]
    return special.entr(counts / len(rows)).sum() + (len(counts) - 1) / (2 * len(rows))


def log_choose(count, m):
    return np.log(special.comb(count, m))


def coverage(estimates, truth, slack=0.0):
    return np.mean([low - slack <= truth <= high + slack for _, low, high in estimates])
