"""Draw single outcomes of the common distributions, so that a round pays only for what it shows."""

import math

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import ModelError
from ppbandits.jit import Stream, VectorFunction, kernel

BERNOULLI, NORMAL, LOGNORMAL, POISSON, BINOMIAL, EXPONENTIAL, GAMMA = range(7)


@kernel
def sample_outcome(
    kind: int, parameters: Floats, indices: Ints, stream: Stream, outcomes: Floats
) -> None:
    """Fill `outcomes[indices]`. Each entry has two `parameters`, side by side, in NumPy's order."""
    generator = stream.generator
    for index in indices:
        first, second = parameters[2 * index], parameters[2 * index + 1]
        is_chance = kind in (BERNOULLI, BINOMIAL)
        if not 0 <= second <= (1 if is_chance else math.inf):
            raise ModelError("the outcome has invalid parameters; check the truth and the context")
        if kind == BERNOULLI:
            outcomes[index] = generator.random() < first
        elif kind in (NORMAL, LOGNORMAL):
            value = first + second * generator.standard_normal()
            outcomes[index] = value if kind == NORMAL else math.exp(value)
        elif kind == POISSON:
            outcomes[index] = generator.poisson(first)
        elif kind == BINOMIAL:
            outcomes[index] = generator.binomial(int(first), second)
        elif kind == EXPONENTIAL:
            outcomes[index] = first * generator.standard_exponential()
        else:
            # A small shape can underflow to 0, which is outside the support.
            outcomes[index] = max(second * generator.standard_gamma(first), 1e-300)


@kernel
def sample_outcomes(
    kind: int,
    parameters: VectorFunction,
    thetas: Floats,
    inputs: Floats,
    indices: Ints,
    stream: Stream,
    outcomes: Floats,
) -> None:
    for row in range(len(thetas)):
        sample_outcome(kind, parameters.at(thetas[row], inputs), indices, stream, outcomes[row])
