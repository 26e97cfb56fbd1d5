"""What every action set offers. The signatures are provisional."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import fields
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ppbandits.actions.structure import Structure
from ppbandits.core.arrays import Bools, Floats, Ints
from ppbandits.core.frozen import NOTHING
from ppbandits.core.labels import Labels
from ppbandits.jit import Stream

# An action as numbers: int64 component indices in the action's order, or a float64 point.
Choice = Any


class Constraints(NamedTuple):
    """What limits the actions in one round."""

    context: Mapping[str, Any] = NOTHING
    available: Bools | None = None


USUAL = Constraints()
_BUILT_IN_ONLY = "kind", "compiled", "radius"  # code that reads these relies on our own solvers


class Solver(ABC):
    """An action set, bound to a model's components and to a direction of optimisation.

    Attributes
    ----------
    width
        The most components that a choice can hold, or the length of a point.
    kernel
        In a built-in set, optionally a struct whose `solve(scores, stream, out) -> count` writes
        the best choice under the usual constraints into `out`, so `simulate` can be compiled.
        It must use `stream` exactly as `solve` does, and return -1 where `solve` would raise.
    """

    labels: Labels
    minimize: bool
    width: int
    kernel: Any = None

    @cached_property
    def structure(self) -> Structure:
        """A subclass may set any field as an attribute of its own, such as `ordered = True`."""
        stated = (own.name for own in fields(Structure) if own.name not in _BUILT_IN_ONLY)
        return Structure(**{name: getattr(self, name) for name in stated if hasattr(self, name)})

    def open_components(self, constraints: Constraints) -> Ints:
        if constraints.available is None:
            return np.arange(len(self.labels))
        return np.flatnonzero(constraints.available)

    @abstractmethod
    def solve(self, scores: Floats, stream: Stream, constraints: Constraints = USUAL) -> Choice:
        """Return the best choice for finite `scores`, breaking ties as tiny noise on them would."""

    def solve_many(self, scores: Floats, stream: Stream, constraints: Constraints = USUAL) -> Any:
        """Return one row for each row of `scores`: a point, or indices padded with -1.

        Equal actions give equal rows.
        """
        choices = np.full((len(scores), self.width), -1.0 if self.structure.points else -1)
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

    def arrange(
        self, components: list[int], constraints: Constraints, in_order: bool
    ) -> tuple[list[int], Constraints]:
        """Put a logged action in the set's order, and supply the context that it implies."""
        return components, constraints

    def check_part(self, components: list[int]) -> None:
        """Raise `ActionError` if plainly no action holds all of `components`."""
        return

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
