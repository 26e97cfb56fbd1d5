"""The two ways to play a run. From one seed they make the same choices."""

import itertools
from typing import Any, cast

import numpy as np

from ppbandits.agent import Agent
from ppbandits.arrays import Floats
from ppbandits.compiled import Stream
from ppbandits.engines.conjugate.engine import Conjugate
from ppbandits.engines.protocol import Engine
from ppbandits.errors import DataError
from ppbandits.nature import ModelNature, Nature, settings
from ppbandits.policies import Policy
from ppbandits.policies.protocol import own_copy
from ppbandits.simulation.experiment import Experiment
from ppbandits.simulation.loop import Knowledge, Loop
from ppbandits.tally import Tally


class PythonDriver:
    """Plays any problem, through an `Agent`."""

    def __init__(self, experiment: Experiment, policy: Policy, nature: Nature) -> None:
        self._experiment, self._policy, self._nature = experiment, policy, nature

    @property
    def engine(self) -> Engine:
        return self.agent._learner.engine

    def begin(self, rng: np.random.Generator) -> None:
        experiment = self._experiment
        self._nature.begin(rng)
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
        experiment, nature, learner = self._experiment, self._nature, self.agent._learner
        feedback, recorded = experiment.problem.feedback, experiment.recorded.tolist()
        for round_ in range(first, stop):
            self._latest = next(self._rounds)
            ours, real = settings(nature, *self._latest)
            (entry,) = learner.decide(ours)
            outcomes, reward = nature.play(entry.choice, real)
            regret = nature.regret(entry.choice, real, round_)
            slots, values = feedback.see(entry.choice, outcomes)
            if (wrong := feedback.first_invalid(slots, values)) >= 0:
                complaint = feedback.complaint(slots[wrong], values[wrong])
                raise DataError(f"the simulated world gave what the model rules out: {complaint}")
            self._waiting.append((entry, slots, values))
            if len(self._waiting) == experiment.batch or round_ + 1 == experiment.horizon:
                for arrival in self._waiting:
                    learner.record(*arrival)
                self._waiting.clear()
            self._regret += regret
            self._reward += reward
            if round_ + 1 == recorded[self._kept]:
                optimal = nature.is_best(entry.choice, real, regret)
                self.record[:, self._kept] = self._regret, self._reward, optimal
                self._kept += 1
        return True


class CompiledDriver:
    """Plays in one generic Numba loop, where every part of the problem has a kernel."""

    @staticmethod
    def fits(experiment: Experiment, policy: Policy, nature: Nature) -> bool:
        problem, real = experiment.problem, nature.real
        objective = problem.objective
        return (
            isinstance(nature, ModelNature)
            and nature.in_same_order
            and nature.draws_only_shown
            and real.outcome_source.kind is not None
            and experiment.contexts is None
            and experiment.available is None
            and experiment.batch == 1
            and problem.feedback.kind != "sum"
            and problem.logged is None
            and not (problem.world.inputs.size or real.world.inputs.size)
            and not (objective.reward or real.objective.reward or objective.rescales)
            and problem.solver.kernel is not None
            and problem.plan(experiment.engine).name == "conjugate"
            and isinstance(problem.plan(experiment.engine).start(Stream.seeded(0)), Conjugate)
            and policy.rule(problem) is not None
            and (policy.tally_cap is None or bool(objective.score and objective.score.is_outcome))
        )

    def __init__(self, experiment: Experiment, policy: Policy, nature: Any) -> None:
        problem, real = experiment.problem, nature.real
        size, score = len(problem.labels), problem.objective.score
        assert score is not None
        self._experiment, self._nature = experiment, nature
        self._streams = Stream.spawn(0, 2)  # as many as an agent takes from the run's generator
        self.engine = cast(Conjugate, problem.plan(experiment.engine).start(self._streams[0]))
        self._prior = self.engine.state()
        self.record: Floats = experiment.new_record()
        tally = Tally(np.zeros(size), np.zeros(size), float(policy.tally_cap or 0))
        self._loop = Loop(
            knowledge=Knowledge(
                self.engine.family,
                score.mean,
                np.empty(problem.world.theta.size),
                np.empty(0),
                tally,
            ),
            rule=own_copy(policy).rule(problem),
            oracle=problem.solver.kernel,
            stream=self._streams[0],
            discount=float(experiment.discount),
            sees_all=problem.feedback.kind == "full",
            cascade=problem.feedback.kind == "cascade",
            limits=problem.feedback.limits,
            world_stream=nature.stream,
            kind=real.outcome_source.kind,
            parameters=np.empty(2 * size),
            true_scores=np.empty(size),
            worth=real.objective.worth,
            realised=real.objective.score.is_outcome,
            recorded=experiment.recorded,
            record=self.record,
            totals=np.zeros(3),
        )

    def begin(self, rng: np.random.Generator) -> None:
        nature, loop = self._nature, self._loop
        nature.begin(rng)
        Stream.reseed(rng, self._streams)
        self.engine.restore(self._prior)
        blank = nature.real.inputs.blank
        loop.true_scores[:], self._best = nature.optimum(blank)
        loop.parameters[:] = nature.parameters(blank.inputs)
        loop.totals[:] = loop.knowledge.tally.pulls[:] = loop.knowledge.tally.totals[:] = 0

    def play(self, first: int, stop: int) -> bool:
        """Return false if a round needs the Python driver, if only to name an error."""
        return self._loop.play(first, stop, self._best)
