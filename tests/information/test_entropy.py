import networkx as nx
import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

import ppbandits as ppb
from ppbandits.information.optima import Optima
from ppbandits.information.uncertainty import entropy as uncertainty
from ppbandits.information.uncertainty.counting import entropy_of_draws
from tests.helpers import seeded, zoo
from tests.information.support import (
    beta_items,
    chao_wang_jost,
    counted_entropy,
    coverage,
    log_choose,
    normals,
    trained,
    uniform_items,
)


def is_narrow(estimate):
    return estimate.high - estimate.low <= max(estimate.value / 4, 0.5)


def drawn_entropy(agent):
    return chao_wang_jost(
        np.round(agent.optimal_actions(draws=50_000).to_numpy() * 50_000).astype(int)
    )


def test_three_beta_arms():
    agent = ppb.Agent(beta_items([601, 401, 2], [401, 601, 3]), rng=0)
    value, low, high = agent.entropy()
    assert low <= 0.47122 <= high
    assert value == pytest.approx(0.47122, abs=1e-3)
    assert agent.optimal_actions().to_dict() == pytest.approx(
        {0: 0.8201, 2: 0.1799, 1: 0}, abs=1e-3
    )
    assert list(agent.optimal_actions(available=[1, 2]).index) == [1, 2]


@seeded(15)
@given(st.lists(st.tuples(st.integers(0, 400), st.integers(0, 400)), min_size=4, max_size=4))
def test_quadrature_agrees_with_scipy(counts):
    agent = ppb.Agent(uniform_items(4), rng=0)
    agent._learner.engine.family.seen[:] = counts
    alpha, beta = np.transpose(counts)[..., None] + 1
    x = np.linspace(1e-9, 1 - 1e-9, 20_001)
    below = stats.beta.cdf(x, alpha, beta)
    others = np.array([np.delete(below, arm, axis=0).prod(axis=0) for arm in range(4)])
    chances = integrate.simpson(stats.beta.pdf(x, alpha, beta) * others, x=x)
    value, low, high = agent.entropy()
    assert low <= special.entr(chances).sum() <= high
    assert value == pytest.approx(special.entr(chances).sum(), abs=0.003)
    assert agent.component_probabilities().to_numpy() == pytest.approx(chances, abs=0.003)


def test_known_arms_that_tie_share_their_probability_and_costs_are_minimised():
    with pm.Model() as model:
        unknown = pm.Beta("p", 1, 1, shape=1)
        pm.Bernoulli("y", pm.math.concatenate([[0.2, 0.2], unknown]))
    agent = ppb.Agent(ppb.Problem(model, "y", minimize=True), rng=0)
    assert agent.component_probabilities().to_numpy() == pytest.approx([0.4, 0.4, 0.2], abs=0.005)


def test_scores_that_share_an_entry_are_not_taken_as_independent():
    # Arms 0 and 1 are twins, so they share the half that one of them would have.
    agent = ppb.Agent(normals([0, 0], pick=[0, 0, 1]), rng=0)
    assert agent.component_probabilities().to_numpy() == pytest.approx([0.25, 0.25, 0.5], abs=0.01)
    assert coverage([agent.entropy()], 1.5 * np.log(2)) == 1


def test_the_bridge_prior_is_beyond_counting():
    agent = ppb.Agent(zoo("bridge"), rng=0)
    estimates = [agent.entropy() for _ in range(10)]
    assert coverage(estimates, 12.03) >= 0.9
    assert all(abs(each.value - 12.03) < 0.2 and is_narrow(each) for each in estimates)
    assert special.entr(agent.optimal_actions()).sum() < 9  # what counting would say


def test_the_bridge_later():
    agent = trained(zoo("bridge"), 20, seed=1)
    truth = drawn_entropy(agent)
    estimates = [agent.entropy() for _ in range(10)]
    assert coverage(estimates, truth) >= 0.9
    assert all(abs(each.value - truth) < 0.2 and is_narrow(each) for each in estimates)


def test_top_ten_of_a_hundred():
    problem = uniform_items(100, ppb.TopM(10))
    prior = ppb.Agent(problem, rng=0).entropy()
    assert prior.low <= log_choose(100, 10) <= prior.high
    assert prior.value == pytest.approx(log_choose(100, 10), rel=0.002)
    agent = trained(problem, 400)
    rates = np.random.default_rng(0).beta(*(1 + agent._learner.engine.family.seen).T, (40_000, 100))
    truth = counted_entropy(np.sort(np.argpartition(-rates, 10)[:, :10]))
    later = agent.entropy()
    assert later.low <= truth <= later.high
    assert later.value == pytest.approx(truth, rel=0.02)
    assert is_narrow(prior) and is_narrow(later)


