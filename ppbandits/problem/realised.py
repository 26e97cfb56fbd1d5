"""The realised scores that a round's feedback shows."""

from typing import TYPE_CHECKING

import numpy as np

from ppbandits.core.arrays import Bools, Floats, Ints
from ppbandits.model.mean.payoff import Payoff

if TYPE_CHECKING:
    from ppbandits.problem.problem import Problem


def shows_scores(problem: Problem) -> bool:
    """Whether playing a component shows all that its realised score depends on."""
    score = problem.objective.score
    return score is not None and shows_score(problem, score)


def shows_score(problem: Problem, score: Payoff) -> bool:
    feedback, spec = problem.feedback, problem.spec
    if not score.is_seen or not feedback.shows_components:
        return False
    if score.is_outcome or feedback.kind == "full":
        return True
    # Draw the outcomes of a random half of the components anew, and watch the others' scores.
    rng, support, owners = np.random.default_rng(0), feedback.support, feedback.component_of
    for _ in range(32):
        kept = rng.random(score.size) < 0.5
        old, new = rng.integers(5, size=(2, len(owners))).clip(support.low, support.high)
        indices = old, np.where(kept[owners] | (owners < 0), old, new)
        points = np.column_stack([np.ones((2, spec.theta.size)), indices])
        before, after = score.realised.each(points, spec.example_inputs)[:, kept]
        if not np.allclose(before, after, rtol=1e-9, atol=0, equal_nan=True):
            return False
    return True


def realised_scores(
    problem: Problem, indices: Ints, values: Floats, inputs: Floats, known: int = 0
) -> tuple[Ints, Floats]:
    """Return the components whose scores a row settles after its first `known` entries."""
    feedback, score = problem.feedback, problem.objective.score
    assert score is not None
    if feedback.is_plain and score.is_outcome:
        return indices[known:], values[known:]
    settled, scores = _settled(problem, indices, values, inputs)
    if known:
        settled &= ~_settled(problem, indices[:known], values[:known], inputs)[0]
    return np.flatnonzero(settled), scores[settled]


def _settled(
    problem: Problem, indices: Ints, values: Floats, inputs: Floats
) -> tuple[Bools, Floats]:
    """Find the scores that no unseen outcome can change, as with a spend after no click."""
    score, spec = problem.objective.score, problem.spec
    assert score is not None
    points = np.tile([[0.0], [1.0], [1e9]], spec.theta.size + spec.outcomes.size)
    support = problem.feedback.support
    points[:, spec.theta.size :] = points[:, spec.theta.size :].clip(support.low, support.high)
    points[:, spec.theta.size + indices] = values
    scores = score.realised.each(points, inputs)
    touched = np.isin(np.arange(score.size), problem.feedback.component_of[indices])
    return touched & (scores == scores[0]).all(axis=0), scores[0]
