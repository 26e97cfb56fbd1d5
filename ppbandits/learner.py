"""An agent's state and its three steps, on checked numbers. A step happens whole or not at all."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppbandits.actions.gate import is_built_in
from ppbandits.arrays import Floats, Ints
from ppbandits.belief import Belief, CheckedBelief
from ppbandits.compiled import Stream
from ppbandits.decision import (
    NO_SLOTS,
    NO_VALUES,
    UNSIGNED,
    Decision,
    OpenRound,
    issue,
    issuer_of,
    new_issuer,
    sign,
)
from ppbandits.engines.protocol import Rows
from ppbandits.history import History, join_rounds, select
from ppbandits.inputs import Setting
from ppbandits.policies.gate import ask, ask_with_propensities
from ppbandits.policies.protocol import Pick, Policy, own_copy
from ppbandits.problem import Problem
from ppbandits.tally import Tally, add_rows, realised_scores, require_totals_suffice


class Learner:
    def __init__(
        self, problem: Problem, policy: Policy, engine: str, discount: float, rng: Any
    ) -> None:
        self.problem, self.policy, self.discount = problem, own_copy(policy), discount
        self._trusted = is_built_in(policy)
        self._belief = Belief if self._trusted else CheckedBelief
        self.issuer = new_issuer()
        # Who signed the decisions from each round on: a loaded agent goes on from earlier ones.
        self.issuers = [(0, self.issuer)]
        self.engine_option, self.plan = engine, problem.plan(engine)
        self.stream, self.look_stream = Stream.spawn(rng, 2)
        self.engine = self.plan.start(self.stream)
        self.history = History(problem.world.inputs.size)
        self.pending: dict[int, OpenRound] = {}
        self.rounds = 0
        size, cap = len(problem.labels), policy.tally_cap
        self.tally = None if cap is None else Tally(np.zeros(size), np.zeros(size), float(cap))
        self._coupled = problem.evidence.coupled
        self._updates = 0

    def succeed(self, issuers: list[tuple[int, int]]) -> None:
        """Take the rounds so far as those that `issuers` signed."""
        earlier = [(first, issuer) for first, issuer in issuers if first < self.rounds]
        self.issuers = [*earlier, (self.rounds, self.issuer)]
        for round_, entry in self.pending.items():
            sign(entry.decision, self.signer(round_))

    def signer(self, round_: int) -> int:
        """Return who signed a round's decision, or `UNSIGNED` if that is not known."""
        return next((own for first, own in reversed(self.issuers) if first <= round_), UNSIGNED)

    def look(self, setting: Setting, kind: type[Belief] = Belief) -> Belief:
        return kind(
            self.problem, self.engine, setting, self.look_stream, self._elapsed(), self.tally
        )

    def _elapsed(self) -> int:
        """Count rounds as a policy should: one line of a log may stand for many."""
        return max(self.rounds, self.history.values_seen // self.problem.feedback.most_shown)

    def decide(
        self, setting: Setting, count: int | None = None, propensity: bool = False
    ) -> list[OpenRound]:
        """Open one round, or `count` at once."""
        mark = self._mark()
        try:
            first, policy = self.rounds, self.policy
            elapsed = self._elapsed() if policy.reads_round else first
            belief = self._belief(
                self.problem, self.engine, setting, self.stream, elapsed, self.tally, False
            )
            if propensity:
                look = self.look(setting, self._belief)
                found = zip(*ask_with_propensities(policy, belief, look, count), strict=True)
                opened = [
                    self._open(round_, pick, setting, *figures)
                    for round_, (pick, figures) in enumerate(found, first)
                ]
            elif count is None and self._trusted:
                opened = [self._open(first, policy.choose(belief), setting)]
            else:
                picks = enumerate(ask(policy, belief, count), first)
                opened = [self._open(round_, pick, setting) for round_, pick in picks]
            self._advance(len(opened))
            return opened
        except BaseException:
            self._undo(mark)
            raise

    def _open(
        self,
        round_: int,
        pick: Pick,
        setting: Setting,
        propensity: float | None = None,
        error: float | None = None,
    ) -> OpenRound:
        problem, (scores, choice) = self.problem, pick
        choice = np.asarray(choice, problem.objective.choice_type)
        action, context = problem.solver.name(choice), setting.situation.context
        decision = issue(self.issuer, round_, action, scores, context, propensity, error)
        inputs = problem.inputs.with_action(setting.inputs, choice)
        # A named tuple's own constructor takes twice as long.
        entry = tuple.__new__(OpenRound, (decision, choice, inputs, NO_SLOTS, NO_VALUES))
        self.pending[round_] = entry
        return entry

    def record(self, entry: OpenRound, slots: Ints, values: Floats) -> None:
        """Take in what was seen of a decision's round."""
        feedback = self.problem.feedback
        decision, choice, inputs, earlier_slots, earlier_values = entry
        known = len(earlier_slots)
        if known:
            slots, values = feedback.combine(choice, earlier_slots, earlier_values, slots, values)
        if self.problem.vectors.exist:
            self.problem.vectors.require(slots)
        mark = self._mark(round_ := decision.id)
        try:
            if feedback.is_complete(choice, slots, values):
                self.pending.pop(round_, None)
            else:
                self.pending[round_] = entry._replace(slots=slots, values=values)
            if len(slots) > known:
                self._learn(round_, slots, values, inputs, known)
        except BaseException:
            self._undo(mark)
            raise

    def record_new(self, slots: Ints, values: Floats, inputs: Floats) -> None:
        """Take in a round that no decision opened."""
        if self.problem.vectors.exist:
            self.problem.vectors.require(slots)
        mark = self._mark()
        try:
            self._advance(1)
            if len(slots):
                self._learn(self.rounds - 1, slots, values, inputs)
        except BaseException:
            self._undo(mark)
            raise

    def reopen(self, decision: Decision) -> OpenRound | None:
        """Find a round again for a late part. Only a feedback function leaves its size unknown."""
        problem = self.problem
        signer = self.signer(decision.id)
        if problem.feedback.kind != "function" or signer not in (UNSIGNED, issuer_of(decision)):
            return None
        rounds, rows = self.history.read()
        rows = select(rows, rounds == decision.id)
        if not len(rows.slots):
            return None
        situation = problem.inputs.setting(decision.context).situation
        choice = problem.inputs.decided(decision.action, situation)
        return OpenRound(decision, choice, rows.inputs[0], rows.slots, rows.values)

    def record_rows(self, rounds: Ints, rows: Rows) -> None:
        """Take in new rounds in bulk. `rounds` counts from 0."""
        mark, state = self._mark(), self.engine.state()
        try:
            rounds = rounds + self.rounds
            self._advance(int(rounds.max()) + 1 - self.rounds)
            self._updates += 1
            self.engine.update_rows(self.evidence(rounds, rows))
            self.count_rows(rounds, rows)
            self.history.extend(rounds, rows)
        except BaseException:
            self._undo(mark, state)
            raise

    def count_rows(self, rounds: Ints, rows: Rows) -> None:
        """Add rows of the history to the tally."""
        if self.tally is not None:
            if (rows.weights > 1).any():
                require_totals_suffice(self.problem)
            add_rows(
                self.tally, self.problem, rounds, rows._replace(weights=self._aged(rounds, rows))
            )

    def _advance(self, rounds: int) -> None:
        """Begin `rounds` new rounds, which ages all that was seen."""
        self.rounds += rounds
        if self.discount != 1 and rounds:
            self._updates += 1
            factor = max(self.discount**rounds, 1e-300)
            self.engine.forget(factor)
            if self.tally is not None:
                self.tally.forget(factor)

    def _learn(
        self, round_: int, slots: Ints, values: Floats, inputs: Floats, known: int = 0
    ) -> None:
        """Take in a round, of which the first `known` entries arrived earlier."""
        weight = 1.0 if self.discount == 1 else self.discount ** (self.rounds - 1 - round_)
        self._updates += 1
        if self.tally is not None:
            self.tally.add(*realised_scores(self.problem, slots, values, inputs, known), weight)
        if known and not self._coupled:
            slots, values, known = slots[known:], values[known:], 0
        if weight > 0:
            self.engine.update(
                slots, self.problem.to_evidence(slots, values), inputs, weight, known
            )
        if known:
            slots, values = slots[known:], values[known:]
        self.history.append(round_, slots, values, inputs)

    def evidence(self, rounds: Ints, rows: Rows) -> Rows:
        """Return rows of the history as an engine takes them, with today's weights."""
        if self._coupled:
            rounds, rows = join_rounds(rounds, rows)
        if self.problem.vectors.exist:
            self.problem.vectors.require(rows.slots, np.repeat(rounds, np.diff(rows.starts)))
        values = self.problem.to_evidence(rows.slots, rows.values)
        rows = rows._replace(values=values, weights=self._aged(rounds, rows))
        return rows if rows.weights.all() else select(rows, rows.weights > 0)

    def _aged(self, rounds: Ints, rows: Rows) -> Floats:
        return rows.weights * self.discount ** (self.rounds - 1.0 - rounds)

    def _mark(self, round_: int = -1) -> tuple[Any, ...]:
        """Return what `_undo` needs, before a call that adds rounds or changes `round_`."""
        tally = self.tally and (self.tally.pulls.copy(), self.tally.totals.copy())
        return (
            self.stream.memory.tobytes(),
            self.engine.checkpoint(),
            self._updates,
            self.rounds,
            self.history.length,
            self.pending.get(round_),
            tally,
        )

    def _undo(
        self,
        mark: tuple[Any, ...],
        engine_state: Mapping[str, Any] | None = None,
    ) -> None:
        words, undo_engine, updates, self.rounds, length, open_round, tally = mark
        self.history.truncate(length)
        while self.pending and (last := next(reversed(self.pending))) >= self.rounds:
            del self.pending[last]
        if open_round is not None:
            self.pending[open_round.decision.id] = open_round
        if self.tally is not None:
            self.tally.pulls[:], self.tally.totals[:] = tally
        if undo_engine is not None:
            undo_engine()
        elif engine_state is not None:
            self.engine.restore(engine_state)
        elif updates != self._updates:
            self.rebuild_engine()
        self.stream.memory[:] = words

    def rebuild_engine(self) -> None:
        engine = self.plan.start(self.stream)
        if self.history.length:
            engine.update_rows(self.evidence(*self.history.read()))
        self.engine = engine
