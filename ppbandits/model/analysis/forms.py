"""Prove how an expression depends on some variables, by following every path out of them.

Only operations that are known to keep a form are allowed. Nothing here samples points, so a
switch that matters only far in a tail is refused like any other.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import pytensor.scalar as ps
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import DeepCopyOp, ViewOp
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.graph.traversal import ancestors
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, extra_ops, math, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.exceptions import NotScalarConstantError
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape

from ppbandits.model.functions import Variable, is_random

_MOVES_FIRST_INPUT = (
    DimShuffle | Reshape | SpecifyShape | JoinDims | SplitDims
    | subtensor.Subtensor | subtensor.AdvancedSubtensor | basic.Alloc | basic.Split
    | basic.ExtractDiag | extra_ops.Repeat | ViewOp | DeepCopyOp
)  # fmt: skip
_SOLVES = ("Solve", "SolveTriangular", "CholeskySolve")


class Reach(IntEnum):
    """What each entry of an expression is, for entries `x` of the variables."""

    CONSTANT = 0
    SELECTED = 1  # one x, or a constant
    SCALED = 2  # c * x ** power, or a constant
    SHIFTED = 3  # c * x + b
    AFFINE = 4  # b + the sum of any c * x
    OTHER = 5


@dataclass(frozen=True)
class Form:
    reach: Reach
    power: float = 1.0
    exponentiated: bool = False  # the expression is exp() of what `reach` describes
    obstacle: str = ""  # the operation that made it OTHER

    def within(self, reach: Reach) -> bool:
        return self.reach <= reach and self.power == 1 and not self.exponentiated

    def at_least(self, reach: Reach) -> Form:
        return replace(self, reach=max(self.reach, reach))

    @property
    def cause(self) -> str:
        """Name what keeps the expression from being a plain entry of the variables."""
        if self.obstacle or self.exponentiated:
            return self.obstacle or "exp"
        if self.power != 1:
            return f"the power {self.power:g}"
        return "a factor" if self.reach == Reach.SCALED else "a sum"


CONSTANT = Form(Reach.CONSTANT)


class Forms:
    """The forms of expressions in `roots`. The other named variables count as constants.

    `positive` says that the roots are positive, which allows powers. Roots in `exponentiated`
    stand for exp() of a variable.
    """

    def __init__(
        self,
        roots: Collection[Variable],
        others: Collection[Variable] = (),
        *,
        positive: bool = False,
        exponentiated: Collection[Variable] = (),
    ) -> None:
        self._positive = positive
        self._known = dict.fromkeys(others, CONSTANT)
        self._known |= {r: Form(Reach.SELECTED, exponentiated=r in exponentiated) for r in roots}

    def __call__(self, expression: Variable) -> Form:
        waiting = [expression]  # a stack, since a model written as a loop can be very deep
        while waiting:
            variable = waiting.pop()
            if variable in self._known:
                continue
            node = variable.owner
            if node is None:
                self._known[variable] = CONSTANT
            elif unknown := [parent for parent in node.inputs if parent not in self._known]:
                waiting += [variable, *unknown]
            else:
                self._known[variable] = self._through(variable)
        return self._known[expression]

    def constant(self, expression: Variable) -> bool:
        return self(expression).reach == Reach.CONSTANT

    def passes_through_exp(self, expressions: Sequence[Variable]) -> bool:
        return any(self(variable).exponentiated for variable in ancestors(expressions))

    def _through(self, variable: Variable) -> Form:
        node = variable.owner
        op, forms = node.op, [self._known[parent] for parent in node.inputs]
        if all(form == CONSTANT for form in forms):
            return CONSTANT
        if isinstance(op, Shape | Shape_i):
            fixed = None not in node.inputs[0].type.shape or not _has_random_shape(forms[0])
            return CONSTANT if fixed else forms[0]
        if isinstance(op, CheckAndRaise):
            return forms[0]
        if isinstance(op, Elemwise) and isinstance(op.scalar_op, ps.Second):
            return forms[1]
        if isinstance(op, OpFromGraph) and not is_random(variable):
            return self(inline_ofg_node(node)[variable.index])
        if _shape_is_random(node, forms):
            return Form(Reach.OTHER, obstacle=_RANDOM_SHAPE)
        if blocked := [form for form in forms if form.reach == Reach.OTHER]:
            return max(blocked, key=_has_random_shape)
        found = self._elementwise(node, forms) if isinstance(op, Elemwise) else _shaped(op, forms)
        return found or Form(Reach.OTHER, obstacle=_describe(op))

    def _elementwise(self, node: Any, forms: list[Form]) -> Form | None:
        op, first = node.op.scalar_op, forms[0]
        varying = [form for form in forms if form != CONSTANT]
        match op:
            case ps.Identity():
                return first
            case ps.Cast() if node.outputs[0].dtype == "float64":
                return first
            case ps.Switch() if first == CONSTANT:
                return _merged(forms[1:])
            case ps.Add() | ps.Sub() if node.outputs[0].dtype != "bool":  # else it means "or"
                return _summed(varying)
            case ps.Exp() if first.within(Reach.AFFINE):
                return replace(first, exponentiated=True)
            case ps.Log() if first.exponentiated:
                return replace(first, exponentiated=False)
            case ps.Mul() | ps.TrueDiv() if all(form.exponentiated for form in varying):
                logs = _summed([replace(form, exponentiated=False) for form in varying])
                return logs and replace(logs, exponentiated=True)
            case ps.Mul() | ps.Neg() if len(varying) == 1 and not varying[0].exponentiated:
                return varying[0].at_least(Reach.SCALED)
            case ps.TrueDiv() if forms[1] == CONSTANT:
                return first.at_least(Reach.SCALED)
        if not self._positive or len(varying) > 1 or varying[0].reach > Reach.SCALED:
            return None
        return None if varying[0].exponentiated else _power(node, varying[0], forms)


_RANDOM_SHAPE = "a shape that is random"


def _shape_is_random(node: Any, forms: list[Form]) -> bool:
    """Whether the output's shape can follow the roots' values, as `x[x > 0]` does."""
    if isinstance(node.op, basic.Nonzero | basic.ARange | extra_ops.Unique):
        return True
    later = [at for at, form in zip(node.inputs[1:], forms[1:], strict=True) if form != CONSTANT]
    if isinstance(node.op, subtensor.Subtensor | subtensor.AdvancedSubtensor):
        sliced = any(isinstance(part, slice) for part in node.op.idx_list)
        return any(sliced or index.dtype == "bool" for index in later)
    return bool(later) and isinstance(node.op, extra_ops.Repeat | basic.Alloc | Reshape)


def _has_random_shape(form: Form) -> bool:
    return form.obstacle == _RANDOM_SHAPE


def _power(node: Any, base: Form, forms: list[Form]) -> Form | None:
    match node.op.scalar_op:
        case ps.Sign():
            return CONSTANT
        case ps.Abs():
            exponent = 1.0
        case ps.Reciprocal() | ps.TrueDiv():
            exponent = -1.0
        case ps.Sqrt():
            exponent = 0.5
        case ps.Sqr():
            exponent = 2.0
        case ps.Pow() if forms[1] == CONSTANT:
            try:
                exponent = float(basic.get_underlying_scalar_constant_value(node.inputs[1]))
            except NotScalarConstantError:
                return None
        case _:
            return None
    return Form(Reach.SCALED, base.power * exponent)


def _shaped(op: Any, forms: list[Form]) -> Form | None:
    def only(*positions: int) -> bool:
        return all(form == CONSTANT for at, form in enumerate(forms) if at not in positions)

    if isinstance(op, _MOVES_FIRST_INPUT) and only(0):
        return forms[0]
    if isinstance(op, basic.Join | basic.MakeVector):
        return _merged(forms)
    if isinstance(op, subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor) and only(0, 1):
        return _merged(forms[:2]) if op.set_instead_of_inc else _mixed(forms[:2])
    core = op.core_op if isinstance(op, Blockwise) else op
    adds_up = isinstance(core, math.Sum) or (
        isinstance(core, extra_ops.CumOp) and core.mode == "add"
    )
    if (
        adds_up
        or (isinstance(core, math.Dot) and (only(0) or only(1)))
        or (type(core).__name__ in _SOLVES and only(1))
    ):
        return _mixed(forms)
    return None


def _merged(forms: Sequence[Form]) -> Form | None:
    """The form of an expression whose every entry comes from one of several."""
    varying = [form for form in forms if form != CONSTANT]
    if len({(form.power, form.exponentiated) for form in varying}) > 1:
        return None
    return max(varying, key=lambda form: form.reach)


def _summed(varying: Sequence[Form]) -> Form | None:
    if len(varying) == 1 and varying[0].within(Reach.AFFINE):
        return varying[0].at_least(Reach.SHIFTED)
    return _mixed(varying)


def _mixed(forms: Sequence[Form]) -> Form | None:
    return Form(Reach.AFFINE) if all(form.within(Reach.AFFINE) for form in forms) else None


def _describe(op: Any) -> str:
    core = getattr(op, "scalar_op", getattr(op, "core_op", op))
    if isinstance(core, ps.Mul | ps.TrueDiv | math.Dot):
        return "a product or ratio of unknowns"
    if isinstance(core, subtensor.BaseSubtensor):
        return "an unknown index"
    if isinstance(core, ps.LogicalComparison | ps.Switch):
        return "a switch"
    return type(core).__name__.lower()
