"""Every action passes one check, whoever brings it."""

import copy
import dataclasses
import functools
import pickle
import threading

import networkx as nx
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import ppbandits as ppb
from tests.helpers import zoo

QUICK = {"horizon": 12, "measures": (), "progress": False, "rng": 0}


@functools.cache
def coins(actions=None, feedback="semi"):
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1, shape=4))
    return ppb.Problem(model, "y", actions, feedback=feedback)


def everything(chosen, outcomes):
    return range(4)


@functools.cache
def by_day():
    with pm.Model() as model:
        day = pm.Data("day", np.array(0))  # counted from 1, so the example is no real day
        pm.Normal("y", pm.Normal("mu", shape=(3, 2))[day - 1], 1)
    return ppb.Problem(model, "y", context="day")


class Does(ppb.Policy):
    def __init__(self, function):
        self.function = function

    def choose(self, belief):
        return self.function(belief)


@pytest.mark.parametrize(
    "choice",
    [[1], [1, 1], [0, 1, 2], [0, 4], [0, -1], [0, 1.5], [[0, 1]], [True, False], "ab", [0, 3]],
)
def test_a_policys_bad_choice_is_refused_and_changes_nothing(choice):
    agent = ppb.Agent(coins(ppb.TopM(2)), Does(lambda _: (None, choice)))
    for call in agent.choose, functools.partial(agent.choose_many, 2):
        with pytest.raises(ppb.ActionError, match="Does"):
            call(available=[0, 1, 2])
    assert not agent.pending


def test_a_policys_point_must_lie_in_the_set():
    with pytest.raises(ppb.ActionError, match="outside the ball"):
        ppb.Agent(coins(ppb.Ball(1)), Does(lambda _: (None, np.ones(4)))).choose()


@pytest.mark.parametrize(
    "call",
    [
        lambda b: b.values(b.draws(2), np.array([[10**9]])),
        lambda b: b.values(b.draws(2), [[-2]]),
        lambda b: b.values(b.draws(2), [[0, 1]]),
        lambda b: b.values(b.draws(2)[:, :1], [[0]]),
        lambda b: b.solve(np.zeros((2, 4))),
        lambda b: b.solve([0, np.nan, 1, 2]),
        lambda b: b.draws(-1),
        lambda b: b.quantiles([2.0]),
        lambda b: np.array([0]),
        lambda b: (np.zeros(3), [0]),
    ],
)
def test_a_policys_bad_arguments_never_reach_compiled_code(call):
    with pytest.raises(ppb.BanditError):
        ppb.Agent(coins(), Does(call)).choose()


def test_a_policy_may_pass_lists_and_strided_arrays():
    def look(belief):
        thetas = np.arange(16).reshape(2, 8)[:, ::2]
        assert belief.values(thetas, [[3, 1], [2]]).tolist() == [[8, 4], [24, 12]]
        return [1, 2, 3, 4], belief.solve([1, 2, -np.inf, 4]).astype("int8")

    assert ppb.Agent(coins(ppb.TopM(2)), Does(look)).choose().action == (1, 3)


@pytest.mark.parametrize("parent", [ppb.Thompson, ppb.Greedy, ppb.UCB])
def test_a_subclass_is_played_by_its_own_choose(parent):
    class Last(parent):
        def choose(self, belief):
            return super().choose(belief)[0], np.array([3])

    agent = ppb.Agent(coins(), Last(), rng=0)
    assert {decision.action for decision in agent.choose_many(9)} == {3}
    assert agent.choose(propensity=True).propensity == 1
    result = ppb.simulate(coins(), Last(), truth={"p": [0.9, 0.1, 0.1, 0.4]}, **QUICK)
    assert result["regret"].max() == pytest.approx(6)


@dataclasses.dataclass(frozen=True)
class Pairs(ppb.ActionSet):
    """Two neighbours. It never looks at what is open, and `shift` spoils its answers."""

    shift: int = 0

    def bind(self, labels, minimize):
        solver = PairSolver()
        vars(solver).update(labels=labels, minimize=minimize, width=2, shift=self.shift)
        return solver


