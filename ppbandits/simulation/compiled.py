"""The two sides of a round as structs. Numba specialises them for each family, rule and oracle."""

from typing import Any, cast

import numpy as np

from ppbandits.core.arrays import Floats, Ints
from ppbandits.jit import Stream, Struct, VectorFunction, kernel, struct
from ppbandits.jit.variates import sample_outcome
from ppbandits.policies.sample_means import SampleMeans
from ppbandits.problem.feedback import cascade_length, first_invalid
from ppbandits.problem.objective import ActionValue, score_and_solve, solve_finite
from ppbandits.simulation.numeric_environment import (
    ModelEnvironment,
    NumericEnvironment,
    instantaneous_regret,
)


class NeedsPython(Exception):
    """A round that compiled code cannot finish, if only because it cannot name an error."""


@struct
class CompiledBelief(Struct):
    """What a policy's rule may read. `theta` is room for a draw, and `inputs` is empty."""

    family: Any
    score: VectorFunction
    theta: Floats
    inputs: Floats
    sample_means: SampleMeans


@struct
class CompiledAgent(Struct):
    """Learns from each round at once, and knows no context."""

    belief: CompiledBelief
    rule: Any
    oracle: Any
    stream: Stream
    discount: float
    scores: Floats
    chosen: Ints

    @kernel
    def choose(self, context: Any, round_: int) -> Ints:
        belief, scores = self.belief, self.scores
        self.rule.fill(belief, round_, self.stream, scores)
        count = solve_finite(self.oracle, scores, self.stream, self.chosen)
        if count < 0:
            raise NeedsPython
        if self.discount != 1:
            belief.family.forget(self.discount)
            belief.sample_means.forget(self.discount)
        return self.chosen[:count]

    @kernel
    def observe(self, indices: Ints, values: Floats, due: bool) -> None:
        belief = self.belief
        # A literal 0 would have a type of its own, and compile `update` once more.
        belief.family.update(indices, values, belief.inputs, 1.0, len(indices) * 0)
        if belief.sample_means.cap:
            belief.sample_means.add(indices, values, 1.0)


@struct
class CompiledEnvironment(Struct):
    """A true model with one outcome of a common distribution for each component."""

    parameters_of: VectorFunction
    scores_of: VectorFunction
    oracle: Any
    action_value: ActionValue
    variate: int
    realised: bool
    sees_all: bool
    cascade: bool
    limits: Floats
    stream: Stream
    ties: Stream
    theta: Floats
    # The round so far.
    parameters: Floats
    scores: Floats
    best: Floats  # one number: the best action's value, or NaN if none was found
    best_choice: Ints
    outcomes: Floats
    values: Floats
    everything: Ints

    @classmethod
    def of(cls, environment: NumericEnvironment) -> CompiledEnvironment | None:
        """Return None unless every part of the environment has a kernel. No mask is heeded."""
        real, feedback = environment.real, environment.problem.feedback
        objective, source = real.objective, real.compiled.outcome_source
        if not (
            isinstance(environment, ModelEnvironment)
            and environment.in_same_order
            and environment.draws_only_shown
            and source.variate is not None
            and feedback.kind != "sum"
            and objective.score is not None
            and not (objective.reward or objective.rescales or real.inputs.reads_action)
            and real.solver.kernel is not None
        ):
            return None
        size = len(real.labels)
        return cls(
            parameters_of=source.parameters,
            scores_of=objective.score.mean,
            oracle=real.solver.kernel,
            action_value=objective.action_value,
            variate=source.variate,
            realised=objective.score.is_outcome,
            sees_all=feedback.kind == "full",
            cascade=feedback.kind == "cascade",
            limits=feedback.limits,
            stream=environment.stream,
            ties=environment.ties,
            theta=np.empty(real.spec.theta.size),
            parameters=np.empty(source.parameters.size),
            scores=np.empty(size),
            best=np.empty(1),
            best_choice=np.empty(size, np.int64),
            outcomes=np.zeros(size),
            values=np.empty(size),
            everything=np.arange(size),
        )

    def begin(self, environment: NumericEnvironment) -> None:
        """Take the θ of a run that `environment` has begun."""
        self.theta[:] = cast(ModelEnvironment, environment).theta
        if not environment.real.spec.inputs.size:
            self.enter(np.empty(0))

    @kernel
    def enter(self, inputs: Floats) -> None:
        """Work out all that follows from a context."""
        self.parameters_of.into(self.theta, inputs, self.parameters)
        count = score_and_solve(
            self.scores_of,
            self.oracle,
            self.theta,
            inputs,
            self.ties,
            self.scores,
            self.best_choice,
        )
        value = self.action_value.of(self.scores, self.best_choice[: max(count, 0)])
        self.best[0] = value if count >= 0 else np.nan

    @kernel
    def respond(self, choice: Ints) -> tuple[int, float, float]:
        """Return the count of `values` seen, the reward, and the regret: at a fault, not ≥ 0."""
        shown, outcomes, values = self.shown(choice), self.outcomes, self.values
        sample_outcome(self.variate, self.parameters, shown, self.stream, outcomes)
        for place, index in enumerate(shown):
            values[place] = outcomes[index]
        seen = cascade_length(values[: len(shown)]) if self.cascade else len(shown)
        reward = self.action_value.of(outcomes, choice) if self.realised else np.nan
        if first_invalid(self.limits, shown[:seen], values) >= 0:
            return seen, reward, np.nan
        return (
            seen,
            reward,
            instantaneous_regret(self.best[0], self.action_value.of(self.scores, choice)),
        )

    @kernel
    def shown(self, choice: Ints) -> Ints:
        return self.everything if self.sees_all else choice

    @kernel
    def next_context(self) -> None:
        return None

    @kernel
    def play(self, choice: Ints, round_: int) -> tuple[Ints, Floats, float, float]:
        seen, reward, regret = self.respond(choice)
        if not regret >= 0:
            raise NeedsPython
        return self.shown(choice)[:seen], self.values[:seen], reward, regret

    @kernel
    def is_best(self, choice: Ints, regret: float) -> bool:
        return regret <= 0


@kernel
def respond_in(
    environment: CompiledEnvironment, inputs: Floats, choice: Ints
) -> tuple[int, float, float]:
    """The environment's whole part of a round, in one call from Python."""
    if len(inputs):
        environment.enter(inputs)
    return environment.respond(choice)
