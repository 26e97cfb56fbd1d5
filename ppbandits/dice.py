"""Draw single outcomes of the common distributions, so that a round pays only for what it shows."""

import math

from ppbandits.arrays import Floats, Ints
from ppbandits.compiled import Stream, VectorFunction, kernel
from ppbandits.errors import ModelError

BERNOULLI, NORMAL, LOGNORMAL, POISSON, BINOMIAL, EXPONENTIAL, GAMMA = range(7)


@kernel
def roll(kind: int, parameters: Floats, slots: Ints, stream: Stream, outcomes: Floats) -> None:
    """Fill `outcomes[slots]`. Each slot has two `parameters`, side by side, in NumPy's order."""
    generator = stream.generator
    for slot in slots:
        first, second = parameters[2 * slot], parameters[2 * slot + 1]
        is_chance = kind in (BERNOULLI, BINOMIAL)
        if not 0 <= second <= (1 if is_chance else math.inf):
            raise ModelError("the outcome has invalid parameters; check the truth and the context")
        if kind == BERNOULLI:
            outcomes[slot] = generator.random() < first
        elif kind in (NORMAL, LOGNORMAL):
            value = first + second * generator.standard_normal()
            outcomes[slot] = value if kind == NORMAL else math.exp(value)
        elif kind == POISSON:
            outcomes[slot] = generator.poisson(first)
        elif kind == BINOMIAL:
            outcomes[slot] = generator.binomial(int(first), second)
        elif kind == EXPONENTIAL:
            outcomes[slot] = first * generator.standard_exponential()
        else:
            # A small shape can underflow to 0, which is outside the support.
            outcomes[slot] = max(second * generator.standard_gamma(first), 1e-300)


@kernel
def roll_each(
    kind: int,
    parameters: VectorFunction,
    thetas: Floats,
    inputs: Floats,
    slots: Ints,
    stream: Stream,
    outcomes: Floats,
) -> None:
    for row in range(len(thetas)):
        roll(kind, parameters.at(thetas[row], inputs), slots, stream, outcomes[row])
