"""List every value of a θ that can take only a few, with its prior weight."""

import math

import numpy as np

from ppbandits.arrays import Floats
from ppbandits.graph.conjugacy.common import NotConjugate
from ppbandits.graph.pointwise import log_densities
from ppbandits.graph.support import bounds
from ppbandits.graph.world import World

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
    terms = log_densities(world, with_outcomes=False)
    log_prior = np.array([terms(row, world.example_inputs, row[:0]).sum() for row in thetas])
    possible = np.isfinite(log_prior)
    return np.ascontiguousarray(thetas[possible]), log_prior[possible]
