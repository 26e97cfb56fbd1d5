"""A family's known coefficients, one row for each outcome entry."""

from ppbandits.core.arrays import Floats
from ppbandits.jit import Struct, VectorFunction, kernel, struct


@struct
class Table(Struct):
    """`values` at `inputs`. A function whose address is 0 marks a table that never changes.

    Engines share a table, so it must be refreshed and read within one kernel call.
    """

    values: Floats
    function: VectorFunction
    inputs: Floats

    @property
    def varies(self) -> bool:
        return bool(self.function.address)

    @kernel
    def at(self, inputs: Floats) -> Floats:
        if self.function.address:
            changed = False
            for index in range(len(inputs)):
                changed |= inputs[index] != self.inputs[index]
            if changed:
                self.function.into(inputs[:0], inputs, self.values.reshape(self.values.size))
                for index in range(len(inputs)):
                    self.inputs[index] = inputs[index]
        return self.values
