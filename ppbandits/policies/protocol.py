"""What every policy offers. The signatures are provisional."""

import copy
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from ppbandits.actions.protocol import Choice
from ppbandits.arrays import Floats
from ppbandits.belief import Belief
from ppbandits.information.estimate import Estimate
from ppbandits.policies.propensity import by_replay, by_round

if TYPE_CHECKING:
    from ppbandits.problem import Problem

# The scores that the oracle was given, if any, and the action.
Pick = tuple[Floats | None, Choice]
_REPLAYS, _SAMPLED_REPLAYS = 1_000, 100


class Policy(ABC):
    """A rule from a belief to an action. It keeps no state, so agents and runs can share it."""

    reads_round: ClassVar[bool] = True  # whether a choice may depend on `belief.rounds`

    def check(self, problem: Problem) -> None:
        """Raise `ModelError` if the policy makes no sense for `problem`."""
        return

    @property
    def tally_cap(self) -> float | None:
        """How many pulls of a component `belief.tally` totals. None if no tally is needed."""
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

    def propensities(self, belief: Belief, choices: list[Choice]) -> list[Estimate]:
        """Return the probability of each choice, which were made in successive rounds.

        `belief` is a look. By default, `choose` is replayed.
        """
        if self.reads_round and len(choices) > 1:
            return [self.propensities(then, [one])[0] for then, one in by_round(belief, choices)]

        def replay(count: int) -> tuple[list[tuple[Choice, int]], float]:
            return [(self.choose(copy.copy(belief))[1], 1) for _ in range(count)], 1.0

        return by_replay(belief, choices, replay, _REPLAYS if belief.exact else _SAMPLED_REPLAYS)

    def rule(self, problem: Problem) -> Any:
        """Optionally return a struct that lets `simulate` run in compiled code.

        Its kernel `fill(knowledge, rounds, stream, scores)` writes what `choose` would hand to
        the oracle, and uses the stream in the same way.
        """
        return None
