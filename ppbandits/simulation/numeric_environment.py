"""One run's environment, on numbers: it draws outcomes and knows each action's value."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from ppbandits.actions.protocol import Choice
from ppbandits.core.arrays import Floats
from ppbandits.core.errors import DataError, ModelError
from ppbandits.jit import Stream, kernel
from ppbandits.model.density.pointwise import determined_by_theta, evaluate_each
from ppbandits.problem.feedback import cascade_length
from ppbandits.problem.inputs import Context, context_dict
from ppbandits.problem.problem import Problem
from ppbandits.simulation.truth import ModelTruth, TableTruth, Truth

_MAX_HINDSIGHT = 5_000_000


@kernel
def instantaneous_regret(best: float, value: float) -> float:
    """Return a round's regret, with its sign. A gap as small as tie-breaking noise is none."""
    gap = best - value
    return 0.0 if abs(gap) <= 1e-9 * abs(best) else gap


class NumericEnvironment(ABC):
    """Choices and outcome entries are in the agent's order, and contexts are those of `real`."""

    real: Problem
    context_orders: Mapping[str, Any] = {}

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        # Ties get a stream of their own, so that asking for regret never changes an outcome.
        self.stream, self.ties = Stream.spawn(0, 2)

    def begin(self, rng: Any) -> None:
        """Start a new run."""
        Stream.reseed(rng, [self.stream, self.ties])

    @abstractmethod
    def play(self, choice: Choice, context: Context) -> tuple[Floats, float]:
        """Return a new round's outcomes, at least those that can be seen, and its reward."""

    @abstractmethod
    def regret(self, choice: Choice, context: Context, round_: int) -> float: ...

    def is_best(self, choice: Choice, context: Context, regret: float) -> bool:
        return regret <= 0

    @abstractmethod
    def describe(self) -> Any: ...

    def _realised(self, theta: Floats, outcomes: Floats, choice: Choice, context: Context) -> float:
        objective = self.real.objective
        payoff = objective.payoff
        if not payoff.is_realised:
            return np.nan
        if payoff is objective.score and payoff.is_outcome and self.real.feedback.is_plain:
            return objective.value_of(outcomes, choice)
        inputs = self.real.inputs.with_action(context.inputs, choice)
        values = payoff.realised.at(np.concatenate([theta, outcomes]), inputs)
        if objective.reward is None:
            return objective.value_of(values, choice)
        looked_at = choice[: cascade_length(outcomes[choice])] if objective.priced else 0
        return objective.reward_sign * float(values[looked_at].sum())

    def _against_best(
        self, best: float, value: float, choice: Choice, scores: Floats | None
    ) -> float:
        """Return the regret, where `best` is what the oracle says that no action can beat."""
        regret = instantaneous_regret(best, value)
        if not regret < 0:
            return regret
        objective, solver = self.real.objective, self.real.solver
        size = abs(best)
        if scores is not None and objective.reward is None:
            # Terms can cancel, and rounding goes by their size.
            size += np.abs(scores if solver.structure.points else scores[choice]).sum()
        # A point may lie just outside its set, and a reward's mean may be numerical.
        if -regret <= (1e-5 if solver.structure.points or objective.reward else 1e-9) * size:
            return 0.0
        direction = "minimise" if solver.minimize else "maximise"
        remedy = f"The oracle must {direction} over every action that can be played"
        if objective.reward and objective.score:
            remedy += ", and its answer must maximise the reward; drop score= to search them all"
        raise ModelError(
            f"the action {solver.name(choice)!r} is worth {-regret:.3g} more than the oracle's "
            f"best, so regret has no meaning. {remedy}"
        )


class ModelEnvironment(NumericEnvironment):
    def __init__(self, problem: Problem, truth: ModelTruth) -> None:
        super().__init__(problem)
        self.real, self._truth = truth.real, truth
        self.context_orders, objective = truth.context_orders, truth.real.objective
        payoff = objective.payoff
        self.draws_only_shown = (
            problem.feedback.is_plain
            and problem.feedback.kind != "function"
            and (not payoff.is_realised or (payoff.is_outcome and objective.reward is None))
        )
        self._all_indices = np.arange(truth.real.spec.outcomes.size)
        self.in_same_order = truth.indices is None or np.array_equal(
            truth.indices, self._all_indices
        )

    def begin(self, rng: Any) -> None:
        super().begin(rng)
        fixed = self._truth.theta
        self.theta = self.real.compiled.draw_prior(1, self.stream)[0] if fixed is None else fixed
        self._known: tuple[Context | None, Floats | None, float] = None, None, 0.0
        self._parameters: tuple[Floats | None, Floats] = None, self.theta[:0]

    def _as_real(self, choice: Choice) -> Choice:
        components = self._truth.components
        if components is None:
            return choice
        return (
            choice[np.argsort(components)]
            if self.real.solver.structure.points
            else components[choice]
        )

    def play(self, choice: Choice, context: Context) -> tuple[Floats, float]:
        real, order, real_choice = self.real, self._truth.indices, self._as_real(choice)
        indices = self._all_indices
        if self.draws_only_shown:
            shown = self.problem.feedback.shown(choice)
            indices = shown if order is None else order[shown]
        inputs = real.inputs.with_action(context.inputs, real_choice)
        source = real.compiled.outcome_source
        if source.variate is None:
            outcomes = source.draw(self.theta[None], inputs, indices, self.stream)[0]
        else:
            outcomes = source.sample_outcome(self.parameters(inputs), indices, self.stream)
        reward = self._realised(self.theta, outcomes, real_choice, context)
        return outcomes if order is None else outcomes[order], reward

    def parameters(self, inputs: Floats) -> Floats:
        """Return the parameters for `sample_outcome`. They change only with the inputs."""
        if self._parameters[0] is not inputs:
            self._parameters = (
                inputs,
                self.real.compiled.outcome_source.parameters.at(self.theta, inputs),
            )
        return self._parameters[1]

    def optimum(self, context: Context) -> tuple[Floats | None, float]:
        """Return the true scores, and the value of the best action."""
        if self._known[0] is not context:
            scores, best = self.real.objective.best(self.theta, self.ties, context)
            self._known = context, scores, self._value(scores, best, context)
        return self._known[1:]

    def _value(self, scores: Any, choice: Choice, context: Context) -> float:
        objective = self.real.objective
        if objective.reward is None:
            return objective.value_of(scores, choice)
        return float(objective.values(self.theta[None], choice[None], context)[0, 0])

    def regret(self, choice: Choice, context: Context, round_: int) -> float:
        scores, best = self.optimum(context)
        choice = self._as_real(choice)
        return self._against_best(best, self._value(scores, choice, context), choice, scores)

    def describe(self) -> dict[str, Any]:
        spec = self.real.spec
        derived = evaluate_each(
            spec, determined_by_theta(spec, ()), self.theta[None], spec.example_inputs
        )
        values = spec.theta.unpack(self.theta) | {name: v[0] for name, v in derived.items()}
        return values | dict(self._truth.fixed)


