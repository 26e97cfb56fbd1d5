"""The engine that keeps any conjugate family."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ppbandits.core.arrays import FLOAT, INT, Floats, Ints
from ppbandits.core.rows import Rows
from ppbandits.inference.conjugate.family import Family
from ppbandits.inference.protocol import CHAINS, Draws, Engine
from ppbandits.jit import Stream, kernel, pinned


class Conjugate(Engine):
    exact = True

    def __init__(self, prior: Family, size: int, stream: Stream) -> None:
        self.family = replace(prior, **{name: getattr(prior, name).copy() for name in prior.STATE})
        self._size, self._stream = size, stream

    @cached_property
    def _draw(self) -> Callable[..., None]:
        return pinned(type(self.family).draw, self.family, self._stream, np.empty(0))

    @cached_property
    def _update(self) -> Callable[..., None]:
        indices, numbers = np.empty(0, dtype=np.int64), np.empty(0)
        return pinned(type(self.family).update, self.family, indices, numbers, numbers, 1.0, 0)

    def draw(self) -> Floats:
        theta = np.empty(self._size)
        self._draw(self.family, self._stream, theta)
        return theta

    def draw_many(self, count: int) -> Floats:
        return _draw_many(self.family, self._stream, count, self._size)

    def look(self, count: int, stream: Stream) -> Draws:
        length = -(-count // CHAINS)
        theta = _draw_many(self.family, stream, CHAINS * length, self._size)
        return Draws(theta.reshape(CHAINS, length, self._size))

    def quantiles(self, levels: Floats) -> Floats | None:
        return self.family.quantiles(levels)

    def marginals(self, levels: Floats) -> Floats | None:
        return self.family.marginals(levels)

    def mean(self) -> Floats | None:
        theta = np.empty(self._size)
        return theta if self.family.mean(theta) else None

    def update(
        self, indices: Ints, values: Floats, inputs: Floats, weight: float, known: int
    ) -> None:
        indices, values = np.ascontiguousarray(indices, INT), np.ascontiguousarray(values, FLOAT)
        self._update(
            self.family, indices, values, np.ascontiguousarray(inputs, FLOAT), weight, known
        )

    def update_rows(self, rows: Rows) -> None:
        update_rows(self.family, *self.family.condense(rows))

    def forget(self, factor: float) -> None:
        self.family.forget(factor)

    def state(self) -> dict[str, Any]:
        return {name: getattr(self.family, name).copy() for name in self.family.STATE}

    def restore(self, state: Mapping[str, Any]) -> None:
        for name in self.family.STATE:
            getattr(self.family, name)[...] = state[name]


@kernel
def _draw_many(family: Family, stream: Stream, count: int, size: int) -> Floats:
    theta = np.empty((count, size))
    for row in range(count):
        family.draw(stream, theta[row])
    return theta


@kernel
def update_rows(
    family: Family, starts: Ints, indices: Ints, values: Floats, inputs: Floats, weights: Floats
) -> None:
    for row in range(len(weights)):
        start, stop = starts[row], starts[row + 1]
        family.update(indices[start:stop], values[start:stop], inputs[row], weights[row], start * 0)
