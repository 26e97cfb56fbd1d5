"""Each variable's log density, and each Deterministic's value, at given points."""

from collections.abc import Callable, Sequence
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph

from ppbandits.arrays import Floats
from ppbandits.graph.forms import Forms
from ppbandits.graph.functions import Variable, flatten, interpret
from ppbandits.graph.world import World, substitute


def log_densities(
    world: World, *, with_outcomes: bool = True
) -> Callable[[Floats, Floats, Floats], Floats]:
    """Return a function of θ, the inputs and all slots, with one term for each variable."""
    slots = pt.vector("slots", dtype="float64")
    variables = [*world.theta.variables, *(world.outcomes.variables if with_outcomes else ())]
    stand_ins = {variable: variable.type() for variable in variables}
    terms = [pm.logp(variable, value, warn_rvs=False) for variable, value in stand_ins.items()]
    for extra in world.knowledge:
        data = world.model.rvs_to_values.get(extra)
        terms.append(extra if data is None else pm.logp(extra, data, warn_rvs=False))
    terms = substitute(
        world.rejoin([term.sum() for term in terms]), {new: old for old, new in stand_ins.items()}
    )
    theta, inputs, bound = world.bind(terms, world.outcomes.symbolic(slots))
    return interpret([theta, inputs, slots], flatten(bound))


def determined_by_theta(world: World, known_inputs: Sequence[str]) -> list[Variable]:
    """Return the Deterministics that θ and the known inputs settle."""
    unknown = [*world.outcomes.variables, *world.shocks.variables]
    unknown += [data for data in world.inputs.variables if data.name not in known_inputs]
    forms = Forms(unknown, world.theta.variables)
    return [variable for variable in world.model.deterministics if forms.constant(variable)]


def evaluate_each(
    world: World, variables: Sequence[Variable], thetas: Floats, inputs: Floats
) -> dict[str, Any]:
    """Return each variable's values under the rows of `thetas`."""
    if not variables:
        return {}
    unread = {
        v: pt.ones(world.shapes[v.name], v.dtype)
        for v in (*world.outcomes.variables, *world.shocks.variables)
    }
    theta, data, bound = world.bind(variables, unread)
    stacked = pt.matrix("thetas", shape=(None, world.theta.size), dtype="float64")
    batched = [
        pt.broadcast_to(values, (len(thetas), *world.shape_of(variable)))
        for variable, values in zip(
            variables, vectorize_graph(bound, {theta: stacked}), strict=True
        )
    ]
    results = interpret([stacked, data], batched)(thetas, inputs)
    return {variable.name: values for variable, values in zip(variables, results, strict=True)}
