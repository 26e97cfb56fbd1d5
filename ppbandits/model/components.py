"""Find the components of a model: how many, their names, and each one's outcome entries."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.compile.ops import ViewOp
from pytensor.tensor.elemwise import Elemwise

from ppbandits.core.arrays import Ints
from ppbandits.core.errors import ModelError
from ppbandits.model.functions import Variable, is_random
from ppbandits.model.spec import ModelSpec


def component_dim(spec: ModelSpec, variables: Sequence[Variable], count: int) -> str | None:
    """Return the dim that names the components: a variable's own, or one that it inherits."""
    waiting, seen = list(variables), set()
    for variable in waiting:
        dims = spec.model.named_vars_to_dims.get(variable.name) or [None]
        if any(dims) and spec.shape_of(variable).count(count) > 1:
            raise ModelError(
                f"several dims of {variable.name!r} have the length {count}, so any could name the "
                "components. Give the score its dims="
            )
        if dims[0] is not None and spec.shape_of(variable)[0] == count:
            return str(dims[0])
        node = variable.owner
        if node and (isinstance(node.op, Elemwise | ViewOp) or is_random(variable)):
            parents = [v for v in node.inputs if getattr(v, "ndim", 0) == 1 and v not in seen]
            seen.update(parents)
            waiting += parents
    return None


def component_indices(spec: ModelSpec, name: str, dim: str | None, count: int) -> Ints | None:
    """Return an outcome's entries with the components first, or None if it is seen whole."""
    shape, place = spec.shapes[name], spec.outcomes.slices[name]
    dims: Sequence[Any] = spec.model.named_vars_to_dims.get(name) or [None] * len(shape)
    if dim is not None and dim in dims:
        axis = list(dims).index(dim)
    elif shape[:1] == (count,) and same_labels(spec, dim, dims[0]):
        axis = 0
    else:
        return None
    return np.moveaxis(np.arange(place.start, place.stop).reshape(shape), axis, 0)


def same_labels(spec: ModelSpec, dim: str | None, other: str | None) -> bool:
    if dim is None or other is None:
        return True
    ours, theirs = (list(spec.model.coords[name] or [name]) for name in (dim, other))
    if ours != theirs and set(ours) == set(theirs):
        raise ModelError(f"the dims {dim!r} and {other!r} order the same labels differently")
    return ours == theirs
