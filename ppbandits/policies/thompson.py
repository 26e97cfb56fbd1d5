"""Thompson sampling: draw θ, score the components, and solve."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppbandits.actions.protocol import Choice
from ppbandits.core.arrays import Floats
from ppbandits.core.errors import BanditError
from ppbandits.core.estimate import Estimate
from ppbandits.information.belief import Belief
from ppbandits.information.optima import Optima, draws_are_quick
from ppbandits.information.quadrature import ProbabilityOfBest
from ppbandits.jit import Stream, Struct, kernel, struct
from ppbandits.policies.propensity import budget, by_replay, counted
from ppbandits.policies.protocol import Pick, Policy
from ppbandits.problem.problem import Problem

_SLOW_REPLAYS = 4_000


@dataclass(frozen=True)
class Thompson(Policy):
    """Play each action with the posterior probability that it is the best."""

    reads_round = False

    def choose(self, belief: Belief) -> Pick:
        return belief.best(belief.draw())

    def choose_many(self, belief: Belief, count: int) -> list[Pick]:
        objective, thetas = belief.problem.objective, belief.draws(count)
        if objective.score is None:
            return [(None, objective.unpadded(row)) for row in belief.best_many(thetas)]
        scores = belief.scores(thetas)
        rows = objective.solve_many(scores, belief.stream, belief.context)
        return list(zip(scores, map(objective.unpadded, rows), strict=True))

    def propensities(self, belief: Belief, choices: list[Choice]) -> list[Estimate]:
        if belief.problem.solver.structure.resolution:
            raise BanditError(
                "a point of a Ball has the propensity 0. Choose without propensity=True; "
                "agent.optimal_actions() and agent.component_probabilities() describe A*"
            )
        if (p_best := ProbabilityOfBest.of(belief)) is None:
            most = budget(belief)
            if not belief.exact or not draws_are_quick(belief):
                most = min(most, _SLOW_REPLAYS)
            return by_replay(
                belief, choices, lambda n: counted(belief, Optima.draw(belief, n)), most
            )
        fine, coarse = (
            np.exp(each.log_probabilities(np.array(choices))) for each in (p_best, p_best.coarser())
        )
        # The error falls with the square of the step, so a third of the difference is left.
        values, margins = fine * (fine / coarse) ** (1 / 3), np.abs(fine - coarse) + 0.005 * fine
        return [Estimate.around(*pair, 1.0) for pair in zip(values, margins, strict=True)]

    def rule(self, problem: Problem) -> Any:
        return _Draw(0)


@struct
class _Draw(Struct):
    unused: int  # a struct needs a field

    @kernel
    def fill(self, belief: Any, rounds: int, stream: Stream, scores: Floats) -> None:
        belief.family.draw(stream, belief.theta)
        belief.score.into(belief.theta, belief.inputs, scores)
