"""Find which entries of a graph are linked. Where an operation is unknown, it links them all."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pytensor.compile.ops import ViewOp
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Alloc, Join, MakeVector
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.special import LogAddExp, LogSoftmax, LogSumExp, Softmax, XLog1PY, XLogY
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ppbandits.core.arrays import Ints
from ppbandits.model.functions import Variable, interpret

ENTRYWISE = Elemwise | LogAddExp | ViewOp | XLog1PY | XLogY
# These move the entries of their first input, in a way that the other inputs decide.
_MOVES = Alloc | DimShuffle | Reshape | SpecifyShape | Subtensor | AdvancedSubtensor
_FIXED = -1


def linked_entries(
    expressions: Sequence[Variable], sources: Sequence[Variable], examples: Mapping[Variable, Any]
) -> list[Ints]:
    """Label the entries of `sources`, then of `expressions`, by connected part.

    An entry depends on no source entry with another label. `examples` has a value for every
    input of the graph.
    """
    varying = set(sources)
    nodes = []
    for node in toposort(expressions, blockers=list(examples)):
        if not varying.isdisjoint(node.inputs) and not isinstance(node.op, Shape | Shape_i):
            varying.update(node.outputs)
            nodes.append(node)
    wanted = list({*expressions, *(v for node in nodes for v in (*node.inputs, *node.outputs))})
    with np.errstate(all="ignore"):
        results = interpret(list(examples), wanted)(*examples.values())
    values = {**examples, **dict(zip(wanted, results, strict=True))}
    links = _Links(values)
    for source in sources:
        links.ids[source] = links.new(np.shape(values[source]))
    inputs = set(examples)
    for node in nodes:
        links.follow(node, inputs)
    ends = [links.joined(np.shape(values[v]), [links.of(v)]) for v in (*sources, *expressions)]
    labels = links.labels()
    return [labels[ids] for ids in ends]


class _Links:
    """A graph with a vertex for each entry that varies."""

    def __init__(self, values: Mapping[Variable, Any]) -> None:
        self.values = values
        self.ids: dict[Variable, Ints] = {}
        self.count = 0
        self.edges: list[Ints] = []

    def of(self, variable: Variable) -> Ints:
        return self.ids.get(variable, np.full(np.shape(self.values[variable]), _FIXED))

    def new(self, shape: tuple[int, ...]) -> Ints:
        ids = self.count + np.arange(np.prod(shape, dtype=int)).reshape(shape)
        self.count += ids.size
        return ids

    def joined(self, shape: tuple[int, ...], parts: Sequence[Ints]) -> Ints:
        """Return new vertices, each linked to the entries of `parts` that it broadcasts with."""
        ids = self.new(shape)
        for part in parts:
            pairs = np.stack(np.broadcast_arrays(ids, part)).reshape(2, -1)
            self.edges.append(pairs[:, pairs[1] != _FIXED])
        return ids

    def reduced(self, ids: Ints, axes: Any) -> Ints:
        varies = (ids != _FIXED).any(axis=axes, keepdims=True)
        return np.where(varies, self.joined(varies.shape, [ids]), _FIXED)

    def follow(self, node: Variable, inputs: set[Variable]) -> None:
        op = node.op.core_op if isinstance(node.op, Blockwise) else node.op
        parts = [self.of(variable) for variable in node.inputs]
        shape = np.shape(self.values[node.outputs[0]])
        if isinstance(op, ENTRYWISE):
            ids = self.joined(shape, parts)
        elif isinstance(op, Dot):
            ids = self.joined(shape, [self.reduced(parts[0], -1), self.reduced(parts[1], -2)])
        elif isinstance(node.op, Softmax | LogSoftmax):
            ids = self.reduced(parts[0], op.axis)
        elif isinstance(node.op, Blockwise) and len(node.outputs) == 1:
            batch = node.op.batch_ndim(node)
            cores = [self.reduced(p, tuple(range(batch, p.ndim))) for p in parts]
            ids = self.joined(shape[:batch], [core.reshape(core.shape[:batch]) for core in cores])
            ids = ids.reshape(shape[:batch] + (1,) * (len(shape) - batch))
        elif isinstance(node.op, CAReduce | LogSumExp):
            ids = self.reduced(parts[0], op.axis).reshape(shape)
        elif isinstance(node.op, Join | MakeVector):
            ids = np.concatenate([np.atleast_1d(p) for p in parts], axis=getattr(op, "axis", 0))
        elif isinstance(node.op, _MOVES) and not _reads(node.inputs[1:], inputs):
            moved: list[list[Any]] = [[None]]
            op.perform(node, [parts[0], *(self.values[v] for v in node.inputs[1:])], moved)
            ids = np.asarray(moved[0][0], dtype=np.int64)
        else:
            ids = self.joined((), parts)
        for output in node.outputs:
            self.ids[output] = np.broadcast_to(ids, np.shape(self.values[output]))

    def labels(self) -> Ints:
        tails, heads = np.concatenate(self.edges, axis=1)
        graph = coo_array((np.ones(len(tails), bool), (tails, heads)), (self.count, self.count))
        return connected_components(graph, directed=False)[1].astype(np.int64)


def _reads(expressions: Sequence[Variable], inputs: set[Variable]) -> bool:
    """Whether `expressions` read the values of `inputs`, and not only their shapes."""
    return any(
        expression in inputs
        or (
            expression.owner is not None
            and not isinstance(expression.owner.op, Shape | Shape_i)
            and _reads(expression.owner.inputs, inputs)
        )
        for expression in expressions
    )
