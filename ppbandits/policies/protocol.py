"""What every policy offers. The signatures are provisional."""

import copy
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from ppbandits.actions.gate import is_built_in
from ppbandits.actions.protocol import Choice
from ppbandits.core.arrays import Floats
from ppbandits.core.errors import ModelError
from ppbandits.core.estimate import Estimate
from ppbandits.information.belief import Belief
from ppbandits.policies.propensity import by_replay, by_round, replays
from ppbandits.problem.problem import Problem

# The scores that the oracle was given, if any, and the action.
Pick = tuple[Floats | None, Choice]
_WAYS_TO_CHOOSE = "choose", "choose_many"


class Policy(ABC):
    """A rule from a belief to an action. Each agent and each run works on its own deep copy."""

    reads_round: ClassVar[bool] = True  # whether a choice may depend on `belief.rounds`

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # What a parent says about its own choices does not hold for a subclass's.
        for name in "reads_round", "rule":
            if _is_outdated(cls, name):
                setattr(cls, name, vars(Policy)[name])

    def check(self, problem: Problem) -> None:
        """Raise `ModelError` if the policy makes no sense for `problem`."""
        return

    @property
    def sample_means_cap(self) -> float | None:
        """How many pulls of a component `belief.sample_means` totals, or None if it is not read."""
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

        def play() -> Choice:
            pick = own_copy(self).choose(copy.copy(belief))
            return (pick if is_built_in(self) else belief.admit(pick, type(self).__name__))[1]

        def replay(count: int) -> tuple[list[tuple[Choice, int]], float]:
            return [(play(), 1) for _ in range(count)], 1.0

        return by_replay(belief, choices, replay, replays(belief))

    def rule(self, problem: Problem) -> Any:
        """Optionally return a struct that lets `simulate` run in compiled code.

        Its kernel `fill(belief, rounds, stream, scores)` gets a `CompiledBelief`. It writes what
        `choose` would hand to the oracle, and uses the stream in the same way.
        """
        return None


def own_copy(policy: Policy) -> Policy:
    """Return a policy that shares no state with this one. The built-in ones have none."""
    if is_built_in(policy):
        return policy
    try:
        return copy.deepcopy(policy)
    except (TypeError, copy.Error) as error:
        raise ModelError(
            f"each agent needs its own copy of the policy, but {type(policy).__name__} cannot be "
            f"copied: {error}. Keep that part outside the policy, or define __deepcopy__"
        ) from error


def inherits(policy: Policy, method: str) -> bool:
    """Whether the policy has no `method` written for its own way of choosing."""
    return _owner(type(policy), method) is Policy or _is_outdated(type(policy), method)


def _owner(kind: type, name: str) -> type:
    return next(parent for parent in kind.__mro__ if name in vars(parent))


def _is_outdated(kind: type, name: str) -> bool:
    """Whether a class overrides how to choose, but has `name` from one of our policies."""
    owner, order = _owner(kind, name), kind.__mro__
    return (
        owner is not Policy
        and owner.__module__.startswith("ppbandits.")
        and any(order.index(_owner(kind, way)) < order.index(owner) for way in _WAYS_TO_CHOOSE)
    )