def test_a_ranking_counts_its_order():
    means = [0.0, 0.3, 0.5, 1.0, 2.0]
    rows = np.argsort(-np.random.default_rng(0).normal(means, 1, (100_000, 5)))[:, :3]
    agent = ppb.Agent(normals(means, actions=ppb.Ranking(3)), rng=0)
    assert agent.entropy().value == pytest.approx(counted_entropy(rows), abs=0.02)
    assert agent.optimal_actions().index[0] == (4, 3, 2)


@pytest.mark.parametrize(("groups", "m"), [(8, 2), (20, 4), (50, 8)])
def test_the_bracket_holds_under_perfect_correlation(groups, m):
    problem = normals(np.zeros(groups), actions=ppb.TopM(2 * m), pick=np.arange(2 * groups) // 2)
    agent = ppb.Agent(problem, rng=0)
    assert coverage([agent.entropy(draws=1500) for _ in range(10)], log_choose(groups, m)) >= 0.9


def test_the_bracket_holds_for_routes_with_few_parameters():
    agent = ppb.Agent(zoo("grid", side=9, features=4), rng=0)
    truth = drawn_entropy(agent)
    assert coverage([agent.entropy(draws=1000) for _ in range(20)], truth) >= 0.9


@pytest.mark.parametrize(
    ("actions", "truth"),
    [
        (ppb.Matching(nx.complete_bipartite_graph(10, 10)), special.gammaln(11)),
        (ppb.SpanningTree(nx.complete_graph(10)), 8 * np.log(10)),
    ],
)
def test_graph_sets_whose_optima_never_repeat(actions, truth):
    value, low, high = ppb.Agent(
        normals([10] * len(actions.edges), actions=actions), rng=0
    ).entropy()
    assert low <= truth <= high
    assert value == pytest.approx(truth, rel=0.02)


def test_a_ball_is_rounded_to_its_resolution():
    angles = np.linspace(0, 2 * np.pi, 100_000, endpoint=False)
    truth = counted_entropy(np.round(np.c_[np.cos(angles), np.sin(angles)] * 10) + 0.0)
    agent = ppb.Agent(zoo("linear_ball", dimensions=2), rng=0)
    assert coverage([agent.entropy()], truth) == 1


def zipf_estimates(repeat, independent):
    chances = 1 / np.arange(1, 20_001) ** 1.1
    chances /= chances.sum()
    rng, estimates = np.random.default_rng(0), []
    for _ in range(30):
        rows = rng.choice(len(chances), 2000 // repeat, p=chances).repeat(repeat)[:, None]
        optima = Optima.group(rows, independent).thinned()
        lengths = np.full((2, len(optima.counts)), np.log(len(chances)))
        estimates.append(entropy_of_draws(optima, lengths, np.log(len(chances))))
    return coverage(estimates, special.entr(chances).sum())


def test_brackets_allow_for_a_heavy_tail_and_for_sticky_chains():
    assert zipf_estimates(1, independent=True) >= 0.9
    assert zipf_estimates(4, independent=False) >= 0.9
    assert zipf_estimates(4, independent=True) < 0.5  # the planted bug: trusting such draws


def test_draws_and_quadrature_agree():
    agent = trained(uniform_items(100, ppb.TopM(10)), 30)
    belief = agent._learner.look(agent.problem.inputs.blank)
    drawn = uncertainty.entropy_of_optima(belief, Optima.draw(belief, None))
    assert drawn.value == pytest.approx(agent.entropy().value, rel=0.03)


def test_looking_changes_no_choice_and_bad_draws_are_refused():
    looked, plain = (ppb.Agent(zoo("bridge"), rng=3) for _ in range(2))
    looked.entropy(), looked.optimal_actions(), looked.recommend(), looked.choose(), plain.choose()
    assert looked.choose().action == plain.choose().action
    for draws in 0, 1.5, 10**12:
        with pytest.raises(ppb.BanditError, match="draws must be"):
            looked.entropy(draws=draws)


def test_recommend_minimises_the_expected_loss():
    # The risky arms are likelier to be the best, but the safe one has the best mean.
    agent = ppb.Agent(normals([0.3, 0, 0], [0.01, 3, 3]), rng=0)
    draws = np.random.default_rng(0).normal([0.3, 0, 0], [0.01, 3, 3], (400_000, 3))
    action, probability, loss = agent.recommend()
    assert action == 0 != agent.optimal_actions().index[0]
    assert probability == pytest.approx(stats.norm.cdf(0.1) ** 2, abs=0.002)
    assert loss == pytest.approx((draws.max(axis=1) - draws[:, 0]).mean(), abs=0.035)
