"""Particles, together with the data whose posterior they follow and the tuning of their moves."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.sampling import weights
from ppbandits.inference.sampling.hmc import QUARTER_PERIOD
from ppbandits.inference.sampling.settings import CHAIN_COUNT, Settings
from ppbandits.inference.sampling.state import Metric, Particles, Trace, Tuning
from ppbandits.inference.sampling.table import Table
from ppbandits.inference.sampling.target import Evaluation, evaluate
from ppbandits.inference.sampling.transition import Transition, move
from ppbandits.inference.sampling.work import IDLE, Work, moves_between_reports
from ppbandits.jit import Stream, pinned


class Run(NamedTuple):
    trace: Trace
    thetas: Floats
    implausible: bool  # whether a particle proved not to come from the posterior


class Sampler:
    """Attributes are replaced, not changed; except for `changing_arrays`."""

    def __init__(self, settings: Settings, stream: Stream, table: Table, positions: Floats) -> None:
        """Start equally weighted particles at `positions`, with a tuning that fits the prior."""
        density, blocks = settings.density, len(settings.density.starts) - 1
        self.settings, self.stream, self.table = settings, stream, table
        self.particles, self.weighted = Particles.at(positions, blocks), True
        self.recent_inputs: tuple[Floats, ...] = ()
        self.work = IDLE
        spreads = settings.prior_ranges / 4
        self.tuning = Tuning(
            centring=np.zeros(2 * len(density.centred)),
            metric=Metric.diagonal(np.where(density.discrete, 0, spreads), blocks),
            step_sizes=np.full(blocks, QUARTER_PERIOD / 2),
            durations=np.full(blocks, QUARTER_PERIOD),
            spreads=spreads,
            archive=positions,
        )
        self.rescaling = np.ones(len(spreads))
        self.transition = Transition.of(settings, self.tuning, self.rescaling)
        rows, trace = self.particles.ancestors, Trace.empty(0, density.starts)
        self._move = pinned(
            move, self.transition, table.arrays, table.arrays, stream, self.particles,
            rows, 0, 0.0, trace, 0, self.particles.positions,
        )  # fmt: skip

    @property
    def count(self) -> int:
        return len(self.particles.positions)

    def retune(self, tuning: Tuning, rescaling: Floats | None = None) -> None:
        """Take another tuning. Fields that no kernel reads may also be replaced directly."""
        self.tuning, self.rescaling = tuning, self.rescaling if rescaling is None else rescaling
        self.transition = Transition.of(self.settings, tuning, self.rescaling, self.transition)

    def clone(self, stream: Stream) -> Sampler:
        twin = copy.copy(self)
        twin.stream, twin.particles = stream, Particles._make(map(np.copy, self.particles))
        twin.tuning = self.tuning._replace(step_sizes=self.tuning.step_sizes.copy())
        twin.rescaling = self.rescaling.copy()
        twin.transition = Transition.of(self.settings, twin.tuning, twin.rescaling)
        return twin

    @contextmanager
    def working(self) -> Iterator[None]:
        """Keep account of one call's work. An inner use joins the outer one."""
        if self.work is not IDLE:
            yield
            return
        self.work = work = Work()
        try:
            with np.errstate(all="ignore"):
                yield
        finally:
            self.work = IDLE
            work.close()

    def evaluate(self, positions: Floats | None = None, table: Table | None = None) -> Evaluation:
        positions = self.particles.positions if positions is None else positions
        self.work.add(len(positions))
        return evaluate(self.table if table is None else table, self.tuning.centring, positions)

    def thetas(self, positions: Floats) -> Floats:
        return np.ascontiguousarray(self.evaluate(positions, self.settings.no_rows).thetas)

    def refresh(self) -> Evaluation:
        """Bring what is stored beside each particle up to date."""
        found = self.evaluate()
        self.particles = self.particles._replace(
            gradients=found.gradients, log_likelihoods=found.log_likelihoods
        )
        return found

    def reweight(self, log_weights: Floats) -> None:
        self.particles = self.particles._replace(log_weights=log_weights - log_weights.max(axis=0))

    def resample(self, count: int) -> None:
        """Keep `count` equally weighted particles. They need a `refresh` or a move afterwards."""
        old, sizes = self.particles, np.diff(self.settings.density.starts)
        rows = weights.resample(old.log_weights, count, self.stream.generator)
        positions = np.take_along_axis(old.positions, np.repeat(rows, sizes, axis=1), axis=0)
        ancestors = np.take_along_axis(old.ancestors, rows, axis=0)
        self.particles = Particles.at(positions, len(sizes))._replace(ancestors=ancestors)

    def move(
        self, rows: Ints, transitions: int, gain: float, trace: Trace, first: int, thetas: Floats
    ) -> tuple[int, float, bool]:
        """See `transition.move`. All arrays must be contiguous."""
        return self._move(
            self.transition, self.table.arrays, self.settings.no_rows.arrays, self.stream,
            self.particles, rows, transitions, gain, trace, first, thetas,
        )  # fmt: skip

    def run(self, rows: Ints, transitions: int, gain: float = 0.0, thetas: bool = False) -> Run:
        """Move the particles that `rows` names, as `(move, block)`."""
        density, rows = self.settings.density, np.ascontiguousarray(rows)
        trace, implausible = Trace.empty(len(rows), density.starts), False
        found = np.empty((len(rows), density.spec.theta.size if thetas else 0))
        size = moves_between_reports(self.table, transitions)
        for first in range(0, len(rows), size):
            batch = slice(first, first + size)
            evaluations, _, rose = self.move(
                rows[batch], transitions, gain, trace, first, found[batch]
            )
            self.work.add(evaluations)
            implausible |= rose
        return Run(trace, found, implausible)

    def sweep(self, times: int, transitions: int | None = None, gain: float = 0.0) -> Run:
        """Move every particle `times` times, in the order of `interleaved`."""
        order = np.tile(interleaved(self.count), times)
        rows = np.repeat(order[:, None], len(self.tuning.step_sizes), axis=1)
        return self.run(rows, transitions or self.tuning.transitions, gain)

    @property
    def changing_arrays(self) -> tuple[Floats, ...]:
        """All that changes in place."""
        return *self.particles[:3], self.rescaling, self.tuning.step_sizes

    def state(self) -> dict[str, Any]:
        tuning, inputs = self.tuning._asdict(), self.recent_inputs
        return {
            **self.table.state(),
            **self.particles._asdict(),
            **tuning.pop("metric")._asdict(),
            **tuning,
            "rescaling": self.rescaling,
            "weighted": self.weighted,
            "recent_inputs": np.reshape(
                inputs, (len(inputs), self.settings.density.spec.inputs.size)
            ),
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Take over the values of `state`, which are arrays and plain numbers."""
        self.table = self.settings.no_rows.restored(state)
        self.particles = Particles._make(state[name] for name in Particles._fields)
        self.weighted, self.recent_inputs = bool(state["weighted"]), tuple(state["recent_inputs"])
        values = {**state, "metric": Metric._make(state[name] for name in Metric._fields)}
        self.retune(Tuning._make(values[name] for name in Tuning._fields), state["rescaling"])


def interleaved(count: int) -> Ints:
    """Order the rows so that successive ones lie far apart, since neighbours may be copies.

    Diagnostics take successive moves for those of unrelated particles.
    """
    return np.arange(count).reshape(CHAIN_COUNT, -1).T.ravel()
