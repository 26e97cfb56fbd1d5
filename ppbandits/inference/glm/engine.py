"""The engine for a generalised linear model with a Gaussian prior."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ppbandits.core.arrays import FLOAT, INT, Floats, Ints
from ppbandits.core.rows import Rows
from ppbandits.inference.glm import moves, updates
from ppbandits.inference.glm.gaussian import widened
from ppbandits.inference.glm.journal import Journal
from ppbandits.inference.glm.live import LiveRows
from ppbandits.inference.glm.recognition import GLM
from ppbandits.inference.glm.refit import refit, rows_of
from ppbandits.inference.glm.state import Posterior, growing_arrays, new_posterior
from ppbandits.inference.glm.sweeps import settle
from ppbandits.inference.protocol import CHAINS, Draws, Engine
from ppbandits.inference.reductions.archive import matter
from ppbandits.inference.reductions.linear_rows import LinearRows, read_rows
from ppbandits.jit import Stream, pinned

_LEAST_SCALE = 1e-100  # below this, the discount goes into the weights
_BURN_IN = 8  # transitions by which the chains of a look part from each other
_SOON = 2 / 3  # blocks that have come this far towards a refit share the fixed cost of another's


class Compiled:
    """What all engines of one model share. `ranks` gives each standard normal's place."""

    def __init__(self, model: GLM, ranks: Ints, first: Ints, ends: Ints) -> None:
        self.model, self.ranks, self.first = model, ranks, first
        self.function, self.to_theta = model.predictors.compiled[0], model.compile_theta()
        self.nothing = LinearRows.empty(model.design).widened(ends)
        self.reader = self.function, model.design.function, ranks, model.term.input_places
        posterior, numbers = self.prior(), np.empty(0)
        row = np.empty(0, INT), numbers, numbers, 1.0
        self.observe = pinned(updates.observe, posterior, *self.reader, *row)
        self.draw = pinned(
            moves.draw, self.target(posterior), posterior, Stream.seeded(0), np.empty((0, 0))
        )

    def prior(self) -> Posterior:
        none = np.empty(0, INT)
        arrays = growing_arrays(self.nothing, np.empty((0, 2)), none, none)
        return new_posterior(self.first, self.model.indices, arrays)

    def target(self, posterior: Posterior) -> moves.Target:
        blocks = len(posterior.gaussian.starts) - 1
        live = LiveRows.with_room(self.function, posterior.observations, blocks)
        return moves.Target.of(live, self.to_theta, self.ranks)


