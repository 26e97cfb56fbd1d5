"""The two ways to play a run. From one seed they make the same choices."""

import itertools
from typing import Any, cast

import numpy as np

from ppbandits.agent.agent import Agent
from ppbandits.core.arrays import Floats
from ppbandits.core.errors import DataError
from ppbandits.inference.conjugate.engine import Conjugate
from ppbandits.inference.protocol import Engine
from ppbandits.jit import Stream
from ppbandits.policies import Policy
from ppbandits.policies.protocol import own_copy
from ppbandits.policies.sample_means import SampleMeans
from ppbandits.simulation.experiment import Experiment
from ppbandits.simulation.loop import Knowledge, Loop
from ppbandits.simulation.numeric_environment import (
    ModelEnvironment,
    NumericEnvironment,
    read_contexts,
)


class PythonDriver:
    """Plays any problem, through an `Agent`."""

    def __init__(
        self, experiment: Experiment, policy: Policy, environment: NumericEnvironment
    ) -> None:
        self._experiment, self._policy, self._environment = experiment, policy, environment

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
        self.record = experiment.new_record()
        self._rounds = self._source = experiment.rounds(rng)
        self._waiting: list[tuple[Any, ...]] = []
        self._regret = self._reward = 0.0
        self._kept = 0

    def available(self, played: int) -> Any:
        """Return the labels that are open in the next round, or in the last one at the end."""
        if played < self._experiment.horizon:
            self._latest = next(self._rounds)
            self._rounds = itertools.chain([self._latest], self._source)
        return self._latest[1]

    def play(self, first: int, stop: int) -> bool:
        experiment, environment, learner = self._experiment, self._environment, self.agent._learner
        feedback, recorded = experiment.problem.feedback, experiment.recorded.tolist()
        for round_ in range(first, stop):
            self._latest = next(self._rounds)
            ours, real = read_contexts(environment, *self._latest)
            (entry,) = learner.decide(ours)
            outcomes, reward = environment.play(entry.choice, real)
            regret = environment.regret(entry.choice, real, round_)
            indices, values = feedback.see(entry.choice, outcomes)
            if (wrong := feedback.first_invalid(indices, values)) >= 0:
                complaint = feedback.complaint(indices[wrong], values[wrong])
                raise DataError(f"the simulated world gave what the model rules out: {complaint}")
            self._waiting.append((entry, indices, values))
            if len(self._waiting) == experiment.batch or round_ + 1 == experiment.horizon:
                for arrival in self._waiting:
                    learner.record(*arrival)
                self._waiting.clear()
            self._regret += regret
            self._reward += reward
            if round_ + 1 == recorded[self._kept]:
                optimal = environment.is_best(entry.choice, real, regret)
                self.record[:, self._kept] = self._regret, self._reward, optimal
                self._kept += 1
        return True


class CompiledDriver:
    """Plays in one generic Numba loop, where every part of the problem has a kernel."""

    @staticmethod
    def fits(experiment: Experiment, policy: Policy, environment: NumericEnvironment) -> bool:
        problem, real = experiment.problem, environment.real
        objective = problem.objective
        return (
            isinstance(environment, ModelEnvironment)
            and environment.in_same_order
            and environment.draws_only_shown
            and real.compiled.outcome_source.kind is not None
            and experiment.contexts is None
            and experiment.available is None
            and experiment.batch == 1
            and problem.feedback.kind != "sum"
            and problem.logged is None
            and not (problem.spec.inputs.size or real.spec.inputs.size)
            and not (objective.reward or real.objective.reward or objective.rescales)
            and problem.solver.kernel is not None
            and problem.plan(experiment.engine).name == "conjugate"
            and isinstance(problem.plan(experiment.engine).start(Stream.seeded(0)), Conjugate)
            and policy.rule(problem) is not None
            and (
                policy.sample_means_cap is None
                or bool(objective.score and objective.score.is_outcome)
            )
        )

    def __init__(self, experiment: Experiment, policy: Policy, environment: Any) -> None:
        problem, real = experiment.problem, environment.real
        size, score = len(problem.labels), problem.objective.score
        assert score is not None
        self._experiment, self._environment = experiment, environment
        self._streams = Stream.spawn(0, 2)  # as many as an agent takes from the run's generator
        self.engine = cast(Conjugate, problem.plan(experiment.engine).start(self._streams[0]))
        self._prior = self.engine.state()
        self.record: Floats = experiment.new_record()
        sample_means = SampleMeans(
            np.zeros(size), np.zeros(size), float(policy.sample_means_cap or 0)
        )
        self._loop = Loop(
            knowledge=Knowledge(
                self.engine.family,
                score.mean,
                np.empty(problem.spec.theta.size),
                np.empty(0),
                sample_means,
            ),
            rule=own_copy(policy).rule(problem),
            oracle=problem.solver.kernel,
            stream=self._streams[0],
            discount=float(experiment.discount),
            sees_all=problem.feedback.kind == "full",
            cascade=problem.feedback.kind == "cascade",
            limits=problem.feedback.limits,
            world_stream=environment.stream,
            kind=real.compiled.outcome_source.kind,
            parameters=np.empty(2 * size),
            true_scores=np.empty(size),
            action_value=real.objective.action_value,
            realised=real.objective.score.is_outcome,
            recorded=experiment.recorded,
            record=self.record,
            totals=np.zeros(3),
        )

    def begin(self, rng: np.random.Generator) -> None:
        environment, loop = self._environment, self._loop
        environment.begin(rng)
        Stream.reseed(rng, self._streams)
        self.engine.restore(self._prior)
        blank = environment.real.inputs.blank
        loop.true_scores[:], self._best = environment.optimum(blank)
        loop.parameters[:] = environment.parameters(blank.inputs)
        loop.totals[:] = loop.knowledge.sample_means.pulls[:] = loop.knowledge.sample_means.totals[
            :
        ] = 0

    def play(self, first: int, stop: int) -> bool:
        """Return false if a round needs the Python driver, if only to name an error."""
        return self._loop.play(first, stop, self._best)
