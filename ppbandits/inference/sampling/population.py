"""A swarm of points, together with the data whose posterior they follow."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.inference.sampling import weights
from ppbandits.inference.sampling.swarm import (
    ACCEPTANCE,
    DISCOVERED,
    REPEATS,
    TRANSITIONS,
    UPDATES,
    VISITS,
    Swarm,
    Tuning,
    evaluate_each,
    new_swarm,
)
from ppbandits.inference.sampling.table import Table
from ppbandits.inference.sampling.visits import visit
from ppbandits.jit import Stream
from ppbandits.model.density.factors import Factors
from ppbandits.model.density.posterior import Density

UNWEIGHTED = 16
PARTICLES = 128
NO_TRACE: Floats = np.empty((0, 0))
_OPTIONS = ("jumps", "weighted")


@dataclass(frozen=True)
class Setup:
    """What all engines of one plan share."""

    density: Density
    spans: Floats
    nothing: Table
    rough: bool  # whether the model's form calls for jumps
    count: int  # how many points to keep while they mix
    weighted: bool
    effort: int = 1  # multiplies the transitions of each draw, for checking that they suffice

    def blank_tuning(self, points: Floats) -> Tuning:
        density, blocks = self.density, len(self.density.starts) - 1
        return Tuning(
            scales=np.where(density.discrete, 0, self.spans / 4),
            directions=np.empty((0, len(self.spans))),
            stretches=np.empty((blocks, 0)),
            durations=np.ones(blocks),
            spreads=self.spans / 4,
            archive=points,
            centring=np.zeros(2 * len(density.centred)),
        )


class Evaluation(NamedTuple):
    gradients: Floats  # (point, coordinate)
    logps: Floats  # (point, block)
    likelihoods: Floats  # (point, block)
    tails: Floats


class Population:
    """Only the swarm's memory changes in place, so a shallow copy and that array save it all."""

    def __init__(self, setup: Setup, stream: Stream, table: Table, swarm: Swarm) -> None:
        self.setup, self.stream, self.table, self.swarm = setup, stream, table, swarm
        self.mixed = True  # whether points forget where they were, or rely on their weights
        self.faded = 1.0  # the product of the discounts since the last tuning
        self.tuned_at = 0.0  # the number of updates at the last tuning

    @classmethod
    def at(
        cls, setup: Setup, stream: Stream, table: Table, points: Floats, tuning: Tuning
    ) -> Population:
        swarm = new_swarm(
            setup.nothing, setup.spans, len(points), tuning, jumps=True, weighted=True
        )
        swarm.points[:], swarm.steps[:], swarm.counters[REPEATS] = points, 0.5, 1
        swarm.reaches[:] = np.inf
        swarm.families[:] = np.arange(len(points))[:, None]
        return cls(setup, stream, table, swarm)

    @property
    def count(self) -> int:
        return len(self.swarm.points)

    @property
    def repeats(self) -> int:
        """The transitions in one visit."""
        return int(self.swarm.counters[REPEATS])

    @repeats.setter
    def repeats(self, repeats: int) -> None:
        self.swarm.counters[REPEATS] = repeats

    @property
    def tuning(self) -> Tuning:
        return Tuning(*(getattr(self.swarm, name) for name in Tuning._fields))

    def clone(self, stream: Stream) -> Population:
        twin = copy.copy(self)
        twin.stream = stream
        twin.rebuild()
        return twin

    def rebuild(
        self, tuning: Tuning | None = None, rows: Ints | None = None, **options: Any
    ) -> None:
        """Replace the swarm. With `rows`, keep those points of each block, equally weighted."""
        old, setup = self.swarm, self.setup
        options = {name: getattr(old, name) for name in _OPTIONS} | options
        count, memory = (self.count, old.memory.copy()) if rows is None else (len(rows), None)
        new = new_swarm(setup.nothing, setup.spans, count, tuning or self.tuning, memory, **options)
        if rows is not None:
            spread = np.repeat(rows, np.diff(old.starts), axis=1)
            new.points[:] = np.take_along_axis(old.points, spread, axis=0)
            new.families[:] = np.take_along_axis(old.families, rows, axis=0)
            new.steps[:], new.counters[:], new.shrinks[:] = old.steps, old.counters, old.shrinks
            new.reaches[:] = old.reaches
        if tuning is not None:
            new.shrinks[:] = 1
        self.swarm = new

    def resample(self, count: int, **options: Any) -> None:
        rows = weights.resample(self.swarm.log_weights, count, self.stream.generator)
        self.rebuild(rows=rows, **options)

    def evaluate(
        self, points: Floats | None = None, table: Table | None = None, tail: int = 0
    ) -> Evaluation:
        swarm, table = self.swarm, table or self.table
        points = swarm.points if points is None else np.ascontiguousarray(points)
        gradients, tails = np.empty_like(points), np.empty((len(points), tail))
        heights = np.empty((len(points), 2, len(swarm.steps)))
        evaluate_each(swarm, table.floats, table.ints, points, gradients, heights, tails)
        return Evaluation(gradients, heights[:, 0], heights[:, 1], tails)

    def refresh(self) -> Evaluation:
        """Bring what is stored beside each point up to date."""
        swarm, result = self.swarm, self.evaluate()
        swarm.gradients[:], swarm.likelihoods[:] = result.gradients, result.likelihoods
        swarm.visited[:] = swarm.counters[UPDATES]
        return result

    def sweep(self, rounds: int, gain: float) -> Floats:
        """Visit every point `rounds` times. Return the trace, as `(round, point, column)`."""
        swarm, table = self.swarm, self.table
        blocks, turns = len(swarm.steps), rounds * self.count
        rows = np.repeat(np.arange(turns) % self.count, blocks).reshape(turns, blocks)
        trace = np.empty((turns, 1 + 2 * len(swarm.here) + blocks))
        self.clear_sums()
        thetas = np.empty((turns, 0))
        visit(swarm, table.floats, table.ints, self.stream, rows, 0, gain, thetas, trace)
        return trace.reshape(rounds, self.count, -1)[..., 1:]

    def clear_sums(self) -> None:
        swarm = self.swarm
        swarm.moved[:] = swarm.apart[:] = swarm.travelled[:] = swarm.accepted[:] = 0
        swarm.counters[[VISITS, TRANSITIONS, DISCOVERED]] = 0
        swarm.counters[ACCEPTANCE] = 1

    def state(self) -> dict[str, Any]:
        swarm, table = self.swarm, self.table
        arrays = {
            **self.tuning._asdict(),
            **{name: getattr(swarm, name) for name in (*_OPTIONS, "memory")},
            **{name: getattr(self, name) for name in ("count", "mixed", "faded", "tuned_at")},
            "front": table.statistics,
            "merged": table.merged,
        }
        for place, factors in enumerate(table.factors):
            arrays |= {f"{name}_{place}": array for name, array in factors._asdict().items()}
        return {name: np.array(value) for name, value in arrays.items()}

    def restore(self, state: Mapping[str, Any]) -> None:
        arrays = {name: np.array(value, order="C") for name, value in state.items()}
        setup, number = self.setup, lambda name: arrays[name].item()
        factors = tuple(
            Factors(*(arrays[f"{name}_{place}"] for name in Factors._fields))
            for place in range(len(setup.density.listed))
        )
        self.table = Table.of(setup.density, arrays["front"], factors, number("merged"))
        tuning = Tuning(*(arrays[name] for name in Tuning._fields))
        self.swarm = new_swarm(
            setup.nothing,
            setup.spans,
            number("count"),
            tuning,
            arrays["memory"],
            jumps=bool(number("jumps")),
            weighted=bool(number("weighted")),
        )
        self.mixed, self.faded, self.tuned_at = map(number, ("mixed", "faded", "tuned_at"))
