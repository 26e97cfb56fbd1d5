"""Keep independent parts of a posterior apart, so that a row reaches only those it concerns."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.rows import Rows
from ppbandits.inference.protocol import Draws, Engine
from ppbandits.jit import Stream


class Block(NamedTuple):
    engine: Engine
    entries: Ints  # its places in the whole θ
    index_map: Ints  # for each outcome entry of the whole model, its own entry or -1


class Blocks(Engine):
    def __init__(self, blocks: Sequence[Block], size: int) -> None:
        self._blocks, self._size = blocks, size
        self.exact = all(block.engine.exact for block in blocks)

    def _assemble(self, parts: Sequence[Floats], leading: tuple[int, ...]) -> Floats:
        theta = np.empty((*leading, self._size))
        for block, part in zip(self._blocks, parts, strict=True):
            theta[..., block.entries] = part
        return theta

    def draw(self) -> Floats:
        return self._assemble([block.engine.draw() for block in self._blocks], ())

    def draw_many(self, count: int) -> Floats:
        return self._assemble([block.engine.draw_many(count) for block in self._blocks], (count,))

    def look(self, count: int, stream: Stream) -> Draws:
        looks = [block.engine.look(count, stream) for block in self._blocks]
        # Independent draws fit any layout, so the first dependent block decides it.
        lead = min(
            looks, key=lambda draws: draws.independent, default=Draws(np.empty((1, count, 0)))
        )
        shape = lead.theta.shape[:2]
        total = shape[0] * shape[1]
        for index, (block, draws) in enumerate(zip(self._blocks, looks, strict=True)):
            if len(draws.flat) < total:
                looks[index] = block.engine.look(total, stream)
        parts = [draws.flat[:total].reshape(*shape, -1) for draws in looks]
        flags = [np.resize(draws.diverging, shape) for draws in looks]
        return Draws(self._assemble(parts, shape), np.any(flags, axis=0), lead.independent)

    def quantiles(self, levels: Floats) -> Floats | None:
        return self._if_all([b.engine.quantiles(levels) for b in self._blocks], levels.shape)

    def marginals(self, levels: Floats) -> Floats | None:
        return self._if_all([b.engine.marginals(levels) for b in self._blocks], levels.shape)

    def mean(self) -> Floats | None:
        return self._if_all([block.engine.mean() for block in self._blocks], ())

    def _if_all(self, parts: Sequence[Floats | None], leading: tuple[int, ...]) -> Floats | None:
        found = [part for part in parts if part is not None]
        return self._assemble(found, leading) if len(found) == len(parts) else None

    def update(
        self, indices: Ints, values: Floats, inputs: Floats, weight: float, known: int
    ) -> None:
        for engine, _, index_map in self._blocks:
            own = index_map[indices]
            mine = own >= 0
            if mine[known:].any():
                engine.update(own[mine], values[mine], inputs, weight, int(mine[:known].sum()))

    def update_rows(self, rows: Rows) -> None:
        for engine, _, index_map in self._blocks:
            own = index_map[rows.indices]
            mine = own >= 0
            starts = np.concatenate([[0], mine.cumsum()])[rows.starts]
            kept = np.diff(starts) > 0
            if kept.any():
                part = own[mine], rows.values[mine], rows.inputs[kept], rows.weights[kept]
                engine.update_rows(Rows(np.unique(starts), *part))

    def forget(self, factor: float) -> None:
        for block in self._blocks:
            block.engine.forget(factor)

    def checkpoint(self) -> Callable[[], None] | None:
        undos = [block.engine.checkpoint() for block in self._blocks]
        if not any(undos):
            return None
        steps = [
            undo or partial(block.engine.restore, block.engine.state())
            for block, undo in zip(self._blocks, undos, strict=True)
        ]

        def undo_all() -> None:
            for step in steps:
                step()

        return undo_all

    def state(self) -> dict[str, Any]:
        return {
            f"{index}.{name}": array
            for index, block in enumerate(self._blocks)
            for name, array in block.engine.state().items()
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        for index, block in enumerate(self._blocks):
            prefix = f"{index}."
            own = {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}
            block.engine.restore(own)
