"""Turn an entry-by-entry function and a log density into an operation that integrates them."""

from collections.abc import Callable
from functools import cached_property, reduce
from itertools import combinations
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.gradient import NullTypeGradError
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import toposort
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, Join
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.special import LogSumExp
from pytensor.tensor.subtensor import AdvancedSubtensor

from ppbandits.model.analysis.forms import Forms, Reach
from ppbandits.model.analysis.gaussians import forward_graph
from ppbandits.model.analysis.tables import evaluate, is_fixed
from ppbandits.model.functions import Variable, compile_address, flatten, is_random
from ppbandits.model.mean.adaptive import mean_of_count, mean_of_real
from ppbandits.model.spec import ModelSpec, substitute

Route = Callable[[Variable], Variable]  # from a distribution's entries to those of a function

_KEEPS_VALUES = ViewOp | Alloc | CheckAndRaise | SpecifyShape
_BROKEN_AT_ZERO = ps.Abs | ps.Sign
_STEEP_AT_ZERO = (
    ps.Sqr | ps.Pow | ps.Sqrt | ps.Log | ps.Reciprocal
    | ps.Sigmoid | ps.Softplus | ps.Tanh | ps.Erf | ps.Erfc
)  # fmt: skip


def entrywise_inputs(variable: Variable, forms: Forms) -> list[Variable] | None:
    """Return the inputs of which `variable` is an entry-by-entry function, if it is one."""
    op, inputs = variable.owner.op, variable.owner.inputs
    if isinstance(op, _KEEPS_VALUES) or _pads(op):
        return inputs[:1]
    if isinstance(op, OpFromGraph) and not is_random(variable):  # such as logaddexp
        inside = toposort(op.inner_outputs)
        return (
            inputs
            if all(isinstance(node.op, Elemwise) or _pads(node.op) for node in inside)
            else None
        )
    looks_up = isinstance(op, AdvancedSubtensor) and inputs[0].ndim == 1
    return inputs if isinstance(op, Elemwise) or (looks_up and forms.constant(inputs[0])) else None


def _pads(op: Any) -> bool:
    return isinstance(op, DimShuffle) and op.is_left_expand_dims


class Integral(ps.ScalarOp):
    """A mean, as a function of a point in the distribution's bulk and of the parameters."""

    def __init__(self, points: Variable, numbers: Variable, rows: Variable, whole: bool) -> None:
        self.name = "integral"
        self.arguments, self.rows, self.nin = [points, numbers], rows, numbers.type.shape[0]
        self.kernel = mean_of_count if whole else mean_of_real

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Integral)
            and (self.kernel, self.nin) == (other.kernel, other.nin)
            and equal_computations([self.rows], [other.rows], self.arguments, other.arguments)
        )

    def __hash__(self) -> int:
        return hash((Integral, self.nin))

    def make_node(self, *inputs: Variable) -> Any:
        return ps.basic.Apply(self, list(map(ps.as_scalar, inputs)), [ps.float64()])

    @cached_property
    def compiled(self) -> tuple[int, Any]:
        return compile_address(self.arguments, self.rows, (np.empty(0), np.empty(0)))

    def impl(self, *numbers: float) -> float:
        return self.kernel(self.compiled[0], np.array(numbers, dtype=float))


@register_funcify_and_cache_key(Integral)
def _compile_integral(op: Integral, **_: Any) -> tuple[Any, None]:
    address, kernel = op.compiled[0], op.kernel
    # An address holds in this process only, so there is no key under which to cache the code.
    return numba_njit(lambda *numbers: kernel(address, np.array(numbers))), None


def integral(
    spec: ModelSpec,
    function: tuple[Variable, Variable],
    density: tuple[Variable, Variable],
    centre: Variable,
    route: Route,
) -> Variable:
    """Return each entry's mean. `function` and the log `density` each come with their argument."""
    points, parameters = pt.dvector("points"), {pt.dscalar(): route(centre)}
    logp = _Lifter(spec, density[1], points, parameters, route)(density[0])
    values = _Lifter(spec, function[1], points, parameters, lambda same: same, logp)(function[0])
    whole = not density[1].dtype.startswith("float")
    gaps = [] if whole else _gaps(logp, points, smooth=False) + _gaps(values, points, smooth=True)
    gaps = [
        gap
        for at, gap in enumerate(gaps)
        if not any(equal_computations([gap], [earlier]) for earlier in gaps[:at])
    ]
    rows = flatten([pt.second(points, row) for row in (values, logp, *gaps)])
    numbers = pt.vector("numbers", shape=(len(parameters),), dtype="float64")
    (rows,) = substitute([rows], {symbol: numbers[at] for at, symbol in enumerate(parameters)})
    op = Elemwise(Integral(points, numbers, rows, whole))
    return op(*(given.astype("float64") for given in parameters.values()))


