"""Set up a run's two sides for `play_rounds`. From one seed both drivers make the same choices."""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from ppbandits.actions.protocol import Choice
from ppbandits.agent.agent import Agent
from ppbandits.agent.learner import Learner
from ppbandits.core.arrays import INT, Floats, Ints
from ppbandits.core.errors import DataError
from ppbandits.inference.conjugate.engine import Conjugate
from ppbandits.inference.protocol import Engine
from ppbandits.jit import Stream, pinned
from ppbandits.policies import Policy
from ppbandits.policies.protocol import own_copy
from ppbandits.policies.sample_means import SampleMeans
from ppbandits.problem.inputs import Context
from ppbandits.simulation.compiled import (
    CompiledAgent,
    CompiledBelief,
    CompiledEnvironment,
    respond_in,
)
from ppbandits.simulation.experiment import Experiment
from ppbandits.simulation.numeric_environment import NumericEnvironment, read_contexts
from ppbandits.simulation.rounds import Record, play_rounds


class PythonAgent:
    """Any agent. It takes no checkpoints, since an error ends the run."""

    def __init__(self, learner: Learner) -> None:
        self._learner, self._waiting = learner, list[tuple[Any, ...]]()

    def choose(self, context: Context, round_: int) -> Choice:
        self._latest = self._learner.decide(context)
        return self._latest.choice

    def observe(self, indices: Ints, values: Floats, due: bool) -> None:
        self._waiting.append((self._latest, indices, values))
        if due:
            for arrival in self._waiting:
                self._learner.record(*arrival)
            self._waiting.clear()


class PythonEnvironment:
    """Any environment. Where it has a compiled form, that does a round's work in one call."""

    def __init__(self, environment: NumericEnvironment, masked: bool) -> None:
        self._environment, self._feedback = environment, environment.problem.feedback
        self._compiled = None if masked else CompiledEnvironment.of(environment)
        if self._compiled is not None:
            self._respond = pinned(respond_in, self._compiled, np.empty(0), np.empty(0, INT))

    def begin(self, rounds: Iterator[tuple[Any, Any]]) -> None:
        self._rounds, self._is_ahead = rounds, False
        if self._compiled is not None:
            self._compiled.begin(self._environment)

    def available(self, ahead: bool) -> Any:
        """Return the labels that were open in the latest round, or will be in the next."""
        if ahead and not self._is_ahead:
            self._latest, self._is_ahead = next(self._rounds), True
        return self._latest[1]

    def next_context(self) -> Context:
        if not self._is_ahead:
            self._latest = next(self._rounds)
        self._is_ahead = False
        ours, self._context = read_contexts(self._environment, *self._latest)
        return ours

    def play(self, choice: Choice, round_: int) -> tuple[Ints, Floats, float, float]:
        environment, feedback, context = self._environment, self._feedback, self._context
        if (compiled := self._compiled) is None:
            outcomes, reward = environment.play(choice, context)
            indices, values = feedback.see(choice, outcomes)
        else:
            seen, reward, regret = self._respond(compiled, context.inputs, choice)
            indices, values = feedback.shown(choice)[:seen], compiled.values[:seen].copy()
            if regret >= 0:
                return indices, values, reward, regret
        regret = environment.regret(choice, context, round_)
        if (wrong := feedback.first_invalid(indices, values)) >= 0:
            complaint = feedback.complaint(indices[wrong], values[wrong])
            raise DataError(f"the environment gave what the model rules out: {complaint}")
        return indices, values, reward, regret

    def is_best(self, choice: Choice, regret: float) -> bool:
        return self._environment.is_best(choice, self._context, regret)


class PythonDriver:
    """Plays any problem, and leaves an `Agent`."""

    def __init__(
        self, experiment: Experiment, policy: Policy, environment: NumericEnvironment
    ) -> None:
        self._experiment, self._policy, self._environment = experiment, policy, environment
        self._environment_side = PythonEnvironment(environment, experiment.available is not None)
        self.record = Record.at(experiment.recorded)

    @property
    def engine(self) -> Engine:
        return self.agent._learner.engine

    def begin(self, rng: np.random.Generator) -> None:
        experiment = self._experiment
        self._environment.begin(rng)
        self.agent = Agent(
            experiment.problem,
            self._policy,
            engine=experiment.engine,
            discount=experiment.discount,
            rng=rng,
        )
        self._agent_side = PythonAgent(self.agent._learner)
        self._environment_side.begin(experiment.rounds(rng))
        self.record.clear()

    def available(self, played: int) -> Any:
        """Return the labels that are open in the next round, or in the last one at the end."""
        return self._environment_side.available(ahead=played < self._experiment.horizon)

    def play(self, first: int, stop: int) -> None:
        sides = self._agent_side, self._environment_side
        cast(Any, play_rounds).py_func(*sides, self.record, self._experiment.batch, first, stop)


class CompiledDriver:
    """Plays in compiled code, where every part of the problem has a kernel."""

    @staticmethod
    def fits(experiment: Experiment, policy: Policy, environment: NumericEnvironment) -> bool:
        problem = experiment.problem
        objective, plan = problem.objective, problem.plan(experiment.engine)
        return (
            experiment.contexts is None
            and experiment.available is None
            and experiment.batch == 1
            and problem.logged is None
            and not (problem.spec.inputs.size or environment.real.spec.inputs.size)
            and not (objective.reward or objective.rescales)
            and problem.solver.kernel is not None
            and plan.name == "conjugate"
            and isinstance(plan.start(Stream.seeded(0)), Conjugate)
            and policy.rule(problem) is not None
            and (
                policy.sample_means_cap is None
                or bool(objective.score and objective.score.is_outcome)
            )
            and CompiledEnvironment.of(environment) is not None
        )

    def __init__(
        self, experiment: Experiment, policy: Policy, environment: NumericEnvironment
    ) -> None:
        problem, compiled = experiment.problem, CompiledEnvironment.of(environment)
        size, score = len(problem.labels), problem.objective.score
        assert score is not None and compiled is not None
        self._environment, self._environment_side = environment, compiled
        self._streams = Stream.spawn(0, 2)  # as many as an agent takes from the run's generator
        self.engine = cast(Conjugate, problem.plan(experiment.engine).start(self._streams[0]))
        self._prior = self.engine.state()
        self._sample_means = SampleMeans.empty(size, policy.sample_means_cap or 0)
        self.record = Record.at(experiment.recorded)
        theta, inputs = np.empty(problem.spec.theta.size), np.empty(0)
        self._agent_side = CompiledAgent(
            CompiledBelief(self.engine.family, score.mean, theta, inputs, self._sample_means),
            rule=own_copy(policy).rule(problem),
            oracle=problem.solver.kernel,
            stream=self._streams[0],
            discount=float(experiment.discount),
            scores=np.full(size, np.nan),
            chosen=np.empty(size, INT),
        )

    def begin(self, rng: np.random.Generator) -> None:
        self._environment.begin(rng)
        self._environment_side.begin(self._environment)
        Stream.reseed(rng, self._streams)
        self.engine.restore(self._prior)
        self._sample_means.pulls[:] = self._sample_means.totals[:] = 0
        self.record.clear()

    def play(self, first: int, stop: int) -> None:
        play_rounds(self._agent_side, self._environment_side, self.record, 1, first, stop)
