"""The quadratic form and volume of many sub-blocks of a covariance matrix, with their gradients.

Written from PyTensor's batched operations, this takes a minute to compile and has no compiled
gradient. Here, neighbouring factors that see the same entries also share one factorisation.
"""

import inspect
import sys
from hashlib import sha256
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from ppbandits.core.arrays import Floats, Ints
from ppbandits.jit import kernel
from ppbandits.model.functions import Variable


def distance_and_volume(
    covariances: Variable, places: Variable, residuals: Variable
) -> tuple[Variable, Variable]:
    """Return r' K⁻¹ r and log det K for each factor, where K is its block of the covariance.

    There is one covariance for all factors, or one for each. Negative `places` are padding.
    """
    inputs = covariances.astype("float64"), places, residuals
    distance, volume, _ = _Forms()(*inputs)
    return distance, volume


@kernel
def _is_new(covariances: Floats, places: Ints, factor: int) -> bool:
    new = factor == 0 or len(covariances) > 1
    for index in range(places.shape[1]):
        new = new or places[factor, index] != places[factor - 1, index]
    return new


@kernel
def _factorise(covariance: Floats, places: Ints, root: Floats) -> int:
    """Put the block's Cholesky factor in `root`, and return its size."""
    size = 0
    while size < len(places) and places[size] >= 0:
        for column in range(size + 1):
            rest = covariance[places[size], places[column]]
            for index in range(column):
                rest -= root[size, index] * root[column, index]
            root[size, column] = np.sqrt(rest) if column == size else rest / root[column, column]
        size += 1
    return size


@kernel
def _solve(root: Floats, size: int, vector: Floats) -> float:
    """Replace v by K⁻¹ v, and return v' K⁻¹ v."""
    form = 0.0
    for row in range(size):
        rest = vector[row]
        for index in range(row):
            rest -= root[row, index] * vector[index]
        vector[row] = rest / root[row, row]
        form += vector[row] ** 2
    for row in range(size - 1, -1, -1):
        vector[row] /= root[row, row]
        for index in range(row):
            vector[index] -= root[row, index] * vector[row]
    return form


@kernel
def _forms(covariances: Floats, places: Ints, residuals: Floats) -> tuple[Floats, Floats, Floats]:
    count, width = places.shape
    distances, volumes, solved = np.zeros(count), np.zeros(count), np.zeros((count, width))
    root, size, volume = np.zeros((width, width)), 0, 0.0
    for factor in range(count):
        if _is_new(covariances, places, factor):
            size, volume = (
                _factorise(covariances[factor % len(covariances)], places[factor], root),
                0.0,
            )
            for index in range(size):
                volume += 2 * np.log(root[index, index])
        for index in range(size):
            solved[factor, index] = residuals[factor, index]
        distances[factor], volumes[factor] = _solve(root, size, solved[factor]), volume
    return distances, volumes, solved


@kernel
def _pull_back(
    covariances: Floats, places: Ints, solved: Floats, by_distance: Floats, by_volume: Floats
) -> Floats:
    count, width = places.shape
    result, size = np.zeros(covariances.shape), 0
    root, inverse = np.zeros((width, width)), np.zeros((width, width))
    for factor in range(count):
        matrix = factor % len(covariances)
        if _is_new(covariances, places, factor):
            size = _factorise(covariances[matrix], places[factor], root)
            for row in range(size):
                for column in range(size):
                    inverse[row, column] = row == column
                _solve(root, size, inverse[row])
        for row in range(size):
            for column in range(size):
                outer = solved[factor, row] * solved[factor, column]
                result[matrix, places[factor, row], places[factor, column]] += (
                    by_volume[factor] * inverse[row, column] - by_distance[factor] * outer
                )
    return result


class _Forms(Op):
    __props__ = ()
    itypes: ClassVar = [pt.dtensor3, pt.lmatrix, pt.dmatrix]
    otypes: ClassVar = [pt.dvector, pt.dvector, pt.dmatrix]

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        for output, result in zip(outputs, _forms(*inputs), strict=True):
            output[0] = result

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[True, True, False], [False, False, False], [True, False, False]]

    def pullback(self, inputs: Any, outputs: Any, gradients: Any) -> list[Variable]:
        (covariances, places, _), solved = inputs, outputs[2]
        by_distance, by_volume = (
            pt.zeros_like(outputs[0]) if isinstance(part.type, DisconnectedType) else part
            for part in gradients[:2]
        )
        return [
            _PullBack()(covariances, places, solved, by_distance, by_volume),
            DisconnectedType()(),
            2 * by_distance[:, None] * solved,
        ]


class _PullBack(Op):
    __props__ = ()
    itypes: ClassVar = [pt.dtensor3, pt.lmatrix, pt.dmatrix, pt.dvector, pt.dvector]
    otypes: ClassVar = [pt.dtensor3]

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = _pull_back(*inputs)


@register_funcify_and_cache_key(_Forms)
@register_funcify_and_cache_key(_PullBack)
def _compile(op: Op, **_: Any) -> tuple[Any, str]:
    function = _forms if isinstance(op, _Forms) else _pull_back
    source = function.__name__ + inspect.getsource(sys.modules[__name__])

    def call(*inputs: Any) -> Any:
        return function(*inputs)

    return numba_njit(call), sha256(source.encode()).hexdigest()
