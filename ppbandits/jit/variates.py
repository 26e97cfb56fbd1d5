"""Draw single entries of an outcome, so that a round pays only for what it shows.

A variate is a kernel `(stream, first, last) -> float` of a distribution's first and last
parameters. It is called by address, so its callers are compiled once for all distributions.
"""

from typing import Any

import numba
from numba.core import types
from numba.extending import intrinsic

from ppbandits.core.arrays import Floats, Ints
from ppbandits.jit.addresses import VectorFunction, generate_call
from ppbandits.jit.compat import entry_address
from ppbandits.jit.kernels import kernel
from ppbandits.jit.stream import Stream


def variate_address(variate: Any) -> int:
    signature = numba.typeof(Stream.seeded(0)), types.float64, types.float64
    variate.compile(signature)
    compiled = variate.overloads[signature]
    if (returned := compiled.signature.return_type) != types.float64:
        raise TypeError(f"a variate must return a float, not {returned}")
    return entry_address(compiled)


@intrinsic
def _call_variate(typing_context: Any, address: Any, stream: Any, first: Any, last: Any) -> Any:
    kinds = stream, types.float64, types.float64

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return generate_call(context, builder, types.float64, kinds, values)

    return types.float64(address, *kinds), generate


@kernel
def sample_outcome(
    variate: int, parameters: Floats, indices: Ints, stream: Stream, outcomes: Floats
) -> None:
    """Fill `outcomes[indices]`. Each entry has its two `parameters` side by side."""
    for index in indices:
        first, last = parameters[2 * index], parameters[2 * index + 1]
        outcomes[index] = _call_variate(variate, stream, first, last)


@kernel
def sample_outcomes(
    variate: int,
    parameters: VectorFunction,
    thetas: Floats,
    inputs: Floats,
    indices: Ints,
    stream: Stream,
    outcomes: Floats,
) -> None:
    for row in range(len(thetas)):
        sample_outcome(variate, parameters.at(thetas[row], inputs), indices, stream, outcomes[row])
