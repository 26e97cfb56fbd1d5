"""The engine behind both "mcmc" and "smc". They differ in whether the points carry weights."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.rows import Rows
from ppbandits.inference.protocol import CHAINS, Draws, Engine
from ppbandits.inference.sampling import weights
from ppbandits.inference.sampling.mixing import measure
from ppbandits.inference.sampling.population import NO_TRACE, UNWEIGHTED, Population
from ppbandits.inference.sampling.search import scout
from ppbandits.inference.sampling.settling import Cause, failure, max_repeats
from ppbandits.inference.sampling.swarm import EVALUATIONS, UPDATES
from ppbandits.inference.sampling.table import Table
from ppbandits.inference.sampling.tempering import absorb, multiply, stir
from ppbandits.inference.sampling.visits import (
    FITS,
    USELESS,
    follow,
    is_due,
    is_upset,
    needs_review,
    visit,
)
from ppbandits.jit import Stream

_ANY_ROWS: Ints = np.empty((0, 0), dtype=np.int64)
_GAIN = 0.04
_MAX_RETUNES = 8
_SCOUTING = 1.2  # scouts go out whenever the number of updates has grown by this factor


class SampledEngine(Engine):
    def __init__(self, population: Population) -> None:
        self._population = population
        self._size = population.setup.density.spec.theta.size

    def draw(self) -> Floats:
        return self.draw_many(1)[0]

    def draw_many(self, count: int) -> Floats:
        population, thetas = self._population, np.empty((count, self._size))
        rest, retunes = thetas, 0
        while True:
            swarm, table = population.swarm, population.table
            extra = (population.setup.effort - 1) * population.repeats
            made = visit(
                swarm, table.floats, table.ints, population.stream, _ANY_ROWS, extra, _GAIN, rest,
                NO_TRACE,
            )  # fmt: skip
            if made == len(rest):
                return thetas
            rest, retunes = rest[made:], 0 if made else retunes + 1
            if retunes > _MAX_RETUNES:
                raise failure(population, "tuning does not last for a single draw")
            with self._all_or_nothing():
                _review(population)

    def look(self, count: int, stream: Stream) -> Draws:
        twin, count = (
            self._population.clone(stream),
            UNWEIGHTED * math.ceil(max(count, 1) / UNWEIGHTED),
        )
        with SampledEngine(twin)._all_or_nothing():
            for _ in range(_MAX_RETUNES):
                draws = _survey(twin, count, self._size)
                if _is_sound(twin):
                    return draws
                _review(twin, due=True)
            raise failure(twin, "its draws fail the test of mixing again and again")

    def update(
        self, indices: Ints, values: Floats, inputs: Floats, weight: float, known: int
    ) -> None:
        population = self._population
        row = indices, values, inputs, weight, known
        if population.swarm.weighted or not self._follow(population.table.with_row(*row)):
            self._absorb(population.setup.nothing.with_row(*row))
        if population.setup.rough:
            updates = population.swarm.counters[UPDATES]
            if int(math.log(updates, _SCOUTING)) > int(math.log(updates - 0.99, _SCOUTING)):
                self._scout()

    def update_rows(self, rows: Rows) -> None:
        population = self._population
        new = Table.from_rows(population.setup.density, rows)
        with self._all_or_nothing():
            for piece in new.pieces(population.stream.generator):
                if population.swarm.weighted or not self._follow(population.table.joined(piece)):
                    self._absorb(piece)
            if population.setup.rough:
                self._scout()

    def _scout(self) -> None:
        """Data can raise a mode where there was none, and no weight or gradient would show it."""
        with self._all_or_nothing():
            if scout(self._population):
                stir(self._population, Cause.ASTRAY)

    def _follow(self, table: Table) -> bool:
        """Let the chains move on to the posterior of `table`, unless that needs tempering."""
        population = self._population
        verdict = follow(population.swarm, table.floats, table.ints, population.tuned_at)
        if verdict == FITS:
            population.table = table
        elif verdict == USELESS and population.setup.rough:
            return False  # chains that descend from afar may all end in one mode
        else:
            with self._all_or_nothing():
                population.table = table
                stir(population, Cause.SHAKEN if verdict == USELESS else _routine(population))
        return True

    def _absorb(self, new: Table) -> None:
        population = self._population
        with self._all_or_nothing():
            if population.swarm.weighted:
                population.swarm.counters[UPDATES] += 1
            else:
                multiply(population)
            absorb(population, new)
            if is_due(population.swarm, population.tuned_at):
                stir(population, _routine(population))

    def forget(self, factor: float) -> None:
        population = self._population
        swarm = population.swarm
        population.table = population.table.discounted(factor)
        population.faded *= factor
        # Forgetting widens the posterior, which neither weights nor gradients show reliably.
        due = population.faded < 0.25
        if swarm.weighted:
            swarm.log_weights[:] += (factor - 1) * swarm.likelihoods
            swarm.log_weights[:] -= swarm.log_weights.max(axis=0)
            swarm.likelihoods[:] *= factor
            due = due or weights.effective_size(swarm.log_weights) < population.count / 2
        else:
            swarm.shrinks[:] = (1 - factor + factor / swarm.shrinks**2) ** -0.5
        if due:
            with self._all_or_nothing():
                stir(population, Cause.ASTRAY if factor < 0.25 else _routine(population))

    def checkpoint(self) -> Callable[[], None]:
        population = self._population
        fields, memory = vars(population).copy(), population.swarm.memory.copy()

        def undo() -> None:
            vars(population).update(fields)
            population.swarm.memory[:] = memory

        return undo

    def state(self) -> dict[str, Any]:
        return self._population.state()

    def restore(self, state: Mapping[str, Any]) -> None:
        self._population.restore(state)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Run a longer piece of work, which must not leave half-tempered points behind."""
        undo = self.checkpoint()
        self._population.swarm.counters[EVALUATIONS] = 0
        try:
            with np.errstate(all="ignore"):
                yield
        except BaseException:
            undo()
            raise


