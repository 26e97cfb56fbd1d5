"""Observations of one outcome, in the form that compiled likelihoods read."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key

from ppbandits.core.arrays import Floats, Ints
from ppbandits.model.functions import Variable
from ppbandits.model.quick_math import keyed_by_source

UNSEEN = -1
_HEADER = 6


class Factors(NamedTuple):
    """Each factor is one factor of the likelihood. The fields are arrays, or symbols for them.

    A factor of a univariate outcome has one entry. One of a multivariate outcome has those that
    were seen together, padded with `UNSEEN`.
    """

    covariates: Any  # (group, covariate): the inputs and other outcomes that the outcome reads
    groups: Any  # (factor,)
    entries: Any  # (factor, width)
    values: Any  # (factor, width)
    weights: Any  # (factor,)


def pack(statistics: Floats, tables: Sequence[Factors]) -> tuple[Floats, Ints]:
    """Lay `statistics` and the factors end to end, so that every model's function has one signature."""
    floats, ints, header = [statistics], [], []
    at_float, at_int = len(statistics), _HEADER * len(tables)
    for factors in tables:
        header += [at_float, at_int, *factors.covariates.shape, *factors.entries.shape]
        floats += [factors.covariates.ravel(), factors.values.ravel(), factors.weights]
        ints += [factors.groups, factors.entries.ravel()]
        at_float += factors.covariates.size + factors.values.size + len(factors.weights)
        at_int += len(factors.groups) + factors.entries.size
    return np.concatenate(floats), np.concatenate([np.array(header, dtype=np.int64), *ints])


def unpack(floats: Variable, ints: Variable, table: int) -> Factors:
    """Return symbols for one of the tables that `pack` laid out."""
    return Factors(*_Unpack()(floats, ints, pt.constant(np.int64(table))))


def _views(floats: Floats, ints: Ints, table: Any) -> tuple[Any, ...]:
    at = _HEADER * table.item()
    start, place, groups, size = ints[at], ints[at + 1], ints[at + 2], ints[at + 3]
    count, width = ints[at + 4], ints[at + 5]
    values = start + groups * size
    weights = values + count * width
    return (
        floats[start:values].reshape((groups, size)),
        ints[place : place + count],
        ints[place + count : place + count + count * width].reshape((count, width)),
        floats[values:weights].reshape((count, width)),
        floats[weights : weights + count],
    )


class _Unpack(Op):
    """One operation for all the slicing, since compile time grows with the number of them."""

    __props__ = ()
    view_map: ClassVar = {0: [0], 1: [1], 2: [1], 3: [0], 4: [0]}
    itypes: ClassVar = [pt.dvector, pt.lvector, pt.lscalar]
    otypes: ClassVar = [pt.dmatrix, pt.lvector, pt.lmatrix, pt.dmatrix, pt.dvector]

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        for output, view in zip(outputs, _views(*inputs), strict=True):
            output[0] = view


@register_funcify_and_cache_key(_Unpack)
def _compile_unpack(op: _Unpack, **_: Any) -> tuple[Any, str]:
    return keyed_by_source(_views)
