"""List every value of a θ that can take only a few, with its prior weight."""

import math

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.inference.conjugate.common import NotConjugate
from ppbandits.model.density.pointwise import log_densities
from ppbandits.model.spec import ModelSpec
from ppbandits.model.support import bounds

MAX_HYPOTHESES = 20_000


def enumerate_prior(spec: ModelSpec) -> tuple[Floats, Floats] | None:
    """Return the possible θ and their log prior, or None unless every variable is discrete."""
    variables = spec.theta.variables
    if any(variable.dtype.startswith("float") for variable in variables):
        return None
    limits = [
        [np.broadcast_to(bound, spec.shapes[v.name]).ravel() for bound in bounds(spec, v)]
        for v in variables
    ]
    low, high = (np.concatenate(side) for side in zip(*limits, strict=True))
    if not np.log(high - low + 1).sum() <= math.log(MAX_HYPOTHESES) + 1e-9:
        names = ", ".join(spec.theta.names)
        raise NotConjugate(f"{names} can take more than {MAX_HYPOTHESES:,} values")
    counts = (high - low + 1).astype(int)
    strides = np.cumprod(counts) // counts
    thetas = low + np.arange(counts.prod())[:, None] // strides % counts
    terms = log_densities(spec, with_outcomes=False)
    log_prior = np.array([terms(row, spec.example_inputs, row[:0]).sum() for row in thetas])
    possible = np.isfinite(log_prior)
    return np.ascontiguousarray(thetas[possible]), log_prior[possible]
