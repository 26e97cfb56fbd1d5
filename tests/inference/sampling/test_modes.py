"""Posteriors with several modes: minor ones, symmetric ones, and ones that no move crosses."""

import functools

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import ppbandits as ppb
from ppbandits.inference.sampling import search

pytestmark = pytest.mark.slow

USERS, ITEMS, NOISE = 40, 20, 0.5


def test_a_minor_mode_gets_its_share():
    doses, seen = np.array([2.0, 5.0, 8.0]), np.array([-4, -4.2, -3.9, -4])
    with pm.Model() as model:
        pm.Normal("y", -((doses - pm.Gamma("best", 6, 2)) ** 2), 0.3)
    problem, grid, shares = ppb.Problem(model, "y"), np.linspace(0.01, 12, 50_001), []
    likelihood = stats.norm(-((5 - grid) ** 2), 0.3).pdf(seen[:, None]).prod(axis=0)
    density = stats.gamma.pdf(2 * grid, 6) * likelihood
    for seed in range(30):
        agent = ppb.Agent(problem, rng=seed)
        for value in seen:
            agent.observe(1, value)
        shares.append(np.mean([decision.action == 2 for decision in agent.choose_many(1500)]))
    exact = density[grid > 6.5].sum() / density.sum()
    assert abs(np.mean(shares) - exact) < 3 * stats.sem(shares) < exact / 2


@functools.cache
def factorisation():
    with pm.Model() as model:
        taste = pm.Normal("taste", shape=(USERS, 2))[pm.Data("user", np.array(0))]
        pm.Normal("y", pm.Normal("style", shape=(ITEMS, 2)) @ taste, NOISE)
    return ppb.Problem(model, "y", context="user")


def test_a_factorisation_is_calibrated_while_its_data_are_sparse():
    """The truth comes from the prior, so its rank among the drawn scores is uniform."""
    rng, ranks = np.random.default_rng(0), []
    truth = rng.normal(size=(USERS, 2)) @ rng.normal(size=(2, ITEMS))
    agent = ppb.Agent(factorisation(), rng=0)
    for _ in range(200):
        user = rng.integers(USERS)
        decision = agent.choose({"user": user})
        agent.observe(decision, rng.normal(truth[user, decision.action], NOISE))
    for user in range(USERS):
        drawn = np.array([d.scores for d in agent.choose_many(19, {"user": user})])
        ranks.append((drawn < truth[user]).sum(axis=0))
    outside = np.isin(ranks, [0, 19]).mean(axis=0)
    assert agent._learner.engine.sampler.tuning.on_scores
    assert abs(outside.mean() - 0.1) < 4 * stats.sem(outside) < 0.1


def test_a_chain_in_a_mode_without_mass_is_marked():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(USERS, 2)) @ rng.normal(size=(2, ITEMS))
    users, items = rng.integers(USERS, size=1500), rng.integers(ITEMS, size=1500)
    log = {"user": users, "component": items, "y": rng.normal(truth[users, items], NOISE)}
    agent = ppb.Agent(factorisation(), rng=0)
    agent.observe_log(pd.DataFrame(log))
    sampler = agent._learner.engine.sampler
    assert not search.outweighed(sampler).any()
    sampler.particles.positions[3, -ITEMS:] *= -1
    assert np.flatnonzero(search.outweighed(sampler)).tolist() == [3]
