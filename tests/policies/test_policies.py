import functools

import networkx as nx
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import ppbandits as ppb
from ppbandits import policies
from ppbandits.policies.directed import best_mixture
from ppbandits.policies.indices import _kl_upper
from tests.helpers import errors_away, regrets, seeded, zoo
from tests.information.support import beta_items, normals, trained, uniform_items

BAYESIAN = ppb.Greedy(0.2, 50), ppb.BayesUCB(50), ppb.InformationDirected(50), ppb.TopTwo()
INDICES = ppb.UCB(), ppb.ExploreThenCommit(2)


def shares(agent, count=4000):
    actions = [decision.action for decision in agent.choose_many(count)]
    return np.eye(len(agent.problem.labels))[actions]


@pytest.mark.parametrize(
    ("policy", "runs", "expected", "error"),
    [(ppb.UCB(2), 300, 130.3, 0.5), (ppb.UCB(8), 300, 230.1, 1.2), (ppb.BayesUCB(), 12, 22.8, 0.4)],
)
def test_regret_on_ten_arms(policy, runs, expected, error):
    regret = regrets(uniform_items(10), policy, 1000, runs)
    assert errors_away(regret, expected, error) < 3
    assert errors_away(regret, 2.5 * expected, error) > 3


def test_directed_sampling_beats_thompson_sampling():
    directed, thompson = (
        regrets(uniform_items(10), policy, 100, 40)
        for policy in (ppb.InformationDirected(300), ppb.Thompson())
    )
    assert directed.mean() < thompson.mean() and errors_away(directed - thompson, 0) > 3


def test_greedy_gives_exact_means_and_exact_ties():
    scores = ppb.Agent(beta_items([1, 3, 2], [1, 1, 5]), ppb.Greedy(), rng=0).choose().scores
    assert scores == pytest.approx([1 / 2, 3 / 4, 2 / 7], rel=1e-12)
    for name in "bridge", "correlated_bridge":
        agent = ppb.Agent(zoo(name, side=4), ppb.Greedy(), rng=0)
        assert agent.choose().scores == pytest.approx(np.ones(24), rel=1e-9)
        assert len({decision.action for decision in agent.choose_many(400)}) == 20


def test_exact_means_and_quantiles_agree_with_draws_under_correlation():
    with pm.Model() as model:
        level = pm.Normal("level", 0, 1)
        pm.LogNormal("y", pm.Normal("mu", level, 0.5, shape=3), 1)
    for problem in ppb.Problem(model, "y"), zoo("correlated_bridge", side=4):
        agent = trained(problem, 4, policy=ppb.Greedy())
        belief = agent._learner.look(problem.inputs.blank)
        scores = belief.scores(belief.draws(20_000))
        assert errors_away(scores, agent.choose().scores) < 4
        level = 1 / 6 if problem.solver.minimize else 5 / 6
        assert errors_away(scores < ppb.BayesUCB().choose(belief)[0], level) < 4


def test_greedy_explores_with_probability_epsilon():
    agent = ppb.Agent(normals([0, 0, 1]), ppb.Greedy(0.3), rng=0)
    assert errors_away(shares(agent), [0.1, 0.1, 0.8]) < 3.5


def test_the_compiled_greedy_is_the_agents():
    problem = uniform_items(10)
    result = ppb.simulate(problem, ppb.Greedy(0.1), horizon=200, measures=(), rng=0)
    assert len(ppb.replay(problem, result).history) == 200  # replay raises if regret differs


def test_bayes_ucb_takes_the_quantile_of_its_round():
    agent = ppb.Agent(beta_items([1, 3, 2], [1, 1, 5]), ppb.BayesUCB(), rng=0)
    for t, decision in enumerate([agent.choose(), *agent.choose_many(3), agent.choose()], 1):
        assert decision.scores == pytest.approx(stats.beta.ppf(t / (t + 1), [1, 3, 2], [1, 1, 5]))


def test_bayes_ucb_extends_the_tail_of_its_draws():
    agent = ppb.Agent(zoo("linear"), ppb.BayesUCB(20_000), rng=0)
    agent._learner.rounds = 10**6
    sds = np.sqrt(10 * (zoo("linear").spec.model["x"].eval() ** 2).sum(axis=1))
    assert agent.choose().scores == pytest.approx(special.ndtri(1 - 1e-6) * sds, rel=0.1)


