import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import ppbandits as ppb
from tests.helpers import errors_away, zoo


def snapshot(agent):
    learner = agent._learner
    state = {name: array.tolist() for name, array in learner.engine.state().items()}
    return (
        state,
        learner.stream.words().tolist(),
        learner.rounds,
        agent.history.to_csv(),
        agent.pending,
    )


def trained(problem, rounds=5, **options):
    agent, environment = ppb.Agent(problem, rng=0, **options), ppb.Environment(problem, rng=1)
    for _ in range(rounds):
        decision = agent.choose()
        agent.observe(decision, environment.step(decision.action))
    return agent


X = np.ones((30, 5))
BAD_CALLS = {
    "unknown arm": ("bernoulli", lambda a, d: a.observe(12, 1), "unknown component 12"),
    "outside the support": ("bernoulli", lambda a, d: a.observe(d, 2), "whole number from 0 to 1"),
    "a fraction": ("bernoulli", lambda a, d: a.observe(d, 0.5), "cannot be 0.5"),
    "text": ("bernoulli", lambda a, d: a.observe(d, "yes"), "must be numbers"),
    "too long": ("bernoulli", lambda a, d: a.observe(d, [1, 0]), "wrong length"),
    "too short": ("projects", lambda a, d: a.observe(d, [1, 0]), "3 components"),
    "infinite": ("projects", lambda a, d: a.observe(d, [1, 0, np.inf]), "finite"),
    "overflowing": ("projects", lambda a, d: a.observe(d, [1, 0, 1e200]), "too large"),
    "not in the action": ("projects", lambda a, d: a.observe((0, 1, 2), {5: 1}), "not part"),
    "a time of zero": ("bridge", lambda a, d: a.observe(d, [1] * 19 + [0]), "above 0"),
    "nothing available": ("bernoulli", lambda a, d: a.choose(available=[]), "empty"),
    "too few available": ("projects", lambda a, d: a.choose(available=[1, 2]), "available"),
    "a mask": ("bernoulli", lambda a, d: a.choose(available=np.ones(10, bool)), "not a mask"),
    "unwanted context": ("bernoulli", lambda a, d: a.choose({"x": 1}), "unknown context 'x'"),
    "another's decision": (
        "bernoulli",
        lambda a, d: a.observe(ppb.Agent(a.problem, rng=9).choose_many(6)[-1], 1),
        "another agent",
    ),
    "too many decisions": ("bernoulli", lambda a, d: a.choose_many(10**9), "limit"),
    "too many draws": ("bernoulli", lambda a, d: a.posterior(10**10), "limit"),
}


@pytest.mark.parametrize("name", BAD_CALLS)
def test_a_bad_call_is_named_and_changes_nothing(name):
    model, call, message = BAD_CALLS[name]
    agent = trained(zoo(model))
    decision, before = agent.choose(), snapshot(agent)
    with pytest.raises(ValueError, match=message):
        call(agent, decision)
    assert snapshot(agent) == before


@pytest.mark.parametrize(
    ("context", "message"),
    [
        (None, "'x' is missing"),
        ({"x": X, "y": 1}, "unknown context 'y'"),
        ({"x": X.T}, r"shape \(5, 30\)"),
        ({"x": X * np.nan}, "NaN"),
        (X, "mapping"),
        ({"x": X * 1e308}, "NaN or infinite"),
    ],
)
def test_a_bad_context_is_named_and_changes_nothing(context, message):
    agent = ppb.Agent(zoo("linear", contextual=True), rng=0)
    before = snapshot(agent)
    with pytest.raises(ValueError, match=message):
        agent.choose(context)
    assert snapshot(agent) == before


def test_a_context_index_out_of_range_is_refused():
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1, shape=4)[pm.Data("item", np.array([0, 1]))])
    problem = ppb.Problem(model, "y", context="item")
    agent, wrong = ppb.Agent(problem, rng=0), {"item": [0, 4]}
    agent.observe(1, 1, {"item": [0, 3]})
    log = pd.DataFrame({"component": 0, "y": 1, "item[0]": [1, 10**9], "item[1]": 0})
    for call, message in [
        (lambda: agent.choose(wrong), "'item' is out of range"),
        (lambda: agent.observe(0, 1, wrong), "'item' is out of range"),
        (lambda: ppb.Environment(problem).step(0, wrong), "'item' is out of range"),
        (lambda: agent.observe_log(log), "row 1, column 'item'"),
    ]:
        with pytest.raises(ppb.DataError, match=message):
            call()
    assert agent._learner.engine.state()["seen"][:, 0].tolist() == [0, 0, 0, 1]


