"""The labels along a variable's axes, and how labelled values are put in their order."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ppbandits.core.errors import ActionError, DataError, ModelError
from ppbandits.core.labels import Labels, is_labelled


@dataclass(frozen=True)
class Axes:
    """An axis without coords has the labels None, unless a value names all `components` on it."""

    name: str
    shape: tuple[int, ...]
    dims: tuple[str | None, ...]
    labels: tuple[Labels | None, ...]
    components: Labels

    def without(self, axis: int) -> Axes:
        parts = {name: getattr(self, name) for name in ("shape", "dims", "labels")}
        return replace(self, **{name: own[:axis] + own[axis + 1 :] for name, own in parts.items()})

    def align(self, value: Any, leading: int = 0) -> Any:
        """Put a mapping, Series, DataFrame or DataArray in order, after `leading` axes."""
        if isinstance(value, Mapping) and self.shape and not leading:
            keys = self._labels_for(0, value) or Labels(range(self.shape[0]))
            parts = list(map(self.without(0).align, value.values()))
            return [parts[at] for at in np.argsort(self._places(value, keys))]
        if isinstance(value, xr.DataArray):
            value = value.transpose(..., *(dim for dim in self.dims if dim in value.dims))
            given = [value.indexes.get(dim) for dim in value.dims]
        elif isinstance(value, pd.Series | pd.DataFrame):
            given = value.axes
        else:
            return value
        value = np.asarray(value)
        # As in broadcasting, a value with fewer axes has the last ones.
        for axis in range(-min(len(given) - leading, len(self.shape)), 0):
            index = given[axis]
            if index is None or not is_labelled(pd.Series(0, index), self.labels[axis] or ()):
                continue
            if labels := self._labels_for(axis, index):
                value = value.take(np.argsort(self._places(index, labels)), axis=axis)
        return value

    def _labels_for(self, axis: int, given: Any) -> Labels | None:
        if self.labels[axis] is None and self.shape[axis] == len(self.components):
            with contextlib.suppress(DataError):
                self._places(given, self.components)
                return self.components
        return self.labels[axis]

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

    def places_in(self, other: Axes) -> tuple[Any, ...]:
        """Return the index at which another model's array holds each entry of this one."""
        transposed = self.dims != other.dims and set(self.dims) == set(other.dims)
        if transposed or self.shape != other.shape:
            raise ModelError(
                f"the truth's {self.name!r} must have the same shape and order of dims"
            )
        pairs = zip(self.shape, self.labels, other.labels, strict=True)
        return np.ix_(*(_matched(self.name, *pair) for pair in pairs))


def _matched(name: str, size: int, ours: Labels | None, theirs: Labels | None) -> Any:
    """Coords that have no label in common go by position."""
    places = []
    for label in ours if ours and theirs else ():
        with contextlib.suppress(ActionError):
            places.append(theirs.find(label))  # type: ignore[union-attr]
    if places and len(set(places)) < size:
        raise ModelError(f"the truth's {name!r} has other coords; give both models the same")
    return places or range(size)
