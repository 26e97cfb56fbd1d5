"""Copy a model into 64-bit numbers, so that no later step can overflow or lose precision."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.multivariate import KroneckerNormalRV
from pymc.model.fgraph import ModelVar, fgraph_from_model, model_from_fgraph
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.graph.basic import Constant
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Shape
from pytensor.tensor.type import TensorType

from ppbandits.model.compat import model_graph
from ppbandits.model.functions import Variable, double_precision, interpret

_WIDE = {"i": "int64", "u": "int64", "f": "float64"}


def widen_model(model: Any, outcomes: Sequence[str]) -> Any:
    """Return a copy in which, too, a dim that takes its length from some data has a fixed one."""
    graph, twins = fgraph_from_model(model)
    for name in outcomes:
        draw = twins[model[name]].owner.inputs[0]
        if isinstance(draw.owner.op, KroneckerNormalRV):  # as an MvNormal, it can be seen in part
            graph.replace(draw, inline_ofg_node(draw.owner)[draw.index], import_missing=True)
    with double_precision():
        wide = model_graph(_widen(graph.outputs), graph, _fixed)
        return model_from_fgraph(wide, mutate_fgraph=True)


def _fixed(length: Variable) -> Variable:
    if length.owner is None:
        return length
    (folded,) = pm.pytensorf.constant_fold([length], raise_not_constant=False)
    return pt.constant(interpret([], pt.as_tensor(folded))(), dtype="int64")


def _wide(dtype: Any) -> Any:
    return _WIDE.get(np.dtype(dtype).kind, dtype) if dtype else dtype


def _is_narrow(variable: Variable) -> bool:
    return isinstance(variable.type, TensorType) and _wide(variable.dtype) != variable.dtype


def _widen(outputs: Sequence[Variable]) -> list[Variable]:
    twins = {leaf: _wide_leaf(leaf) for leaf in graph_inputs(outputs)}
    for node in toposort(outputs):
        rebuilt = _rebuild(node, [twins[parent] for parent in node.inputs])
        twins |= zip(node.outputs, rebuilt, strict=True)
    return [twins[output] for output in outputs]


def _wide_leaf(leaf: Variable) -> Variable:
    if not _is_narrow(leaf):
        return leaf
    kind = leaf.type.clone(dtype=_wide(leaf.dtype))
    if isinstance(leaf, Constant):
        return kind.make_constant(leaf.data.astype(kind.dtype), name=leaf.name)
    if isinstance(leaf, SharedVariable):
        return pytensor.shared(leaf.get_value().astype(kind.dtype), leaf.name, shape=kind.shape)
    return kind(leaf.name)


def _rebuild(node: Any, inputs: list[Variable]) -> list[Variable]:
    op, first = node.op, inputs[0] if inputs else None
    if isinstance(op, Shape) and (data := _data_behind(first)) is not None:
        return [pt.constant(np.array(data.get_value(borrow=True).shape, dtype="int64"))]
    same = all(new is old for new, old in zip(inputs, node.inputs, strict=True))
    if same and not any(map(_is_narrow, node.outputs)):
        return node.outputs
    if isinstance(op, Elemwise) and isinstance(op.scalar_op, ps.Cast):
        return [pt.cast(first, _wide(node.out.dtype))]
    if isinstance(op, Elemwise) and node.outputs[0].dtype.startswith("float"):
        # The log or the root of a Boolean would be a half-precision number.
        kept = isinstance(op.scalar_op, ps.Switch)
        inputs[kept:] = [v.astype("float64") if v.dtype == "bool" else v for v in inputs[kept:]]
    if isinstance(op, RandomVariable):
        inputs[2:] = [v.astype("int64") if v.dtype == "bool" else v for v in inputs[2:]]
    op = _wide_op(op)
    if not isinstance(op, HasInnerGraph) or isinstance(op, OpFromGraph):
        try:
            return op.make_node(*inputs).outputs
        except TypeError:
            pass
    # A loop, or a user's own operation, has fixed types.
    narrowed = [
        new.astype(old.dtype) if _is_narrow(old) else new
        for new, old in zip(inputs, node.inputs, strict=True)
    ]
    outputs = node.clone_with_new_inputs(narrowed, strict=False).outputs
    return [v.astype(_wide(v.dtype)) if _is_narrow(v) else v for v in outputs]


def _data_behind(variable: Variable) -> Variable | None:
    while variable.owner and isinstance(variable.owner.op, ModelVar):
        variable = variable.owner.inputs[0]
    return variable if isinstance(variable, SharedVariable) else None


def _wide_op(op: Any) -> Any:
    if isinstance(op, OpFromGraph):
        if not any(map(_is_narrow, (*op.inner_inputs, *op.inner_outputs))):
            return op
        inner = op.fgraph.unfreeze()
        rebuilt = _widen([*inner.inputs, *inner.outputs])
        count = len(inner.inputs)
        op = op.clone_with_inner_graph(FunctionGraph(rebuilt[:count], rebuilt[count:]))
        if hasattr(op, "base_rv_op"):
            op.base_rv_op = _wide_op(op.base_rv_op)
        return op
    for name in "dtype", "acc_dtype":
        dtype = getattr(op, name, None)
        if isinstance(dtype, str) and dtype != "floatX" and _wide(dtype) != dtype:
            op = copy.copy(op)
            setattr(op, name, _wide(dtype))
    return op
