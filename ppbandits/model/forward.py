"""Draw a model's variables forwards, from a generator that the caller owns."""

import threading
from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from ppbandits.core.arrays import Floats
from ppbandits.core.errors import ModelError
from ppbandits.model.functions import INTERPRETED, Variable, flatten, link
from ppbandits.model.spec import ModelSpec, substitute


class Sampler:
    """Draws one float vector for each row of its first argument. Only `rng` decides the result."""

    def __init__(self, arguments: Sequence[Variable], output: Variable, *, compiled: bool) -> None:
        # Each sampler gets generators of its own, so that two samplers never race for one.
        sources = {
            source: pytensor.shared(np.random.default_rng(0))
            for source in pm.pytensorf.find_rng_nodes([output])
        }
        (output,) = substitute([output], sources)
        self._function = link(arguments, output, "NUMBA" if compiled else INTERPRETED)
        self._sources = list(sources.values())
        self._lock = threading.Lock()

    def __call__(self, rng: np.random.Generator, points: Floats, *others: Floats) -> Floats:
        with self._lock:
            for source in self._sources:
                bits = source.get_value(borrow=True).bit_generator
                high, low = rng.bit_generator.random_raw(2).tolist()
                bits.state = {
                    "bit_generator": "PCG64",
                    "state": {"state": high << 64 | low, "inc": low << 1 | 1},
                    "has_uint32": 0,
                    "uinteger": 0,
                }
            try:
                with np.errstate(all="ignore"):
                    return np.array([self._function(point, *others).copy() for point in points])
            except NotImplementedError as error:
                raise ModelError(
                    f"the model cannot be drawn from: {str(error).splitlines()[0]}"
                ) from error


def prior_sampler(spec: ModelSpec) -> Sampler:
    """Draw θ as `pm.draw` does, from a `(count, 0)` array. See `ModelSpec.prior_is_forward`."""
    nothing = pt.dvector()
    return Sampler([nothing], flatten(spec.theta.variables), compiled=False)


def prior_values(spec: ModelSpec, expression: Variable, count: int) -> Floats:
    """Return rows of seeded forward draws of an expression, at the example inputs."""
    inputs = spec.inputs.symbolic(pt.constant(spec.example_inputs))
    (bound,) = substitute([flatten([expression])], inputs)
    sampler = Sampler([pt.dvector()], bound, compiled=False)
    return sampler(np.random.default_rng(0), np.empty((count, 0)))


def outcome_sampler(spec: ModelSpec, *, compiled: bool) -> Sampler:
    """Draw all outcome entries, given rows of θ and one vector of inputs."""
    theta, inputs, outcomes = spec.bind(spec.outcomes.variables)
    return Sampler([theta, inputs], flatten(outcomes), compiled=compiled)