class PairSolver(ppb.Solver):
    def solve(self, scores, stream, constraints=None):
        first = (scores[1:] + scores[:-1]).argmax()
        return [first, first + 1 + self.shift]

    def parse(self, action, constraints=None):
        if action[1] != action[0] + 1:
            raise ppb.ActionError("not neighbours")
        return np.array(action, "int32")

    def describe(self):
        return "two neighbours"


def test_a_users_solver_is_held_to_its_set_and_to_what_is_open():
    agent = ppb.Agent(coins(Pairs()), rng=0)
    assert {decision.action for decision in agent.choose_many(60)} == {(0, 1), (1, 2), (2, 3)}
    agent.observe((2, 3), [0, 1])
    assert agent.history["component"].tolist() == [2, 3]
    for call in (
        lambda: agent.choose(available=[0, 2]),
        lambda: agent.observe((3, 4), [0, 1]),
        lambda: ppb.Agent(coins(Pairs()), Does(lambda _: (None, [0, 2]))).choose(),
        lambda: coins(Pairs(shift=1)),
    ):
        with pytest.raises(ppb.ActionError):
            call()


class InTurn(ppb.Policy):
    def __init__(self):
        self.played = []

    def choose(self, belief):
        self.played.append(len(self.played) % 4)
        return None, self.played[-1:]


class InTurnAtOnce(InTurn):
    def choose_many(self, belief, count):
        return [self.choose(belief) for _ in range(count)]


@pytest.mark.parametrize("kind", [InTurn, InTurnAtOnce])
def test_a_policys_state_is_the_agents_own_and_only_real_choices_move_it(kind):
    policy = kind()
    agent, other = ppb.Agent(coins(), policy), ppb.Agent(coins(), policy)
    decisions = agent.choose_many(2, propensity=True)
    assert [(d.action, d.propensity) for d in decisions] == [(0, 1), (1, 1)]
    with pytest.raises(ppb.ActionError):
        agent.choose_many(2, available=[2])
    assert (agent.choose().action, other.choose().action) == (2, 0)
    assert (agent.policy.played, policy.played) == ([0, 1, 2], [])


def test_a_policy_that_cannot_be_copied_is_named():
    with pytest.raises(ppb.ModelError, match="__deepcopy__"):
        ppb.Agent(coins(), Does(threading.Lock()))


def test_a_sets_propensity_does_not_depend_on_its_order():
    policy = Does(lambda belief: (None, belief.stream.generator.permutation(2)))
    assert ppb.Agent(coins(ppb.TopM(2)), policy).choose(propensity=True).propensity == 1


def test_a_decision_is_frozen_throughout_and_so_are_its_copies(tmp_path):
    problem = coins(ppb.Oracle(lambda scores, context: [scores.argmax()]))
    agent, context = ppb.Agent(problem), {"tags": ["new"], "x": np.zeros(2)}
    first = agent.choose(context)
    context["tags"].append("old")
    agent.save(tmp_path / "agent.nc")
    (loaded,) = ppb.Agent.load(tmp_path / "agent.nc", problem).pending
    for decision in first, loaded, copy.deepcopy(first), pickle.loads(pickle.dumps(first)):
        assert decision == first and decision.context["tags"] == ["new"]
        with pytest.raises(AttributeError):
            decision.propensity = 1.0
        for part, key in (decision.scores, 0), (decision.context, "x"), (decision.context["x"], 0):
            with pytest.raises((TypeError, ValueError)):
                part[key] = 1


