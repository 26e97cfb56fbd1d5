"""Evaluate a log density at chosen entries only, so that a row costs the same for any shape."""

import math
from collections.abc import Mapping

import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.replace import clone_replace, vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Alloc, Join
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.einsum import Einsum
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.special import LogSoftmax, LogSumExp, Softmax, log_softmax, softmax
from pytensor.tensor.subtensor import Subtensor

from ppbandits.model.analysis.links import ENTRYWISE
from ppbandits.model.functions import Variable, depends_on

# Up to this many entries, one matrix product for all of them beats picking each row's own factors.
_FEW_ENTRIES = 64


class Gather:
    """Picks, for each factor, one entry of an expression under that factor's group of covariates.

    `stacks` maps each given variable to its values, with one leading row per group.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        stacks: Mapping[Variable, Variable],
        groups: Variable,
        entries: Variable,
    ) -> None:
        self.shape, self.stacks, self.groups, self.entries = shape, stacks, groups, entries
        self._picked: dict[tuple[Variable, int], Variable] = {}

    def __call__(self, expression: Variable) -> Variable:
        """Replace the leading axes, which broadcast to the shape, by one axis of factors."""
        axes = len(self.shape)
        if axes == 1 and self.shape[0] > _FEW_ENTRIES and self.stacks:
            return self._pick(expression, 0)
        grouped = depends_on([expression], self.stacks)
        stacked = self._stacked(expression) if grouped else expression
        places = [self.groups] if grouped else []
        stride = math.prod(self.shape)
        for axis, length in enumerate(self.shape):
            stride //= length
            if not expression.type.broadcastable[axis]:
                places.append(self.entries if axes == 1 else self.entries // stride % length)
        constant = [grouped + axis for axis in range(axes) if expression.type.broadcastable[axis]]
        stacked = stacked.squeeze(tuple(constant))
        return stacked[tuple(places)] if places else stacked[None]

    def _stacked(self, expression: Variable) -> Variable:
        """Return `expression` under each group, along a new leading axis."""
        stacks = dict(self.stacks)
        for node in toposort([expression]):
            # Else the gradient of `table[user]` would fill a whole table for each group.
            if isinstance(node.op, Subtensor) and len(node.inputs) == 2:
                table, index = node.inputs
                lookup = [part for part in node.op.idx_list if part != slice(None)] == [0]
                if lookup and depends_on([index], stacks) and not depends_on([table], stacks):
                    front = pt.moveaxis(table, node.op.idx_list.index(0), 0)
                    stacks[node.out] = front[vectorize_graph(index, stacks)]
        return vectorize_graph(expression, stacks)

    def _pick(self, expression: Variable, axis: int) -> Variable:
        """Replace one axis by a leading one of factors, as deep in the graph as possible."""
        if (expression, axis) not in self._picked:
            self._picked[expression, axis] = self._pushed(expression, axis)
        return self._picked[expression, axis]

    def _pushed(self, expression: Variable, axis: int) -> Variable:
        node, single = expression.owner, expression.broadcastable[axis]
        if not depends_on([expression], self.stacks):
            front = pt.moveaxis(expression, axis, 0)
            return front if single else front[self.entries]
        op = None if single or expression in self.stacks or len(node.outputs) > 1 else node.op
        if isinstance(op, Elemwise):
            return Elemwise(op.scalar_op)(*(self._pick(part, axis) for part in node.inputs))
        if isinstance(op, SpecifyShape | ViewOp):
            return self._pick(node.inputs[0], axis)
        if isinstance(op, Einsum):
            inputs = dict(zip(op.inner_inputs, node.inputs, strict=True))
            return self._pick(clone_replace(op.inner_outputs, inputs)[0], axis)
        if isinstance(op.core_op if isinstance(op, Blockwise) else op, Dot):
            left, right = node.inputs
            products = pt.expand_dims(left, -1) * pt.expand_dims(right, -3)
            return self._pick(products.sum(axis=-2), axis)
        if isinstance(op, DimShuffle):
            inner, rest = op.new_order[axis], op.new_order[:axis] + op.new_order[axis + 1 :]
            order = [own if own == "x" else own + (own < inner) for own in rest]
            return self._pick(node.inputs[0], inner).dimshuffle(0, *order)
        if isinstance(op, CAReduce):
            inner = [own for own in range(node.inputs[0].ndim) if own not in op.axis][axis]
            moved = tuple(own + (own < inner) for own in op.axis)
            return op.clone(axis=moved)(self._pick(node.inputs[0], inner))
        stacked = pt.moveaxis(self._stacked(expression), axis + 1, 1)
        return stacked[:, 0][self.groups] if single else stacked[self.groups, self.entries]

    def density(self, logp: Variable, value: Variable, values: Variable) -> Variable:
        """Return `logp`, an expression in `value`, at each factor's own entry and value."""
        lifted = {value: values}
        for node in toposort([logp]):
            if lifted.keys().isdisjoint(node.inputs):
                continue
            result = self._lift(node, lifted)
            if result is None:
                return self._whole(logp, value, values)
            lifted[node.outputs[0]] = result
        return lifted[logp] if logp in lifted else self(logp)

    def _lift(self, node: Variable, lifted: Mapping[Variable, Variable]) -> Variable | None:
        """Apply a node to factors, if it keeps the entries apart."""
        op, axes = node.op, len(self.shape)
        first = lifted.get(node.inputs[0])

        def factors(inputs: list[Variable]) -> list[Variable]:
            return [lifted[part] if part in lifted else self(part) for part in inputs]

        if isinstance(op, Elemwise) and len(node.outputs) == 1:
            return Elemwise(op.scalar_op)(*factors(node.inputs))
        if isinstance(op, ENTRYWISE) and all(part.ndim == node.out.ndim for part in node.inputs):
            return op(*factors(node.inputs))
        if isinstance(op, Join) and op.axis >= axes:
            return pt.concatenate(
                [self._each(part) for part in factors(node.inputs)], axis=op.axis - axes + 1
            )
        if first is None:
            return None
        unchanged = node.inputs[0].type.shape == node.outputs[0].type.shape
        if isinstance(op, SpecifyShape) or (
            isinstance(op, Alloc) and unchanged and None not in node.inputs[0].type.shape
        ):
            return first
        if isinstance(op, DimShuffle) and tuple(op.new_order[:axes]) == tuple(range(axes)):
            rest = [axis if axis == "x" else axis - axes + 1 for axis in op.new_order[axes:]]
            return first.dimshuffle(0, *rest)
        if isinstance(op, Softmax | LogSoftmax) and op.axis in ((-1,), (node.out.ndim - 1,)):
            return (softmax if isinstance(op, Softmax) else log_softmax)(first, axis=-1)
        if isinstance(op, Subtensor) and op.idx_list[:axes] == (slice(None),) * axes:
            return Subtensor((slice(None), *op.idx_list[axes:]))(first, *node.inputs[1:])
        if isinstance(op, CAReduce | LogSumExp):
            reduced = range(node.inputs[0].ndim) if op.axis is None else op.axis
            if all(axis >= axes for axis in reduced):
                moved = tuple(axis - axes + 1 for axis in reduced)
                if isinstance(op, LogSumExp):
                    return pt.logsumexp(first, axis=moved)
                return op.clone(axis=moved)(first)
        return None

    def _each(self, part: Variable) -> Variable:
        return pt.broadcast_to(part, (self.entries.shape[0], *tuple(part.shape)[1:]))

    def _whole(self, logp: Variable, value: Variable, values: Variable) -> Variable:
        """Compute every entry for every factor, and keep one. This is right for any graph."""
        padded = pt.expand_dims(values, tuple(range(1, 1 + len(self.shape))))
        filled = pt.broadcast_to(padded, (values.shape[0], *value.type.shape))
        stacks = {variable: stack[self.groups] for variable, stack in self.stacks.items()}
        every = vectorize_graph(logp, {value: filled, **stacks})
        flat = every.reshape((values.shape[0], math.prod(self.shape)))
        return flat[pt.arange(values.shape[0]), self.entries]
