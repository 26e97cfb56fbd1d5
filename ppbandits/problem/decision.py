"""One choice, as the user holds it and as the agent remembers it."""

import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from ppbandits.actions.protocol import Choice
from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import ActionError
from ppbandits.core.frozen import NOTHING, frozen

UNSIGNED = 0  # the issuer of a decision that was built by hand, or read from a file
NO_INDICES, NO_VALUES = np.empty(0, dtype=np.int64), np.empty(0)


class DecisionId(int):
    """A whole number that can be told from an arm with the same number."""

    __slots__ = ()


class _Draft:
    __slots__ = ("_issuer", "action", "context", "id", "propensity", "propensity_error", "scores")


@dataclass(frozen=True, slots=True)
class Decision(_Draft):
    """One choice of an agent. Hand it back to `Agent.observe` with its outcome. It is read-only.

    Attributes
    ----------
    id
        Its round, counted from 0.
    scores
        What the oracle was given, in the order of the components. None if there is no score.
    context
        The context that it was made in.
    propensity, propensity_error
        If asked for: the probability of this action, and a bound on that figure's error.
    """

    id: int
    action: Any
    scores: Floats | None = field(default=None, compare=False, repr=False)
    context: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    propensity: float | None = field(default=None, compare=False, repr=False)
    propensity_error: float | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        scores = None if self.scores is None else np.asarray(self.scores)
        object.__setattr__(self, "id", DecisionId(self.id))
        object.__setattr__(self, "scores", frozen(scores))
        object.__setattr__(self, "context", frozen(dict(self.context)))
        sign(self, UNSIGNED)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (issuer_of(self), *(getattr(self, own.name) for own in fields(self)))


def _unpickle(issuer: int, *values: Any) -> Decision:
    decision = Decision(*values)
    sign(decision, issuer)
    return decision


def sign(decision: Decision, issuer: int) -> None:
    object.__setattr__(decision, "_issuer", issuer)


def issue(
    issuer: int,
    round_: int,
    action: Any,
    scores: Floats | None = None,
    context: Mapping[str, Any] = NOTHING,
    propensity: float | None = None,
    error: float | None = None,
) -> Decision:
    """Return a signed decision. It takes `scores` over, and `context` must be frozen."""
    if scores is not None:
        scores.setflags(False)  # type: ignore[call-arg]  # as a keyword it takes twice as long
    # Filling a frozen class costs a microsecond, a tenth of a round. So it is frozen afterwards.
    draft: Any = _Draft()
    draft._issuer, draft.id, draft.action = issuer, DecisionId(round_), action
    draft.scores, draft.context = scores, context
    draft.propensity, draft.propensity_error = propensity, error
    draft.__class__ = Decision
    return draft


def new_issuer() -> int:
    """Return an agent's signature. It is not drawn from the seed, which agents may share."""
    return 1 + secrets.randbits(62)


def issuer_of(decision: Any) -> int:
    return decision._issuer


def refuse_ids(labels: Iterable[Any]) -> None:
    for label in labels:
        if type(label) is DecisionId:
            raise ActionError(
                f"{label} is a decision's id, not an action. Pass the decision itself; "
                "agent.pending lists the open ones"
            )


class OpenRound(NamedTuple):
    """A decision, as numbers, with what has been seen of it so far."""

    decision: Decision
    choice: Choice
    inputs: Floats
    indices: Ints = NO_INDICES
    values: Floats = NO_VALUES
