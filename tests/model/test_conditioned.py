"""The conditioned model is an ordinary PyMC model of the rows."""

import numpy as np
import pymc as pm
import pytest
from pytensor.graph.traversal import toposort
from pytensor.tensor.blockwise import Blockwise
from scipy import stats

from ppbandits.model.conditioned import conditioned_model
from ppbandits.model.functions import INTERPRETED
from ppbandits.model.roles import read_model
from tests.inference.sampling.support import rows_of

COV = np.array([[2.0, 0.5, 0.2], [0.5, 1.0, 0.3], [0.2, 0.3, 1.5]])
MU = np.array([0.3, -0.8, 1.1])


@pytest.fixture(scope="module")
def spec():
    with pm.Model(coords={"arm": list("abc")}) as model:
        x = pm.Data("x", 0.0)
        mu = pm.Normal("mu", dims="arm", initval=np.ones(3))
        pm.Deterministic("double", 2 * mu, dims="arm")
        plain = pm.Normal("plain", mu + x, dims="arm")
        pm.Deterministic("pay", 2 * plain, dims="arm")
        pm.Censored("capped", pm.Normal.dist(mu), None, 1.0, dims="arm")
        pm.MvNormal("joint", mu, COV, dims="arm")
    return read_model(model, ["plain", "capped", "joint"], ["x"])


def test_density_of_whole_and_fractional_rows(spec):
    rows = rows_of(
        {0: 1.0, 5: 1.0}, {6: 0.5, 8: 1.0}, {7: 0.1}, {1: 2.0}, inputs=[[2], [0], [0], [1]]
    )
    model = conditioned_model(spec, rows._replace(weights=np.array([2, 1, 1, 0.5])))
    assert [v.name for v in model.observed_RVs] == ["plain", "capped", "joint"]
    assert [v.name for v in model.deterministics] == ["double"]
    assert model.coords["arm"] == ("a", "b", "c")
    assert model.named_vars_to_dims["mu"] == ("arm",)
    terms = model.logp([*model.observed_RVs, *model.potentials], sum=False)
    found = model.compile_fn(terms, mode=INTERPRETED)({"mu": MU})
    expected = [
        [stats.norm.logpdf(1, MU[0] + 2)] * 2,
        [stats.norm.logsf(1, MU[2])] * 2,
        [
            stats.multivariate_normal.logpdf([0.5, 1], MU[::2], COV[::2, ::2]),
            stats.norm.logpdf(0.1, MU[1]),
        ],
        [0.5 * stats.norm.logpdf(2, MU[1] + 1)],
    ]
    for actual, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(actual, wanted)


def test_one_row_can_be_drawn_again(spec):
    model = conditioned_model(spec, rows_of({0: 0.0, 5: 1.0, 7: 0.0}, inputs=[[50]]))
    plain, capped, joint = pm.draw(model.observed_RVs, 200, random_seed=0, mode=INTERPRETED)
    assert abs(plain.mean() - 50) < 0.4
    assert capped.shape == (200, 1)
    assert capped.max() == 1
    assert abs(joint.var() - 2) < 0.8


def test_without_rows_it_is_the_prior(spec):
    model = conditioned_model(spec, rows_of(inputs=np.empty((0, 1))))
    assert [v.name for v in model.basic_RVs] == ["mu"]
    assert len(spec.model.free_RVs) == 4


@pytest.mark.parametrize("arms", [3, 100])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_lookup_by_context_costs_one_entry_a_row(axis, arms):
    with pm.Model() as model:
        table = pm.Normal("table", shape=(4, arms)[:: 1 - 2 * axis])
        user = pm.Data("user", np.array(0))
        pm.Normal("y", table[:, user] if axis else table[user])
    rows = rows_of({2: 0.5}, {0: 0.5}, {2: 0.5}, inputs=[[1], [3], [0]])
    conditioned = conditioned_model(read_model(model, ["y"], ["user"]), rows)
    values = np.arange(4.0 * arms).reshape(4, arms)
    (logp,) = conditioned.logp(conditioned["y"], sum=False)
    found = conditioned.compile_fn(logp, mode=INTERPRETED)({"table": values.T if axis else values})
    assert found == pytest.approx(stats.norm.logpdf(0.5, values[[1, 3, 0], [2, 0, 2]]))
    assert not any(isinstance(node.op, Blockwise) for node in toposort([logp]))
