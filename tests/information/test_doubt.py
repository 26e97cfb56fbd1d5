"""No figure claims a certainty that finitely many draws cannot give."""

import functools

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import ppbandits as ppb

GAP = 6.3
UPSET = stats.norm.sf(GAP / np.sqrt(2))  # 4 in a million


@functools.cache
def nearly_settled(shared, actions, gap=GAP):
    with pm.Model() as model:
        common = pm.Normal("common") if shared else 0
        pm.Normal("y", common + pm.Normal("own", [0, gap, 30], 1), 1)
    return ppb.Problem(model, "y", actions)


@pytest.mark.parametrize(
    ("shared", "actions", "available"),
    [(True, ppb.Arms(), [0, 1]), (False, ppb.Arms(), None), (True, ppb.TopM(2), None)],
)
def test_agreeing_draws_leave_doubt(shared, actions, available):
    agent = ppb.Agent(nearly_settled(shared, actions), rng=0)
    options = {"available": available, "draws": 500}
    chances = agent.component_probabilities(**options)[available or slice(None)]
    assert 0 < chances.min() < chances.max() < 1
    assert chances.sum() == pytest.approx(agent.problem.solver.width)
    assert 0.99 < agent.optimal_actions(**options).max() < 1
    _, probability, loss = agent.recommend(**options)
    assert 0.99 < probability < 1
    assert 0 < loss < 0.01
    ratio = agent.information_ratio(**options)
    assert ratio.high == np.inf
    assert min(ratio.regret.high, ratio.gain.high) > 0
    if shared:
        assert agent.entropy(**options).high > stats.bernoulli(UPSET).entropy()


@pytest.mark.parametrize(("actions", "available"), [(ppb.Arms(), [1]), (ppb.TopM(2), [0, 1])])
def test_the_only_open_action_is_certain(actions, available):
    agent = ppb.Agent(nearly_settled(True, actions), rng=0)
    assert agent.component_probabilities(available=available).tolist() == [0 in available, 1, 0]
    assert agent.optimal_actions(available=available).tolist() == [1]
    assert agent.recommend(available=available)[1:] == (1, 0)
    assert tuple(agent.information_ratio(available=available)) == (0, 0, 0)


def test_the_regrets_bracket_holds_when_few_draws_disagree():
    gap, sd = 4.0, np.sqrt(2)
    upset, problem = stats.norm.sf(gap / sd), nearly_settled(True, ppb.Arms(), gap)
    loss = sd * stats.norm.pdf(gap / sd) - gap * upset
    regret = (1 - upset) * loss + upset * (gap + loss)
    for seed in range(40):
        found = ppb.Agent(problem, rng=seed).information_ratio(available=[0, 1], draws=600).regret
        assert found.low <= regret <= found.high
