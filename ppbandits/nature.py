"""One run's real world, on numbers: it draws outcomes and knows what each action is worth."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from ppbandits.actions.protocol import Choice
from ppbandits.arrays import Floats
from ppbandits.compiled import Stream, kernel
from ppbandits.errors import DataError, ModelError
from ppbandits.feedback import cascade_length
from ppbandits.graph.pointwise import determined_by_theta, evaluate_each
from ppbandits.inputs import Setting, context_dict
from ppbandits.problem import Problem
from ppbandits.truth import ModelTruth, TableTruth, Truth

_MAX_HINDSIGHT = 5_000_000


@kernel
def shortfall(best: float, worth: float) -> float:
    """Return a round's regret, with its sign. A gap as small as tie-breaking noise is none."""
    gap = best - worth
    return 0.0 if abs(gap) <= 1e-9 * abs(best) else gap


class Nature(ABC):
    """Choices and slots are in the agent's order, and settings are those of `real`."""

    real: Problem
    context_orders: Mapping[str, Any] = {}

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        # Ties get a stream of their own, so that asking for regret never changes an outcome.
        self.stream, self._ties = Stream.spawn(0, 2)

    def begin(self, rng: Any) -> None:
        """Start a new run."""
        Stream.reseed(rng, [self.stream, self._ties])

    @abstractmethod
    def play(self, choice: Choice, setting: Setting) -> tuple[Floats, float]:
        """Return a new round's outcomes, at least those that can be seen, and its reward."""

    @abstractmethod
    def regret(self, choice: Choice, setting: Setting, round_: int) -> float: ...

    def is_best(self, choice: Choice, setting: Setting, regret: float) -> bool:
        return regret <= 0

    @abstractmethod
    def describe(self) -> Any: ...

    def _realised(self, theta: Floats, outcomes: Floats, choice: Choice, setting: Setting) -> float:
        objective = self.real.objective
        payoff = objective.payoff
        if not payoff.is_realised:
            return np.nan
        if payoff is objective.score and payoff.is_outcome and self.real.feedback.is_plain:
            return objective.worth_of(outcomes, choice)
        inputs = self.real.inputs.with_action(setting.inputs, choice)
        values = payoff.realised.at(np.concatenate([theta, outcomes]), inputs)
        if objective.reward is None:
            return objective.worth_of(values, choice)
        looked_at = choice[: cascade_length(outcomes[choice])] if objective.priced else 0
        return objective.reward_sign * float(values[looked_at].sum())

    def _against_best(
        self, best: float, worth: float, choice: Choice, scores: Floats | None
    ) -> float:
        """Return the regret, where `best` is what the oracle says that no action can beat."""
        regret = shortfall(best, worth)
        if not regret < 0:
            return regret
        objective, solver = self.real.objective, self.real.solver
        size = abs(best)
        if scores is not None and objective.reward is None:
            # Terms can cancel, and rounding goes by their size.
            size += np.abs(scores if solver.points else scores[choice]).sum()
        # A point may lie just outside its set, and a reward's mean may be numerical.
        if -regret <= (1e-5 if solver.points or objective.reward else 1e-9) * size:
            return 0.0
        direction = "minimise" if solver.minimize else "maximise"
        remedy = f"The oracle must {direction} over every action that can be played"
        if objective.reward and objective.score:
            remedy += ", and its answer must maximise the reward; drop score= to search them all"
        raise ModelError(
            f"the action {solver.name(choice)!r} is worth {-regret:.3g} more than the oracle's "
            f"best, so regret has no meaning. {remedy}"
        )


class ModelNature(Nature):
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
        self._all_slots = np.arange(truth.real.world.outcomes.size)
        self.in_same_order = truth.slots is None or np.array_equal(truth.slots, self._all_slots)

    def begin(self, rng: Any) -> None:
        super().begin(rng)
        fixed = self._truth.theta
        self.theta = self.real.draw_prior(1, self.stream)[0] if fixed is None else fixed
        self._known: tuple[Setting | None, Floats | None, float] = None, None, 0.0
        self._parameters: tuple[Floats | None, Floats] = None, self.theta[:0]

    def _as_real(self, choice: Choice) -> Choice:
        components = self._truth.components
        if components is None:
            return choice
        return choice[np.argsort(components)] if self.real.solver.points else components[choice]

    def play(self, choice: Choice, setting: Setting) -> tuple[Floats, float]:
        real, order, real_choice = self.real, self._truth.slots, self._as_real(choice)
        slots = self._all_slots
        if self.draws_only_shown:
            shown = self.problem.feedback.shown(choice)
            slots = shown if order is None else order[shown]
        inputs = real.inputs.with_action(setting.inputs, real_choice)
        source = real.outcome_source
        if source.kind is None:
            outcomes = source.draw(self.theta[None], inputs, slots, self.stream)[0]
        else:
            outcomes = source.roll(self.parameters(inputs), slots, self.stream)
        reward = self._realised(self.theta, outcomes, real_choice, setting)
        return outcomes if order is None else outcomes[order], reward

    def parameters(self, inputs: Floats) -> Floats:
        """Return the outcome's parameters for `dice.roll`. They change only with the inputs."""
        if self._parameters[0] is not inputs:
            self._parameters = inputs, self.real.outcome_source.parameters.at(self.theta, inputs)
        return self._parameters[1]

    def optimum(self, setting: Setting) -> tuple[Floats | None, float]:
        """Return the true scores, and the worth of the best action."""
        if self._known[0] is not setting:
            scores, best = self.real.objective.best(self.theta, self._ties, setting)
            self._known = setting, scores, self._worth(scores, best, setting)
        return self._known[1:]

    def _worth(self, scores: Any, choice: Choice, setting: Setting) -> float:
        objective = self.real.objective
        if objective.reward is None:
            return objective.worth_of(scores, choice)
        return float(objective.values(self.theta[None], choice[None], setting)[0, 0])

    def regret(self, choice: Choice, setting: Setting, round_: int) -> float:
        scores, best = self.optimum(setting)
        choice = self._as_real(choice)
        return self._against_best(best, self._worth(scores, choice, setting), choice, scores)

    def describe(self) -> dict[str, Any]:
        world = self.real.world
        derived = evaluate_each(
            world, determined_by_theta(world, ()), self.theta[None], world.example_inputs
        )
        values = world.theta.unpack(self.theta) | {name: v[0] for name, v in derived.items()}
        return values | dict(self._truth.fixed)


