"""What every engine offers. The signatures are provisional."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppbandits.core.arrays import Bools, Floats, Ints
from ppbandits.core.rows import Rows
from ppbandits.jit import Stream

CHAINS = 4  # how independent draws are laid out, so that ArviZ can compute R-hat


@dataclass(frozen=True)
class Draws:
    """Equally weighted draws of θ, shaped `(chain, draw, entry)`.

    Draws of different chains are independent. Any dependence within a chain lies between
    neighbours, where R-hat and the effective sample size can see it.
    """

    theta: Floats
    diverging: Bools | bool = False  # (chain, draw): whether a move on the way there diverged
    independent: bool = True

    @property
    def flat(self) -> Floats:
        chains, draws, size = self.theta.shape
        return self.theta.reshape(chains * draws, size)


class Engine(ABC):
    """A posterior over the flat vector θ of a `ModelSpec`. Callers validate what they pass in."""

    exact = False  # whether its draws are exact, and so cheap

    @abstractmethod
    def draw(self) -> Floats:
        """Return a new array with one draw, as good as independent of the earlier ones."""

    def draw_many(self, count: int) -> Floats:
        return np.array([self.draw() for _ in range(count)])

    @abstractmethod
    def look(self, count: int, stream: Stream) -> Draws:
        """Return at least `count` draws, from `stream` alone. Later calls are not affected."""

    def quantiles(self, levels: Floats) -> Floats | None:
        """Return each entry's quantiles as `(level, entry)`, if all entries are independent."""
        return None

    def marginals(self, levels: Floats) -> Floats | None:
        """Return each entry's own quantiles, if they have a closed form."""
        return self.quantiles(levels)

    def mean(self) -> Floats | None:
        """Return θ's mean, if it has a closed form."""
        return None

    @abstractmethod
    def update(
        self, indices: Ints, values: Floats, inputs: Floats, weight: float, known: int
    ) -> None:
        """Condition on one row. The arrays stay the caller's.

        The first `known` entries came from the same round, in this order, and are already in the
        posterior with this weight. `known` is 0 unless the model is coupled.
        """

    @abstractmethod
    def update_rows(self, rows: Rows) -> None: ...

    @abstractmethod
    def forget(self, factor: float) -> None:
        """Multiply the weight of every row so far by `factor`."""

    def checkpoint(self) -> Callable[[], None] | None:
        """Return a function that undoes all later calls, even one that was interrupted.

        This runs before every update, so it must be cheap. An exact engine returns None: its
        state follows from the history, and the caller rebuilds it from there.
        """
        return None

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """Return copies of the numeric arrays from which `restore` continues bit for bit."""

    @abstractmethod
    def restore(self, state: Mapping[str, Any]) -> None:
        """Continue from `state`, leaving the stream to the caller."""


@dataclass(frozen=True)
class Plan:
    """How a model's posterior will be kept. `start` returns an engine at the prior.

    An engine takes all its randomness from the stream that it was started with. Whatever is
    compiled belongs to the plan, and is shared by its engines, also across threads.
    """

    name: str
    reason: str
    start: Callable[[Stream], Engine]
