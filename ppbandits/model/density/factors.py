"""Observations of one outcome, in the form that compiled likelihoods read."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key

from ppbandits.core.arrays import Floats, Ints
from ppbandits.jit import call_address
from ppbandits.model.functions import Variable
from ppbandits.model.quick_math import keyed_by_source

UNSEEN = -1
Packed = tuple[list[Any], list[Any]]  # a table's floats and its integers, in pieces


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

    @property
    def size(self) -> int:
        return len(self.weights)

    def take(self, chosen: Any) -> Factors:
        used, groups = np.unique(self.groups[chosen], return_inverse=True)
        return Factors(self.covariates[used], groups, *(field[chosen] for field in self[2:]))

    def scaled(self, factor: float) -> Factors:
        return self._replace(weights=self.weights * factor)

    def widened(self, width: int) -> Factors:
        if self.entries.shape[1] == width:
            return self
        padding = (0, 0), (0, width - self.entries.shape[1])
        entries = np.pad(self.entries, padding, constant_values=UNSEEN)
        return self._replace(entries=entries, values=np.pad(self.values, padding))

    def packed(self) -> Packed:
        shapes = self.covariates.shape + self.entries.shape
        floats = [self.covariates.ravel(), self.values.ravel(), self.weights]
        return floats, [shapes, self.groups, self.entries.ravel()]


def concatenate(parts: Sequence[Factors]) -> Factors:
    width, shifted, groups = max(part.entries.shape[1] for part in parts), [], 0
    for part in parts:
        covariates, own, *rest = part.widened(width)
        shifted.append((covariates, own + groups if groups else own, *rest))
        groups += len(covariates)
    return Factors(*map(np.concatenate, zip(*shifted, strict=True)))


def pack(statistics: Floats, tables: Sequence[Packed]) -> tuple[Floats, Ints]:
    """Lay `statistics` and the tables end to end, so that every model's function has one signature.

    The integers begin with where each table's floats and integers do.
    """
    if len(tables) == 1:
        ((own_floats, own_ints),) = tables
        header = len(statistics), 2
        return np.concatenate([statistics, *own_floats]), np.concatenate([header, *own_ints])
    floats, starts = [statistics], []
    ints: list[Any] = []
    at_float, at_int = len(statistics), 2 * len(tables)
    for own_floats, own_ints in tables:
        starts += [at_float, at_int]
        floats, ints = floats + own_floats, ints + own_ints
        at_float, at_int = at_float + sum(map(len, own_floats)), at_int + sum(map(len, own_ints))
    return np.concatenate(floats), np.concatenate([np.array(starts, dtype=np.int64), *ints])


def unpack(floats: Variable, ints: Variable, table: int) -> Factors:
    """Return symbols for one of the tables that `pack` laid out."""
    return Factors(*_Unpack()(floats, ints, pt.constant(np.int64(table))))


def _views(floats: Floats, ints: Ints, table: Any) -> tuple[Any, ...]:
    start, at = ints[2 * table.item()], ints[2 * table.item() + 1]
    groups, size, count, width, place = ints[at], ints[at + 1], ints[at + 2], ints[at + 3], at + 4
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


def delegate(features: Variable, floats: Variable, ints: Variable, table: int) -> Variable:
    """Return the log likelihoods that a kernel finds for one of the tables that `pack` laid out.

    The table's first integer is the kernel's address. The kernel returns the log likelihoods, and
    then the gradient of their total, so only that total can be differentiated.
    """
    return _Delegate()(features, floats, ints, pt.constant(np.int64(table)))[0]


def _call(features: Floats, floats: Floats, ints: Ints, table: Any) -> tuple[Floats, Floats]:
    own_floats, own_ints = floats[ints[2 * table.item()] :], ints[ints[2 * table.item() + 1] :]
    found = call_address(own_ints[0], (np.ascontiguousarray(features), own_floats, own_ints))
    return found[: len(found) - len(features)], found[len(found) - len(features) :]


class _Delegate(Op):
    __props__ = ()
    itypes: ClassVar = [pt.dvector, pt.dvector, pt.lvector, pt.lscalar]
    otypes: ClassVar = [pt.dvector, pt.dvector]

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        raise NotImplementedError("this operation exists only in compiled code")

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[True, False], *[[False, False]] * 3]

    def pullback(self, inputs: Any, outputs: Any, gradients: Any) -> list[Variable]:
        return [outputs[1], *(DisconnectedType()() for _ in inputs[1:])]


@register_funcify_and_cache_key(_Delegate)
def _compile_delegate(op: _Delegate, **_: Any) -> tuple[Any, str]:
    return keyed_by_source(_call)