@seeded(100)
@given(st.lists(st.tuples(st.floats(0.01, 1), st.floats(0.01, 1)), min_size=1, max_size=5))
def test_no_mixture_beats_the_best_one(pairs):
    regrets, variances = np.ascontiguousarray(np.transpose(pairs))
    first, second, share = best_mixture(regrets, variances)
    ours = np.bincount([first, second], [1 - share, share], len(pairs))
    mixtures = np.vstack([ours, np.random.default_rng(0).dirichlet([0.3] * len(pairs), 500)])
    ratios = (mixtures @ regrets) ** 2 / (mixtures @ variances)
    assert ratios[0] <= ratios.min() * (1 + 1e-9)


def test_top_two_follows_its_formula():
    agent = ppb.Agent(normals([0, 1, 2]), ppb.TopTwo(), rng=0)
    best = agent.component_probabilities().to_numpy()
    odds = best / (1 - best)
    played = shares(agent, 2000)
    assert errors_away(played, best * (1 + odds.sum() - odds) / 2) < 3.5
    assert errors_away(played, best) > 5  # which Thompson sampling would give


def test_top_two_still_challenges_a_certain_leader():
    # The last arm is further behind than the first, but by fewer standard deviations.
    agent = ppb.Agent(normals([0, 10, -5], [0.1, 0.1, 1]), ppb.TopTwo(), rng=0)
    played = shares(agent, 200).mean(axis=0)
    assert played[0] == 0 and 0.4 < played[2] < 0.6


def test_explore_then_commit_commits_for_good_even_after_a_tie():
    committed = set()
    for seed in range(12):
        agent, actions = ppb.Agent(uniform_items(3), ppb.ExploreThenCommit(2), rng=seed), []
        for round_ in range(20):
            actions.append((decision := agent.choose()).action)
            agent.observe(decision, int(round_ < 6))
        assert sorted(actions[:6]) == [0, 0, 1, 1, 2, 2] and len(set(actions[6:])) == 1
        committed.add(actions[-1])
    assert committed == {0, 1, 2}


def test_the_ucb_index():
    agent = ppb.Agent(uniform_items(3), ppb.UCB(2), rng=0)
    for arm, outcome in (0, 1), (0, 0), (1, 1), (2, 0):
        agent.observe(arm, outcome)
    expected = np.array([0.5, 1, 0]) + np.sqrt(2 * np.log(5) / np.array([2, 1, 1]))
    assert agent.choose().scores == pytest.approx(expected)


@seeded(100)
@given(st.floats(0, 0.99), st.floats(1e-6, 0.1))
def test_the_kl_index_spends_its_budget(mean, budget):
    q = _kl_upper(mean, budget)
    assert q > mean
    assert special.rel_entr([mean, 1 - mean], [q, 1 - q]).sum() == pytest.approx(budget, rel=1e-2)


@pytest.mark.parametrize("policy", [*BAYESIAN, *INDICES], ids=repr)
def test_routes_with_cycles_stay_well_posed(policy):
    routes = ppb.ShortestPath(nx.grid_2d_graph(3, 3), (0, 0), (2, 2))
    agent = trained(normals([3] * 12, 0.3, routes), 30, policy=policy)
    assert nx.has_path(nx.Graph(agent.choose().action), (0, 0), (2, 2))


@pytest.mark.parametrize("policy", BAYESIAN, ids=repr)
def test_availability_contexts_and_rewards_without_scores(policy):
    agent = ppb.Agent(zoo("linear", arms=2, features=2, contextual=True), policy, rng=0)
    assert {d.action for d in agent.choose_many(10, {"x": np.eye(2)}, available=[1])} == {1}
    agent = ppb.Agent(best_pair(), policy, rng=0)
    decisions = agent.choose_many(60, available=[0, 1, 2])
    assert decisions[0].scores is None
    assert np.mean([decision.action == (1, 2) for decision in decisions]) > 0.35
    assert not any(3 in decision.action for decision in decisions)


@functools.cache
def best_pair():
    with pm.Model() as model:
        mu = pm.Normal("mu", np.arange(4.0), 0.1)
        pm.Normal("total", pm.Data("action", np.zeros(4)) @ mu, 1)
    return ppb.Problem(model, "total", ppb.TopM(2))


