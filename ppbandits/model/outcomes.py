"""Draw a round's outcomes, given θ and the inputs."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pytensor.tensor as pt

from ppbandits.core.arrays import Floats, Ints
from ppbandits.jit import Stream, VectorFunction, pinned, variates
from ppbandits.model.distributions import record_of
from ppbandits.model.forward import Sampler, outcome_sampler
from ppbandits.model.functions import compile_vector, flatten, parameters
from ppbandits.model.spec import ModelSpec


class OutcomeSource:
    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec

    @cached_property
    def variate(self) -> int | None:
        """The address of the outcome's variate, or None where PyTensor must draw all entries."""
        first, *others = self._spec.outcomes.variables
        variate = None if others or self._spec.coupled else record_of(first).variate
        return None if variate is None else variates.variate_address(variate)

    @cached_property
    def parameters(self) -> VectorFunction:
        (outcome,) = self._spec.outcomes.variables
        shape = self._spec.shapes[outcome.name]
        given = [pt.broadcast_to(p, shape).astype("float64") for p in parameters(outcome)]
        theta, inputs, bound = self._spec.bind([pt.stack([given[0], given[-1]], axis=-1)])
        return compile_vector(theta, inputs, flatten(bound), 2 * self._spec.outcomes.size)

    @cached_property
    def _sampler(self) -> Sampler:
        return outcome_sampler(self._spec, compiled=True)

    @cached_property
    def _sample(self) -> Callable[..., None]:
        numbers, indices = np.empty(0), np.empty(0, dtype=np.int64)
        return pinned(variates.sample_outcome, 0, numbers, indices, Stream.seeded(0), numbers)

    def sample_outcome(self, given: Floats, indices: Ints, stream: Stream) -> Floats:
        """Draw `indices` from what `parameters` returned, and leave 0 in the others."""
        outcomes = np.zeros(self._spec.outcomes.size)
        self._sample(self.variate, given, np.ascontiguousarray(indices, np.int64), stream, outcomes)
        return outcomes

    def draw(self, thetas: Floats, inputs: Floats, indices: Ints, stream: Stream) -> Floats:
        """Return a row of all entries for each θ. Those outside `indices` may be left as NaN."""
        if self.variate is None:
            return self._sampler(stream.generator, thetas, inputs)
        outcomes = np.full((len(thetas), self._spec.outcomes.size), np.nan)
        variates.sample_outcomes(
            self.variate, self.parameters, thetas, inputs, indices, stream, outcomes
        )
        return outcomes
