"""Check the indices that a round's inputs supply, which compiled code would trust blindly."""

import functools
from collections.abc import Sequence

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.traversal import toposort
from pytensor.tensor.subtensor import (
    AdvancedIncSubtensor,
    AdvancedSubtensor,
    IncSubtensor,
    Subtensor,
)

from ppbandits.core.arrays import Floats
from ppbandits.model.analysis.forms import Forms
from ppbandits.model.analysis.tables import without_unknowns
from ppbandits.model.functions import Variable, depends_on, flatten, interpret
from ppbandits.model.roles import ACTION_DATA
from ppbandits.model.spec import ModelSpec

_READERS = {
    Subtensor: Subtensor,
    IncSubtensor: Subtensor,
    AdvancedSubtensor: AdvancedSubtensor,
    AdvancedIncSubtensor: AdvancedSubtensor,
}


class IndexCheck:
    """`names` are the inputs that feed an index, and `places` their entries."""

    def __init__(self, spec: ModelSpec) -> None:
        data, unknowns = spec.inputs.variables, Forms(spec.model.free_RVs)
        free = spec.model.free_RVs
        by_inputs = Forms(data, free)
        by_action = Forms([variable for variable in data if variable.name in ACTION_DATA], free)
        lookups, signed = [], []
        for node in toposort([*free, *spec.model.deterministics] if data else []):
            if (reader := _READERS.get(type(node.op))) is None:
                continue
            # An index that θ feeds cannot be known here, but the ones beside it can.
            indices = [
                index if unknowns.constant(index) else _zeros_like(spec, index)
                for index in node.inputs[1 if reader is type(node.op) else 2 :]
            ]
            if all(map(by_inputs.constant, indices)):
                continue
            blank = pt.zeros(spec.shape_of(node.inputs[0]), dtype="int8")
            lookups.append(without_unknowns(spec, reader(node.op.idx_list)(blank, *indices)))
            for place, index in enumerate(indices):
                # A position of -1 marks a component that is not shown, and may pick the last entry.
                if by_action.constant(index) and not by_inputs.constant(index):
                    fed = index if place in node.op.idx_list else _slice_bound(index, data)
                    signed.append(without_unknowns(spec, fed))
        self.names = [variable.name for variable in data if depends_on(lookups, [variable])]
        self.places = spec.inputs.positions(self.names)
        self._inputs = spec.example_inputs
        self._context_names = [v.name for v in data if depends_on(signed, [v])]
        if lookups:
            _, inputs, bound = spec.bind([*lookups, *signed])
            parts = bound[: len(lookups)], bound[len(lookups) :]
            self._look_up = interpret([inputs], [flatten(part) for part in parts])
        self._problem_with = functools.lru_cache(maxsize=4096)(self._try)

    def problem_with(self, inputs: Floats, real_context: bool = True) -> str | None:
        """Say what is out of range, if anything is. An example context may give a negative one."""
        if not self.names:
            return None
        return self._problem_with(inputs[self.places].tobytes(), real_context)

    def _try(self, entries: bytes, real_context: bool) -> str | None:
        inputs = self._inputs.copy()
        inputs[self.places] = np.frombuffer(entries)
        try:
            with np.errstate(all="ignore"):
                _, signed = self._look_up(inputs)
        except (IndexError, OverflowError) as error:
            names = " or ".join(map(repr, self.names))
            return f"{names} is out of range as an index: {str(error).splitlines()[0]}"
        if real_context and (lowest := signed.min(initial=0)) < 0:
            names = " or ".join(map(repr, self._context_names))
            return (
                f"{names} is out of range as an index: it gives {lowest:.0f}, which would count "
                "from the end. Give a missing category an entry of its own"
            )
        return None


def _zeros_like(spec: ModelSpec, index: Variable) -> Variable:
    zeros = pt.zeros(spec.shape_of(pt.as_tensor(index)), dtype=index.dtype)
    return zeros if isinstance(index, pt.TensorVariable) else ps.constant(0, dtype=index.dtype)


def _slice_bound(index: Variable, data: Sequence[Variable]) -> Variable:
    """Return what is negative if a negative context makes the bound so. `x[-days:]` is meant."""
    sources = flatten([variable for variable in data if depends_on([index], [variable])])
    return pt.maximum(pt.as_tensor(index), sources.min())
