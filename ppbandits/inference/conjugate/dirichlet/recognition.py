"""Recognise Dirichlet priors whose entries are the probabilities of categories."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.random.basic import CategoricalRV, DirichletRV, MultinomialRV

from ppbandits.inference.conjugate.common import (
    Match,
    monomial,
    positive_prior,
    require_known,
    unpaired,
)
from ppbandits.inference.conjugate.dirichlet.posterior import Simplexes
from ppbandits.model.analysis.forms import Reach
from ppbandits.model.analysis.tables import tabulate
from ppbandits.model.functions import parameters
from ppbandits.model.spec import ModelSpec


def recognise(spec: ModelSpec) -> Match | None:
    if not all(type(variable.owner.op) is DirichletRV for variable in spec.theta.variables):
        return None
    prior = np.concatenate([positive_prior(spec, v, parameters(v)) for v in spec.theta.variables])
    lengths = [np.full(shape[:-1], shape[-1]).ravel() for shape in spec.theta.shapes.values()]
    indices, widths, counted = [pt.zeros(0)], [0], []
    for outcome in spec.outcomes.variables:
        op = type(outcome.owner.op)
        if op not in (CategoricalRV, MultinomialRV):
            raise unpaired(outcome, spec)
        *known, probabilities = parameters(outcome)
        require_known(spec, outcome, known, "count")
        index, _ = monomial(spec, spec.theta, outcome, probabilities, 1, Reach.SELECTED)
        shape = spec.outcomes.shapes[outcome.name]
        categories = () if op is MultinomialRV else spec.shape_of(probabilities)[-1:]
        indices.append(pt.broadcast_to(index, shape + categories).ravel())
        widths += [int(np.prod(categories))] * int(np.prod(shape))
        counted += [op is MultinomialRV] * int(np.prod(shape))

    def build() -> Simplexes:
        return Simplexes(
            starts=np.concatenate([[0], *lengths]).cumsum(),
            prior=prior.ravel(),
            seen=np.zeros(len(prior)),
            first=np.cumsum(widths),
            counted=np.array(counted, dtype=np.int64),
            table=tabulate(spec, pt.concatenate(indices)[:, None]),
        )

    return Match("Dirichlet", build)
