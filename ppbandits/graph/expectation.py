"""The mean of an expression given θ, found by integrating out one draw at a time."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.custom import CustomSymbolicDistRV
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, MakeVector
from pytensor.tensor.einsum import Einsum
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Prod, Sum
from pytensor.tensor.random.basic import MvNormalRV, NormalRV
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor, IncSubtensor
from scipy import special

from ppbandits.errors import ModelError
from ppbandits.graph.forms import Forms, Reach
from ppbandits.graph.functions import Variable, is_random
from ppbandits.graph.gaussians import Standardised, forward_graph, moments
from ppbandits.graph.quadrature import (
    NORMAL_SCORES,
    NORMAL_WEIGHTS,
    count_quantile,
    distribution_mean,
    points,
    quantile,
)
from ppbandits.graph.world import World

SOBOL_POINTS = 4096


def expectation(world: World, expression: Variable) -> Variable:
    """Return the mean of `expression` over the outcomes and shocks, given θ and the inputs."""
    fixed = list(world.theta.variables)
    while True:
        nodes = toposort([expression], blockers=fixed)
        reached = set(ancestors([expression], blockers=fixed)) - set(fixed)
        draws = [v for n in nodes for v in n.outputs if v in reached and _is_value_drawn(v)]
        if not draws:
            return expression
        # Nothing else that is still random depends on the last draw.
        (expression,) = world.rejoin(
            [_Integral(world, draws[-1], [*fixed, *draws[:-1]]).of(expression)]
        )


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


class _Integral:
    def __init__(self, world: World, draw: Variable, given: list[Variable]) -> None:
        self._world, self._draw, self._given = world, draw, given
        self._forms = Forms([draw], given)
        self._shape = world.shape_of(draw)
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
            return self._with(expression, distribution_mean(self._world, self._draw))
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
            if inner is not None and self._forms(inner).within(Reach.AFFINE):
                return self._over_gaussian(expression, inner)
        elif inner is not None and self._forms(inner).within(Reach.SELECTED):
            return self._over_points(expression, inner)
        return self._over_sobol(expression)

    def _factorises(self, node: Any) -> bool:
        """Whether `node` multiplies entries that each read a different, independent entry."""
        inner = self._pivot(node.inputs[0]) if isinstance(node.op, Prod) else None
        return (
            self._draw.owner.op.ndim_supp == 0
            and inner is self._draw
            and self._world.shape_of(node.inputs[0]) == self._shape
        )

    def _pivot(self, expression: Variable) -> Variable | None:
        """Return the one array of which `expression` is an entry-by-entry function, if any."""
        if not self._shape:
            return self._draw
        frontier, waiting = set(), [expression]
        while waiting:
            variable = waiting.pop()
            op = variable.owner.op
            inputs = variable.owner.inputs
            looks_up = isinstance(op, AdvancedSubtensor) and (
                inputs[0].ndim == 1 and self._forms.constant(inputs[0])
            )
            pads = isinstance(op, DimShuffle) and op.is_left_expand_dims
            if looks_up or pads or isinstance(op, Elemwise | ViewOp | Alloc | CheckAndRaise):
                data = inputs[:1] if isinstance(op, CheckAndRaise) else inputs
                waiting += [v for v in data if not self._forms.constant(v)]
            else:
                frontier.add(variable)
        return frontier.pop() if len(frontier) == 1 else None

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
        standard = Standardised(self._world, [self._draw])
        return moments(standard(expression), standard.noises)

    def _over_gaussian(self, expression: Variable, inner: Variable) -> Variable:
        mean, variance = self._gaussian(inner)
        values = mean + pt.sqrt(variance) * NORMAL_SCORES.reshape(-1, *[1] * inner.ndim)
        return pt.tensordot(NORMAL_WEIGHTS, vectorize_graph(expression, {inner: values}), 1)

    def _over_points(self, expression: Variable, inner: Variable) -> Variable:
        values, weights = (
            pt.broadcast_to(array, (array.shape[0], *self._shape))
            for array in points(self._world, self._draw)
        )
        # Weights take the same route as the entries that they belong to.
        routed = vectorize_graph(inner, {self._draw: weights})
        if inner is not self._draw:
            is_constant = pt.eq(routed, vectorize_graph(inner, {self._draw: weights + 1}))
            routed = pt.switch(is_constant, 1.0, routed)
        routed = pt.expand_dims(routed, tuple(range(1, 1 + expression.ndim - inner.ndim)))
        results = vectorize_graph(expression, {self._draw: values.astype(self._draw.dtype)})
        terms = pt.switch(pt.eq(routed, 0), 0.0, results * routed)
        return terms.sum(0) if inner is self._draw else terms.sum(0) / routed.sum(0)

    def _over_sobol(self, expression: Variable) -> Variable:
        """Average over fixed quasi-random points, where entries interact: a maximum, say."""
        from scipy.stats import qmc  # slow to import, and seldom needed

        draw = self._draw
        size = int(np.prod(self._shape))
        levels = qmc.Sobol(size, rng=0).random(SOBOL_POINTS).reshape(-1, *self._shape)
        try:
            if type(draw.owner.op) is MvNormalRV:
                standard = Standardised(self._world, [draw])
                scores = pt.as_tensor(special.ndtri(levels))
                values = vectorize_graph(standard.values[draw], {standard.noises[0]: scores})
            elif not draw.dtype.startswith("float") and draw.owner.op.ndim_supp == 0:
                values = count_quantile(self._world, draw, pt.as_tensor(levels))
            else:
                values = quantile(draw, pt.as_tensor(levels))
        except NotImplementedError:
            raise ModelError(
                f"the mean of this function of {draw.name!r} cannot be worked out. Write it as a "
                "Deterministic of the parameters, and name that with score= or reward="
            ) from None
        return vectorize_graph(expression, {draw: values}).mean(0)
