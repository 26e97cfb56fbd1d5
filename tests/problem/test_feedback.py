import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import ppbandits as ppb
from tests.helpers import errors_away, final_regret, zoo


def seen(agent):
    history = agent.history
    return dict(zip(history["component"], history["outcome"], strict=True))


@pytest.mark.parametrize(
    "outcome",
    [
        [1.5, np.nan, -2],
        (1.5, None, -2),
        [1.5, pd.NA, -2],
        {2: -2, 7: 1.5},
        {" 7": 1.5, 2.0: -2, 4: np.nan},
        pd.Series([-2, 1.5], index=[2, 7]),
        pd.Series([1.5, np.nan, -2]),
    ],
)
def test_every_form_of_an_outcome_means_the_same(outcome):
    agent = ppb.Agent(zoo("projects"))
    agent.observe([7, 4, 2], outcome)
    assert seen(agent) == {7: 1.5, 2: -2}


@pytest.mark.parametrize("outcome", [[0, 1, 1], [0, 1], [0, 1, np.nan], {4: 1, 9: 0, 2: 0}])
def test_a_cascade_ends_at_the_first_success(outcome):
    agent = ppb.Agent(zoo("cascade", shown=3))
    agent.observe((9, 4, 2), outcome)
    assert seen(agent) == {9: 0, 4: 1}


def test_a_cascade_arrives_in_parts():
    agent = ppb.Agent(zoo("cascade", shown=3), rng=0)
    decision = agent.choose()
    first, second, third = decision.action
    agent.observe(decision, {second: 0})
    with pytest.raises(ppb.DataError, match="first success"):
        agent.observe(decision, {first: 1})
    agent.observe(decision, {third: 1})
    assert agent.pending == [decision]
    agent.observe(decision, {first: 0})
    assert not agent.pending
    again = ppb.Agent(agent.problem)
    again.observe_log(agent.history)
    assert seen(again) == {first: 0, second: 0, third: 1}


def test_a_cascades_regret_is_in_the_chance_of_any_click():
    attraction = np.array([0.5, 0.4, 0.1, *[0.05] * 13])
    environment = ppb.Environment(zoo("cascade"), {"attraction": attraction})
    assert environment.regret((2, 1)) == pytest.approx(0.9 * 0.6 - 0.5 * 0.6)


def test_a_cascade_over_listed_sets_maximises_the_product():
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 1000 * np.array([5, 5, 9]), 1000 * np.array([5, 5, 1])))
    problem = ppb.Problem(model, "y", ppb.Subsets([(0, 1), (2,)]), feedback="cascade")
    assert ppb.Agent(problem, rng=0).choose().action == (2,)


def test_a_function_can_show_neighbours():
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1, shape=10))
    problem = ppb.Problem(model, "y", feedback=lambda chosen, _: [chosen[0], (chosen[0] + 1) % 10])
    agent, environment = ppb.Agent(problem, rng=0), ppb.Environment(problem, rng=0)
    decision = agent.choose()
    agent.observe(decision, environment.step(decision.action))
    assert set(seen(agent)) == {decision.action, (decision.action + 1) % 10}
    assert not agent.pending
    agent.observe(decision, {(decision.action + 5) % 10: 1})
    assert agent.history["round"].tolist() == [0, 0, 0]
    with pytest.raises(ppb.DataError, match="already observed"):
        agent.observe(decision, {decision.action: 1})


def test_less_feedback_costs_more_regret():
    regrets = [
        final_regret(
            ppb.simulate(zoo("projects", feedback=kind), horizon=100, runs=60, measures=(), rng=0)
        )
        for kind in ("full", "semi", "sum")
    ]
    for richer, poorer in itertools.pairwise(regrets):
        assert poorer.mean() > richer.mean()
        assert errors_away(poorer - richer, 0) > 3


def test_a_points_total_weighs_each_outcome():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", shape=3), 1e-6)
    problem = ppb.Problem(model, "y", ppb.Ball(1), feedback="sum")
    environment = ppb.Environment(problem, {"mu": [1, 2, 3]}, rng=0)
    assert environment.step((0.6, 0, -0.8)) == pytest.approx(-1.8, abs=1e-4)


def test_endpoints_and_closed_roads_change_by_round():
    routes = ppb.ShortestPath(nx.cycle_graph(5))
    with pm.Model(coords={"edge": routes.labels}) as model:
        pm.LogNormal("time", pm.Normal("mu", 0, 0.01, dims="edge"), 0.01, dims="edge")
    problem = ppb.Problem(model, "time", routes)
    agent, trip = ppb.Agent(problem, rng=0), {"source": 0, "target": 2}
    environment = ppb.Environment(problem, {"mu": 0})
    assert agent.choose(trip).action == ((0, 1), (1, 2))
    detour = agent.choose(trip, available=routes.labels[1:]).action
    assert detour == ((0, 4), (3, 4), (2, 3))
    assert environment.regret(detour, trip) == pytest.approx(1, abs=1e-3)
    assert environment.regret(detour, trip, available=routes.labels[1:]) == 0
    with pytest.raises(ppb.DataError, match="'target' is missing"):
        agent.choose({"source": 0})

    def trips(rng):
        return dict(zip(trip, rng.integers(5, size=2), strict=True))

    result = ppb.simulate(problem, horizon=30, contexts=trips, measures=(), rng=0)
    assert final_regret(result) == 0


def test_an_oracle_gets_the_context_that_it_names():
    def best_or_forced(scores, context):
        return [context.get("force", scores.argmax())]

    problem = ppb.Problem(zoo("bernoulli").spec.model, "success", ppb.Oracle(best_or_forced))
    assert ppb.Agent(problem).choose({"force": 6}).action == (6,)


def test_a_rule_takes_an_outcome_that_was_first_reported_as_unseen():
    problem = ppb.Problem(zoo("bernoulli").spec.model, "success", feedback=lambda chosen, _: chosen)
    agent = ppb.Agent(problem, rng=0)
    decision = agent.choose()
    agent.observe(decision, {decision.action: np.nan})
    agent.observe(decision, {decision.action: 1})
    assert agent.history["outcome"].tolist() == [1]
    agent.observe(empty := agent.choose(), {})
    with pytest.raises(ppb.DataError, match="not pending"):
        agent.observe(empty, {empty.action: 1})
