"""What every action set offers. The signatures are provisional."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ppbandits.core.arrays import Bools, Floats
from ppbandits.core.frozen import NOTHING
from ppbandits.core.labels import Labels
from ppbandits.jit import Stream

# An action as numbers: int64 component indices in the action's order, or a float64 point.
Choice = Any


@dataclass(frozen=True)
class Constraints:
    """What limits the actions in one round."""

    context: Mapping[str, Any] = field(default_factory=lambda: NOTHING)
    available: Bools | None = None


USUAL = Constraints()


class Solver(ABC):
    """An action set, bound to a model's components and to a direction of optimisation.

    Attributes
    ----------
    points
        Whether a choice is a point, worth its dot product with the scores. Otherwise it lists
        components, and is worth the sum of their scores.
    single
        Whether an action is one bare label.
    ordered
        Whether the order of a choice means something, as in a ranking or a route.
    width
        The most components that a choice can hold, or the length of a point.
    context_names
        The entries that the set itself needs from each round's context.
    kernel
        In a built-in set, optionally a struct whose `solve(scores, stream, out) -> count` writes
        the best choice under the usual constraints into `out`, so `simulate` can be compiled.
        It must use `stream` exactly as `solve` does, and return -1 where `solve` would raise.
    """

    labels: Labels
    minimize: bool
    width: int
    points = False
    fractional = False  # a point's entries need not be whole numbers
    span = 0.0, 1.0  # a range that holds 0, 1 and every entry of a point
    single = False
    ordered = False
    context_names: tuple[str, ...] = ()
    kernel: Any = None
    resolution: float | None = None  # the grid to which A* is rounded, if optima never repeat
    ranks = False  # only the order of the scores decides the answer
    needs_nonnegative = False  # a negative cost can leave the problem with no answer
    reads_any_context = False  # the context may hold entries that the model does not name

    @abstractmethod
    def solve(self, scores: Floats, stream: Stream, constraints: Constraints = USUAL) -> Choice:
        """Return the best choice for finite `scores`, breaking ties as tiny noise on them would."""

    def solve_many(self, scores: Floats, stream: Stream, constraints: Constraints = USUAL) -> Any:
        """Return one row for each row of `scores`: a point, or indices padded with -1.

        Equal actions give equal rows.
        """
        choices = np.full((len(scores), self.width), -1.0 if self.points else -1)
        for row, draw in zip(choices, scores, strict=True):
            choice = self.solve(draw, stream, constraints)
            row[: len(choice)] = choice
        return choices

    def name(self, choice: Choice) -> Any:
        """Return the action as the user sees it."""
        return tuple(map(self.labels.values.__getitem__, choice.tolist()))

    @abstractmethod
    def parse(self, action: Any, constraints: Constraints = USUAL) -> Choice:
        """Return the choice for a user's action, in the order given, or raise `ActionError`."""

    def check(self, choice: Choice, constraints: Constraints) -> None:
        """Raise `ActionError` unless a well-formed `choice` is an open action of this set."""
        self.parse(self.name(choice), constraints)

    def enumerate(self, limit: int, constraints: Constraints = USUAL) -> Any | None:
        """Return every action as a row, like `solve_many`. None if that passes `limit` rows."""
        return None

    def log_count(self, constraints: Constraints = USUAL) -> float:
        """Return an upper bound on the log of the number of actions that can be optimal."""
        return np.inf

    @abstractmethod
    def describe(self) -> str:
        """Return a phrase for `Problem.explain`, such as "the top 3 of 10 components"."""

    def identity(self) -> str:
        """Return text that differs between different sets, and is the same in any process."""
        return self.describe()


class ActionSet(ABC):
    """What the user passes to `Problem`. It is never changed, so problems can share it."""

    minimizes: ClassVar[bool] = False

    @abstractmethod
    def bind(self, labels: Labels, minimize: bool) -> Solver:
        """Check the set against the model's components, and raise `ActionError` if they clash."""
