"""Every use of a private name of PyMC or PyTensor.

tests/model/test_compat.py says when one of them changes.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from pymc.distributions.mixture import MixtureTransformWarning, _BaseMixtureRV
from pymc.distributions.multivariate import _LKJCholeskyCovRV
from pymc.distributions.transforms import _default_transform
from pytensor.graph.fg import FunctionGraph

# A Mixture, a zero-inflated or a hurdle distribution: a generator, the weights, then the parts.
AnyMixtureRV = _BaseMixtureRV
LKJCholeskyCovRV = _LKJCholeskyCovRV


def default_transform(variable: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", MixtureTransformWarning)  # PyMC has told the user once
        return _default_transform(variable.owner.op, variable)


def distribution_name(variable: Any) -> str:
    op = variable.owner.op
    return str(getattr(op, "_print_name", [type(op).__name__])[0])


def model_graph(
    outputs: Sequence[Any], original: Any, length: Callable[[Any], Any] = lambda same: same
) -> Any:
    """Return a graph for `model_from_fgraph`, with the dims of one from `fgraph_from_model`."""
    graph = FunctionGraph(outputs=outputs, clone=False)
    graph._coords = original._coords
    graph._dim_lengths = {dim: length(own) for dim, own in original._dim_lengths.items()}
    return graph


def numba_function(function: Any) -> Any:
    """Return the Numba dispatcher behind a function that PyTensor linked in a Numba mode."""
    return function.vm.jit_fn