def _is_sound(population: Population) -> bool:
    mixing = measure(population)
    return mixing.passes or (not population.mixed and mixing.stepping and not mixing.discovered)


def _routine(population: Population) -> Cause:
    """Where there may be several modes, no tuning is taken on trust."""
    return Cause.DOUBTED if population.swarm.jumps else Cause.WORN


def _review(population: Population, *, due: bool = False) -> None:
    """Judge the draws since the last review, and tune again unless they were sound."""
    swarm, mixing = population.swarm, measure(population)
    if (due or needs_review(swarm)) and not is_upset(swarm):
        if population.mixed and mixing.stepping:
            most = 2 * math.ceil(mixing.transitions)
            population.repeats = min(mixing.needed, most, max_repeats(population))
        # A narrow miss is mended by the added transitions, and the next review checks them.
        near = mixing.stepping and mixing.worst > 0.75 * mixing.wanted and not due
        if _is_sound(population) or (near and mixing.needed <= population.repeats):
            population.clear_sums()
            return
    stir(population, Cause.ASTRAY if mixing.discovered else Cause.DOUBTED)
    population.clear_sums()


def _survey(population: Population, count: int, size: int) -> Draws:
    """Draw from all points by their weights. Draws from one family end up side by side."""
    swarm, table, stream = population.swarm, population.table, population.stream
    if not swarm.weighted:
        population.sweep(1, _GAIN)  # the chains catch up with the latest rows
    rows = weights.resample(swarm.log_weights, count, stream.generator)
    # The points move in turn, since the test of mixing compares each with the others.
    order = np.arange(count).reshape(UNWEIGHTED, -1).T.ravel()
    thetas, trace = np.empty((count, size)), np.empty((count, 1))
    population.clear_sums()
    visit(swarm, table.floats, table.ints, stream, rows[order], 1, _GAIN / 4, thetas, trace)
    places = np.argsort(order).reshape(CHAINS, -1)
    return Draws(thetas[places], trace[places, 0] > 0, independent=False)
