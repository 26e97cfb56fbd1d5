"""Files that a release wrote must open, whole, in every later one. Never rewrite a fixture."""

import shutil

import pandas as pd
import pymc as pm
import pytest

import ppbandits as ppb
from tests.helpers import ROOT, draws, errors_away

FIXTURES = ROOT / "tests/fixtures"
STUDY = {"horizon": 4, "runs": 2, "checkpoints": [0, 4], "rng": 7}


@pytest.fixture(scope="module")
def problem():
    with pm.Model(coords={"arm": ["a", "b", "c"]}) as model:
        pm.Bernoulli("click", pm.Beta("p", 1, 1, dims="arm"), dims="arm")
    return ppb.Problem(model, "click", ppb.TopM(2))


@pytest.mark.parametrize("engine", ["conjugate", "mcmc"])
def test_an_agent_of_format_1_opens(problem, engine):
    agent = ppb.Agent.load(FIXTURES / f"agent-1-{engine}.nc", problem)
    expected = {
        "round": [0, 0, 1],
        "component": ["a", "b", "c"],
        "outcome": [1.0, 0.0, 1.0],
        "count": 1,
    }
    pd.testing.assert_frame_equal(agent.history, pd.DataFrame(expected))
    assert (agent.engine, agent.discount, agent.policy) == (engine, 0.5, ppb.Thompson())
    (decision,) = agent.pending
    assert (decision.id, decision.action) == (1, ("b", "c"))
    agent.observe(decision, {"b": 1})
    assert not agent.pending
    batch_means = draws(agent, "p")[:4000].reshape(40, -1, 3).mean(axis=1)
    assert errors_away(batch_means, [1.5 / 2.5, 2 / 3.5, 2 / 3]) < 4


def test_kept_runs_of_format_1_open(problem, tmp_path, monkeypatch):
    shutil.copy(FIXTURES / "runs-1.sqlite", tmp_path / "runs.sqlite")
    monkeypatch.delattr("ppbandits.simulation.runner.Runner.run")  # nothing may be played again
    result = ppb.simulate(problem, resume=tmp_path, **STUDY)
    assert result["reward"].to_numpy().tolist() == [[[1, 1, 1, 2], [1, 3, 4, 6]]]
    assert result["entropy"].sel(checkpoint=0).to_numpy() == pytest.approx(1.0986, abs=0.05)
