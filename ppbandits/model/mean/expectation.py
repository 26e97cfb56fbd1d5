"""The mean of an expression given θ, found by integrating out one draw at a time."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.custom import CustomSymbolicDistRV
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.basic import MakeVector
from pytensor.tensor.einsum import Einsum
from pytensor.tensor.math import Prod, Sum
from pytensor.tensor.random.basic import BinomialRV, MvNormalRV, NormalRV, PoissonRV
from pytensor.tensor.subtensor import AdvancedIncSubtensor, IncSubtensor

from ppbandits.model.analysis.forms import Forms, Reach
from ppbandits.model.analysis.gaussians import Standardised, forward_graph, moments
from ppbandits.model.functions import Variable, depends_on, double_precision, is_random, parameters
from ppbandits.model.mean.integrand import entrywise_inputs, integral
from ppbandits.model.mean.quadrature import average, distribution_mean, normal_excess
from ppbandits.model.mean.sobol import sobol_mean
from ppbandits.model.spec import ModelSpec, substitute


@double_precision()
def expectation(spec: ModelSpec, expression: Variable) -> Variable:
    """Return the mean of `expression` over the outcomes and shocks, given θ and the inputs."""
    fixed = list(spec.theta.variables)
    while True:
        nodes = toposort([expression], blockers=fixed)
        reached = set(ancestors([expression], blockers=fixed)) - set(fixed)
        draws = [v for n in nodes for v in n.outputs if v in reached and _is_value_drawn(v)]
        if not draws:
            return expression
        # Nothing else that is still random depends on the last draw.
        simpler = _thinned(spec, expression, draws[-1], fixed)
        if simpler is None:
            simpler = _Averager(spec, draws[-1], [*fixed, *draws[:-1]]).of(expression)
        (expression,) = spec.rejoin([simpler])


def _thinned(
    spec: ModelSpec, expression: Variable, draw: Variable, fixed: list[Variable]
) -> Variable | None:
    """Merge a Binomial with the count that gives its trials, if nothing else reads that count."""
    if type(draw.owner.op) is not BinomialRV:
        return None
    trials, chance = parameters(draw)
    shape, kind = spec.shape_of(draw), type(getattr(trials.owner, "op", None))
    if kind not in (PoissonRV, BinomialRV) or trials in fixed or spec.shape_of(trials) != shape:
        return None
    *before, rate = parameters(trials)
    family = pm.Poisson if kind is PoissonRV else pm.Binomial
    (merged,) = substitute([expression], {draw: family.dist(*before, rate * chance, shape=shape)})
    return None if depends_on([merged], [trials]) else merged


def _is_value_drawn(variable: Variable) -> bool:
    return is_random(variable) and hasattr(variable, "dtype")


def _retyped(expression: Variable, replacements: dict[Variable, Variable]) -> Variable:
    """Replace variables by their means, which are floats also where the variables are counts."""
    rebuilt = dict(replacements)
    for node in toposort([expression], blockers=replacements):
        inputs, op = [rebuilt.get(parent, parent) for parent in node.inputs], node.op
        if all(new is old for new, old in zip(inputs, node.inputs, strict=True)):
            continue
        if isinstance(op, Einsum):  # its inner graph has fixed types
            parts = dict(zip(node.inputs, inputs, strict=True))
            rebuilt[node.out] = _retyped(forward_graph(node.out), parts)
            continue
        if isinstance(op, Sum | Prod):
            op = type(op)(axis=op.axis)
        elif isinstance(op, MakeVector | IncSubtensor | AdvancedIncSubtensor) and any(
            getattr(new, "dtype", None) != getattr(old, "dtype", None)
            for new, old in zip(inputs, node.inputs, strict=True)
        ):
            data = len(inputs) if isinstance(op, MakeVector) else 2
            inputs[:data] = [part.astype("float64") for part in inputs[:data]]
            op = MakeVector("float64") if isinstance(op, MakeVector) else op
        rebuilt |= zip(node.outputs, op.make_node(*inputs).outputs, strict=True)
    return rebuilt.get(expression, expression)


class _Averager:
    def __init__(self, spec: ModelSpec, draw: Variable, given: list[Variable]) -> None:
        self._spec, self._draw, self._given = spec, draw, given
        self._forms = Forms([draw], given)
        self._shape = spec.shape_of(draw)
        self._found: dict[Variable, Variable] = {}

    def of(self, expression: Variable) -> Variable:
        if isinstance(self._draw.owner.op, CustomSymbolicDistRV):
            return self._with(expression, forward_graph(self._draw))
        return self._mean(expression)

    def _with(self, expression: Variable, value: Variable) -> Variable:
        return _retyped(expression, {self._draw: pt.broadcast_to(value, self._shape)})

    def _mean(self, expression: Variable) -> Variable:
        if expression not in self._found:
            self._found[expression] = self._work_out(expression)
        return self._found[expression]

    def _work_out(self, expression: Variable) -> Variable:
        form, node = self._forms(expression), expression.owner
        if form.reach == Reach.CONSTANT:
            return self._with(expression, pt.ones((), dtype=self._draw.dtype))
        if form.within(Reach.AFFINE):
            return self._with(expression, distribution_mean(self._spec, self._draw))
        varying = [parent for parent in node.inputs if not self._forms.constant(parent)]
        if Forms(varying, self._given)(expression).within(Reach.AFFINE) or self._factorises(node):
            means = {
                parent: self._mean(parent) for parent in node.inputs if hasattr(parent, "dtype")
            }
            return _retyped(expression, means)
        if (chance := self._step(expression)) is not None:
            return chance
        inner = self._pivot(expression)
        if type(self._draw.owner.op) in (NormalRV, MvNormalRV):
            scalar_op = getattr(node.op, "scalar_op", None)
            if isinstance(scalar_op, ps.Exp) and form.exponentiated:
                mean, variance = self._gaussian(node.inputs[0])
                return pt.exp(mean + variance / 2)
            extreme = isinstance(scalar_op, ps.Maximum | ps.Minimum) and len(node.inputs) == 2
            if extreme and self._are_affine(node.inputs):
                return self._gaussian_extreme(isinstance(scalar_op, ps.Maximum), *node.inputs)
            if inner is not None and self._are_affine([inner]):
                return self._over_gaussian(expression, inner)
        elif inner is not None and self._forms(inner).within(Reach.SELECTED):
            return self._over_entries(expression, inner)
        return sobol_mean(self._spec, self._draw, expression)

    def _are_affine(self, parts: list[Variable]) -> bool:
        return all(self._forms(part).within(Reach.AFFINE) for part in parts)

    def _factorises(self, node: Any) -> bool:
        """Whether `node` multiplies entries that each read a different, independent entry."""
        inner = self._pivot(node.inputs[0]) if isinstance(node.op, Prod) else None
        return (
            self._draw.owner.op.ndim_supp == 0
            and inner is self._draw
            and self._spec.shape_of(node.inputs[0]) == self._shape
        )

    def _frontier(self, expression: Variable) -> list[Variable]:
        """Return the arrays of which `expression` is an entry-by-entry function."""
        frontier, waiting = [], [expression]
        for variable in waiting:
            inputs = entrywise_inputs(variable, self._forms)
            if inputs is None:
                frontier.append(variable)
            for parent in inputs or ():
                if not self._forms.constant(parent) and parent not in waiting:
                    waiting.append(parent)
        return frontier

    def _pivot(self, expression: Variable) -> Variable | None:
        """Return the one such array, if any. The model may have written it out several times."""
        frontier = self._frontier(expression)
        same = all(equal_computations(frontier[:1], [other]) for other in frontier[1:])
        return frontier[0] if frontier and same else None

    def _step(self, expression: Variable) -> Variable | None:
        """Use the distribution function for a threshold, which points would resolve coarsely."""
        node, draw = expression.owner, self._draw
        op = getattr(node.op, "scalar_op", None)
        if isinstance(op, ps.Cast) and node.inputs[0].dtype == "bool":
            return self._step(node.inputs[0])
        if isinstance(op, ps.Switch) and all(map(self._forms.constant, node.inputs[1:])):
            chance, (high, low) = self._step(node.inputs[0]), map(self._mean, node.inputs[1:])
            return None if chance is None else chance * high + (1 - chance) * low
        smooth = draw.dtype.startswith("float") and not isinstance(draw.owner.op, OpFromGraph)
        if not (smooth and isinstance(op, ps.LT | ps.LE | ps.GT | ps.GE)):
            return None
        gap = node.inputs[0] - node.inputs[1]
        if self._pivot(gap) is not draw or not self._forms(gap).within(Reach.SHIFTED):
            return None
        offset, at_one = (self._with(gap, pt.as_tensor(np.float64(at))) for at in (0, 1))
        slope = at_one - offset
        try:
            below = pt.exp(pm.logcdf(draw, -offset / slope, warn_rvs=False))
        except NotImplementedError:
            return None
        flat = self._with(expression, pt.zeros((), dtype="float64"))
        rising = slope > 0 if isinstance(op, ps.LT | ps.LE) else slope < 0
        return pt.switch(pt.eq(slope, 0), flat, pt.switch(rising, below, 1 - below))

    def _gaussian(self, expression: Variable) -> tuple[Variable, Variable]:
        standard = Standardised(self._spec, [self._draw])
        return moments(standard(expression), standard.noises)

    def _gaussian_extreme(self, larger: bool, first: Variable, second: Variable) -> Variable:
        sign = 1 if larger else -1
        gap, variance = self._gaussian(sign * (first - second))
        # Counted from the side that is ahead, so that an infinite bound does no harm.
        ahead = pt.switch(gap > 0, self._mean(first), self._mean(second))
        return ahead + sign * normal_excess(-abs(gap), pt.sqrt(variance))

    def _over_gaussian(self, expression: Variable, inner: Variable) -> Variable:
        mean, variance = self._gaussian(inner)
        score = pt.tensor(shape=self._spec.shape_of(inner), dtype="float64")
        function = self._in_terms_of(expression, mean + pt.sqrt(variance) * score)
        density = -(score**2 + np.log(2 * np.pi)) / 2
        found = integral(
            self._spec, (function, score), (density, score), pt.zeros(()), lambda same: same
        )
        return pt.broadcast_to(found, self._spec.shape_of(expression))

    def _over_entries(self, expression: Variable, inner: Variable) -> Variable:
        """Average a function of `inner`, whose entries are constants or entries of the draw."""

        def route(given: Variable) -> Variable:
            if inner is self._draw:
                return pt.broadcast_to(given, self._shape)
            return self._with(inner, pt.as_tensor(given).astype("float64")).astype(given.dtype)

        value = pt.tensor(shape=self._spec.shape_of(inner), dtype="float64")
        function = self._in_terms_of(expression, value)
        found = average(self._spec, self._draw, function, value, route)
        if inner is not self._draw:
            zero, one = (route(pt.constant(np.float64(at))) for at in (0, 1))
            found = pt.switch(pt.eq(zero, one), self._in_terms_of(expression, zero), found)
        return pt.broadcast_to(found, self._spec.shape_of(expression))

    def _in_terms_of(self, expression: Variable, value: Variable) -> Variable:
        """Put `value` in place of the pivot. What else reads the draw needs only its shape."""
        parts = {
            inner: pt.broadcast_to(value, self._spec.shape_of(inner)).astype(inner.dtype)
            for inner in self._frontier(expression)
        }
        ones = {self._draw: pt.ones(self._shape, self._draw.dtype)}
        return _retyped(expression, ones | parts)
