"""A finite set of hypotheses: one log weight for each."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.checks import CELLS_AT_ONCE
from ppbandits.core.errors import DataError
from ppbandits.core.rows import Rows
from ppbandits.inference.protocol import CHAINS, Draws, Engine
from ppbandits.jit import Stream


class Hypotheses(Engine):
    """`likelihood(thetas, rows)` gives each row's log likelihood under each row of `thetas`."""

    exact = True

    def __init__(
        self,
        thetas: Floats,
        log_prior: Floats,
        likelihood: Callable[[Floats, Rows], Floats],
        stream: Stream,
    ) -> None:
        self._thetas, self._log_prior, self._likelihood = thetas, log_prior, likelihood
        self._stream = stream
        self._seen = np.zeros(len(thetas))

    def _sample(self, count: int, stream: Stream) -> Floats:
        log_weights = self._log_prior + self._seen
        totals = np.exp(log_weights - log_weights.max()).cumsum()
        return self._thetas[
            totals.searchsorted(stream.generator.random(count) * totals[-1], "right")
        ]

    def draw(self) -> Floats:
        return self._sample(1, self._stream)[0]

    def draw_many(self, count: int) -> Floats:
        return self._sample(count, self._stream)

    def look(self, count: int, stream: Stream) -> Draws:
        length = -(-count // CHAINS)
        return Draws(self._sample(CHAINS * length, stream).reshape(CHAINS, length, -1))

    def update(
        self, indices: Ints, values: Floats, inputs: Floats, weight: float, known: int
    ) -> None:
        def of_first(count: int) -> Floats:
            row = Rows(
                np.array([0, count]), indices[:count], values[:count], inputs[None], np.ones(1)
            )
            return self._likelihood(self._thetas, row)[:, 0]

        earlier = np.nan_to_num(of_first(known), neginf=0.0) if known else 0.0
        self._add(weight * (of_first(len(indices)) - earlier))

    def update_rows(self, rows: Rows) -> None:
        step = max(1, CELLS_AT_ONCE // len(self._thetas))
        parts = (rows.between(at, at + step) for at in range(0, len(rows.weights), step))
        self._add(sum(self._likelihood(self._thetas, part) @ part.weights for part in parts))

    def _add(self, log_likelihood: Any) -> None:
        seen = self._seen + log_likelihood
        if not np.isfinite(seen.max()):
            raise DataError("the outcome is impossible under every hypothesis that is left")
        self._seen = seen - seen.max()

    def forget(self, factor: float) -> None:
        self._seen = self._seen * factor

    def state(self) -> dict[str, Any]:
        return {"seen": self._seen.copy()}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._seen = np.array(state["seen"])