class TableEnvironment(NumericEnvironment):
    """Regret is against the best fixed action, unless rounds differ in what is known or open."""

    def __init__(self, problem: Problem, truth: TableTruth, rounds: int | None) -> None:
        super().__init__(problem)
        self.real, self._table = problem, truth.outcomes[:rounds]
        self._theta = np.full(problem.spec.theta.size, np.nan)

    def begin(self, rng: Any) -> None:
        super().begin(rng)
        self.played = 0

    def _row(self, round_: int) -> Floats:
        if round_ >= len(self._table):
            raise DataError(f"the table of outcomes has only {len(self._table):,} rows")
        return self._table[round_]

    def play(self, choice: Choice, context: Context) -> tuple[Floats, float]:
        outcomes = self._row(self.played)
        self.played += 1
        return outcomes, self._realised(self._theta, outcomes, choice, context)

    def regret(self, choice: Choice, context: Context, round_: int) -> float:
        row = self._row(round_)
        fixed = context is self.problem.inputs.blank
        best, value_of = (
            self._whole_table if fixed else self._hindsight(row[None], context, self.ties)
        )
        # One row may favour any action, but over the rows that it was found for none beats `best`.
        self._against_best(value_of(best), value_of(choice), choice, row)
        highest, own = (
            self._realised(self._theta, row, action, context) for action in (best, choice)
        )
        return instantaneous_regret(highest, own)

    def is_best(self, choice: Choice, context: Context, regret: float) -> bool:
        if context is not self.problem.inputs.blank:
            return regret <= 0
        best, value_of = self._whole_table
        return instantaneous_regret(value_of(best), value_of(choice)) <= 0

    @cached_property
    def _whole_table(self) -> tuple[Choice, Callable[[Choice], float]]:
        # All runs share this answer, so no run's own stream may settle a tie in it.
        return self._hindsight(self._table, self.problem.inputs.blank, Stream.seeded(0))

    def _hindsight(
        self, rows: Floats, context: Context, ties: Stream
    ) -> tuple[Choice, Callable[[Choice], float]]:
        """Return the best action over `rows`, and what any action is worth over them."""
        objective = self.problem.objective
        if (
            objective.score
            and not objective.reward
            and (len(rows) == 1 or not objective.action_value.cascade)
        ):
            if not objective.score.is_outcome:
                points = np.column_stack([np.tile(self._theta, (len(rows), 1)), rows])
                rows = objective.score.realised.each(points, context.inputs)
            means = rows.mean(axis=0)
            return objective.solve(means, ties, context), partial(objective.value_of, means)
        distinct, counts = np.unique(rows, axis=0, return_counts=True)
        listed = self.problem.solver.enumerate(_MAX_HINDSIGHT // len(distinct), context.constraints)
        if listed is None:
            raise ModelError(
                "this problem has too many actions to find the table's best in hindsight"
            )
        totals: dict[bytes, float] = {}

        def value_of(choice: Choice) -> float:
            if (key := choice.tobytes()) not in totals:
                each = [self._realised(self._theta, row, choice, context) for row in distinct]
                totals[key] = float(counts @ each)
            return totals[key]

        return max(map(objective.unpadded, listed), key=value_of), value_of

    def describe(self) -> Floats:
        return self._table.copy()


def make_environment(
    problem: Problem, truth: Truth, rounds: int | None = None
) -> NumericEnvironment:
    if isinstance(truth, TableTruth):
        return TableEnvironment(problem, truth, rounds)
    return ModelEnvironment(problem, truth)


def read_contexts(
    environment: NumericEnvironment, given: Any, available: Any
) -> tuple[Context, Context]:
    """Return a round's context as the agent meets it, and as the real world does."""
    ours, real = environment.problem.inputs, environment.real.inputs
    if ours is real:
        context = ours.read(given, available)
        return context, context

    def without(names: set[str]) -> Any:
        return {name: value for name, value in context_dict(given).items() if name not in names}

    available = None if available is None else list(available)
    only_real, only_ours = set(real.names) - set(ours.names), set(ours.names) - set(real.names)
    context, shared = ours.read(without(only_real), available), without(only_ours)
    for name, order in environment.context_orders.items():
        shared[name] = np.reshape(context.constraints.context[name], ours.axes(name).shape)[order]
    return context, real.read(shared, available)
