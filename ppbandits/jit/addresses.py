"""Call compiled functions by address, from kernels that know no model."""

import inspect
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types
from numba.core.errors import TypingError
from numba.extending import intrinsic

from ppbandits.core.arrays import Floats
from ppbandits.jit.compat import entry_address
from ppbandits.jit.kernels import kernel
from ppbandits.jit.structs import Struct, struct


def generate_call(
    context: Any, builder: Any, result: Any, kinds: Sequence[Any], values: Sequence[Any]
) -> Any:
    """Within an intrinsic, call the address `values[0]` with the other values, of types `kinds`."""
    address, *arguments = values
    function_type = context.call_conv.get_function_type(result, kinds)
    pointer = builder.inttoptr(address, function_type.as_pointer())
    status, returned = context.call_conv.call_function(builder, pointer, result, kinds, arguments)
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return returned


@intrinsic
def call_address(typing_context: Any, address: Any, arguments: Any) -> Any:
    """Call a compiled PyTensor function that takes `arguments` and returns one float vector.

    The address is a run-time value, so the caller is compiled once for all models.
    """
    _require_contiguous(arguments)
    result = types.UniTuple(types.float64[:], 1)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        returned = generate_call(context, builder, result, [arguments], values)
        return builder.extract_value(returned, 0)

    return result[0](address, arguments), generate


def _require_contiguous(arguments: Any) -> None:
    """The callee ignores strides, so it would read other numbers from such an array."""
    for place, kind in enumerate(arguments):
        if isinstance(kind, types.Array) and kind.layout != "C":
            raise TypingError(
                f"a call by address needs C-contiguous arrays, but argument {place} is {kind}; "
                "pass it through np.ascontiguousarray"
            )


def unpacking(dispatcher: Any) -> Any:
    """Return a Numba function that takes the arguments of `dispatcher` as one tuple."""
    if inspect.getfullargspec(dispatcher.py_func).varargs:
        return dispatcher
    return numba.njit(lambda *values: dispatcher(*values))


def address_of(dispatcher: Any, examples: tuple[Any, ...]) -> int:
    """Compile a function of `*arguments` for `call_address`. The caller keeps it alive."""
    signature = (numba.typeof(examples),)
    _require_contiguous(*signature)
    dispatcher.compile(signature)
    compiled = dispatcher.overloads[signature]
    (returned,) = compiled.signature.return_type
    if (returned.dtype, returned.ndim) != (types.float64, 1):
        raise TypeError(f"expected a float vector, not {returned}")
    return entry_address(compiled)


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
        arguments = np.ascontiguousarray(point), np.ascontiguousarray(inputs)
        values = call_address(self.address, arguments)
        for index in range(self.size):
            result[index] = values[index]

    @kernel
    def each(self, points: Floats, inputs: Floats) -> Floats:
        results = np.empty((len(points), self.size))
        for row in range(len(points)):
            self.into(points[row], inputs, results[row])
        return results
