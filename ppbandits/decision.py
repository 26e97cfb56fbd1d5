"""One choice, as the user holds it and as the agent remembers it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ppbandits.actions.protocol import Choice
from ppbandits.arrays import Floats, Ints


@dataclass(slots=True, unsafe_hash=True)
class Decision:
    """One choice of an agent. Hand it back to `Agent.observe` with its outcome.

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


class OpenRound(NamedTuple):
    """A decision, as numbers, with what has been seen of it so far."""

    decision: Decision
    choice: Choice
    inputs: Floats
    slots: Ints = np.empty(0, dtype=np.int64)
    values: Floats = np.empty(0)
