"""A regression's engine, where it meets the agent's other features."""

import functools

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest

import ppbandits as ppb
from ppbandits.inference.glm import engine
from tests.helpers import errors_away


@functools.cache
def orders():
    """Two arms are played at once. Past a price of 2, an arm also reads its neighbour's weight."""
    with pm.Model(coords={"arm": list("abc")}) as model:
        price, weights = pm.Data("price", 1.0), pm.Normal("w", shape=(3, 2))
        spill = pt.maximum(price - 2, 0) * weights[::-1, 1]
        pm.Poisson("y", pt.exp(weights[:, 0] - price * weights[:, 1] / 2 + spill), dims="arm")
    return ppb.Problem(model, "y", ppb.TopM(2), context="price")


def play(agent, rounds, seed=0, top=2):
    rng, world = np.random.default_rng(seed), ppb.Environment(orders(), rng=1)
    scores = []
    for price in rng.uniform(0, top, rounds):
        decision = agent.choose({"price": price})
        agent.observe(decision, world.step(decision))
        scores.append(decision.scores)
    return np.array(scores)


@pytest.mark.parametrize("discount", [1, 0.98])
def test_saving_and_looking_change_no_later_decision(tmp_path, discount):
    agent = ppb.Agent(orders(), discount=discount, rng=0)
    assert "a fitted Gaussian proposes" in orders().explain()
    play(agent, 130)
    agent.save(tmp_path / "agent.nc")
    loaded = ppb.Agent.load(tmp_path / "agent.nc", orders())
    agent.posterior(40)
    np.testing.assert_array_equal(play(agent, 700, top=3), play(loaded, 700, top=3))


@pytest.mark.parametrize("step", ["refit", "settle"])
@pytest.mark.parametrize("discount", [1, 0.98])
def test_an_interrupted_update_changes_nothing(monkeypatch, step, discount):
    agent, twin = (ppb.Agent(orders(), discount=discount, rng=0) for _ in range(2))
    np.testing.assert_array_equal(play(agent, 100), play(twin, 100))
    usual = getattr(engine, step)

    def interrupted(*arguments):
        usual(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(engine, step, interrupted)
        agent.observe(["a", "b"], {"a": 500, "b": 0}, {"price": 1.0})
    np.testing.assert_array_equal(play(agent, 100, seed=1), play(twin, 100, seed=1))


def test_a_row_that_couples_blocks_keeps_what_was_learnt():
    """It is the same as reading all rows in one log, which lays the blocks out once."""
    agent, reader = ppb.Agent(orders(), rng=0), ppb.Agent(orders(), rng=1)
    play(agent, 150)
    play(agent, 30, top=3)
    reader.observe_log(agent.history)
    ours, theirs = (one.posterior(2000).posterior["w"].values for one in (agent, reader))
    differences = (ours - theirs).reshape(-1, 6)
    assert errors_away(differences, 0, 0.04 * theirs.std(axis=(0, 1)).ravel()) < 4


def test_a_count_in_a_log_is_that_many_rows():
    lines = pd.DataFrame({"component": ["a", "b"], "y": [2, 0], "price": [1.0, 0.5]})
    counted, repeated = ppb.Agent(orders(), rng=0), ppb.Agent(orders(), rng=1)
    counted.observe_log(lines.assign(y=lines["y"] * 40, count=40), count="count")
    repeated.observe_log(pd.concat([lines] * 40, ignore_index=True))
    ours, theirs = (one.posterior(2000).posterior["w"].values for one in (counted, repeated))
    assert errors_away((ours - theirs).reshape(-1, 6), 0) < 4


def test_a_context_that_overflows_is_refused_and_changes_nothing():
    agent, twin = ppb.Agent(orders(), rng=0), ppb.Agent(orders(), rng=0)
    with pytest.raises(ppb.DataError):
        agent.observe(["a", "b"], {"a": 1, "b": 2}, {"price": 1e200})
    np.testing.assert_array_equal(play(agent, 20), play(twin, 20))


@pytest.mark.slow
def test_decisions_are_calibrated_under_their_own_feedback():
    """Given the history, a decision's scores are distributed like the true ones."""
    ranks = []
    for run in range(300):
        rng = np.random.default_rng(run)
        truth, agent = rng.normal(size=(3, 2)), ppb.Agent(orders(), rng=rng)
        for price in rng.uniform(0, 2, 60):
            decision = agent.choose({"price": price})
            rates = np.exp(truth[:, 0] - price * truth[:, 1] / 2)
            counts = dict(zip("abc", rng.poisson(rates), strict=True))
            agent.observe(decision, {arm: counts[arm] for arm in decision.action})
            ranks.append((decision.scores > rates).mean())
    assert errors_away(np.reshape(ranks, (300, -1)).mean(axis=1), 0.5) < 4


def test_a_discount_that_wears_every_row_away_gives_the_prior_back():
    agent = ppb.Agent(orders(), discount=0.5, rng=0)
    play(agent, 100)
    for _ in range(3):
        agent.choose_many(1100, {"price": 1.0})
    weights = agent.posterior(2000).posterior["w"].values.reshape(-1, 6)
    assert errors_away(np.hstack([weights, weights**2 - 1]), 0) < 4
    play(agent, 10)
