"""Find the scales of hierarchies that a model writes in the non-centred form, `scale * z`."""

import math

import pytensor.tensor as pt
from pytensor.compile.ops import ViewOp
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor
from pytensor.tensor.variable import TensorConstant

from ppbandits.model.functions import Variable, depends_on, interpret, parameters
from ppbandits.model.spec import ModelSpec

_POSITIVE_TRANSFORMS = ("log", "logodds", "simplex")


def scale_factors(spec: ModelSpec) -> dict[Variable, Variable]:
    """Map each standardised variable to the product of the positive factors that multiply it.

    This only guides a change of coordinates, so a poor guess costs time and not correctness.
    """
    ends = [*spec.outcomes.variables, *spec.prior_terms, *spec.theta.variables]
    products = [node for node in toposort(ends) if node.op == pt.mul]
    standard = [variable for variable in spec.theta.variables if _is_standard(spec, variable)]
    others = [*standard, *spec.inputs.variables, *spec.outcomes.variables]
    found = {}
    for variable in standard:
        scaled = variable
        factors: list[Variable] = []
        for node in products:
            rest = [part for part in node.inputs if part is not scaled]
            if (
                len(rest) == len(node.inputs) - 1
                and node.out.type.shape == variable.type.shape
                and all(is_nonnegative(spec, part) for part in rest)
                and not depends_on(rest, others)
            ):
                scaled, factors = node.out, factors + rest
        if spec.parents(factors):
            found[variable] = math.prod(factors[1:], start=factors[0])
    return found


def _is_standard(spec: ModelSpec, variable: Variable) -> bool:
    return (
        variable.owner.op.name in ("normal", "t", "laplace", "logistic")
        and spec.model.rvs_to_transforms[variable] is None
        and not spec.parents(parameters(variable)[-2:])
    )


def is_nonnegative(spec: ModelSpec, expression: Variable) -> bool:
    if isinstance(expression, TensorConstant):
        return bool((expression.data >= 0).all())
    if expression in spec.theta.variables:
        name = getattr(spec.model.rvs_to_transforms[expression], "name", None)
        if expression.owner.op.name == "pareto":
            return True
        if expression.owner.op.name in ("uniform", "truncated_normal"):
            lower = parameters(expression)[-2]
            return not spec.parents([lower]) and bool((interpret([], lower)() >= 0).all())
        return name in _POSITIVE_TRANSFORMS
    if expression.owner is None:
        return False
    op, inputs = expression.owner.op, expression.owner.inputs
    if isinstance(op, DimShuffle | ViewOp | Subtensor | AdvancedSubtensor) or op == pt.pow:
        return is_nonnegative(spec, inputs[0])
    if isinstance(op, Dot | Sum) or op in (pt.mul, pt.true_div, pt.add, pt.reciprocal):
        return all(is_nonnegative(spec, part) for part in inputs)
    return op in (pt.exp, pt.sqr, pt.sqrt, pt.softplus, pt.sigmoid)
