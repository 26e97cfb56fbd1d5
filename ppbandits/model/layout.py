"""Named arrays, packed end to end in one flat float vector."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.model.functions import Variable


class Layout:
    """Where each of some model variables sits in a flat vector, in C order."""

    def __init__(
        self, variables: Sequence[Variable], shapes: Mapping[str, tuple[int, ...]]
    ) -> None:
        self.variables = tuple(variables)
        self.names: tuple[str, ...] = tuple(variable.name for variable in variables)
        self.shapes = {name: shapes[name] for name in self.names}
        self.dtypes: dict[str, str] = {variable.name: variable.dtype for variable in variables}
        self.slices: dict[str, slice] = {}
        self.size = 0
        for name, shape in self.shapes.items():
            self.slices[name] = slice(self.size, self.size + math.prod(shape))
            self.size = self.slices[name].stop

    def pack(self, values: Mapping[str, Any]) -> Floats:
        flat = np.empty(self.size)
        for name, place in self.slices.items():
            flat[place] = np.ravel(values[name])
        return flat

    def unpack(self, flat: Floats) -> dict[str, Any]:
        """Split the last axis of `flat` into the variables, with their own shapes and types."""
        return {
            name: flat[..., place]
            .reshape(flat.shape[:-1] + self.shapes[name])
            .astype(self.dtypes[name])
            for name, place in self.slices.items()
        }

    def symbolic(self, flat: Variable) -> dict[Variable, Variable]:
        """Map each variable to its part of a symbolic flat vector."""
        parts = {}
        for variable in self.variables:
            place, shape = self.slices[variable.name], self.shapes[variable.name]
            part = flat[place].reshape(shape) if shape else flat[place.start]
            parts[variable] = part.astype(variable.dtype)
        return parts

    def name_at(self, position: int) -> str:
        return next(name for name, place in self.slices.items() if position < place.stop)

    def positions(self, names: Sequence[str]) -> Ints:
        """Return the places of the named variables' entries."""
        ranges = [np.arange(self.slices[name].start, self.slices[name].stop) for name in names]
        return np.concatenate([np.empty(0, dtype=np.int64), *ranges])
