"""Beta, Gamma and inverse-gamma entries whose priors' parameters follow ψ."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ppbandits.core.arrays import Floats
from ppbandits.core.rows import Rows
from ppbandits.inference.conjugate.engine import update_rows
from ppbandits.inference.conjugate.scalar.posterior import Scalars
from ppbandits.jit import Stream, Struct, VectorFunction, call_address, kernel, struct
from ppbandits.model.distributions.record import BETA

_STIRLING_FROM = 1e4  # where one term of the series is exact to rounding


@struct
class ScalarMarginal(Struct):
    """`parameters` gives ψ's log prior, then all first parameters, then all second ones."""

    parameters: VectorFunction
    place: VectorFunction
    entries: Scalars

    @property
    def statistics(self) -> Floats:
        return self.entries.seen.reshape(-1)

    @kernel
    def logdensity(self, point: Floats, conditional: Floats) -> float:
        values = call_address(self.parameters.address, (point, point[:0]))
        total, seen, kinds = values[0], self.entries.seen, self.entries.kinds
        a = b = log_a = log_b = log_both = np.nan
        for entry in range(len(seen)):
            if a != values[1 + entry] or b != values[1 + len(seen) + entry]:  # most share a prior
                a, b = values[1 + entry], values[1 + len(seen) + entry]
                if not (0 < a < np.inf and 0 < b < np.inf):
                    return -np.inf
                log_a, log_b, log_both = math.lgamma(a), math.lgamma(b), math.lgamma(a + b)
            conditional[entry, 0], conditional[entry, 1] = a, b
            more_a, more_b = seen[entry, 0], seen[entry, 1]
            total += _log_rising(a, log_a, more_a)
            if kinds[entry] == BETA:
                total += _log_rising(b, log_b, more_b)
                total -= _log_rising(a + b, log_both, more_a + more_b)
            elif more_a or more_b:
                total -= a * math.log1p(more_b / b) + more_a * math.log(b + more_b)
        return total if math.isfinite(total) else -np.inf

    @kernel
    def draw(self, point: Floats, conditional: Floats, stream: Stream, theta: Floats) -> None:
        prior, drawn = self.entries.prior, np.empty(len(conditional))
        for entry in range(len(prior)):
            prior[entry, 0], prior[entry, 1] = conditional[entry, 0], conditional[entry, 1]
        self.entries.draw(stream, drawn)
        self.place.into(point, drawn, theta)

    def conditional_shape(self) -> tuple[int, int]:
        return len(self.entries.seen), 2

    def observe(self, rows: Rows) -> ScalarMarginal:
        update_rows(self.entries, *rows)
        return self

    def forget(self, factor: float) -> None:
        self.entries.seen[:] *= factor

    def state(self) -> dict[str, Any]:
        return {"seen": self.entries.seen.copy()}

    def restored(self, state: Mapping[str, Any]) -> ScalarMarginal:
        seen = np.array(state["seen"])
        return replace(self, entries=replace(self.entries, prior=np.empty_like(seen), seen=seen))


@kernel
def _log_rising(start: float, lgamma_start: float, count: float) -> float:
    """Return lgamma(start + count) - lgamma(start), which cancels badly for a large start."""
    if count == 0:
        return 0.0
    end = start + count
    if start < _STIRLING_FROM:
        return math.lgamma(end) - lgamma_start
    leading = (end - 0.5) * math.log1p(count / start) + count * (math.log(start) - 1)
    return leading + (1 / end - 1 / start) / 12
