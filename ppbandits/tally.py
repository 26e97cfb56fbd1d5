"""Each component's pulls and total realised score, for policies that use sample means."""

from typing import TYPE_CHECKING

import numpy as np

from ppbandits.arrays import Bools, Floats, Ints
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
    """Return the components whose scores a row settles after its first `known` entries."""
    feedback, score = problem.feedback, problem.objective.score
    assert score is not None
    if feedback.is_plain and score.is_outcome:
        return slots[known:], values[known:]
    settled, scores = _settled(problem, slots, values, inputs)
    if known:
        settled &= ~_settled(problem, slots[:known], values[:known], inputs)[0]
    return np.flatnonzero(settled), scores[settled]


def _settled(
    problem: "Problem", slots: Ints, values: Floats, inputs: Floats
) -> tuple[Bools, Floats]:
    """Find the scores that no unseen outcome can change, as with a spend after no click."""
    score, world = problem.objective.score, problem.world
    assert score is not None
    points = np.tile([[0.0], [1.0], [1e9]], world.theta.size + world.outcomes.size)
    support = problem.feedback.support
    points[:, world.theta.size :] = points[:, world.theta.size :].clip(support.low, support.high)
    points[:, world.theta.size + slots] = values
    scores = score.realised.each(points, inputs)
    touched = np.isin(np.arange(score.size), problem.feedback.component_of[slots])
    return touched & (scores == scores[0]).all(axis=0), scores[0]
