"""Each variable's log density, and each Deterministic's value, at given points."""

from collections.abc import Callable, Sequence
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import vectorize_graph

from ppbandits.core.arrays import Floats
from ppbandits.model.analysis.forms import Forms
from ppbandits.model.functions import Variable, flatten, interpret
from ppbandits.model.spec import ModelSpec, substitute


def log_densities(
    spec: ModelSpec, *, with_outcomes: bool = True
) -> Callable[[Floats, Floats, Floats], Floats]:
    """Return a function of θ, the inputs and the outcomes, with one term for each variable."""
    outcomes = pt.vector("outcomes", dtype="float64")
    variables = [*spec.theta.variables, *(spec.outcomes.variables if with_outcomes else ())]
    stand_ins = {variable: variable.type() for variable in variables}
    terms = [pm.logp(variable, value, warn_rvs=False) for variable, value in stand_ins.items()]
    for extra in spec.prior_terms:
        data = spec.model.rvs_to_values.get(extra)
        terms.append(extra if data is None else pm.logp(extra, data, warn_rvs=False))
    terms = substitute(
        spec.rejoin([term.sum() for term in terms]), {new: old for old, new in stand_ins.items()}
    )
    theta, inputs, bound = spec.bind(terms, spec.outcomes.symbolic(outcomes))
    return interpret([theta, inputs, outcomes], flatten(bound))


def determined_by_theta(spec: ModelSpec, known_inputs: Sequence[str]) -> list[Variable]:
    """Return the Deterministics that θ and the known inputs settle."""
    unknown = [*spec.outcomes.variables, *spec.shocks.variables]
    unknown += [data for data in spec.inputs.variables if data.name not in known_inputs]
    forms = Forms(unknown, spec.theta.variables)
    return [variable for variable in spec.model.deterministics if forms.constant(variable)]


def evaluate_each(
    spec: ModelSpec, variables: Sequence[Variable], thetas: Floats, inputs: Floats
) -> dict[str, Any]:
    """Return each variable's values under the rows of `thetas`."""
    if not variables:
        return {}
    unread = {
        v: pt.ones(spec.shapes[v.name], v.dtype)
        for v in (*spec.outcomes.variables, *spec.shocks.variables)
    }
    theta, data, bound = spec.bind(variables, unread)
    stacked = pt.matrix("thetas", shape=(None, spec.theta.size), dtype="float64")
    batched = [
        pt.broadcast_to(values, (len(thetas), *spec.shape_of(variable)))
        for variable, values in zip(
            variables, vectorize_graph(bound, {theta: stacked}), strict=True
        )
    ]
    results = interpret([stacked, data], batched)(thetas, inputs)
    return {variable.name: values for variable, values in zip(variables, results, strict=True)}
