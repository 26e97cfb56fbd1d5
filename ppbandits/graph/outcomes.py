"""Draw a round's outcomes, given θ and the inputs."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor.random import basic as rv

from ppbandits import dice
from ppbandits.arrays import Floats, Ints
from ppbandits.compiled import Stream, VectorFunction, pinned
from ppbandits.graph.forward import Sampler, outcome_sampler
from ppbandits.graph.functions import compile_vector, flatten, parameters
from ppbandits.graph.world import World

_DICE = {
    rv.BernoulliRV: dice.BERNOULLI,
    rv.NormalRV: dice.NORMAL,
    rv.LogNormalRV: dice.LOGNORMAL,
    rv.PoissonRV: dice.POISSON,
    rv.BinomialRV: dice.BINOMIAL,
    rv.ExponentialRV: dice.EXPONENTIAL,
    rv.GammaRV: dice.GAMMA,
}


class OutcomeSource:
    """`kind` is the outcome's code in `dice`, or None where PyTensor must draw all slots."""

    def __init__(self, world: World) -> None:
        self._world = world
        first, *others = world.outcomes.variables
        self.kind = None if others or world.coupled else _DICE.get(type(first.owner.op))

    @cached_property
    def parameters(self) -> VectorFunction:
        (outcome,) = self._world.outcomes.variables
        shape = self._world.shapes[outcome.name]
        given = [pt.broadcast_to(p, shape).astype("float64") for p in parameters(outcome)]
        theta, inputs, bound = self._world.bind([pt.stack([given[0], given[-1]], axis=-1)])
        return compile_vector(theta, inputs, flatten(bound), 2 * self._world.outcomes.size)

    @cached_property
    def _sampler(self) -> Sampler:
        return outcome_sampler(self._world, compiled=True)

    @cached_property
    def _roll(self) -> Callable[..., None]:
        numbers, slots = np.empty(0), np.empty(0, dtype=np.int64)
        return pinned(dice.roll, 0, numbers, slots, Stream.seeded(0), numbers)

    def roll(self, given: Floats, slots: Ints, stream: Stream) -> Floats:
        """Draw `slots` from what `parameters` returned, and leave 0 in the others."""
        outcomes = np.zeros(self._world.outcomes.size)
        self._roll(self.kind, given, np.ascontiguousarray(slots, np.int64), stream, outcomes)
        return outcomes

    def draw(self, thetas: Floats, inputs: Floats, slots: Ints, stream: Stream) -> Floats:
        """Return a row of all slots for each θ. Those outside `slots` may be left as NaN."""
        if self.kind is None:
            return self._sampler(stream.generator, thetas, inputs)
        outcomes = np.full((len(thetas), self._world.outcomes.size), np.nan)
        dice.roll_each(self.kind, self.parameters, thetas, inputs, slots, stream, outcomes)
        return outcomes
