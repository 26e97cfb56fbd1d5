"""Each component's pulls and total realised score, for policies that use sample means."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import DataError
from ppbandits.core.rows import Rows
from ppbandits.jit import Struct, kernel, struct
from ppbandits.problem.problem import Problem
from ppbandits.problem.realised import realised_scores


@struct
class SampleMeans(Struct):
    """A component's total is of its first `cap` pulls only."""

    pulls: Floats
    totals: Floats
    cap: float

    @classmethod
    def empty(cls, size: int, cap: float) -> SampleMeans:
        return cls(np.zeros(size), np.zeros(size), float(cap))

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
