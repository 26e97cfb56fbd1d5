"""Each private name of PyMC's and PyTensor's still means what model/compat.py takes it to."""

import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numba.extending import is_jitted
from pymc.model.fgraph import fgraph_from_model, model_from_fgraph

from ppbandits.model import compat

ADVICE = (
    f"PyMC {pm.__version__} or PyTensor {pytensor.__version__} has changed this; "
    "mend ppbandits/model/compat.py"
)


@pytest.mark.parametrize(
    "build",
    [
        lambda: pm.Mixture.dist([0.3, 0.7], [pm.Normal.dist(), pm.Laplace.dist(0, 1)]),
        lambda: pm.ZeroInflatedPoisson.dist(0.7, 2),
        lambda: pm.HurdleGamma.dist(0.7, 2, 1),
    ],
)
def test_a_mixture_lists_its_weights_and_then_its_parts(build):
    node = build().owner
    assert isinstance(node.op, compat.AnyMixtureRV), ADVICE
    _, weights, *parts = node.inputs
    assert (weights.type.shape, len(parts)) == ((2,), 2), ADVICE


def test_the_operation_of_a_covariance_prior():
    draw = pm.LKJCholeskyCov.dist(2, 1, pm.HalfNormal.dist(shape=2), compute_corr=False)
    assert type(draw.owner.op) is compat.LKJCholeskyCovRV, ADVICE


def test_default_transforms():
    assert compat.default_transform(pm.Normal.dist()) is None, ADVICE
    assert compat.default_transform(pm.Gamma.dist(2, 1)).name == "log", ADVICE


def test_a_distribution_has_the_name_that_users_write():
    assert compat.distribution_name(pm.Bernoulli.dist(0.5)) == "Bernoulli", ADVICE


def test_a_rebuilt_model_keeps_its_dims():
    with pm.Model(coords={"arm": ["a", "b"]}) as model:
        pm.Normal("mu", dims="arm")
    graph, _ = fgraph_from_model(model)
    rebuilt = model_from_fgraph(compat.model_graph(graph.outputs, graph))
    assert rebuilt.coords == {"arm": ("a", "b")}, ADVICE
    assert rebuilt.dim_lengths["arm"].get_value() == 2, ADVICE


def test_a_linked_function_shows_its_numba_function():
    x = pt.dvector()
    assert is_jitted(compat.numba_function(pytensor.function([x], x + 1, mode="NUMBA"))), ADVICE
