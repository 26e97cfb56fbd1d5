"""Greedy: the oracle on the posterior mean."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppbandits.actions.protocol import Choice
from ppbandits.actions.structure import Kind
from ppbandits.core.arrays import Floats
from ppbandits.core.checks import require_share
from ppbandits.core.errors import ActionError
from ppbandits.core.estimate import Estimate
from ppbandits.information.belief import Belief
from ppbandits.information.moments import exact_means
from ppbandits.jit import Stream, Struct, kernel, struct
from ppbandits.policies.propensity import of_scores
from ppbandits.policies.protocol import Pick, Policy
from ppbandits.policies.summaries import affordable, require_draws
from ppbandits.problem.objective import random_argmax
from ppbandits.problem.problem import Problem


@dataclass(frozen=True)
class Greedy(Policy):
    """Play the best action for the posterior mean, or with probability `epsilon` a random one.

    A random action is the oracle's answer to random scores. Where the mean has no closed form, it
    is that of `draws` posterior draws.
    """

    epsilon: float = 0
    draws: int = 500
    reads_round = False

    def __post_init__(self) -> None:
        require_share("epsilon", self.epsilon)
        require_draws(self.draws)

    def choose(self, belief: Belief) -> Pick:
        return self.choose_many(belief, 1)[0]

    def choose_many(self, belief: Belief, count: int) -> list[Pick]:
        objective, generator = belief.problem.objective, belief.stream.generator
        means, picks = None, list[Pick]()
        for _ in range(count):
            if self.epsilon and generator.random() < self.epsilon:
                picks.append(_at_random(belief))
                continue
            means = self._means(belief) if means is None else means
            if objective.score is None:
                (best,) = random_argmax(means[None], belief.stream)
                picks.append((None, objective.unpadded(objective.candidates(belief.context)[best])))
            else:
                picks.append((means.copy(), belief.solve(means)))
        return picks

    def _means(self, belief: Belief) -> Floats:
        """Return the mean of each score or, if there are none, of each action's reward."""
        objective = belief.problem.objective
        if objective.score is None:
            choices = objective.candidates(belief.context)
            thetas = belief.draws(affordable(belief, self.draws, len(choices)))
            return belief.values(thetas, choices).mean(axis=0)
        if (means := exact_means(belief)) is not None:
            return means
        return belief.scores(belief.draws(affordable(belief, self.draws))).mean(axis=0)

    def propensities(self, belief: Belief, choices: list[Choice]) -> list[Estimate]:
        solver = belief.problem.solver
        if (self.epsilon and not solver.structure.single) or (means := exact_means(belief)) is None:
            return super().propensities(belief, choices)
        available = belief.context.constraints.available
        lucky = self.epsilon / (len(means) if available is None else available.sum())
        return [
            Estimate(*(float(lucky + (1 - self.epsilon) * end) for end in estimate))
            for estimate in of_scores(belief, means, choices)
        ]

    def rule(self, problem: Problem) -> Any:
        score = problem.objective.score
        if score is None or not score.mean_is_affine or problem.solver.structure.points:
            return None
        if problem.plan().start(Stream.seeded(0)).mean() is None:
            return None
        return _Mean(float(self.epsilon), _lowest_random_score(problem))


def _lowest_random_score(problem: Problem) -> float:
    """Random scores are uniform over a range of 1, with signs that the oracle can take."""
    solver = problem.solver
    if solver.structure.kind is Kind.ROUTE:
        return 0.0 if solver.minimize else -1.0
    return -0.5 if solver.structure.points or solver.structure.at_most else 0.0


def _at_random(belief: Belief) -> Pick:
    problem, generator = belief.problem, belief.stream.generator
    if problem.objective.score is None:
        choices = problem.objective.candidates(belief.context)
        return None, problem.objective.unpadded(choices[generator.integers(len(choices))])
    scores = _lowest_random_score(problem) + generator.random(len(problem.labels))
    try:
        return scores, belief.solve(scores)
    except ActionError:  # a program can be unbounded for scores that the model never gives
        return belief.best(problem.compiled.draw_prior(1, belief.stream)[0])


@struct
class _Mean(Struct):
    epsilon: float
    lowest: float

    @kernel
    def fill(self, belief: Any, rounds: int, stream: Stream, scores: Floats) -> None:
        if self.epsilon and stream.generator.random() < self.epsilon:
            for component in range(len(scores)):
                scores[component] = self.lowest + stream.generator.random()
        elif belief.family.mean(belief.theta):
            belief.score.into(belief.theta, belief.inputs, scores)
        else:
            scores[0] = np.nan  # which hands the run to the Python driver
