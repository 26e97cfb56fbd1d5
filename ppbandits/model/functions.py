"""Turn PyTensor graphs into functions of flat float vectors."""

import contextlib
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.compile.mode import Mode
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.math import Sum
from pytensor.tensor.random.op import RandomVariable

from ppbandits.core.arrays import Floats
from ppbandits.jit import NumbaWarning, VectorFunction, address_of, reproducible, unpacking
from ppbandits.model.compat import numba_function
from ppbandits.model.quick_math import QUICK

# The PyTensor classes that appear in signatures. The library has no usable type information.
Variable = Any

# Costs no compile time, so it suits whatever runs a few times or on whole batches.
INTERPRETED = Mode(linker="py", optimizer="minimum_compile")


def double_precision() -> Any:
    """Return a context or a decorator under which the user's `floatX` has no say."""
    return pytensor.config.change_flags(floatX="float64")


def depends_on(expressions: Iterable[Variable], variables: Iterable[Variable]) -> bool:
    return not set(variables).isdisjoint(ancestors(expressions))


def is_random(variable: Variable) -> bool:
    """Whether `variable` is itself a draw from a distribution."""
    kinds = RandomVariable, pm.distributions.SymbolicRandomVariable
    return variable.owner is not None and isinstance(variable.owner.op, kinds)


def parameters(distribution: Variable) -> list[Variable]:
    return list(distribution.owner.op.dist_params(distribution.owner))


def untruncated(draw: Variable) -> Variable:
    """Return a draw from the distribution that a `pm.Truncated` cuts."""
    return draw.owner.op.base_rv_op.make_node(*draw.owner.inputs[:-2]).default_output()


def flatten(expressions: Sequence[Variable]) -> Variable:
    """Join expressions of any shape into one float vector."""
    parts = [pt.as_tensor(part).astype("float64").ravel() for part in expressions]
    return pt.concatenate(parts) if parts else pt.zeros(0, dtype="float64")


def link(arguments: Sequence[Variable], outputs: Any, mode: Any) -> Any:
    """Make a function in which a failed parameter check gives -inf, as in PyMC's samplers."""
    # Inner graphs would otherwise go through a C compiler, at seconds for each operation.
    with pytensor.config.change_flags(cxx="", floatX="float64"), pm.Model(model=None), _quietly():
        function = pm.compile(arguments, outputs, False, mode=mode, on_unused_input="ignore")
    if mode is not INTERPRETED:
        reproducible(numba_function(function))
    return function


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Hide what the compilers say of our graphs, which a user can do nothing about."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Numba will use object mode")
        warnings.filterwarnings("ignore", "Loop fusion failed")
        warnings.filterwarnings("ignore", category=NumbaWarning)
        yield


def interpret(arguments: Sequence[Variable], outputs: Any) -> Callable[..., Any]:
    # The mode has no stage in which PyMC's own rewrite of the checks would run.
    needed = in2out(local_check_parameter_to_ninf_switch, _skip_sum_of_scalar)
    outputs = rewrite_graph(outputs, include=(), custom_rewrite=needed, clone=True)
    # Both sides of a switch are computed, and callers check the results that they use.
    return np.errstate(all="ignore")(link(arguments, outputs, INTERPRETED).__call__)


@node_rewriter([Sum])
def _skip_sum_of_scalar(graph: Any, node: Any) -> list[Variable] | None:
    """PyMC writes some with an axis, as for CAR, and relies on their being rewritten."""
    return None if node.inputs[0].ndim else [node.inputs[0].astype(node.out.dtype)]


def compile_address(
    arguments: Sequence[Variable], output: Variable, examples: tuple[Any, ...]
) -> tuple[int, Any]:
    """Compile a float vector for `call_address`.

    Returns the address, and an object that must stay alive for as long as it is used.
    """
    function = link(arguments, pytensor.Out(output, borrow=True), QUICK)
    # PyTensor packs the arguments only if it can cache the graph; not with a Python operation.
    entry = unpacking(numba_function(function))
    with _quietly():
        return address_of(entry, examples), (function, entry)


def compile_vector(
    point: Variable, inputs: Variable, output: Variable, size: int
) -> VectorFunction:
    empty: Floats = np.empty(0)
    address, owner = compile_address([point, inputs], output, (empty, empty))
    function = VectorFunction(address, size)
    vars(function)["_owner"] = owner
    return function
