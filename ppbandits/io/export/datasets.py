"""What the exported groups share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

SAMPLE = ("chain", "draw")


def storable(labels: Sequence[Any]) -> Any:
    """Return labels as a coordinate that NetCDF can hold: tuples and mixed types become text."""
    index = pd.Index(list(labels), tupleize_cols=False)
    if index.inferred_type == "date":
        index = pd.DatetimeIndex(index)
    values = index.to_numpy()
    # A float cannot tell large whole numbers apart.
    if values.dtype != object and index.nunique(dropna=False) == len(set(labels)):
        return values
    texts = [str(label) for label in labels]
    return np.array(texts if len(set(texts)) == len(texts) else [repr(label) for label in labels])


def without_slashes(dataset: xr.Dataset) -> xr.Dataset:
    """Write "/" in a name as "_", since a DataTree would take it for a path."""
    names = {*dataset.dims, *dataset.variables}
    for name in sorted(name for name in map(str, names) if "/" in name):
        free = name.replace("/", "_")
        while free in names:
            free += "_"
        names.add(free)
        dataset = dataset.rename({name: free})
    return dataset


def sampled(variables: Mapping[str, Any], shape: Sequence[int]) -> xr.Dataset:
    return xr.Dataset(
        variables, {dim: np.arange(size) for dim, size in zip(SAMPLE, shape, strict=True)}
    )
