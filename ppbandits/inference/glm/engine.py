"""The engine for a generalised linear model with a Gaussian prior."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ppbandits.core.arrays import FLOAT, INT, Floats, Ints
from ppbandits.core.rows import Rows
from ppbandits.inference.glm import moves, updates
from ppbandits.inference.glm.gaussian import block_starts, widened
from ppbandits.inference.glm.recognition import GLM
from ppbandits.inference.glm.refit import refitted
from ppbandits.inference.glm.state import growing_arrays, new_posterior
from ppbandits.inference.protocol import CHAINS, Draws, Engine
from ppbandits.inference.reductions.linear_rows import LinearRows, read_rows
from ppbandits.inference.sampling.hmc import HMCInfo, HMCState
from ppbandits.jit import Stream, pinned

_FIRST_ROOM = 1024
_LEAST_SCALE = 1e-100  # below this, the discount goes into the weights
_ROWS_AT_ONCE = 20_000  # Ctrl-C waits for no more
_DRAWS_AT_ONCE = 256
_BURN_IN = 8  # transitions by which the chains of a look part from each other


class Compiled:
    """What all engines of one model share. `ranks` gives each standard normal's place."""

    def __init__(self, model: GLM, ranks: Ints, first: Ints, ends: Ints) -> None:
        self.model, self.ranks, self.first = model, ranks, first
        self.function, self.to_theta = model.predictors.compiled[0], model.compile_theta()
        self.nothing = LinearRows.empty(model.design).widened(ends)
        self.observe: Any = None
        self.draw: Any = None


