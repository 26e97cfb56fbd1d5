"""Rows that the sampler no longer reads, kept so that they can be compressed anew."""

from typing import Any, NamedTuple

import numpy as np

from ppbandits.core.arrays import Floats

# Rows are compressed anew when their weight has grown by this share. Each row is then read
# about five times in all, so the cost of a round is constant.
GROWTH = 0.25
# Fewer rows than this cost less than a density's other work, so they are left exact.
FEW_ROWS = 64
# A discounted row with less weight than this is dropped, so that a table stops growing.
NEGLIGIBLE = 1e-9


class Archive(NamedTuple):
    """Each chunk's weights count times its factor, so neither adding nor ageing copies rows."""

    chunks: tuple[Any, ...] = ()
    factors: Floats = np.empty(0)

    def plus(self, chunk: Any) -> Archive:
        return Archive((*self.chunks, chunk), np.append(self.factors, 1.0))

    def scaled(self, factor: float) -> Archive:
        return Archive(self.chunks, self.factors * factor) if self.chunks else self

    def read(self) -> list[Any]:
        return [chunk.scaled(f) for chunk, f in zip(self.chunks, self.factors, strict=True)]


def matter(weights: Floats) -> Any:
    """Mark the rows that a discount has not yet worn away."""
    return np.abs(weights) > NEGLIGIBLE * min(1.0, weights.max(initial=0.0))
