"""Thompson sampling: draw θ, score the components, and solve."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ppbandits.arrays import Floats
from ppbandits.belief import Belief
from ppbandits.compiled import Stream, Struct, kernel, struct
from ppbandits.policies.protocol import Pick, Policy

if TYPE_CHECKING:
    from ppbandits.problem import Problem


@dataclass(frozen=True)
class Thompson(Policy):
    """Play each action with the posterior probability that it is the best."""

    def choose(self, belief: Belief) -> Pick:
        return belief.best(belief.draw())

    def choose_many(self, belief: Belief, count: int) -> list[Pick]:
        objective, thetas = belief.problem.objective, belief.draws(count)
        if objective.score is None:
            return [(None, objective.unpadded(row)) for row in belief.best_many(thetas)]
        scores = belief.scores(thetas)
        rows = objective.solve_many(scores, belief.stream, belief.setting)
        return list(zip(scores, map(objective.unpadded, rows), strict=True))

    def rule(self, problem: "Problem") -> Any:
        return _Draw(0)


@struct
class _Draw(Struct):
    unused: int  # a struct needs a field

    @kernel
    def fill(self, knowledge: Any, rounds: int, stream: Stream, scores: Floats) -> None:
        knowledge.family.draw(stream, knowledge.theta)
        knowledge.score.into(knowledge.theta, knowledge.inputs, scores)
