"""List every value of a θ that can take only a few, with its prior weight."""

import math

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ppbandits.arrays import Floats
from ppbandits.graph.conjugacy.common import NotConjugate
from ppbandits.graph.functions import interpret
from ppbandits.graph.support import bounds
from ppbandits.graph.world import World, substitute

MAX_HYPOTHESES = 20_000


def enumerate_prior(world: World) -> tuple[Floats, Floats] | None:
    """Return the possible θ and their log prior, or None unless every variable is discrete."""
    variables = world.theta.variables
    if any(variable.dtype.startswith("float") for variable in variables):
        return None
    limits = [
        [np.broadcast_to(bound, world.shapes[v.name]).ravel() for bound in bounds(world, v)]
        for v in variables
    ]
    low, high = (np.concatenate(side) for side in zip(*limits, strict=True))
    if not np.log(high - low + 1).sum() <= math.log(MAX_HYPOTHESES) + 1e-9:
        names = ", ".join(world.theta.names)
        raise NotConjugate(f"{names} can take more than {MAX_HYPOTHESES:,} values")
    counts = (high - low + 1).astype(int)
    strides = np.cumprod(counts) // counts
    thetas = low + np.arange(counts.prod())[:, None] // strides % counts
    values = {variable: variable.type() for variable in variables}
    terms = [pm.logp(v, values[v], warn_rvs=False).sum() for v in variables]
    theta, _, (joint,) = world.bind([pt.add(0.0, *terms)])
    parts = world.theta.symbolic(theta)
    (joint,) = substitute([joint], {values[v]: parts[v] for v in variables})
    function = interpret([theta], joint)
    log_prior = np.array([function(row) for row in thetas])
    possible = np.isfinite(log_prior)
    return np.ascontiguousarray(thetas[possible]), log_prior[possible]
