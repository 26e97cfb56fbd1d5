"""The agent: it chooses, observes, and lets its posterior be looked at."""

import threading
from collections.abc import Mapping
from numbers import Real
from os import PathLike
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import xarray as xr

from ppbandits import information
from ppbandits.actions.gate import is_built_in
from ppbandits.agent import persistence
from ppbandits.agent.learner import Learner
from ppbandits.core.checks import MAX_NUMBERS, require_count, require_room
from ppbandits.core.errors import BanditError, DataError, ModelError
from ppbandits.core.estimate import Estimate
from ppbandits.io import logs, storage
from ppbandits.io.export.posterior import Exporter
from ppbandits.model.conditioned import conditioned_model
from ppbandits.policies import Policy, Thompson
from ppbandits.policies.protocol import own_copy
from ppbandits.problem.decision import UNSIGNED, Decision, OpenRound, issuer_of
from ppbandits.problem.inputs import Context, same_value
from ppbandits.problem.problem import Problem, require_problem

MAX_PENDING = 5_000_000


class Agent:
    """Learns one problem from real outcomes.

    Every call either takes effect whole or leaves the agent as it was, and threads may share an
    agent. Looking at it never changes what it chooses later.

    Parameters
    ----------
    policy
        The default is `Thompson()`. The agent works on its own copy, `agent.policy`.
    engine
        "auto" is exact where it can be. "conjugate", "smc" and "mcmc" force one engine.
    discount
        Each new round multiplies the weight of all earlier ones by this.
    rng
        Whatever `numpy.random.default_rng` takes.
    """

    def __init__(
        self,
        problem: Problem,
        policy: Policy | None = None,
        *,
        engine: str = "auto",
        discount: float = 1.0,
        rng: Any = None,
    ) -> None:
        self.problem, policy = problem, Thompson() if policy is None else policy
        check_setup(problem, policy, discount)
        self._learner = Learner(problem, policy, engine, float(discount), rng)
        self._may_keep_state = not is_built_in(policy)
        self._lock = threading.RLock()
        per_decision = len(problem.labels) + problem.spec.inputs.size
        self._max_pending = min(MAX_PENDING, MAX_NUMBERS // per_decision)

    @property
    def policy(self) -> Policy:
        """The agent's own copy of its policy, as it is now."""
        return self._learner.policy

    @property
    def engine(self) -> str:
        """The engine in use: "conjugate", "smc" or "mcmc"."""
        return self._learner.plan.name

    @property
    def discount(self) -> float:
        return self._learner.discount

    @property
    def pending(self) -> list[Decision]:
        """The decisions whose outcome has not fully arrived, oldest first."""
        with self._lock:
            return [entry.decision for _, entry in sorted(self._learner.pending.items())]

    @property
    def history(self) -> pd.DataFrame:
        """All that was seen, in the form that `observe_log` reads by default."""
        with self._lock:
            return logs.to_frame(self.problem, *self._learner.history.read())

    def __repr__(self) -> str:
        learner = self._learner
        return (
            f"<Agent: {self.policy!r} on {self.problem.solver.describe()}; {self.engine} engine; "
            f"{learner.rounds:,} rounds, {len(learner.pending):,} pending>"
        )

    def __reduce__(self) -> NoReturn:
        raise TypeError("an agent cannot be pickled or copied; use agent.save and Agent.load")

    def choose(
        self, context: Any = None, available: Any = None, propensity: bool = False
    ) -> Decision:
        """Choose an action, among the `available` labels if they are given."""
        return self._decide(self.problem.inputs.read(context, available), None, propensity)[0]

    def choose_many(
        self, count: int, context: Any = None, available: Any = None, propensity: bool = False
    ) -> list[Decision]:
        """Make `count` decisions at once, all in one context."""
        require_count("count", count)
        return self._decide(self.problem.inputs.read(context, available), count, propensity)

    def _decide(self, context: Context, count: int | None, propensity: bool) -> list[Decision]:
        learner = self._learner
        with self._lock:
            if len(learner.pending) + (count or 1) > self._max_pending:
                raise BanditError(
                    f"the limit is {self._max_pending:,} open decisions; observe or drop some"
                )
            policy = own_copy(learner.policy) if self._may_keep_state else learner.policy
            checkpoint = learner.checkpoint()
            try:
                if count is None and not propensity:
                    return [learner.decide(context).decision]
                return [entry.decision for entry in learner.decide_many(context, count, propensity)]
            except BaseException:
                learner.policy = policy
                learner.undo(checkpoint)
                raise

    def observe(self, decision_or_action: Any, outcome: Any, context: Any = None) -> None:
        """Learn from a decision's outcome, or from a new round in which an action was played.

        The outcome is a number, a sequence in the action's order, or a mapping by component.
        With several outcomes it is a mapping by name. NaN means not seen, and a decision stays
        pending until the rest arrives.
        """
        if type(decision_or_action) is not Decision:
            self._observe_action(decision_or_action, outcome, context)
            return
        learner, problem = self._learner, self.problem
        with self._lock:
            entry = self._find(decision_or_action, context)
            indices, values = problem.reports.read(entry.choice, outcome)
            # NaN is still awaited, but an empty mapping says that a rule showed nothing.
            if len(indices) or not _is_awaited(problem, outcome):
                checkpoint = learner.checkpoint(decision_or_action.id)
                try:
                    learner.record(entry, indices, values)
                except BaseException:
                    learner.undo(checkpoint)
                    raise

    def _observe_action(self, action: Any, outcome: Any, context: Any) -> None:
        if isinstance(action, set | frozenset) and np.ndim(outcome) == 1:
            raise DataError("a set has no order; pass a tuple, or the outcome as a mapping")
        learner, problem = self._learner, self.problem
        with self._lock:
            context = problem.inputs.read(context)
            choice = problem.inputs.choice(action, context.constraints)
            indices, values = problem.reports.read(choice, outcome)
            inputs = problem.inputs.with_action(context.inputs, choice)
            checkpoint = learner.checkpoint()
            try:
                learner.record_new(indices, values, inputs)
            except BaseException:
                learner.undo(checkpoint)
                raise

    def _find(self, decision: Decision, context: Any = None) -> OpenRound:
        pending = self._learner.pending.get(decision.id)
        entry = pending or self._learner.reopen(decision)
        if entry is None or not (
            (pending and pending.decision is decision) or self._is_ours(decision, entry)
        ):
            raise DataError(
                f"decision {decision.id} is not pending: it was already observed or dropped, or "
                "it is another agent's. To add a new round, pass the action itself"
            )
        if context is not None and not self._was_made_in(entry, context):
            raise DataError(f"decision {decision.id} was made in another context; pass none")
        return entry

    def _is_ours(self, decision: Decision, entry: OpenRound) -> bool:
        """Whether `decision` is the round's own, or a copy of it as after a restart."""
        ours, signatures = entry.decision, (issuer_of(decision), self._learner.signer(decision.id))
        if UNSIGNED not in signatures:
            return signatures[0] == signatures[1]
        scored = ours.scores is not None and decision.scores is not None
        return (
            same_value(ours.action, decision.action)
            and (not scored or np.array_equal(ours.scores, decision.scores))  # type: ignore[arg-type]
            and self._was_made_in(entry, decision.context or None)
        )

    def _was_made_in(self, entry: OpenRound, context: Any) -> bool:
        if context is None:
            return True
        inputs = self.problem.inputs
        context = inputs.read(context)
        played = inputs.with_action(context.inputs, entry.choice)
        return np.array_equal(played, entry.inputs) and inputs.same_extras(
            context.constraints.context, entry.decision.context
        )

    def drop(self, decision: Decision) -> None:
        """Stop waiting for a decision's outcome. Any part that has arrived is kept."""
        if not isinstance(decision, Decision):
            raise DataError(f"drop takes a Decision from choose or pending, not {decision!r}")
        with self._lock:
            self._learner.pending.pop(self._find(decision).decision.id, None)

    def observe_log(
        self,
        frame: pd.DataFrame,
        component: str | None = None,
        outcome: Any = None,
        round: str | None = None,
        count: str | None = None,
    ) -> None:
        """Learn from a table of earlier rounds. The arguments name its columns.

        Each row holds one observation or, with `count`, the total of that many. Rows with the
        same `round` were seen together. Context columns match by name.
        """
        rounds, rows = logs.from_frame(
            self.problem, frame, component, outcome, round, count, self.discount < 1
        )
        if len(rounds):
            learner = self._learner
            with self._lock:
                checkpoint, engine_state = learner.checkpoint(), learner.engine.state()
                try:
                    learner.record_rows(rounds, rows)
                except BaseException:
                    learner.undo(checkpoint, engine_state)
                    raise

    def _measure(self, measure: Any, context: Any, available: Any, **options: Any) -> Any:
        with self._lock:
            return measure(
                self._learner.look(self.problem.inputs.read(context, available)), **options
            )

    def entropy(self, context: Any = None, available: Any = None, **options: Any) -> Estimate:
        """Estimate the entropy of the optimal action A*, in nats."""
        return self._measure(information.entropy, context, available, **options)

    def optimal_actions(
        self, context: Any = None, available: Any = None, **options: Any
    ) -> pd.Series:
        """Return P(A* = action), largest first."""
        return self._measure(information.optimal_actions, context, available, **options)

    def component_probabilities(
        self, context: Any = None, available: Any = None, **options: Any
    ) -> pd.Series:
        """Return each component's probability of being part of A*."""
        return self._measure(information.component_probabilities, context, available, **options)

    def recommend(self, context: Any = None, available: Any = None, **options: Any) -> Any:
        """Return the action to commit to now, its P(best) and its expected loss."""
        return self._measure(information.recommend, context, available, **options)

    def information_ratio(
        self, context: Any = None, available: Any = None, **options: Any
    ) -> Estimate:
        """Estimate Thompson sampling's information ratio under this posterior."""
        return self._measure(information.information_ratio, context, available, **options)

    def posterior(
        self,
        draws: int = 1000,
        *,
        context: Any = None,
        prior: bool = False,
        posterior_predictive: bool = False,
        log_likelihood: bool = False,
    ) -> xr.DataTree:
        """Return at least `draws` draws for ArviZ, and the further groups that are asked for.

        Variables that read the context are included only if one is given.
        """
        require_count("draws", draws)
        problem, learner = self.problem, self._learner
        inputs = None if context is None else problem.inputs.read(context).inputs
        require_room(draws * (problem.spec.theta.size + len(problem.labels)), f"{draws:,} draws")
        with self._lock:
            found = learner.engine.look(draws, stream := learner.look_stream)
            exporter = Exporter(problem, found, learner.history.read(), stream, inputs)
            return exporter.tree(prior, posterior_predictive, log_likelihood)

    def to_pymc(self) -> Any:
        """Return the model conditioned on all that was seen, for `pm.sample`."""
        with self._lock:
            rows = self._learner.marginalised(*self._learner.history.read())
        return conditioned_model(self.problem.marginalised, rows)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the agent to one NetCDF file. A crash leaves any earlier file whole."""
        with self._lock:
            storage.save(path, self.problem, persistence.take(self._learner))

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        problem: Problem,
        *,
        policy: Policy | None = None,
        rng: Any = None,
    ) -> Agent:
        """Open a saved agent, which goes on exactly as the first would have.

        Pass `rng` to give a copy choices of its own, and `policy` if it was not a built-in one.
        """
        require_problem(problem)
        saved = storage.Saved(path, problem)
        agent = cls(problem, policy or saved.policy(), engine=saved.engine, discount=saved.discount)
        persistence.restore(agent._learner, saved.state(agent._learner.plan), rng)
        return agent


def check_setup(problem: Problem, policy: Policy, discount: float) -> None:
    require_problem(problem)
    if not isinstance(policy, Policy):
        raise ModelError(f"the policy must be an instance, such as Thompson(), not {policy!r}")
    if not isinstance(discount, Real) or not 0 < discount <= 1:
        raise ModelError(f"discount must be above 0 and at most 1, not {discount!r}")
    if discount < 1 and policy.sample_means_cap not in (None, np.inf):
        raise ModelError(f"{policy!r} commits for good, so it cannot take a discount")
    policy.check(problem)


def _is_awaited(problem: Problem, outcome: Any) -> bool:
    return problem.feedback.kind == "function" and not (
        isinstance(outcome, Mapping) and not outcome
    )
