"""A model gives the same answers whatever the types of the numbers that it was written with."""

import datetime

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import stats

import ppbandits as ppb
from ppbandits.model.mean.payoff import Payoff
from ppbandits.model.roles import read_model
from tests.helpers import draws, errors_away


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "float16", "float32"])
def test_narrow_constants_and_data_do_not_overflow(dtype):
    large = np.array([100, 120], dtype)
    with pm.Model() as model:
        price, x = pm.Data("price", large), pm.Data("x", large)
        y = pm.BetaBinomial("y", n=large, alpha=large, beta=large) + pm.Normal("mu", shape=2)
        pm.Deterministic("score", y * (price * x * price))
    spec = read_model(model, ["y"], ["x"])
    mean = Payoff(spec, "score").try_mean(np.zeros((1, 2)), np.array([300.0, -1]))[0]
    np.testing.assert_allclose(mean, [50 * 100**2 * 300, -60 * 120**2], rtol=1e-12)


def test_a_function_of_booleans_has_full_precision():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", shape=2) + pt.exp(np.array([True, False])), 1)
    mean = Payoff(read_model(model, ["y"]), "y").try_mean(np.zeros((1, 2)), np.empty(0))[0]
    np.testing.assert_allclose(mean, [np.e, 1], rtol=1e-12)


@pytest.mark.parametrize("engine", ["conjugate", "smc"])
def test_a_single_precision_model_has_the_exact_posterior(engine):
    with pytensor.config.change_flags(floatX="float32"):
        with pm.Model() as model:
            x = pm.Data("x", np.float32([1, 1]))
            pm.Normal("y", pm.Normal("mu", 0, np.int8(20), shape=2) * x, np.int8(20))
        agent = ppb.Agent(ppb.Problem(model, "y", context="x"), engine=engine, rng=0)
        agent.observe(0, 30.0, {"x": [1, 1]})
        mu = draws(agent, "mu", 1000)
    assert mu.dtype == np.float64
    assert errors_away(mu[::4], [15, 0]) < 4


def test_composite_distributions_are_widened_too():
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as model:
        rate = pm.Weibull("rate", 2, 1, shape=2)
        pm.Truncated("a", pm.Gamma.dist(2, rate), upper=3)
        pm.Censored("b", pm.Laplace.dist(rate, 1), 0, None)
        pm.ZeroInflatedPoisson("c", 0.5, rate)
        pm.Deterministic("score", model["a"] + model["b"] + model["c"])
    spec, rate = read_model(model, list("abc")), np.array([1.0, 1.0])
    assert {*spec.theta.dtypes.values(), *spec.outcomes.dtypes.values()} == {"float64", "int64"}
    expected = stats.gamma(2).expect(ub=3, conditional=True) + 1 + np.exp(-1) / 2 + 0.5
    mean = Payoff(spec, "score").try_mean(rate[None], np.empty(0))
    np.testing.assert_allclose(mean, expected, rtol=1e-5)


DAYS = pd.date_range("2026-03-01", periods=3)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([1, 2.5, np.float32(4)], [1, 2.5, 4]),
        (np.uint8([3, 2, 200]), [3, 2, 200]),
        ([np.int16(7), 8, 9], [7, 8, 9]),
        (DAYS, DAYS),
        (DAYS.to_numpy(), DAYS),
        ([datetime.date(2026, 3, day) for day in (1, 2, 3)], DAYS),
        ([1, "b", 2.5], ["1", "b", "2.5"]),
        ([2**60, 2**60 + 1, 0.5], [str(2**60), str(2**60 + 1), "0.5"]),
    ],
)
def test_coords_keep_their_kind(labels, expected, tmp_path):
    with pm.Model(coords={"arm": labels}) as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1, dims="arm"), dims="arm")
    problem = ppb.Problem(model, "y")
    ppb.Agent(problem, rng=0).posterior(8).to_netcdf(tmp_path / "tree.nc")
    with xr.open_datatree(tmp_path / "tree.nc") as tree:
        assert list(tree.posterior.indexes["arm"]) == list(expected)
    result = ppb.simulate(problem, horizon=2, measures=("probabilities",), progress=False, rng=0)
    assert list(result.indexes["component"]) == list(expected)
