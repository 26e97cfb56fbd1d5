"""A private copy of the user's model of one round, with each variable's role."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors

from ppbandits.core.arrays import Floats
from ppbandits.model.compat import default_transform
from ppbandits.model.functions import Variable, depends_on, flatten, interpret, is_random
from ppbandits.model.layout import Layout


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """The variables of a frozen model, by role. Numeric code sees each role as a flat vector.

    Attributes
    ----------
    model
        All dims and data are constants, apart from `inputs`. Never change it.
    theta
        The free variables that are fixed over rounds, parents first, on their natural scale.
    inputs
        The `pm.Data` that change each round: the context, then "action" and "position".
    outcomes
        What a round produces. An outcome entry is one number of their flat vector.
    shocks
        The `per_round` variables. The marginalised model has none: they are integrated out.
    prior_terms
        Observed variables and potentials, which are part of the prior.
    """

    model: Any
    theta: Layout
    inputs: Layout
    outcomes: Layout
    shocks: Layout
    prior_terms: tuple[Variable, ...]

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        layouts = self.theta, self.inputs, self.outcomes, self.shocks
        return {name: shape for layout in layouts for name, shape in layout.shapes.items()}

    @cached_property
    def example_inputs(self) -> Floats:
        """The values that the user gave the `pm.Data` when writing the model."""
        return self.inputs.pack({data.name: data.get_value() for data in self.inputs.variables})

    @cached_property
    def reads_inputs(self) -> bool:
        return depends_on(self.outcomes.variables, self.inputs.variables)

    @cached_property
    def coupled(self) -> bool:
        """Whether a round's outcome entries depend on each other, given θ and the inputs."""
        outcomes = self.outcomes.variables
        return bool(self.shocks.size) or any(
            outcome.owner.op.ndim_supp > 0 or depends_on(outcome.owner.inputs, outcomes)
            for outcome in outcomes
        )

    @cached_property
    def prior_is_forward(self) -> bool:
        """Whether drawing each variable in turn, as `pm.draw` does, gives a draw from the prior."""
        return not self.prior_terms and not any(map(self.is_constrained, self.theta.variables))

    def is_constrained(self, variable: Variable) -> bool:
        """Whether `variable` has a transform, such as `ordered`, that changes its prior."""
        transform = self.model.rvs_to_transforms[variable]
        default = default_transform(variable)
        return transform is not None and _kind(transform) != _kind(default)

    def parents(self, expressions: Sequence[Variable]) -> list[Variable]:
        """Return the model's free variables that `expressions` read directly."""
        free = self.model.free_RVs
        found = set(ancestors(expressions, blockers=free))
        return [variable for variable in free if variable in found]

    def bind(
        self, expressions: Sequence[Variable], values: Mapping[Variable, Variable] | None = None
    ) -> tuple[Variable, Variable, list[Variable]]:
        """Rewrite `expressions` to read θ and the inputs from two new flat vectors.

        `values` replaces further variables. Returns the two vectors and the new expressions.
        """
        theta = pt.vector("theta", shape=(self.theta.size,), dtype="float64")
        inputs = pt.vector("inputs", shape=(self.inputs.size,), dtype="float64")
        replacements = (
            self.theta.symbolic(theta) | self.inputs.symbolic(inputs) | dict(values or {})
        )
        return theta, inputs, substitute(expressions, replacements)

    def rejoin(self, expressions: Sequence[Variable]) -> list[Variable]:
        """Put the model's own variables back where `pm.logp` or its kin has cloned them."""
        own = {variable.name: variable for variable in self.model.basic_RVs}
        clones = {
            variable: own[variable.name]
            for variable in ancestors(expressions, blockers=own.values())
            if is_random(variable) and own.get(variable.name, variable) is not variable
        }
        return substitute(expressions, clones) if clones else list(expressions)

    def shape_of(self, expression: Variable) -> tuple[int, ...]:
        return static_shape(self.model, expression)

    def split(self) -> list[ModelSpec]:
        """Split into blocks whose posteriors stay independent of each other."""
        links = nx.Graph()
        members = [*self.theta.variables, *self.outcomes.variables, *self.prior_terms]
        links.add_nodes_from(members)
        for member in members:
            reads = member.owner.inputs if member in self.model.basic_RVs else [member]
            links.add_edges_from((member, parent) for parent in self.parents(reads))
        return [
            replace(
                self,
                theta=Layout([v for v in self.theta.variables if v in block], self.shapes),
                outcomes=Layout([v for v in self.outcomes.variables if v in block], self.shapes),
                prior_terms=tuple(v for v in self.prior_terms if v in block),
            )
            for block in nx.connected_components(links)
            if not block.isdisjoint(self.theta.variables)
        ]


def _kind(transform: Any) -> tuple[Any, ...]:
    # PyMC makes each default interval afresh, but always from the same code.
    bounds = getattr(getattr(transform, "args_fn", None), "__qualname__", None)
    return type(transform), getattr(transform, "name", None), bounds


def substitute(
    expressions: Sequence[Variable], replacements: Mapping[Variable, Variable]
) -> list[Variable]:
    """Replace variables all at once, without looking behind the ones that are replaced."""
    reached = set(ancestors(expressions, blockers=replacements))
    used = {old: _typed_as(old, new) for old, new in replacements.items() if old in reached}
    inner = [expression for expression in expressions if expression not in used]
    rebuilt = (
        dict(zip(inner, graph_replace(inner, used, strict=False), strict=True)) if inner else {}
    )
    return [(used | rebuilt)[expression] for expression in expressions]


def _typed_as(old: Variable, new: Variable) -> Variable:
    """PyTensor makes its zeros and ones in single precision, if the user has set `floatX` so."""
    return new.astype(old.dtype) if getattr(new, "dtype", None) == "float32" else new


def static_shape(model: Any, expression: Variable) -> tuple[int, ...]:
    if None not in expression.type.shape:
        return tuple(expression.type.shape)
    (shape,) = pm.pytensorf.constant_fold([expression.shape], raise_not_constant=False)
    stand_ins = {variable: support_point(variable) for variable in model.basic_RVs}
    shape = pt.as_tensor(shape)
    while depends_on([shape], stand_ins):
        (shape,) = substitute([shape], stand_ins)
    return tuple(np.asarray(interpret([], flatten([shape]))(), dtype=int).tolist())
