"""Each component's pulls and total realised score, for policies that use sample means."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ppbandits.core.arrays import Bools, Floats, Ints
from ppbandits.core.errors import DataError
from ppbandits.core.rows import Rows
from ppbandits.jit import Struct, kernel, struct

if TYPE_CHECKING:
    from ppbandits.model.mean.payoff import Payoff
    from ppbandits.problem.problem import Problem


@struct
class SampleMeans(Struct):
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


def require_totals_suffice(problem: Problem) -> None:
    score, (low, high, whole) = problem.objective.payoff, problem.feedback.limits.T
    binary = np.all((whole > 0) & (high == low + 1))
    if len(problem.spec.outcomes.names) > 1 or not (binary or score.is_affine_in_outcomes):
        raise DataError(
            f"totals do not give the sample means of the score {score.name!r}, which this policy "
            "needs. Give one row for each observation, or use a policy that reads the posterior"
        )


def add_rows(sample_means: SampleMeans, problem: Problem, rounds: Ints, rows: Rows) -> None:
    """A round's pulls have no order, so the cap keeps a share of their total."""
    score = problem.objective.score
    row, components, scores = (
        np.repeat(np.arange(len(rounds)), np.diff(rows.starts)),
        rows.indices,
        rows.values,
    )
    if not (problem.feedback.is_plain and score and score.is_outcome) and len(rounds):
        row, components, scores = map(
            np.concatenate, zip(*_settle(problem, rounds, rows), strict=True)
        )
    pull, keys = pd.factorize(rounds[row] * len(sample_means.pulls) + components)
    weights, totals = (
        np.bincount(pull, rows.weights[row] * part, len(keys)) for part in (1, scores)
    )
    _add_each(
        sample_means, keys % len(sample_means.pulls), totals / weights.clip(1e-300), 1.0 * weights
    )


@kernel
def _add_each(sample_means: SampleMeans, components: Ints, scores: Floats, weights: Floats) -> None:
    for at in range(len(weights)):
        sample_means.add(components[at : at + 1], scores[at : at + 1], weights[at])


def _settle(problem: Problem, rounds: Ints, rows: Rows) -> Iterator[tuple[Ints, Ints, Floats]]:
    """Yield the scores that each row settles, together with the earlier parts of its round."""
    earlier: dict[Any, tuple[Ints, Floats]] = {}
    for row, round_ in enumerate(rounds.tolist()):
        _, indices, values, (inputs,), _ = rows.between(row, row + 1)
        key, known = (round_, inputs.tobytes()), 0
        if key in earlier and not np.isin(indices, earlier[key][0]).any():
            known = len(earlier[key][0])
            indices, values = (
                np.append(earlier[key][0], indices),
                np.append(earlier[key][1], values),
            )
        earlier[key] = indices, values
        components, scores = realised_scores(problem, indices, values, inputs, known)
        yield np.full(len(scores), row), components, scores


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
