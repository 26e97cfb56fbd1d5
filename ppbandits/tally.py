"""Each component's pulls and total realised score, for policies that use sample means."""

from typing import TYPE_CHECKING

import numpy as np

from ppbandits.arrays import Floats, Ints
from ppbandits.compiled import Struct, kernel, struct

if TYPE_CHECKING:
    from ppbandits.problem import Problem


@struct
class Tally(Struct):
    """A component's total is of its first `cap` pulls only."""

    pulls: Floats
    totals: Floats
    cap: float

    @kernel
    def add(self, components: Ints, scores: Floats, weight: float) -> None:
        for place, component in enumerate(components):
            counted = min(weight, max(self.cap - self.pulls[component], 0.0))
            self.pulls[component] += weight
            self.totals[component] += counted * scores[place]

    @kernel
    def forget(self, factor: float) -> None:
        for component in range(len(self.pulls)):
            self.pulls[component] *= factor
            self.totals[component] *= factor


def realised_scores(
    problem: "Problem", slots: Ints, values: Floats, inputs: Floats, known: int = 0
) -> tuple[Ints, Floats]:
    """Return the components whose outcomes a row completes after its first `known` entries."""
    feedback, score, world = problem.feedback, problem.objective.score, problem.world
    assert score is not None
    if feedback.is_plain and score.is_outcome:
        return slots[known:], values[known:]
    point = np.full(world.theta.size + world.outcomes.size, np.nan)
    outcomes = point[world.theta.size :]
    outcomes[slots] = values
    owners = feedback.component_of[slots[known:]]
    touched = np.unique(owners[owners >= 0])
    complete = [c for c in touched if not np.isnan(outcomes[feedback.slots_of(c[None])]).any()]
    components = np.array(complete, dtype=np.int64)
    outcomes[np.isnan(outcomes)] = 0
    return components, score.realised.at(point, inputs)[components]
