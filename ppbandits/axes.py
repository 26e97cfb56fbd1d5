"""The labels along a variable's axes, and how labelled values are put in their order."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ppbandits.errors import ActionError, DataError, ModelError
from ppbandits.labels import Labels, is_labelled

LABELLED = Mapping, pd.Series, pd.DataFrame, xr.DataArray


@dataclass(frozen=True)
class Axes:
    """An axis without coords has the labels None, and goes by position."""

    name: str
    shape: tuple[int, ...]
    dims: tuple[str | None, ...]
    labels: tuple[Labels | None, ...]

    def without(self, axis: int) -> "Axes":
        parts: Any = (
            part[:axis] + part[axis + 1 :] for part in (self.shape, self.dims, self.labels)
        )
        return Axes(self.name, *parts)

    def align(self, value: Any, leading: int = 0) -> Any:
        """Put a mapping, Series, DataFrame or DataArray in order, after `leading` axes."""
        if not isinstance(value, LABELLED):
            return value
        if isinstance(value, Mapping):
            given: list[Any] = [pd.Index(list(value), tupleize_cols=False)]
            value = np.array(list(value.values()), dtype=object)
        elif isinstance(value, xr.DataArray):
            value = value.transpose(..., *(dim for dim in self.dims if dim in value.dims))
            given = [value.indexes.get(dim) for dim in value.dims]
        else:
            given = value.axes
        value = np.asarray(value)
        # As in broadcasting, a value with fewer axes has the last ones.
        for axis, index, labels in zip(
            range(len(given) - 1, leading - 1, -1), given[::-1], self.labels[::-1], strict=False
        ):
            if (
                labels is not None
                and index is not None
                and is_labelled(pd.Series(0, index), labels)
            ):
                value = value.take(np.argsort(self._places(index, labels)), axis=axis)
        return value

    def _places(self, given: Any, labels: Labels) -> list[int]:
        try:
            places = [labels.find(label) for label in given]
        except ActionError:
            places = []
        if sorted(places) != list(range(len(labels))):
            raise DataError(
                f"{self.name!r} is labelled {list(given)[:8]}, but the model's coords are "
                f"{list(labels.values[:8])}. Give each once or, to go by position, pass an array"
            )
        return places

    def places_in(self, other: "Axes") -> tuple[Any, ...]:
        """Return the index at which another model's array holds each entry of this one."""
        transposed = self.dims != other.dims and set(self.dims) == set(other.dims)
        if transposed or self.shape != other.shape:
            raise ModelError(
                f"the truth's {self.name!r} must have the same shape and order of dims"
            )
        pairs = zip(self.shape, self.labels, other.labels, strict=True)
        return np.ix_(
            *(
                other._places(ours, theirs) if ours and theirs else range(size)
                for size, ours, theirs in pairs
            )
        )
