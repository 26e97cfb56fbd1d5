"""What every policy offers. The signatures are provisional."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from ppbandits.actions.protocol import Choice
from ppbandits.arrays import Floats
from ppbandits.belief import Belief

if TYPE_CHECKING:
    from ppbandits.problem import Problem

# The scores that the oracle was given, if any, and the action.
Pick = tuple[Floats | None, Choice]


class Policy(ABC):
    """A rule from a belief to an action. It keeps no state, so agents and runs can share it."""

    def check(self, problem: "Problem") -> None:
        """Raise `ModelError` if the policy makes no sense for `problem`."""
        return

    @property
    def tally_cap(self) -> float | None:
        """How many pulls of a component `belief.tally` counts. None if no tally is needed."""
        return None

    @abstractmethod
    def choose(self, belief: Belief) -> Pick: ...

    def choose_many(self, belief: Belief, count: int) -> list[Pick]:
        """Choose for `count` successive rounds, with no feedback between them."""
        picks = []
        for _ in range(count):
            picks.append(self.choose(belief))
            belief.rounds += 1
        return picks

    def rule(self, problem: "Problem") -> Any:
        """Optionally return a struct that lets `simulate` run in compiled code.

        Its kernel `fill(knowledge, rounds, stream, scores)` writes what `choose` would hand to
        the oracle, and uses the stream in the same way.
        """
        return None
