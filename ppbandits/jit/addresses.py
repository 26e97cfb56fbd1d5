"""Call a model's compiled functions from kernels that know no model."""

from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic

from ppbandits.core.arrays import Floats
from ppbandits.jit.kernels import kernel
from ppbandits.jit.structs import Struct, struct


@intrinsic
def call_address(typing_context: Any, address: Any, arguments: Any) -> Any:
    """Call a compiled PyTensor function that takes `arguments` and returns one float vector.

    The address is a run-time value, so the caller is compiled once for all models.
    """
    result = types.UniTuple(types.float64[:], 1)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function_type = context.call_conv.get_function_type(result, [arguments])
        pointer = builder.inttoptr(values[0], function_type.as_pointer())
        status, returned = context.call_conv.call_function(
            builder, pointer, result, [arguments], [values[1]]
        )
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return builder.extract_value(returned, 0)

    return result[0](address, arguments), generate


def address_of(dispatcher: Any, examples: tuple[Any, ...]) -> int:
    """Compile a PyTensor function's `jit_fn` for `call_address`. The caller keeps it alive."""
    signature = (numba.typeof(examples),)
    dispatcher.compile(signature)
    compiled = dispatcher.overloads[signature]
    (returned,) = compiled.signature.return_type
    if (returned.dtype, returned.ndim) != (types.float64, 1):
        raise TypeError(f"expected a float vector, not {returned}")
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@struct
class VectorFunction(Struct):
    """A compiled map from a point and a round's inputs to a vector of `size` floats."""

    address: int
    size: int

    @kernel
    def at(self, point: Floats, inputs: Floats) -> Floats:
        result = np.empty(self.size)
        self.into(point, inputs, result)
        return result

    @kernel
    def into(self, point: Floats, inputs: Floats, result: Floats) -> None:
        values = call_address(self.address, (point, inputs))
        for index in range(self.size):
            result[index] = values[index]

    @kernel
    def each(self, points: Floats, inputs: Floats) -> Floats:
        results = np.empty((len(points), self.size))
        for row in range(len(points)):
            self.into(points[row], inputs, results[row])
        return results