@pytest.mark.parametrize("feedback", ["full", everything])
def test_only_the_agent_that_issued_a_decision_takes_it(feedback, tmp_path):
    problem = coins(feedback=feedback)
    agent, twin = ppb.Agent(problem, rng=0), ppb.Agent(problem, rng=0)
    ours, theirs = agent.choose(), twin.choose()
    agent.observe(pickle.loads(pickle.dumps(ours)), {0: 1})
    for wrong in theirs, dataclasses.replace(ours, action=(ours.action + 1) % 4):
        with pytest.raises(ppb.DataError, match="another agent's"):
            agent.observe(wrong, {1: 1})
    agent.save(tmp_path / "agent.nc")
    loaded = ppb.Agent.load(tmp_path / "agent.nc", problem)
    with pytest.raises(ppb.DataError, match="another agent's"):
        loaded.observe(theirs, {1: 1})
    loaded.observe(ours, {1: 0})
    assert loaded.history["outcome"].tolist() == [1, 0]


def test_an_id_is_no_arm_anywhere():
    agent, world = ppb.Agent(coins(feedback="full")), ppb.Environment(coins(ppb.TopM(2)))
    decision = agent.choose()
    for call in (
        lambda: agent.observe(decision.id, [1, 0, 0, 0]),
        lambda: agent.observe(decision, {decision.id: 1}),
        lambda: agent.choose(available=[decision.id]),
        lambda: world.step((decision.id, 1)),
    ):
        with pytest.raises(ppb.ActionError, match="decision's id"):
            call()


def test_an_environment_plays_a_decision_in_its_own_context():
    world = ppb.Environment(by_day(), {"mu": [[0, 1], [0, 2], [0, 3]]})
    decision = ppb.Agent(by_day()).choose({"day": 2}, available=[0])
    assert world.regret(decision) == 2
    with pytest.raises(ppb.DataError, match="another context"):
        world.step(decision, {"day": 3})


@pytest.mark.parametrize("day", [0, -1, 4, 1e30])
def test_a_computed_index_must_be_in_range(day):
    agent = ppb.Agent(by_day())
    agent.observe(0, 1.0, {"day": 3})
    with pytest.raises(ppb.DataError, match="'day'"):
        agent.choose({"day": day})
    with pytest.raises(ppb.DataError, match="'day'"):
        agent.observe_log(pd.DataFrame({"component": [0], "y": [1.0], "day": [day]}))


def test_an_index_beside_an_unknown_one_and_a_slices_bound_are_checked():
    with pm.Model() as model:
        site, days = pm.Data("site", np.array(0)), pm.Data("days", np.array(1))
        table = pm.math.constant(np.ones((2, 3, 2)))[pm.Bernoulli("z", 0.5), site]
        pm.Normal("y", table + pm.Normal("mu", shape=5)[:days].sum(), 1)
    inputs = ppb.Problem(model, "y", context=["site", "days"]).inputs
    inputs.read({"site": 2, "days": 5})
    for site, days in (3, 1), (-1, 1), (0, -1):
        with pytest.raises(ppb.DataError, match="out of range"):
            inputs.read({"site": site, "days": days})


def test_a_position_may_be_minus_one():
    problem = zoo("position_clicks")
    inputs = problem.inputs.with_action(problem.inputs.blank.inputs, np.arange(3))
    assert inputs.min() == -1 and problem.inputs.indices.problem_with(inputs) is None


def test_a_decision_that_a_mask_limited_is_taken_back_without_the_mask():
    pairs = ppb.Matching(nx.path_graph("abcd"))
    with pm.Model(coords={"edge": pairs.labels}) as model:
        pm.Normal("y", pm.Normal("mu", dims="edge"), 1, dims="edge")
    problem = ppb.Problem(model, "y", pairs, minimize=True, feedback=lambda chosen, _: [0, 1])
    agent, (first, middle, _) = ppb.Agent(problem, rng=0), problem.components
    decision = agent.choose(available=[middle])
    seen = ppb.Environment(problem, rng=0).step(decision)
    for edge in first, middle:
        agent.observe(decision, {edge: seen[edge]})
    assert agent.history["round"].tolist() == [0, 0]