@pytest.mark.parametrize("policy", BAYESIAN, ids=repr)
def test_saved_agents_go_on_alike(policy, tmp_path):
    agent = trained(uniform_items(3), 5, policy=policy)
    agent.save(tmp_path / "agent.nc")
    loaded = ppb.Agent.load(tmp_path / "agent.nc", agent.problem)
    assert loaded.policy == policy == policies.from_text(policies.to_text(policy))
    agent.choose(propensity=policy != BAYESIAN[2]), loaded.choose()
    assert loaded.choose_many(20) == agent.choose_many(20)


def test_bad_settings_are_refused():
    for kind, value in (ppb.Greedy, 2), (ppb.BayesUCB, 0), (ppb.TopTwo, "a"), (ppb.UCB, -1):
        with pytest.raises(ppb.ModelError, match="must be"):
            kind(value)
    for policy in ppb.BayesUCB(), ppb.TopTwo():
        with pytest.raises(ppb.ModelError, match="Ball"):
            ppb.Agent(zoo("linear_ball", dimensions=2), policy)


def test_an_oracle_gets_no_cost_outside_the_outcomes_support():
    with pm.Model() as model:
        pm.LogNormal("y", pm.Normal("mu", shape=3))
    problem = ppb.Problem(model, "y", ppb.Oracle(np.argmin), minimize=True)
    assert ppb.Agent(problem, ppb.UCB()).choose().scores.min() >= 0


def test_sample_means_in_a_cascade_maximise_the_chance_of_any_success():
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1, shape=3))
    problem = ppb.Problem(model, "y", ppb.Subsets([(0,), (1, 2)]), feedback="cascade")
    agent = ppb.Agent(problem, ppb.ExploreThenCommit(100))
    agent.observe_log(pd.DataFrame({"component": [1, 2], "y": 55, "n": 100}), count="n")
    assert agent.choose().action == (0,)  # untried
    agent.observe_log(pd.DataFrame({"component": [0], "y": 90, "n": 100}), count="n")
    assert agent.choose().action == (0,)  # 0.9 against 0.8, though 0.55 + 0.55 is more


def test_bayes_ucb_counts_the_rounds_behind_totals():
    agent = ppb.Agent(zoo("bernoulli"), ppb.BayesUCB())
    agent.observe_log(pd.DataFrame({"arm": [0], "success": 300, "n": 998}), count="n")
    assert agent.choose().scores[1] == pytest.approx(0.999)


def test_bayes_ucb_refuses_entries_that_can_be_negative():
    problem = ppb.Problem(zoo("bernoulli").spec.model, "success", ppb.Program([], (-1, 0), 0))
    with pytest.raises(ppb.ModelError, match="can be negative"):
        ppb.Agent(problem, ppb.BayesUCB())


def test_summaries_hold_where_a_score_bends():
    with pm.Model() as model:
        mu = pm.Normal("mu", [2, 0], [9, 1])
        pm.Normal("y", mu, 0.01)
        pm.Deterministic("chance", pm.math.sigmoid(mu))
        pm.Deterministic("peak", -((mu - np.array([99, 3.5])) ** 2))
    greedy = ppb.Agent(ppb.Problem(model, "y", score="chance"), ppb.Greedy())
    assert greedy.choose().scores[0] == pytest.approx(
        stats.norm(2, 9).expect(special.expit), abs=1e-5
    )
    optimist = ppb.Agent(ppb.Problem(model, "y", score="peak"), ppb.BayesUCB(), rng=0)
    for _ in range(48):
        optimist.observe(1, 6.0)
    assert optimist.choose().scores[1] > -(2.5**2)


def test_sample_means_of_a_table_of_payoffs():
    with pm.Model() as model:
        tier = pm.Categorical("tier", pm.Dirichlet("p", np.ones((2, 3))))
        pm.Deterministic("pays", pm.math.constant([0.0, 1, 10])[tier])
    agent = ppb.Agent(ppb.Problem(model, "tier", score="pays"), ppb.UCB(0))
    agent.observe(0, 2)
    agent.observe(1, 1)
    assert agent.choose().scores.tolist() == [10, 1]
