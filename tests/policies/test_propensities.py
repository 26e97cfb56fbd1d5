from collections import Counter

import numpy as np
import pytest
from scipy import stats

import ppbandits as ppb
from tests.helpers import zoo
from tests.information.support import normals, trained, uniform_items


@pytest.mark.parametrize(
    ("policy", "actions"),
    [
        (ppb.Thompson(), None),
        (ppb.Thompson(), ppb.TopM(2)),
        (ppb.Thompson(), ppb.Ranking(2)),
        (ppb.Thompson(), ppb.TopM(2, at_most=True)),
        (ppb.Greedy(0.3), None),
        (ppb.Greedy(), ppb.TopM(2)),
        (ppb.TopTwo(), None),
        (ppb.TopTwo(), ppb.TopM(2)),
    ],
    ids=repr,
)
def test_propensities_are_the_frequencies(policy, actions):
    agent = ppb.Agent(normals([0, 0, 0, 1], actions=actions), policy, rng=0)
    decisions = agent.choose_many(2000, propensity=True)
    counts = Counter(decision.action for decision in decisions)
    assert len(counts) > 2
    for decision in {decision.action: decision for decision in decisions}.values():
        noise = np.sqrt(decision.propensity * (1 - decision.propensity) / 2000)
        miss = abs(counts[decision.action] / 2000 - decision.propensity)
        assert miss < 3.5 * noise + decision.propensity_error
        assert decision.propensity_error < 0.06


def test_index_policies_are_exact():
    first = ppb.Agent(uniform_items(4), ppb.UCB(), rng=0).choose(available=[0, 1], propensity=True)
    assert (first.propensity, first.propensity_error) == (0.5, 0)
    for policy in ppb.UCB(), ppb.BayesUCB():
        later = trained(normals([0, 0, 0, 1], actions=ppb.TopM(2)), 9, policy=policy)
        assert [d.propensity for d in later.choose_many(3, propensity=True)] == [1, 1, 1]


@pytest.mark.parametrize("pick", [[0, 1], [0, 1, 1]])
def test_a_rare_arm_among_few_is_resolved(pick):
    agent = ppb.Agent(normals([0, 5], pick=pick), rng=0)
    belief = agent._learner.look(agent.problem.inputs.blank)
    ((value, low, high),) = agent.policy.propensities(belief, [np.array([0])])
    assert 0 < low <= stats.norm.cdf(-5 / np.sqrt(2)) <= high < 2 * value


def test_a_large_path_set_is_refused_and_nothing_changes():
    agent, twin = (ppb.Agent(zoo("bridge"), rng=0) for _ in range(2))
    with pytest.raises(ppb.BanditError, match=r"agent\.component_probabilities"):
        agent.choose(propensity=True)
    assert not agent.pending and agent.choose() == twin.choose()
    assert trained(zoo("bridge"), 1000).choose(propensity=True).propensity > 0.001
