"""A simulated round, written once.

`play_rounds` runs compiled where its two sides are structs, and as plain Python otherwise. To bring
a feature into the compiled loop, teach it to the structs in `compiled.py`.
"""

from typing import Any, Protocol

import numpy as np

from ppbandits.actions.protocol import Choice
from ppbandits.core.arrays import Floats, Ints
from ppbandits.jit import Struct, kernel, struct

REGRET, REWARD, OPTIMAL = range(3)


class AgentSide(Protocol):
    def choose(self, context: Any, round_: int) -> Choice:
        """Begin a round, which ages all that was seen."""

    def observe(self, indices: Ints, values: Floats, due: bool) -> None:
        """Take what the latest choice showed. Learn from all that waits, if it is `due`."""


class EnvironmentSide(Protocol):
    def next_context(self) -> Any: ...

    def play(self, choice: Choice, round_: int) -> tuple[Ints, Floats, float, float]:
        """Return the outcome indices and values that are seen, the reward, and the regret."""

    def is_best(self, choice: Choice, regret: float) -> bool: ...


@struct
class Record(Struct):
    """A run's results. `table` has a column for each of `rounds`, which end with the run."""

    rounds: Ints
    table: Floats
    totals: Floats  # of regret and reward
    filled: Ints  # one number: the columns written so far

    @classmethod
    def at(cls, rounds: Ints) -> Record:
        return cls(rounds, np.zeros((3, len(rounds))), np.zeros(2), np.zeros(1, np.int64))

    def clear(self) -> None:
        self.totals[:] = self.filled[:] = 0


@kernel
def play_rounds(
    agent: AgentSide,
    environment: EnvironmentSide,
    record: Record,
    batch: int,
    first: int,
    stop: int,
) -> None:
    regret_total, reward_total = float(record.totals[REGRET]), float(record.totals[REWARD])
    column, horizon = int(record.filled[0]), int(record.rounds[-1])
    next_recorded = int(record.rounds[column]) if first < horizon else 0
    for round_ in range(first, stop):
        choice = agent.choose(environment.next_context(), round_)
        indices, values, reward, regret = environment.play(choice, round_)
        played = round_ + 1
        agent.observe(indices, values, batch == 1 or played % batch == 0 or played == horizon)
        regret_total += regret
        reward_total += reward
        if played == next_recorded:
            record.table[REGRET, column], record.table[REWARD, column] = regret_total, reward_total
            record.table[OPTIMAL, column] = environment.is_best(choice, regret)
            column += 1
            next_recorded = int(record.rounds[column]) if played < horizon else 0
    record.totals[REGRET], record.totals[REWARD] = regret_total, reward_total
    record.filled[0] = column