class TableNature(Nature):
    """Regret is against the best fixed action, unless rounds differ in what is known or open."""

    def __init__(self, problem: Problem, truth: TableTruth, rounds: int | None) -> None:
        super().__init__(problem)
        self.real, self._table = problem, truth.outcomes[:rounds]
        self._theta = np.full(problem.world.theta.size, np.nan)

    def begin(self, rng: Any) -> None:
        super().begin(rng)
        self.played = 0

    def _row(self, round_: int) -> Floats:
        if round_ >= len(self._table):
            raise DataError(f"the table of outcomes has only {len(self._table):,} rows")
        return self._table[round_]

    def play(self, choice: Choice, setting: Setting) -> tuple[Floats, float]:
        outcomes = self._row(self.played)
        self.played += 1
        return outcomes, self._realised(self._theta, outcomes, choice, setting)

    def regret(self, choice: Choice, setting: Setting, round_: int) -> float:
        row = self._row(round_)
        fixed = setting is self.problem.inputs.blank
        best, worth_of = (
            self._whole_table if fixed else self._hindsight(row[None], setting, self._ties)
        )
        # One row may favour any action, but over the rows that it was found for none beats `best`.
        self._against_best(worth_of(best), worth_of(choice), choice, row)
        worth, own = (
            self._realised(self._theta, row, action, setting) for action in (best, choice)
        )
        return shortfall(worth, own)

    def is_best(self, choice: Choice, setting: Setting, regret: float) -> bool:
        if setting is not self.problem.inputs.blank:
            return regret <= 0
        best, worth_of = self._whole_table
        return shortfall(worth_of(best), worth_of(choice)) <= 0

    @cached_property
    def _whole_table(self) -> tuple[Choice, Callable[[Choice], float]]:
        # All runs share this answer, so no run's own stream may settle a tie in it.
        return self._hindsight(self._table, self.problem.inputs.blank, Stream.seeded(0))

    def _hindsight(
        self, rows: Floats, setting: Setting, ties: Stream
    ) -> tuple[Choice, Callable[[Choice], float]]:
        """Return the best action over `rows`, and what any action is worth over them."""
        objective = self.problem.objective
        if (
            objective.score
            and not objective.reward
            and (len(rows) == 1 or not objective.worth.cascade)
        ):
            if not objective.score.is_outcome:
                points = np.column_stack([np.tile(self._theta, (len(rows), 1)), rows])
                rows = objective.score.realised.each(points, setting.inputs)
            means = rows.mean(axis=0)
            return objective.solve(means, ties, setting), partial(objective.worth_of, means)
        distinct, counts = np.unique(rows, axis=0, return_counts=True)
        listed = self.problem.solver.enumerate(_MAX_HINDSIGHT // len(distinct), setting.situation)
        if listed is None:
            raise ModelError(
                "this problem has too many actions to find the table's best in hindsight"
            )
        totals: dict[bytes, float] = {}

        def worth_of(choice: Choice) -> float:
            if (key := choice.tobytes()) not in totals:
                each = [self._realised(self._theta, row, choice, setting) for row in distinct]
                totals[key] = float(counts @ each)
            return totals[key]

        return max(map(objective.unpadded, listed), key=worth_of), worth_of

    def describe(self) -> Floats:
        return self._table.copy()


def make_nature(problem: Problem, truth: Truth, rounds: int | None = None) -> Nature:
    if isinstance(truth, TableTruth):
        return TableNature(problem, truth, rounds)
    return ModelNature(problem, truth)


def settings(nature: Nature, context: Any, available: Any) -> tuple[Setting, Setting]:
    """Return a round as the agent meets it and as the real world does, each with its context."""
    ours, real = nature.problem.inputs, nature.real.inputs
    if ours is real:
        setting = ours.setting(context, available)
        return setting, setting

    def without(names: set[str]) -> Any:
        return {name: value for name, value in context_dict(context).items() if name not in names}

    available = None if available is None else list(available)
    only_real, only_ours = set(real.names) - set(ours.names), set(ours.names) - set(real.names)
    setting, shared = ours.setting(without(only_real), available), without(only_ours)
    for name, order in nature.context_orders.items():
        shared[name] = np.reshape(setting.situation.context[name], ours.axes(name).shape)[order]
    return setting, real.setting(shared, available)
