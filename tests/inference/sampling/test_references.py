"""Posteriors from other samplers, on real data: posteriordb's from Stan, and one from pm.sample."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import ppbandits as ppb

DATA = Path(__file__).parents[4] / "shared" / "data"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not DATA.is_dir(), reason="the outside data are absent"),
]


def eight_schools(data):
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        pm.Normal("y", pm.Normal("theta", mu, tau, shape=8), np.array(data["sigma"]))
    rows = [(school, effect, None) for school, effect in enumerate(data["y"])]
    return ppb.Problem(model, "y"), rows, ["theta", "mu", "tau"]


def sblrc(data):
    with pm.Model() as model:
        mean = pm.Data("x", np.zeros(5)) @ pm.Normal("beta", 0, 10, shape=5)
        pm.Normal("y", mean, pm.HalfNormal("sigma", 10), shape=1)
    rows = [(0, y, {"x": x}) for x, y in zip(data["X"], data["y"], strict=True)]
    return ppb.Problem(model, "y", context=["x"]), rows, ["beta", "sigma"]


def gauss_mix(data):
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        mu = pm.Normal("mu", 0, 2, shape=2, transform=ordered, initval=[-1, 1])
        sigma, theta = pm.HalfNormal("sigma", 2, shape=2), pm.Beta("theta", 5, 5)
        pm.NormalMixture("y", [theta, 1 - theta], mu, sigma, shape=1)
    return ppb.Problem(model, "y"), [(0, y, None) for y in data["y"]], ["mu", "sigma", "theta"]


def assert_close(posterior, names, means, deviations):
    stacked = posterior.to_dataset().stack(sample=("chain", "draw"))
    draws = np.vstack([stacked[name].values for name in names])
    assert np.abs((draws.mean(axis=1) - means) / deviations).max() < 0.15
    assert np.abs(draws.std(axis=1) / deviations - 1).max() < 0.15


@pytest.mark.parametrize("write", [eight_schools, sblrc, gauss_mix])
def test_posteriordb_row_by_row(write):
    folder = DATA / "posteriordb" / write.__name__
    data, reference = (
        json.loads((folder / f"{n}.json").read_text()) for n in ("data", "reference")
    )
    problem, rows, names = write(data)
    agent = ppb.Agent(problem, rng=0)
    for action, outcome, context in rows:
        agent.observe(action, outcome, context=context)
    assert_close(agent.posterior(4000).posterior, names, reference["mean"], reference["sd"])


def test_rat_tumours_agree_with_pymc():
    rats = pd.read_csv(DATA / "binomial_tables" / "rat-tumors.csv", comment="#")
    with pm.Model() as model:
        mean, strength = pm.Uniform("mean"), pm.Pareto("strength", 1.5, 1)
        rate = pm.Beta("rate", mean * strength, (1 - mean) * strength, shape=len(rats))
        pm.Binomial("y", rats["K"].to_numpy(), rate)
    agent, names = ppb.Agent(ppb.Problem(model, "y"), rng=0), ["mean", "strength", "rate"]
    agent.observe_log(rats.reset_index(), component="index")
    options = {"chains": 1, "progressbar": False, "compute_convergence_checks": False}
    reference = pm.sample(6000, model=agent.to_pymc(), random_seed=0, **options).posterior
    draws = np.column_stack([reference[name].values[0] for name in names])
    assert_close(agent.posterior(4000).posterior, names, draws.mean(axis=0), draws.std(axis=0))
