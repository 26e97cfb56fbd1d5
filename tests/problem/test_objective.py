"""What is optimised is what the user meant, and regret is measured against it."""

import functools
import itertools

import networkx as nx
import numpy as np
import pymc as pm
import pytest

import ppbandits as ppb
from ppbandits.actions.top import BestOne
from ppbandits.jit import Stream
from tests.helpers import errors_away, final_regret

QUICK = {"horizon": 30, "measures": (), "progress": False, "rng": 0}
PRICES, CHANCES = np.array([5, 1, 3, -1, 2.0]), np.array([0.1, 0.9, 0.4, 0.2, 0.7])


class Plays(ppb.Policy):
    def choose(self, belief):
        return None, [0]


def coins(actions=None):
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1, shape=3))
    return ppb.Problem(model, "y", actions)


@pytest.mark.parametrize("truth", [{"p": [0.9, 0.5, 0.1]}, np.tile([1, 1, 0], (30, 1))])
def test_an_oracle_that_points_the_wrong_way_is_exposed(truth):
    with pytest.raises(ppb.ModelError, match="more than the oracle's best"):
        ppb.simulate(coins(ppb.Oracle(np.argmin)), Plays(), truth=truth, **QUICK)


def test_the_compiled_loop_does_not_clip_regret():
    problem = coins()
    problem.solver.kernel = BestOne(1.0)  # a planted bug: it minimises
    with pytest.raises(ppb.ModelError, match="more than the oracle's best"):
        ppb.simulate(problem, truth={"p": [0.5, 0.6, 0.4]}, **QUICK)


def paid(weights):
    with pm.Model() as model:
        played = pm.Data("action", np.zeros(4))
        y = pm.Normal("y", pm.Normal("mu", [50, 4, 3, 2], 0.01), 1)
        pm.Deterministic("pay", (played * y * weights()).sum())
    return model


def test_a_reward_that_disagrees_only_among_the_lesser_actions_is_refused():
    model = paid(lambda: np.array([1, 1, 1, 1.6]))
    with pytest.raises(ppb.ModelError, match="are available"):
        ppb.Problem(model, "y", ppb.TopM(2), score="mu", reward="pay")


def test_a_reward_is_held_to_the_score_in_every_context():
    model = paid(lambda: pm.Data("w", np.ones(4)))
    problem = ppb.Problem(model, "y", score="mu", reward="pay", context="w")
    agent, world = ppb.Agent(problem), ppb.Environment(problem)
    assert {agent.choose({"w": np.ones(4)}, [1, 2]).action for _ in range(2)} == {1}
    assert {agent.choose({"w": np.full(4, 1.0 + n)}).action for n in range(20)} == {0}
    for call in agent.choose, agent.recommend, functools.partial(world.regret, 0):
        with pytest.raises(ppb.ModelError, match="does not maximise"):
            call({"w": [1, 1, 1, 30]})
    with pytest.raises(ppb.ModelError, match="does not maximise"):
        agent.choose({"w": [1, 1, 2, 1]}, available=[1, 2])


@functools.cache
def trips(minimize):
    routes = ppb.ShortestPath(nx.DiGraph([(0, 1), (1, 2), (0, 2)]), 0, 2)
    with pm.Model(coords={"edge": routes.labels}) as model:
        played = pm.Data("action", np.zeros(3), dims="edge")
        pm.Normal("time", played @ pm.Normal("mu", 4, 0.01, dims="edge"), 0.01)
    return ppb.Problem(model, "time", routes, minimize=minimize)


def test_a_bare_reward_on_routes_needs_a_direction():
    with pytest.raises(ppb.ModelError, match="minimize=True"):
        trips(None)
    assert ppb.Agent(trips(False)).choose().action == ((0, 1), (1, 2))