class _Lifter:
    """Rewrites a function of an array's entries as one entry's function of many points.

    Whatever does not read `argument` becomes a scalar, which is added to `parameters`.
    """

    def __init__(
        self,
        spec: ModelSpec,
        argument: Variable,
        points: Variable,
        parameters: dict[Variable, Variable],
        route: Route,
        logp: Variable | None = None,
    ) -> None:
        self._spec, self._parameters, self._route, self._logp = spec, parameters, route, logp
        self._forms = Forms([argument])
        self._ones = {argument: pt.ones(argument.type.shape, argument.dtype)}
        self._lifted = {argument: points.astype(argument.dtype)}

    def __call__(self, variable: Variable) -> Variable:
        if variable not in self._lifted:
            constant = self._forms.constant(variable)
            self._lifted[variable] = self._scalar(variable) if constant else self._lift(variable)
        return self._lifted[variable]

    def _scalar(self, variable: Variable) -> Variable:
        value = pt.get_underlying_scalar_constant_value(
            variable, elemwise=False, raise_not_constant=False
        )
        if isinstance(value, np.ndarray | np.generic):
            return pt.constant(value, dtype=variable.dtype)
        symbol = pt.dscalar()
        self._parameters[symbol] = self._route(substitute([variable], self._ones)[0])
        return symbol.astype(variable.dtype)

    def _lift(self, variable: Variable) -> Variable:
        op, inputs = variable.owner.op, entrywise_inputs(variable, self._forms)
        if isinstance(op, CAReduce | LogSumExp):  # as over the components of a hand-made mixture
            (terms,) = variable.owner.inputs
            if op.axis is not None and len(op.axis) == 1:
                (axis,) = op.axis
                parts = [self._take(terms, axis, at) for at in range(self._length(terms, axis))]
                join = pt.logaddexp if isinstance(op, LogSumExp) else Elemwise(op.scalar_op)
                return reduce(join, map(self, parts))
        if isinstance(op, OpFromGraph):
            return self(forward_graph(variable))
        if inputs is None:
            raise NotImplementedError(f"{op} does not work entry by entry")
        if isinstance(op, AdvancedSubtensor):
            return self._look_up(*inputs)
        lifted = list(map(self, inputs))
        if not isinstance(op, Elemwise):
            return lifted[0]
        if isinstance(op.scalar_op, ps.Add) and variable.dtype == "bool":
            return reduce(pt.or_, lifted)  # compiled, the sum could reach 2
        if isinstance(op.scalar_op, Integral) and self._logp is not None:
            lifted[0] = pt.switch(self._logp > -700, lifted[0], np.nan)  # skips a useless integral
        return op(*lifted, return_list=True)[variable.index]

    def _length(self, variable: Variable, axis: int) -> int:
        return self._spec.shape_of(substitute([variable], self._ones)[0])[axis]

    def _look_up(self, table: Variable, index: Variable) -> Variable:
        size, place = self._length(table, 0), self(index)
        if is_fixed(self._spec, table):
            entries = pt.constant(evaluate(self._spec, table))
        else:
            entries = pt.stack([self(table[at]) for at in range(size)])
        # Points outside the support are tried too.
        found = entries[pt.clip(place, -size, size - 1)]
        if not table.dtype.startswith("float"):
            return found
        return pt.switch((place < -size) | (place >= size), np.nan, found)

    def _take(self, variable: Variable, axis: int, at: int) -> Variable:
        """Return one slice along an axis, taken before the axis is made."""
        if self._forms.constant(variable):
            return variable[(slice(None),) * axis + (0 if variable.broadcastable[axis] else at,)]
        op, inputs = getattr(variable.owner, "op", None), getattr(variable.owner, "inputs", [])
        if isinstance(op, Elemwise):
            return op(*(self._take(part, axis, at) for part in inputs))
        if isinstance(op, _KEEPS_VALUES) and inputs[0].ndim == variable.ndim:
            return self._take(inputs[0], axis, at)
        if isinstance(op, DimShuffle) and op.new_order[axis] == "x":
            order = [*op.new_order[:axis], *op.new_order[axis + 1 :]]
            return inputs[0].dimshuffle(order)
        if isinstance(op, OpFromGraph):
            return self._take(forward_graph(variable), axis, at)
        if isinstance(op, Join):
            parts = [part for part in inputs if part.ndim]
            if all(part.broadcastable[axis] for part in parts):
                return self._take(parts[at], axis, 0)
        raise NotImplementedError(f"{op} does not work entry by entry")


def _gaps(expression: Variable, points: Variable, *, smooth: bool) -> list[Variable]:
    """Return functions whose sign changes at each jump and kink, and if `smooth`, at each peak."""
    forms, gaps = Forms([points]), []
    for node in toposort([expression]):
        op = getattr(node.op, "scalar_op", None)
        if op is None or forms.constant(node.outputs[0]):
            continue
        inputs = [part.astype("float64") for part in node.inputs]
        found = []
        if isinstance(op, ps.GT | ps.LE | ps.EQ | ps.NEQ):
            found.append(inputs[0] - inputs[1])
        if isinstance(op, ps.LT | ps.GE | ps.EQ | ps.NEQ):
            found.append(inputs[1] - inputs[0])
        if isinstance(op, ps.Maximum | ps.Minimum | ps.Clip):
            found += [first - second for first, second in combinations(inputs, 2)]
        if isinstance(op, _BROKEN_AT_ZERO) or (smooth and isinstance(op, _STEEP_AT_ZERO)):
            found.append(inputs[0])
        if smooth and isinstance(op, ps.TrueDiv):
            found.append(inputs[1])
        for gap in found:
            if smooth and not forms(gap).within(Reach.AFFINE):
                gaps += _slope(gap, points)  # two close roots have a turning point between them
            gaps.append(gap)
    return [gap for gap in gaps if not forms.constant(gap)]


def _slope(gap: Variable, points: Variable) -> list[Variable]:
    try:
        return [pt.grad(gap.sum(), points, disconnected_inputs="ignore")]
    except NotImplementedError, NullTypeGradError, ps.basic.MethodNotDefined:
        return []
