"""The Pareto family, through each part of the package that a family must work with."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import ppbandits as ppb
from ppbandits.simulation.drivers import CompiledDriver
from tests.helpers import draws, errors_away


@pytest.fixture(scope="module")
def problem():
    with pm.Model() as model:
        pm.Uniform("y", 0, np.array([1, 2, 1]) * pm.Pareto("top", 3, 1, shape=3))
    return ppb.Problem(model, "y")


def test_posterior_under_a_discount_and_after_a_load(problem, tmp_path):
    agent = ppb.Agent(problem, engine="conjugate", discount=0.5, rng=0)
    for arm, value in (1, 5.0), (0, 0.5), (1, 3.0):
        agent.observe(arm, value)
    law = stats.pareto([3.5, 4.25, 3], scale=[1, 2.5, 1])
    levels = law.cdf(draws(agent, "top"))
    assert errors_away(levels, 0.5) < 4
    assert errors_away(stats.pareto(5, scale=2.5).cdf(draws(agent, "top")[:, 1]), 0.5) > 4
    engine = agent._learner.engine
    np.testing.assert_allclose(engine.mean(), law.mean())
    np.testing.assert_allclose(engine.quantiles(np.array([0.9])), [law.ppf(0.9)])
    agent.save(tmp_path / "agent.nc")
    loaded = ppb.Agent.load(tmp_path / "agent.nc", problem)
    np.testing.assert_array_equal(loaded.choose().scores, agent.choose().scores)


def test_the_compiled_loop_plays_as_an_agent_does(problem, monkeypatch):
    options = {"horizon": 60, "runs": 3, "discount": 0.95, "rng": 0}
    began, begin = [], CompiledDriver.begin
    monkeypatch.setattr(CompiledDriver, "begin", lambda *given: began.append(begin(*given)))
    compiled = ppb.simulate(problem, **options)
    monkeypatch.setattr(CompiledDriver, "fits", lambda *_: False)
    xr.testing.assert_allclose(compiled, ppb.simulate(problem, **options), rtol=1e-9)
    assert len(began) == 3


def test_a_context_scales_the_upper_end():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Data("x", 1.0) * pm.Pareto("top", 3, 1, shape=2))
    agent = ppb.Agent(ppb.Problem(model, "y", context="x"), engine="conjugate", rng=0)
    agent.observe(0, 8.0, context={"x": 4.0})
    agent.observe(0, 0.0, context={"x": 0.0})
    for context in 0.0, -1.0:
        with pytest.raises(ppb.DataError, match="impossible"):
            agent.observe(0, 1.0, context={"x": context})
    np.testing.assert_allclose(agent._learner.engine.mean(), [2 * 4 / 3, 3 / 2])