class GLMEngine(Engine):
    def __init__(self, compiled: Compiled, stream: Stream) -> None:
        self._compiled, self._stream, self._journal = compiled, stream, Journal()
        self._size = compiled.model.spec.theta.size
        self._posterior = compiled.prior()
        self._target = compiled.target(self._posterior)

    def draw(self) -> Floats:
        return self._fill(np.empty((1, self._size)), self._stream)[0]

    def draw_many(self, count: int) -> Floats:
        return self._fill(np.empty((count, self._size)), self._stream)

    def _fill(self, thetas: Floats, stream: Stream) -> Floats:
        self._journal.keep(self._posterior.sampler_memory)
        while not self._compiled.draw(self._target, self._posterior, stream, thetas):
            self._target = self._compiled.target(self._posterior)
        return thetas

    def look(self, count: int, stream: Stream) -> Draws:
        thetas, posterior = np.empty((CHAINS, -(-count // CHAINS), self._size)), self._posterior
        before = posterior.sampler_memory.copy()
        for chain in thetas:
            try:
                posterior.settings.warm_up[:] = _BURN_IN
                self._fill(chain, stream)
            finally:
                posterior.sampler_memory[:] = before
        return Draws(thetas, independent=not posterior.observations.live_count[0])

    def update(
        self, indices: Ints, values: Floats, inputs: Floats, weight: float, known: int
    ) -> None:
        compiled, posterior = self._compiled, self._posterior
        row = np.ascontiguousarray(indices, INT), np.ascontiguousarray(values, FLOAT)
        inputs = np.ascontiguousarray(inputs, FLOAT)
        self._journal.keep(posterior.memory)
        verdict = compiled.observe(posterior, *compiled.reader, *row, inputs, weight)
        if verdict == updates.NO_ROOM:
            starts = np.array([0, len(indices)])
            self.update_rows(Rows(starts, *row, inputs[None], np.array([weight])))
        elif verdict != updates.DONE:
            self._maintain(verdict)

    def update_rows(self, rows: Rows) -> None:
        model = self._compiled.model
        like = self._posterior.observations.rows()
        new = read_rows(model.design, model.term.factors(rows)[0], like)
        new.places[:, :-1] = self._compiled.ranks[new.places[:, :-1]]
        self._absorb(new)

    def rehearse(self, rows: LinearRows) -> None:
        """Run every step once, so that no later round waits for a kernel to compile."""
        self._posterior.schedule.due[:] = 0
        updates.add_sites(self._posterior)
        self._absorb(rows)

    def _absorb(self, new: LinearRows) -> None:
        first = widened(self._posterior.gaussian.first, new)
        if (first < self._posterior.gaussian.first).any():
            self._widen(first)
        data = self._posterior.observations
        start = int(data.count[0])
        stop = start + new.size
        if stop > len(data.numbers) or new.width > data.ends[1]:
            self._lay_out(self._rows() | data.rows().widened(new.ends)._asdict(), stop)
        posterior, data = self._posterior, self._posterior.observations
        self._journal.keep(posterior.memory)
        # In a log that is sorted, the first sites would be fitted far from where the rest lead.
        new = new.take(self._stream.generator.permutation(new.size)) if new.size > 1 else new
        data.numbers[start:stop], data.places[start:stop] = new.numbers, new.places
        updates.absorb(posterior, self._compiled.function, stop)
        self._maintain(updates.forget(posterior, 1.0))

    def forget(self, factor: float) -> None:
        self._journal.keep(self._posterior.memory)
        verdict = updates.forget(self._posterior, factor)
        if self._posterior.observations.scale[0] < _LEAST_SCALE:
            self._drop_faded()
        self._maintain(verdict)

    def _maintain(self, verdict: int) -> None:
        schedule, function = self._posterior.schedule, self._compiled.function
        if verdict == updates.REFIT:
            blocks = schedule.weight >= _SOON * schedule.due
            if self._posterior.observations.scale[0] != 1:
                self._drop_faded()
            posterior, data = self._posterior, self._posterior.observations
            rows = rows_of(posterior, blocks)
            self._journal.keep(data.sites, rows)
            self._journal.keep(data.live, slice(data.live_count[0]))
            self._target.live.packed[0] = -1
            refit(posterior, function, blocks, rows, self._stream)
        if verdict != updates.DONE:
            posterior = self._posterior
            rows = rows_of(posterior, posterior.schedule.is_drifted != 0)
            self._journal.keep(posterior.observations.sites, rows)
            settle(posterior, function, rows, np.empty((len(rows), 3)))

    def _drop_faded(self) -> None:
        """Put the discount into the weights, and drop the rows that it has worn away."""
        data = self._posterior.observations
        table, live = data.rows().scaled(data.scale[0]), data.live[: data.live_count[0]]
        kept = np.flatnonzero(matter(table.weights) & (table.weights > 0))
        live = np.searchsorted(kept, live[np.isin(live, kept)])
        rest = {"sites": data.sites[kept], "blocks": data.blocks[kept], "live": live}
        self._lay_out(table.take(kept)._asdict() | rest)
        self._posterior.observations.scale[0] = 1

    def _widen(self, first: Ints) -> None:
        """Start anew from the sites, since a row reads weights together that no earlier one did."""
        old, arrays = self._posterior, self._rows()
        self._lay_out(arrays | {"first": first, "memory": None})
        new, data = self._posterior, self._posterior.observations
        data.scale[0] = old.observations.scale[0]
        data.blocks[: data.count[0]] = new.block_of[old.gaussian.starts[arrays["blocks"]]]
        updates.add_sites(new)
        new.schedule.due[:], new.chain.position[:] = 0, old.chain.position
        self._maintain(updates.REFIT)

    def _lay_out(self, arrays: Mapping[str, Any], room: int = 0) -> None:
        """Go on with copies of `arrays`, and of the posterior's own where those are missing."""
        own = {"first": self._posterior.gaussian.first, "memory": self._posterior.memory, **arrays}
        own = {name: a if a is None else np.array(a, order="C") for name, a in own.items()}
        rows = LinearRows(own["ends"], own["numbers"], own["places"])
        grown = growing_arrays(rows, own["sites"], own["blocks"], own["live"], room)
        posterior = new_posterior(own["first"], self._compiled.model.indices, grown, own["memory"])
        data = posterior.observations
        data.count[0], data.live_count[0] = rows.size, len(own["live"])
        self._posterior, self._target = posterior, self._compiled.target(posterior)

    def _rows(self) -> dict[str, Any]:
        data = self._posterior.observations
        rest = {"sites": data.sites[: data.count[0]], "blocks": data.blocks[: data.count[0]]}
        return data.rows()._asdict() | rest | {"live": data.live[: data.live_count[0]]}

    def checkpoint(self) -> Callable[[], None]:
        posterior, target, undo_changes = self._posterior, self._target, self._journal.mark()

        def undo() -> None:
            undo_changes()
            self._posterior, self._target, target.live.packed[0] = posterior, target, -1

        return undo

    def state(self) -> dict[str, Any]:
        whole = {"first": self._posterior.gaussian.first, "memory": self._posterior.memory}
        return {name: array.copy() for name, array in (self._rows() | whole).items()}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._lay_out(state)
