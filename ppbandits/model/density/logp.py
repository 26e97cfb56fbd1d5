"""Log densities of single variables, entry by entry."""

from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.tensor.basic import MakeVector
from pytensor.tensor.math import All
from pytensor.tensor.random.basic import CategoricalRV
from pytensor.tensor.shape import Shape, Shape_i

from ppbandits.core.errors import ModelError
from ppbandits.model.functions import Variable, parameters
from ppbandits.model.spec import substitute


def given(variable: Variable, values: Mapping[Variable, Variable]) -> Variable:
    """Return a random variable's distribution, with `values` in place of its parents."""
    parents = {parent: value for parent, value in values.items() if parent is not variable}
    (distribution,) = substitute([variable], parents)
    distribution.name = variable.name
    return distribution


def log_density(distribution: Variable, value: Variable) -> Variable:
    """Return `pm.logp`, in which an invalid parameter gives -inf for its own entries only."""
    if isinstance(distribution.owner.op, CategoricalRV):
        return _categorical(parameters(distribution)[0], value)
    try:
        logp = pm.logp(distribution, value, warn_rvs=False)
    except (NotImplementedError, RuntimeError) as error:
        raise ModelError(
            f"{distribution.name!r} has no log density ({str(error).splitlines()[0]}). "
            "Use a distribution that has one, or give pm.CustomDist a logp"
        ) from error
    (logp,) = localise([logp])
    return logp


def _categorical(shares: Variable, value: Variable) -> Variable:
    """PyMC indexes by the value here, which would hide that the entries are independent."""
    chosen = pt.eq(value[..., None], pt.arange(shares.shape[-1]))
    valid = (shares >= 0).all(axis=-1) & pt.isclose(shares.sum(axis=-1), 1)
    return pt.switch(valid, pt.log(pt.switch(chosen, shares, 0).sum(axis=-1)), -np.inf)


def localise(expressions: Sequence[Variable]) -> list[Variable]:
    """Remove the links between entries that come only from checks and from reading shapes."""
    graph = FunctionGraph(outputs=list(expressions), clone=True, copy_inputs=False)
    in2out(_check_each_entry, _constant_shape).rewrite(graph)
    return list(graph.outputs)


def guard_zeros(expressions: Sequence[Variable]) -> list[Variable]:
    """Give log and sqrt the gradient 0 at 0. One row's 0/0 would spoil that of all the rows."""
    graph = FunctionGraph(outputs=list(expressions), clone=True, copy_inputs=False)
    for node in graph.toposort():
        if node.op in (pt.log, pt.sqrt) and (argument := node.inputs[0]).owner:
            guarded = pt.switch(pt.eq(argument, 0), pt.zeros((), argument.dtype), argument)
            graph.change_node_input(node, 0, guarded)
    return list(graph.outputs)


@node_rewriter([CheckParameterValue])
def _check_each_entry(graph: FunctionGraph, node: Variable) -> list[Variable]:
    logp, *checks = node.inputs
    result = logp
    for condition in _conditions(checks):
        if condition.ndim > logp.ndim:
            condition = condition.all(axis=tuple(range(logp.ndim, condition.ndim)))
        lengths = zip(condition.type.shape[::-1], logp.type.shape[::-1], strict=False)
        if any(length is None or length not in (1, full) for length, full in lengths):
            condition = condition.all()
        result = pt.switch(condition, result, -np.inf)
    return [result.astype(logp.dtype)]


def _conditions(checks: Sequence[Variable]) -> list[Variable]:
    """Undo the `all` in which PyMC wraps the conditions of a check."""
    found = []
    for check in checks:
        op = check.owner and check.owner.op
        wraps = isinstance(op, MakeVector) or (isinstance(op, All) and not check.ndim)
        wraps = wraps or type(op).__name__ == "ScalarFromTensor"
        found += _conditions(check.owner.inputs) if wraps else [pt.as_tensor(check)]
    return found


@node_rewriter([Shape, Shape_i])
def _constant_shape(graph: FunctionGraph, node: Variable) -> list[Variable] | None:
    shape = node.inputs[0].type.shape
    if None in shape:
        return None
    return [pt.constant(np.int64(shape[node.op.i] if isinstance(node.op, Shape_i) else shape))]