def test_a_labelled_context_goes_by_its_labels():
    agent = ppb.Agent(zoo("linear", contextual=True), rng=0)
    x = pd.DataFrame(np.arange(150.0).reshape(30, 5))
    np.testing.assert_array_equal(agent.choose({"x": x.iloc[::-1, ::-1]}).context["x"], x)
    with pytest.raises(ppb.DataError, match="coords"):
        agent.choose({"x": x.add_prefix("f")})


def test_a_score_against_the_reward_shows_in_the_first_real_context():
    with pm.Model() as model:
        cost = pm.Deterministic("cost", pm.Normal("mu", shape=3) * pm.Data("x", 0.0))
        pm.Normal("profit", -pm.Data("action", np.zeros(3)) @ cost, 1)
    problem = ppb.Problem(model, "profit", score="cost", reward="profit", context="x")
    with pytest.raises(ppb.ModelError, match="does not maximise"):
        ppb.Agent(problem).choose({"x": 2.0})


def test_sample_means_count_a_round_with_no_click_and_no_spend():
    with pm.Model() as model:
        click = pm.Bernoulli("click", pm.Beta("p", 1, 1, shape=2))
        pm.Deterministic("revenue", click * pm.LogNormal("spend", pm.Normal("mu", shape=2), 1))
    agent = ppb.Agent(ppb.Problem(model, ["click", "spend"], score="revenue"), ppb.UCB(0))
    agent.observe(0, {"click": 0})
    for parts in ({"click": 1}, {"spend": 9}), ({"click": 0}, {"spend": 5}):
        decision = agent.choose(available=[0])
        for part in parts:
            agent.observe(decision, part)
    assert agent.choose().scores[0] == 3


def test_a_decision_keeps_its_context():
    late, prompt = (ppb.Agent(zoo("linear", contextual=True), rng=0) for _ in range(2))
    x = X.copy()
    decision = late.choose({"x": x})
    x[:] = 5
    late.choose({"x": x})
    late.observe(decision, 2.0)
    prompt.observe(decision.action, 2.0, {"x": X})
    assert snapshot(late)[0] == snapshot(prompt)[0]


@pytest.mark.parametrize("name", ["projects", "correlated_bridge"])
def test_parts_in_any_order_equal_the_whole(name):
    whole, parts = (ppb.Agent(zoo(name), discount=0.8, rng=0) for _ in range(2))
    twins, decisions = whole.choose_many(3), parts.choose_many(3)
    rng = np.random.default_rng(0)
    arrivals = [(d, {label: rng.uniform(1, 2)}) for d in decisions for label in d.action]
    for twin in twins:
        whole.observe(twin, {k: v for d, part in arrivals if d == twin for k, v in part.items()})
    for at in rng.permutation(len(arrivals)):
        assert arrivals[at][0] in parts.pending
        parts.observe(*arrivals[at])
        with pytest.raises(ppb.DataError, match="already observed"):
            parts.observe(*arrivals[at])
    assert not parts.pending
    np.testing.assert_allclose(parts.choose().scores, whole.choose().scores, rtol=1e-9)


def test_a_dropped_decision_keeps_what_arrived():
    agent = ppb.Agent(zoo("projects"), rng=0)
    decision = agent.choose()
    agent.observe(decision, [1.0, np.nan, np.nan])
    agent.drop(decision)
    assert (agent.pending, len(agent.history)) == ([], 1)
    with pytest.raises(ppb.DataError, match="dropped"):
        agent.observe(decision, [np.nan, 1.0, 1.0])


