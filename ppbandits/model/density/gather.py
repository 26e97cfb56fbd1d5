"""Evaluate a log density at chosen entries only, so that a row costs the same for any shape."""

import math
from collections.abc import Mapping

import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.basic import Alloc, Join
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.special import LogSoftmax, LogSumExp, Softmax, log_softmax, softmax
from pytensor.tensor.subtensor import Subtensor

from ppbandits.model.analysis.links import ENTRYWISE
from ppbandits.model.functions import Variable, depends_on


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

    def __call__(self, expression: Variable) -> Variable:
        """Replace the leading axes, which broadcast to the shape, by one axis of factors."""
        axes = len(self.shape)
        grouped = depends_on([expression], self.stacks)
        stacked = vectorize_graph(expression, dict(self.stacks)) if grouped else expression
        places = [self.groups] if grouped else []
        stride = math.prod(self.shape)
        for axis, length in enumerate(self.shape):
            stride //= length
            if not expression.type.broadcastable[axis]:
                places.append(self.entries if axes == 1 else self.entries // stride % length)
        constant = [grouped + axis for axis in range(axes) if expression.type.broadcastable[axis]]
        stacked = stacked.squeeze(tuple(constant))
        return stacked[tuple(places)] if places else stacked[None]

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