def test_a_minimised_reward_is_a_cost_everywhere():
    problem, direct = trips(True), ((0, 2),)
    policies = ppb.Thompson, ppb.Greedy, ppb.BayesUCB, ppb.InformationDirected
    assert {ppb.Agent(problem, policy(), rng=0).choose().action for policy in policies} == {direct}
    assert ppb.Agent(problem, rng=0).recommend().action == direct
    assert ppb.Environment(problem, {"mu": 4}).regret(((0, 1), (1, 2))) == 4
    result = ppb.simulate(problem, truth={"mu": 4}, **QUICK)
    assert final_regret(result) == 0
    assert result["reward"].to_numpy()[0, 0, -1] == pytest.approx(-120, abs=0.3)
    assert "minimise the mean of the reward" in problem.explain()


@functools.cache
def shop(score, actions=None, minimize=None):
    with pm.Model() as model:
        logit = pm.Normal("logit", shape=5)
        p = pm.Deterministic("p", pm.math.sigmoid(logit))
        pm.Deterministic("pay", pm.Bernoulli("y", p) * PRICES)
        pm.Deterministic("mean_pay", p * PRICES)
    actions = actions or ppb.Ranking(3)
    return ppb.Problem(model, "y", actions, score=score, feedback="cascade", minimize=minimize)


def takings(ranking, chances):
    reached = np.cumprod([1, *(1 - chances[list(ranking)])])
    return sum(
        share * chances[item] * PRICES[item] for share, item in zip(reached, ranking, strict=False)
    )


@pytest.mark.parametrize(
    ("score", "actions", "sign"),
    [("pay", None, 1), ("mean_pay", None, -1), ("pay", ppb.TopM(3), 1)],
)
def test_a_priced_cascade_agrees_with_brute_force(score, actions, sign):
    problem = shop(score, actions, sign < 0)
    arrange = itertools.combinations if actions else itertools.permutations
    worth = {ranking: sign * takings(ranking, CHANCES) for ranking in arrange(range(5), 3)}
    world = ppb.Environment(problem, {"logit": np.log(CHANCES / (1 - CHANCES))})
    for ranking, own in worth.items():
        assert world.regret(ranking) == pytest.approx(max(worth.values()) - own)
    objective, stream, context = problem.objective, Stream.seeded(0), problem.inputs.blank
    thetas = 3 * stream.generator.normal(size=(50, 5))
    best = objective.values(thetas, objective.best_many(thetas, stream, context), context)
    values = objective.values(thetas, np.array(list(worth)), context)
    assert best.diagonal() == pytest.approx(values.max(axis=1))


def test_a_priced_cascade_pays_for_the_first_click_only():
    with pm.Model() as model:
        pm.Deterministic("pay", pm.Bernoulli("y", pm.Beta("p", 1, 1, shape=5)) * PRICES)
    problem = ppb.Problem(model, "y", ppb.Ranking(3), score="pay", feedback="cascade")
    result = ppb.simulate(problem, truth={"p": CHANCES}, **QUICK | {"horizon": 1000})
    best = max(takings(ranking, CHANCES) for ranking in itertools.permutations(range(5), 3))
    steps = np.diff((result["reward"] + result["regret"]).to_numpy()[0, 0])
    assert errors_away(steps, best) < 4
    assert set(ppb.Agent(problem).choose(available=[1, 3, 4]).action) == {1, 3, 4}


def test_a_priced_cascade_is_told_from_one_with_another_last_price(tmp_path):
    def priced(last):
        with pm.Model() as model:
            click = pm.Bernoulli("y", pm.Beta("p", 1, 1, shape=3))
            pm.Deterministic("pay", click * np.array([1, 0.5, last]))
        return ppb.Problem(model, "y", ppb.Ranking(2), score="pay", feedback="cascade")

    ppb.Agent(problem := priced(0.2)).save(tmp_path / "agent.nc")
    ppb.Agent.load(tmp_path / "agent.nc", problem)
    with pytest.raises(ppb.StorageError):
        ppb.Agent.load(tmp_path / "agent.nc", priced(0.9))


def test_a_cascades_score_is_a_chance_or_a_payment():
    assert shop("p").objective.priced is None
    with pytest.raises(ppb.ModelError, match="probability"):
        shop("logit")
