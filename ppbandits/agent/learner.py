"""An agent's state and its steps, on checked numbers. A failed step is the caller's to undo."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ppbandits.actions.gate import is_built_in
from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.history import History, join_rounds, select
from ppbandits.core.rows import Rows
from ppbandits.information.belief import Belief, CheckedBelief
from ppbandits.jit import Stream
from ppbandits.policies.gate import ask, ask_with_propensities
from ppbandits.policies.protocol import Pick, Policy, own_copy
from ppbandits.policies.sample_means import (
    SampleMeans,
    add_rows,
    require_totals_suffice,
)
from ppbandits.problem.decision import (
    NO_INDICES,
    NO_VALUES,
    UNSIGNED,
    Decision,
    OpenRound,
    issue,
    issuer_of,
    new_issuer,
    sign,
)
from ppbandits.problem.inputs import Context
from ppbandits.problem.problem import Problem
from ppbandits.problem.realised import realised_scores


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
        self.history = History(problem.spec.inputs.size)
        self.pending: dict[int, OpenRound] = {}
        self.rounds = 0
        size, cap = len(problem.labels), policy.sample_means_cap
        self.sample_means = None if cap is None else SampleMeans.empty(size, cap)
        self._coupled = problem.marginalised.coupled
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

    def look(self, context: Context, kind: type[Belief] = Belief) -> Belief:
        engine, stream = self.engine, self.look_stream
        return kind(self.problem, engine, context, stream, self._elapsed(), self.sample_means)

    def _elapsed(self) -> int:
        """Count rounds as a policy should: one line of a log may stand for many."""
        return max(self.rounds, self.history.values_seen // self.problem.feedback.most_shown)

    def decide(self, context: Context) -> OpenRound:
        """Open one round."""
        policy, belief = self.policy, self._belief_in(context)
        pick = policy.choose(belief) if self._trusted else ask(policy, belief, None)[0]
        entry = self._open(self.rounds, pick, context)
        self._advance(1)
        return entry

    def decide_many(self, context: Context, count: int | None, propensity: bool) -> list[OpenRound]:
        """Open `count` rounds at once. With None, the policy chooses as it does for `decide`."""
        policy, belief = self.policy, self._belief_in(context)
        found: Iterable[tuple[Pick, tuple[float, ...]]]
        if propensity:
            look = self.look(context, self._belief)
            found = zip(*ask_with_propensities(policy, belief, look, count), strict=True)
        else:
            found = ((pick, ()) for pick in ask(policy, belief, count))
        opened = [
            self._open(round_, pick, context, *figures)
            for round_, (pick, figures) in enumerate(found, self.rounds)
        ]
        self._advance(len(opened))
        return opened

    def _belief_in(self, context: Context) -> Belief:
        rounds = self._elapsed() if self.policy.reads_round else self.rounds
        return self._belief(
            self.problem, self.engine, context, self.stream, rounds, self.sample_means, False
        )

    def _open(
        self,
        round_: int,
        pick: Pick,
        context: Context,
        propensity: float | None = None,
        error: float | None = None,
    ) -> OpenRound:
        problem, (scores, choice), (inputs, (named, _)) = self.problem, pick, context
        choice = np.asarray(choice, problem.objective.choice_type)
        action = problem.solver.name(choice)
        decision = issue(self.issuer, round_, action, scores, named, propensity, error)
        inputs = problem.inputs.with_action(inputs, choice)
        # A named tuple's own constructor takes twice as long.
        entry = tuple.__new__(OpenRound, (decision, choice, inputs, NO_INDICES, NO_VALUES))
        self.pending[round_] = entry
        return entry

    def record(self, entry: OpenRound, indices: Ints, values: Floats) -> None:
        """Take in what was seen of a decision's round."""
        feedback = self.problem.feedback
        decision, choice, inputs, earlier_indices, earlier_values = entry
        if known := len(earlier_indices):
            indices, values = feedback.combine(
                choice, earlier_indices, earlier_values, indices, values
            )
        if self.problem.vectors.exist:
            self.problem.vectors.require(indices)
        if feedback.is_complete(choice, indices, values):
            self.pending.pop(decision.id, None)
        else:
            self.pending[decision.id] = entry._replace(indices=indices, values=values)
        if len(indices) > known:
            self._learn(decision.id, indices, values, inputs, known)

    def record_new(self, indices: Ints, values: Floats, inputs: Floats) -> None:
        """Take in a round that no decision opened."""
        if self.problem.vectors.exist:
            self.problem.vectors.require(indices)
        self._advance(1)
        if len(indices):
            self._learn(self.rounds - 1, indices, values, inputs)

    def reopen(self, decision: Decision) -> OpenRound | None:
        """Find a round again for a late part. Only a feedback function leaves its size unknown."""
        problem = self.problem
        signer = self.signer(decision.id)
        if problem.feedback.kind != "function" or signer not in (UNSIGNED, issuer_of(decision)):
            return None
        rounds, rows = self.history.read()
        rows = select(rows, rounds == decision.id)
        if not len(rows.indices):
            return None
        constraints = problem.inputs.read(decision.context).constraints
        choice = problem.inputs.decided(decision.action, constraints)
        return OpenRound(decision, choice, rows.inputs[0], rows.indices, rows.values)

    def record_rows(self, rounds: Ints, rows: Rows) -> None:
        """Take in new rounds in bulk. `rounds` counts from 0."""
        rounds = rounds + self.rounds
        self._advance(int(rounds.max()) + 1 - self.rounds)
        self._updates += 1
        self.engine.update_rows(self.marginalised(rounds, rows))
        self.count_rows(rounds, rows)
        self.history.extend(rounds, rows)

    def count_rows(self, rounds: Ints, rows: Rows) -> None:
        """Add rows of the history to the sample means."""
        if self.sample_means is not None:
            if (rows.weights > 1).any():
                require_totals_suffice(self.problem)
            add_rows(
                self.sample_means,
                self.problem,
                rounds,
                rows._replace(weights=self._aged(rounds, rows)),
            )

    def _advance(self, rounds: int) -> None:
        """Begin `rounds` new rounds, which ages all that was seen."""
        self.rounds += rounds
        if self.discount != 1 and rounds:
            self._updates += 1
            factor = max(self.discount**rounds, 1e-300)
            self.engine.forget(factor)
            if self.sample_means is not None:
                self.sample_means.forget(factor)

    def _learn(
        self, round_: int, indices: Ints, values: Floats, inputs: Floats, known: int = 0
    ) -> None:
        """Take in a round, of which the first `known` entries arrived earlier."""
        weight = 1.0 if self.discount == 1 else self.discount ** (self.rounds - 1 - round_)
        self._updates += 1
        if self.sample_means is not None:
            self.sample_means.add(
                *realised_scores(self.problem, indices, values, inputs, known), weight
            )
        if known and not self._coupled:
            indices, values, known = indices[known:], values[known:], 0
        if weight > 0:
            self.engine.update(
                indices, self.problem.to_marginalised(indices, values), inputs, weight, known
            )
        if known:
            indices, values = indices[known:], values[known:]
        self.history.append(round_, indices, values, inputs)

    def marginalised(self, rounds: Ints, rows: Rows) -> Rows:
        """Return rows of the history as an engine takes them, with today's weights."""
        if self._coupled:
            rounds, rows = join_rounds(rounds, rows)
        if self.problem.vectors.exist:
            self.problem.vectors.require(rows.indices, np.repeat(rounds, np.diff(rows.starts)))
        values = self.problem.to_marginalised(rows.indices, rows.values)
        rows = rows._replace(values=values, weights=self._aged(rounds, rows))
        return rows if rows.weights.all() else select(rows, rows.weights > 0)

    def _aged(self, rounds: Ints, rows: Rows) -> Floats:
        return rows.weights * self.discount ** (self.rounds - 1.0 - rounds)

    def checkpoint(self, round_: int = -1) -> tuple[Any, ...]:
        """Return what `undo` needs, before a step that adds rounds or changes `round_`."""
        means = self.sample_means
        return (
            self.stream.memory.tobytes(),
            self.engine.checkpoint(),
            self._updates,
            self.rounds,
            self.history.length,
            self.pending.get(round_),
            means and (means.pulls.copy(), means.totals.copy()),
        )

    def undo(
        self, checkpoint: tuple[Any, ...], engine_state: Mapping[str, Any] | None = None
    ) -> None:
        """Go back to `checkpoint`, even from a step that was interrupted."""
        words, undo_engine, updates, self.rounds, length, open_round, sample_means = checkpoint
        self.history.truncate(length)
        while self.pending and (last := next(reversed(self.pending))) >= self.rounds:
            del self.pending[last]
        if open_round is not None:
            self.pending[open_round.decision.id] = open_round
        if self.sample_means is not None:
            self.sample_means.pulls[:], self.sample_means.totals[:] = sample_means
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
            engine.update_rows(self.marginalised(*self.history.read()))
        self.engine = engine
