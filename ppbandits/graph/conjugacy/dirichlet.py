"""Recognise Dirichlet priors whose entries are the probabilities of categories."""

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.random.basic import CategoricalRV, DirichletRV, MultinomialRV

from ppbandits.engines.conjugate.dirichlet import Simplexes
from ppbandits.graph.conjugacy.common import (
    Match,
    monomial,
    positive_prior,
    require_known,
    unpaired,
)
from ppbandits.graph.forms import Reach
from ppbandits.graph.functions import parameters
from ppbandits.graph.tables import tabulate
from ppbandits.graph.world import World


def recognise(world: World) -> Match | None:
    if not all(type(variable.owner.op) is DirichletRV for variable in world.theta.variables):
        return None
    prior = np.concatenate([positive_prior(world, v, parameters(v)) for v in world.theta.variables])
    lengths = [np.full(shape[:-1], shape[-1]).ravel() for shape in world.theta.shapes.values()]
    indices, widths, counted = [pt.zeros(0)], [0], []
    for outcome in world.outcomes.variables:
        op = type(outcome.owner.op)
        if op not in (CategoricalRV, MultinomialRV):
            raise unpaired(outcome, world)
        *known, probabilities = parameters(outcome)
        require_known(world, outcome, known, "count")
        index, _ = monomial(world, world.theta, outcome, probabilities, 1, Reach.SELECTED)
        shape = world.outcomes.shapes[outcome.name]
        categories = () if op is MultinomialRV else world.shape_of(probabilities)[-1:]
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
            table=tabulate(world, pt.concatenate(indices)[:, None]),
        )

    return Match("Dirichlet", build)
