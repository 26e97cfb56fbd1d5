"""What the exported groups share."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

SAMPLE = ("chain", "draw")


def storable(labels: Sequence[Any]) -> Any:
    """Return labels as a coordinate that NetCDF can hold: tuples and mixed types become text."""
    kinds = {type(label) for label in labels}
    if len(kinds) == 1 and not issubclass(kinds.pop(), tuple):
        values = pd.Index(list(labels)).to_numpy()
        if values.dtype != object:
            return values
    texts = [str(label) for label in labels]
    return np.array(texts if len(set(texts)) == len(texts) else [repr(label) for label in labels])


def sampled(variables: Mapping[str, Any], shape: Sequence[int]) -> xr.Dataset:
    return xr.Dataset(
        variables, {dim: np.arange(size) for dim, size in zip(SAMPLE, shape, strict=True)}
    )