class GLMEngine(Engine):
    def __init__(self, compiled: Compiled, stream: Stream) -> None:
        self._compiled, self._stream = compiled, stream
        self._model = model = compiled.model
        self._size = model.spec.theta.size
        self._fixed = (
            compiled.function,
            model.design.function,
            compiled.ranks,
            model.term.input_places,
        )
        none = np.empty(0, np.int64)
        arrays = growing_arrays(compiled.nothing, np.empty((0, 2)), none, none, _FIRST_ROOM)
        self._target = self._target_for(compiled.first)
        self._posterior = new_posterior(compiled.first, model.indices, arrays)
        if compiled.draw is None:
            numbers = np.empty(0)
            examples = self._posterior, *self._fixed, none, numbers, numbers, 1.0
            compiled.observe = pinned(updates.observe, *examples)
            compiled.draw = pinned(
                moves.draw, self._target, self._posterior, stream, np.empty((0, 0))
            )

    def _target_for(self, first: Ints) -> moves.Target:
        compiled, starts = self._compiled, block_starts(first)
        room = np.zeros(len(starts) - 1, bool), np.zeros(len(starts) - 1), np.zeros(len(first))
        return moves.Target(
            compiled.function,
            compiled.to_theta,
            compiled.ranks,
            *room,
            HMCState.zeros(starts),
            HMCInfo.zeros(starts),
        )

    def draw(self) -> Floats:
        thetas = np.empty((1, self._size))
        self._compiled.draw(self._target, self._posterior, self._stream, thetas)
        return thetas[0]

    def draw_many(self, count: int) -> Floats:
        return self._fill(np.empty((count, self._size)), self._stream)

    def _fill(self, thetas: Floats, stream: Stream) -> Floats:
        for start in range(0, len(thetas), _DRAWS_AT_ONCE):
            self._compiled.draw(
                self._target, self._posterior, stream, thetas[start : start + _DRAWS_AT_ONCE]
            )
        return thetas

    def look(self, count: int, stream: Stream) -> Draws:
        thetas, posterior = np.empty((CHAINS, -(-count // CHAINS), self._size)), self._posterior
        undo = self.checkpoint()
        for chain in thetas:
            try:
                posterior.settings.warm_up[:] = _BURN_IN
                self._fill(chain, stream)
            finally:
                undo()
        return Draws(thetas, independent=not posterior.observations.live_count[0])

    def update(
        self, indices: Ints, values: Floats, inputs: Floats, weight: float, known: int
    ) -> None:
        row = np.ascontiguousarray(indices, INT), np.ascontiguousarray(values, FLOAT)
        inputs = np.ascontiguousarray(inputs, FLOAT)
        verdict = self._compiled.observe(self._posterior, *self._fixed, *row, inputs, weight)
        if verdict == updates.NO_ROOM:
            self.update_rows(
                Rows(np.array([0, len(indices)]), *row, inputs[None], np.array([weight]))
            )
        elif verdict == updates.REFIT:
            self._refit()

    def update_rows(self, rows: Rows) -> None:
        like = self._posterior.observations.rows()
        new = read_rows(self._model.design, self._model.term.factors(rows)[0], like)
        new.places[:, :-1] = self._compiled.ranks[new.places[:, :-1]]
        self._absorb(new)

    def rehearse(self, rows: LinearRows) -> None:
        """Run every step once, so that no later round waits for a kernel to compile."""
        self._posterior.schedule.due[:] = 0
        updates.add_sites(self._posterior)
        self._absorb(rows)

    def _absorb(self, new: LinearRows) -> None:
        data = self._posterior.observations
        first, count = widened(self._posterior.gaussian.first, new), int(data.count[0])
        if (first < self._posterior.gaussian.first).any():
            self._widen(first)
        if count + new.size > len(data.numbers) or new.width > data.ends[1]:
            self._grow(new.ends, 2 * (count + new.size))
        data = self._posterior.observations
        # In a log that is sorted, the first sites would be fitted far from where the rest lead.
        new = new.take(self._stream.generator.permutation(new.size)) if new.size > 1 else new
        data.numbers[count : count + new.size], data.places[count : count + new.size] = new[1:]
        for stop in range(count, count + new.size, _ROWS_AT_ONCE):
            updates.absorb(
                self._posterior,
                self._compiled.function,
                min(stop + _ROWS_AT_ONCE, count + new.size),
            )
        if updates.forget(self._posterior, 1.0) == updates.REFIT:
            self._refit()

    def forget(self, factor: float) -> None:
        if self._posterior.observations.scale[0] * factor < _LEAST_SCALE:
            self._refit()
        if updates.forget(self._posterior, factor) == updates.REFIT or factor < _LEAST_SCALE:
            self._refit()

    def _refit(self) -> None:
        """Refit the blocks that are due, and with them those that soon would be."""
        schedule = self._posterior.schedule
        blocks = schedule.weight >= schedule.due * 2 / 3
        self._posterior = refitted(self._posterior, self._compiled.function, blocks, self._stream)

    def _grow(self, ends: Ints, room: int) -> None:
        old, arrays = self._posterior, self._rows()
        rows = old.observations.rows().widened(ends)
        grown = growing_arrays(
            rows, arrays["sites"], arrays["blocks"], arrays["live"], max(room, _FIRST_ROOM)
        )
        self._posterior = new_posterior(
            old.gaussian.first, self._model.indices, grown, old.memory.copy()
        )

    def _widen(self, first: Ints) -> None:
        """Lay all out anew, since a row reads weights together that no earlier one did."""
        old, arrays = self._posterior, self._rows()
        rows = old.observations.rows()
        grown = growing_arrays(
            rows, arrays["sites"], arrays["blocks"], arrays["live"], len(old.observations.live)
        )
        new = new_posterior(first, self._model.indices, grown)
        data = new.observations
        data.count[0], data.scale[0] = rows.size, old.observations.scale[0]
        data.blocks[: rows.size] = new.block_of[old.gaussian.starts[arrays["blocks"]]]
        updates.add_sites(new)
        new.schedule.due[:], new.chain.position[:] = 0, old.chain.position
        self._posterior, self._target = new, self._target_for(first)
        self._refit()

    def _rows(self) -> dict[str, Any]:
        data = self._posterior.observations
        arrays = {
            name: getattr(data, name)[: data.count[0]]
            for name in ("numbers", "places", "sites", "blocks")
        }
        return arrays | {"live": data.live[: data.live_count[0]], "ends": data.ends}

    def checkpoint(self) -> Callable[[], None]:
        posterior, target = self._posterior, self._target
        memory = posterior.memory.copy()

        def undo() -> None:
            self._posterior, self._target, posterior.memory[:] = posterior, target, memory

        return undo

    def state(self) -> dict[str, Any]:
        arrays = self._rows() | {
            "first": self._posterior.gaussian.first,
            "memory": self._posterior.memory,
        }
        return {name: array.copy() for name, array in arrays.items()}

    def restore(self, state: Mapping[str, Any]) -> None:
        own = {name: np.array(array, order="C") for name, array in state.items()}
        rows = LinearRows(own["ends"], own["numbers"], own["places"])
        room = max(2 * rows.size, _FIRST_ROOM)
        arrays = growing_arrays(rows, own["sites"], own["blocks"], own["live"], room)
        self._target = self._target_for(own["first"])
        self._posterior = new_posterior(own["first"], self._model.indices, arrays, own["memory"])