def test_discounting_goes_by_round_and_towards_the_prior():
    agent = ppb.Agent(zoo("bernoulli"), discount=0.5, rng=0)
    old, new = agent.choose(available=[0]), agent.choose(available=[1])
    agent.observe(new, 1)
    agent.observe(old, 1)
    assert agent._learner.engine.state()["seen"][:2, 0].tolist() == [0.5, 1]
    agent.choose_many(5000)
    assert errors_away([decision.scores for decision in agent.choose_many(2000)], 0.5) < 4


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["conjugate", "smc", "mcmc"])
def test_a_discounted_agent_recovers_from_a_switch_and_a_plain_one_lags(engine):
    def late_share(discount, seed):
        agent = ppb.Agent(zoo("bernoulli"), engine=engine, discount=discount, rng=seed)
        rng, picks = np.random.default_rng(seed), []
        for round_ in range(500):
            decision = agent.choose(available=[0, 1])
            rates = (0.9, 0.5) if round_ < 400 else (0.1, 0.5)
            agent.observe(decision, rng.random() < rates[decision.action])
            picks.append(decision.action)
        return np.mean(picks[-70:])

    shares = np.array([[late_share(discount, seed) for discount in (0.97, 1)] for seed in range(5)])
    assert shares[:, 0].mean() > 0.5 > shares[:, 1].mean()
    assert errors_away(shares[:, 0] - shares[:, 1], 0) > 3


@pytest.mark.parametrize("name", ["bernoulli", "hierarchical"])
def test_looking_changes_no_choice(name):
    watched, alone = trained(zoo(name)), trained(zoo(name))
    watched.posterior(prior=True), watched.entropy(), watched.optimal_actions()
    np.testing.assert_array_equal(watched.choose(propensity=True).scores, alone.choose().scores)


def interrupted_at(line, call):
    """Raise KeyboardInterrupt at the given line run in the package. Say if it was reached."""
    remaining = line

    def trace(frame, event, _):
        nonlocal remaining
        if not frame.f_globals.get("__name__", "").startswith(ppb.__name__):
            return None
        remaining -= event == "line"
        if remaining == 0:
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


@pytest.mark.parametrize("engine", ["conjugate", "smc", "mcmc"])
@pytest.mark.parametrize("step", ["choose", "observe", "observe_log"])
def test_ctrl_c_at_any_line_leaves_a_step_whole_or_undone(engine, step):
    def prepared():
        agent = trained(zoo("bernoulli"), engine=engine, discount=0.5)
        decision, log = agent.choose(), agent.history
        return agent, {
            "choose": agent.choose,
            "observe": lambda: agent.observe(decision, 1),
            "observe_log": lambda: agent.observe_log(log),
        }[step]

    (twin, whole_step), (agent, call) = prepared(), prepared()
    whole_step()
    before, line = snapshot(agent), 1
    while interrupted_at(line, call) and snapshot(agent) == before:
        line += 1 + line // 40
    assert line > 10
    assert snapshot(agent) == snapshot(twin) != before, line


@pytest.mark.parametrize("engine", ["conjugate", "smc"])
def test_threads_lose_nothing(engine):
    agent = ppb.Agent(zoo("bernoulli"), engine=engine, rng=0)

    def work(_):
        decisions = [agent.choose() for _ in range(100)]
        for decision in decisions:
            agent.observe(decision, decision.id % 2)
        return [decision.id for decision in decisions]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            ids = np.concatenate(list(pool.map(work, range(4))))
    finally:
        sys.setswitchinterval(interval)
    assert sorted(ids) == sorted(agent.history["round"]) == list(range(400))
    assert not agent.pending


@pytest.mark.parametrize("available", [[0] * 5 + [1] * 5, {0: True, 1: False}])
def test_a_mask_is_not_read_as_labels(available):
    with pytest.raises(ppb.ActionError, match="available lists"):
        ppb.Agent(zoo("bernoulli")).choose(available=available)


def test_a_duration_and_a_bad_seed_are_named():
    with pytest.raises(ppb.DataError, match="must be numbers"):
        ppb.Agent(zoo("gaussian")).observe(0, np.array([90], "m8[ns]"))
    with pytest.raises(ppb.BanditError, match="rng must be"):
        ppb.Agent(zoo("gaussian"), rng="one")
