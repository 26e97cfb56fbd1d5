"""All that decides a simulation's runs, checked once."""

import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ppbandits.core.arrays import Ints
from ppbandits.core.errors import BanditError, DataError
from ppbandits.jit import Stream
from ppbandits.policies import Policy
from ppbandits.problem.inputs import context_dict
from ppbandits.problem.problem import Problem
from ppbandits.simulation.measures import MEASURES
from ppbandits.simulation.truth import TableTruth, Truth

MAX_RECORDED = 1000
MAX_HORIZON = 10**10


@dataclass(frozen=True)
class Experiment:
    problem: Problem
    policies: Mapping[str, Policy]
    horizon: int
    truth: Truth
    contexts: Any
    available: Callable[..., Any] | None
    engine: str
    discount: float
    batch: int
    measures: tuple[str, ...]
    checkpoints: tuple[int, ...]
    seed: int

    def __post_init__(self) -> None:
        if self.horizon > MAX_HORIZON:
            raise BanditError(f"the horizon's limit is {MAX_HORIZON:,}")
        for measure in self.measures:
            if measure not in MEASURES:
                raise BanditError(f"unknown measure {measure!r}; choose from {', '.join(MEASURES)}")
        if self.available is not None and not callable(self.available):
            raise DataError("in simulate, available is a function (round, rng) -> labels")
        for name, arguments in ("contexts", ["rng"]), ("available", ["round", "rng"]):
            try:
                if callable(function := getattr(self, name)):
                    inspect.signature(function, follow_wrapped=False).bind(*arguments)
            except TypeError:
                raise DataError(f"{name} must be a function of ({', '.join(arguments)})") from None
        if isinstance(self.truth, TableTruth) and len(self.truth.outcomes) < self.horizon:
            rows = len(self.truth.outcomes)
            raise DataError(
                f"the truth has {rows:,} rows, fewer than the horizon of {self.horizon:,}"
            )
        if self.contexts is None and self.problem.inputs.names:
            raise DataError(
                f"the problem needs the context {list(self.problem.inputs.names)}; pass contexts="
            )
        for name, values in self.context_table.items():
            if len(values) < self.horizon:
                raise DataError(
                    f"contexts[{name!r}] has {len(values):,} rows, "
                    f"fewer than the horizon of {self.horizon:,}"
                )

    @cached_property
    def context_table(self) -> dict[str, Any]:
        if self.contexts is None or callable(self.contexts):
            return {}
        if not hasattr(self.contexts, "items") or any(
            np.isscalar(v) or isinstance(v, Mapping) for _, v in self.contexts.items()
        ):
            raise DataError(
                "contexts is a function rng -> mapping, or a mapping of arrays by round"
            )
        return {
            name: values
            if isinstance(values, list | tuple)
            else np.asarray(
                self.problem.axes(name).align(values, 1)
                if name in self.problem.inputs.data_names
                else values
            )
            for name, values in self.contexts.items()
        }

    @property
    def plain_settings(self) -> dict[str, Any]:
        """The arguments that kept runs of every format hold as they are."""
        return {
            "horizon": self.horizon,
            "engine": self.engine,
            "discount": self.discount,
            "batch": self.batch,
            "measures": list(self.measures),
            "checkpoints": list(self.checkpoints),
            "seed": self.seed,
            "resolution": self.problem.solver.structure.resolution,
        }

    @cached_property
    def recorded(self) -> Ints:
        """The numbers of finished rounds after which regret is kept."""
        step = -(-self.horizon // MAX_RECORDED)
        return np.append(np.arange(step, self.horizon, step), self.horizon)

    @cached_property
    def measured_context(self) -> dict[str, Any]:
        return context_dict(next(self.rounds(self.generator(1)))[0])

    def generator(self, *key: int) -> np.random.Generator:
        """Return the generator for one purpose: `(0, run)` for a run."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def rounds(self, rng: np.random.Generator) -> Iterator[tuple[Any, Any]]:
        """Yield each round's context and available labels."""
        for round_ in itertools.count():
            if callable(self.contexts):
                context = self.contexts(rng)
            else:
                context = {name: rows[round_] for name, rows in self.context_table.items()} or None
            labels = None if self.available is None else self.available(round_, rng)
            yield context, list(labels) if isinstance(labels, Iterator) else labels

    def rounds_of(self, run: int) -> Iterator[tuple[Any, Any]]:
        """Yield the rounds that a run meets, without playing it."""
        rng = self.generator(0, run)
        Stream.spawn(rng, 4)  # the environment's two streams and the agent's two are seeded first
        return self.rounds(rng)


def read_checkpoints(checkpoints: Any, horizon: int) -> tuple[int, ...]:
    if checkpoints is None:
        # Closer together at first, where the posterior changes fastest.
        return tuple(np.unique(np.round(np.linspace(0, 1, 11) ** 2 * horizon)).astype(int).tolist())
    listed = np.asarray(checkpoints)
    if (
        listed.ndim != 1
        or listed.dtype.kind not in "iuf"
        or np.any((listed % 1 != 0) | (listed < 0) | (listed > horizon))
    ):
        raise BanditError(f"checkpoints must list whole numbers of rounds from 0 to {horizon:,}")
    return tuple(np.unique(listed).astype(int).tolist())
