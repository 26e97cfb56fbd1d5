import arviz as az
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import ppbandits as ppb
from tests.helpers import errors_away, zoo

EVERYTHING = {"prior": True, "posterior_predictive": True, "log_likelihood": True}


@pytest.fixture(scope="module")
def triangle():
    routes = ppb.ShortestPath(nx.DiGraph([("a", 1), (1, "c"), ("a", "c")]), "a", "c")
    with pm.Model(coords={"edge": routes.edges}) as model:
        mu = pm.Normal("mu", pm.Data("usual", [0, 0, 0.7], dims="edge"), 0.5, dims="edge")
        pm.Deterministic("median", pm.math.exp(mu), dims="edge")
        pm.LogNormal("time", mu, 0.3, dims="edge")
    return ppb.Problem(model, "time", routes)


def played(problem, horizon=20, **options):
    return ppb.replay(
        problem, ppb.simulate(problem, horizon=horizon, measures=(), rng=0, **options)
    )


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["conjugate", "smc", "mcmc"])
def test_arviz_takes_the_tree(triangle, engine, tmp_path):
    tree = played(triangle, engine=engine).posterior(400, **EVERYTHING)
    assert set(tree.posterior.data_vars) == {"mu", "median", "score"}
    assert tree.constant_data["usual"].dims == ("edge",)
    table = az.summary(tree, var_names="mu")
    assert list(table.index) == ["mu[('a', 1)]", "mu[('a', 'c')]", "mu[(1, 'c')]"]
    assert (table["r_hat"].astype(float) < 1.1).all()
    for plot in az.plot_forest, az.plot_trace, az.plot_pair, az.plot_prior_posterior:
        plot(tree, var_names="mu")
    az.plot_ppc_dist(tree, num_samples=3)
    plt.close("all")
    assert np.isfinite(az.loo(tree).elpd)
    assert len(az.compare({"one": tree, "other": tree.copy()})) == 2
    tree.to_netcdf(tmp_path / "tree.nc")
    with xr.open_datatree(tmp_path / "tree.nc") as again:
        xr.testing.assert_equal(again, tree)


def test_each_observation_meets_its_own_parameters(triangle):
    agent = played(triangle)
    tree = agent.posterior(2000, **EVERYTHING)
    times = tree.observed_data["time"].to_numpy()
    np.testing.assert_array_equal(times, agent.history["outcome"])
    mu = tree.posterior["mu"].sel(edge=tree.constant_data["time_component"]).to_numpy()
    expected = stats.lognorm.logpdf(times, 0.3, scale=np.exp(mu))
    np.testing.assert_allclose(tree.log_likelihood["time"], expected, rtol=1e-6, atol=1e-6)
    noise = ((np.log(tree.posterior_predictive["time"].to_numpy()) - mu) / 0.3).reshape(2000, -1)
    assert errors_away(noise**2, 1) < 4.5


@pytest.mark.parametrize(
    ("name", "settings"), [("projects", {"feedback": "sum"}), ("correlated_bridge", {})]
)
def test_sums_and_coupled_rounds_score_one_round_at_a_time(name, settings):
    tree = played(zoo(name, **settings), 3).posterior(40, **EVERYTHING)
    (likelihood,) = tree.log_likelihood.data_vars.values()
    assert likelihood.shape[-1] == 3
    assert np.isfinite(likelihood).all()


def test_totals_of_clicks_are_taken_apart():
    agent = ppb.Agent(zoo("bernoulli"))
    agent.observe_log(pd.DataFrame({"arm": [4], "success": [3], "n": [10]}), count="n")
    observed = agent.posterior(40, log_likelihood=True).observed_data["success"]
    assert (observed.size, observed.sum()) == (10, 3)


def test_scores_that_need_a_context_wait_for_one():
    agent = ppb.Agent(zoo("linear", contextual=True), rng=0)
    assert "score" not in agent.posterior(8).posterior
    posterior = agent.posterior(8, context={"x": np.ones((30, 5))}).posterior
    np.testing.assert_allclose(posterior["score"].isel(arm=0), posterior["theta"].sum("feature"))
