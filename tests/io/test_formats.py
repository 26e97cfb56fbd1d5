"""Files that a release wrote must open, whole, in every later one. Never rewrite a fixture."""

import functools
import json
import shutil

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import ppbandits as ppb
from tests.fixtures import cases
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


@functools.cache
def built(build):
    return build()


def held(version, file):
    return json.loads((FIXTURES / f"format-{version}/holdings.json").read_text())[file]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", cases.AGENTS)
def test_a_stored_agent_opens_whole_and_goes_on_learning(version, name, tmp_path):
    (build, contexts, options), expected = cases.AGENTS[name], held(version, f"{name}.nc")
    agent = ppb.Agent.load(FIXTURES / f"format-{version}/{name}.nc", built(build))
    assert agent.policy == options.get("policy", ppb.Thompson())
    assert (agent.discount, agent.engine) == (
        options.get("discount", 1),
        options.get("engine", "conjugate"),
    )
    agent.save(tmp_path / "new.nc")
    for opened in ppb.Agent.load(tmp_path / "new.nc", agent.problem), agent:
        found = cases.holdings(opened)
        assert found["pending"] == expected["pending"]
        assert {key: found["history"][key] for key in expected["history"]} == expected["history"]

    # A sampled posterior, then as now, is worth at least 400 independent draws.
    w, worth = draws(agent, "w"), 4000 if agent.engine == "conjugate" else 400
    error = np.array(expected["sd"]) * np.sqrt(2 / worth)
    assert np.all(np.abs(w.mean(axis=0) - expected["mean"]) < 4 * error)
    assert np.all(np.abs(w.std(axis=0) - expected["sd"]) < 4 * error)
    context = contexts and contexts(np.random.default_rng(1))
    part, whole = agent.pending
    if agent.engine == "conjugate" and name != "reward":
        assert agent.choose(context).scores == pytest.approx(expected["next"])
    for decision, rest in (part, part.action[1:]), (whole, whole.action):
        agent.observe(decision, cases.outcome(agent.problem, dict.fromkeys(rest, 1)))
    assert not {part, whole} & set(agent.pending)
    assert len(agent.history) > len(expected["history"]["round"])
    assert agent.choose(context).id > whole.id


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", cases.STUDIES)
def test_kept_runs_open_whole_and_can_be_extended(version, name, tmp_path, monkeypatch):
    (build, options), expected = cases.STUDIES[name], held(version, f"{name}.sqlite")
    shutil.copy(FIXTURES / f"format-{version}/{name}.sqlite", tmp_path / "runs.sqlite")
    study = functools.partial(ppb.simulate, built(build), resume=tmp_path, **options)
    with pytest.raises(ppb.StorageError, match="another experiment"):
        study(truth={"w": 0.5})
    with monkeypatch.context() as patch:
        patch.delattr("ppbandits.simulation.runner.Runner.run")
        study(rng=None)
    result = study(runs=3)
    for variable, values in expected.items():
        np.testing.assert_array_equal(result[variable][:, :2], values)


def test_format_1_still_knows_another_problem():
    with pytest.raises(ppb.StorageError, match="other values"):
        ppb.Agent.load(FIXTURES / "format-1/linear.nc", built(cases.logistic))
