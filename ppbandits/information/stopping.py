"""When to stop: the action to commit to now, and what committing would cost."""

from typing import Any, NamedTuple

import numpy as np

from ppbandits.core.checks import CELLS_AT_ONCE
from ppbandits.information.belief import Belief
from ppbandits.information.moments import exact_means
from ppbandits.information.optima import Optima, batches, has_one_action, own_values
from ppbandits.information.optimal import arm_probabilities
from ppbandits.information.quadrature import BEYOND_NODES

_CANDIDATES = 100


class Recommendation(NamedTuple):
    """`probability` is P(A* = action), and `expected_loss` is its expected regret per round."""

    action: Any
    probability: float
    expected_loss: float


def recommend(belief: Belief, draws: int | None = None) -> Recommendation:
    """Return the action with the least expected loss, which need not be the likeliest best."""
    problem, objective = belief.problem, belief.problem.objective
    actions = _candidates(belief, draws)
    # Fresh draws, so that the winner's figures are not flattered by its having won.
    losses, wins, count = np.zeros(len(actions)), np.zeros(len(actions)), 0
    places = {objective.unpadded(row).tobytes(): at for at, row in enumerate(actions)}
    for thetas, _ in batches(belief, draws):
        rows, values = belief.best_many(thetas), belief.values(thetas, actions)
        losses += (own_values(belief, thetas, rows)[:, None] - values).sum(axis=0)
        optima, count = Optima.group(rows), count + len(thetas)
        for row, times in zip(optima.distinct, optima.counts, strict=True):
            if (at := places.get(objective.unpadded(row).tobytes())) is not None:
                wins[at] += times
    best = int(losses.argmin())
    choice, exact = objective.unpadded(actions[best]), arm_probabilities(belief)
    probability = wins[best] / count if exact is None else exact[choice[0]]
    doubt = 0.0 if has_one_action(belief) else 1 / (count + 1) if exact is None else BEYOND_NODES
    probability, loss = np.clip(probability, doubt, 1 - doubt), losses[best] / count
    if loss <= 0:  # no draw was an upset, whose cost is of the order of the posterior's spread
        spread = values if objective.score is None else belief.scores(thetas)
        loss = doubt * spread.std(axis=0).max()
    return Recommendation(problem.solver.name(choice), float(probability), float(loss))


def _candidates(belief: Belief, draws: int | None) -> Any:
    """Return the best action for the mean. Add rivals unless value is linear in the scores."""
    objective, totals, optima, count = belief.problem.objective, np.zeros(1), [], 0
    linear = objective.reward is None and not objective.action_value.cascade
    listed = objective.candidates(belief.context) if objective.score is None else None
    if linear and (means := exact_means(belief)) is not None:
        return Optima.group(
            objective.solve_many(means[None], belief.stream, belief.context)
        ).distinct
    for thetas, _ in batches(belief, draws):
        count += len(thetas)
        if listed is not None:
            for part in np.array_split(thetas, 1 + len(thetas) * len(listed) // CELLS_AT_ONCE):
                totals = totals + belief.values(part, listed).sum(axis=0)
            continue
        totals = totals + belief.scores(thetas).sum(axis=0)
        optima += [] if linear else [belief.best_many(thetas)]
    if listed is not None:
        return listed[[np.argmax(totals)]]
    rows = objective.solve_many(totals[None] / count, belief.stream, belief.context)
    if linear:
        return Optima.group(rows).distinct
    grouped = Optima.group(np.concatenate([rows, *optima]))
    order = np.r_[grouped.which[0], np.argsort(-grouped.counts)[:_CANDIDATES]]
    return grouped.distinct[np.unique(order)]
