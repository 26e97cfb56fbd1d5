"""Bayes-UCB: the oracle on an optimistic posterior quantile."""

import copy
from dataclasses import dataclass

from ppbandits.actions.protocol import Choice
from ppbandits.core.arrays import Floats
from ppbandits.core.errors import ModelError
from ppbandits.core.estimate import Estimate
from ppbandits.information.belief import Belief
from ppbandits.information.moments import exact_quantiles
from ppbandits.policies.propensity import by_round, of_scores
from ppbandits.policies.protocol import Pick, Policy
from ppbandits.policies.summaries import affordable, drawn_quantiles, require_draws, well_posed
from ppbandits.problem.objective import random_argmax
from ppbandits.problem.problem import Problem


@dataclass(frozen=True)
class BayesUCB(Policy):
    """In round t, hand the oracle each score's quantile 1 - 1/(t + 1), or a cost's 1/(t + 1).

    Where quantiles have no closed form, they are those of `draws` posterior draws. A problem with
    no score gets the quantile of each action's reward.
    """

    draws: int = 1000

    def __post_init__(self) -> None:
        require_draws(self.draws)

    def check(self, problem: Problem) -> None:
        if problem.solver.structure.span[0] < 0:
            raise ModelError(
                "BayesUCB raises each score, which is no optimism where an action's entries can "
                "be negative, as in a Ball. Use Thompson or InformationDirected"
            )

    def choose(self, belief: Belief) -> Pick:
        return self.choose_many(copy.copy(belief), 1)[0]

    def choose_many(self, belief: Belief, count: int) -> list[Pick]:
        objective, drawn, picks = belief.problem.objective, None, list[Pick]()
        choices = objective.candidates(belief.context) if objective.score is None else None
        for _ in range(count):
            if (indices := self._exact(belief)) is None:
                if drawn is None:
                    width = 0 if choices is None else len(choices)
                    thetas = belief.draws(affordable(belief, self.draws, width))
                    drawn = belief.values(thetas, choices) if width else belief.scores(thetas)
                indices = drawn_quantiles(drawn, _level(belief))
                indices = indices if choices is not None else well_posed(belief, indices)
                # The extended tail must not change a sign that an oracle may rely on.
                indices[(indices < 0) & (drawn.min(axis=0) >= 0)] = 0
            if choices is None:
                picks.append((indices, belief.solve(indices)))
            else:
                (best,) = random_argmax(indices[None], belief.stream)
                picks.append((None, objective.unpadded(choices[best])))
            belief.rounds += 1
        return picks

    def _exact(self, belief: Belief) -> Floats | None:
        indices = exact_quantiles(belief, _level(belief))
        return None if indices is None else well_posed(belief, indices)

    def propensities(self, belief: Belief, choices: list[Choice]) -> list[Estimate]:
        if self._exact(belief) is None:
            return super().propensities(belief, choices)
        return [
            of_scores(then, self._exact(then), [choice])[0]
            for then, choice in by_round(belief, choices)
        ]


def _level(belief: Belief) -> float:
    tail, problem = 1 / (belief.rounds + 2), belief.problem
    return tail if problem.solver.minimize and problem.objective.score is not None else 1 - tail
