"""Let Ctrl-C reach a kernel that runs for long."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic


@intrinsic
def check_signals(typing_context: Any) -> Any:
    """Run Python's signal handlers, and raise what they raise. The kernel must hold the GIL."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function_type = ir.FunctionType(ir.IntType(32), [])
        check = cgutils.get_or_insert_function(builder.module, function_type, "PyErr_CheckSignals")
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, builder.call(check, []))):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.none(), generate
