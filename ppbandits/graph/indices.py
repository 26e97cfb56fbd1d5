"""Check the indices that a round's inputs supply, which compiled code would trust blindly."""

import functools

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import toposort
from pytensor.tensor.subtensor import (
    AdvancedIncSubtensor,
    AdvancedSubtensor,
    IncSubtensor,
    Subtensor,
)

from ppbandits.arrays import Floats
from ppbandits.graph.forms import Forms
from ppbandits.graph.functions import depends_on, flatten, interpret
from ppbandits.graph.tables import without_unknowns
from ppbandits.graph.world import World

_READERS = {
    Subtensor: Subtensor,
    IncSubtensor: Subtensor,
    AdvancedSubtensor: AdvancedSubtensor,
    AdvancedIncSubtensor: AdvancedSubtensor,
}


class IndexCheck:
    """`names` are the inputs that feed an index, and `places` their entries."""

    def __init__(self, world: World) -> None:
        data, unknowns = world.inputs.variables, Forms(world.model.free_RVs)
        by_inputs, lookups = Forms(data, world.model.free_RVs), []
        for node in toposort([*world.model.free_RVs, *world.model.deterministics] if data else []):
            if (reader := _READERS.get(type(node.op))) is None:
                continue
            indices = node.inputs[1 if reader is type(node.op) else 2 :]
            if all(map(unknowns.constant, indices)) and not all(map(by_inputs.constant, indices)):
                blank = pt.zeros(world.shape_of(node.inputs[0]), dtype="int8")
                lookups.append(without_unknowns(world, reader(node.op.idx_list)(blank, *indices)))
        self.names = [variable.name for variable in data if depends_on(lookups, [variable])]
        self.places = world.inputs.positions(self.names)
        self._inputs = world.example_inputs
        if lookups:
            _, inputs, bound = world.bind(lookups)
            self._look_up = interpret([inputs], flatten(bound))
        self._problem_with = functools.lru_cache(maxsize=4096)(self._try)

    def problem_with(self, inputs: Floats) -> str | None:
        """Say what is out of range, if anything is."""
        return self._problem_with(inputs[self.places].tobytes()) if self.names else None

    def _try(self, entries: bytes) -> str | None:
        inputs = self._inputs.copy()
        inputs[self.places] = np.frombuffer(entries)
        try:
            self._look_up(inputs)
        except IndexError as error:
            names = " or ".join(map(repr, self.names))
            return f"{names} is out of range as an index: {str(error).splitlines()[0]}"
        return None
