"""The posterior law of the optimal action, and of its components."""

from typing import Any

import numpy as np
import pandas as pd

from ppbandits.core.arrays import Floats
from ppbandits.information.belief import Belief
from ppbandits.information.optima import Optima, batches, few_actions, has_one_action, require_draws
from ppbandits.information.quadrature import BEYOND_NODES, ProbabilityOfBest

_MOST_LISTED = 1_000


def optimal_actions(belief: Belief, draws: int | None = None) -> pd.Series:
    """Return P(A* = action), largest first.

    Every available arm is listed. Of another set, only the optima among `draws` posterior draws
    are, each with its share of them. A ball's points are rounded as for `entropy`.
    """
    problem = belief.problem
    if problem.solver.structure.single:
        available = belief.context.constraints.available
        shares = component_probabilities(belief, draws)
        shares = shares if available is None else shares[available]
        actions, values = list(shares.index), shares.to_numpy()
    else:
        optima = Optima.draw(belief, draws)
        actions = [problem.solver.name(problem.objective.unpadded(row)) for row in optima.distinct]
        doubt = len(actions) == 1 and not has_one_action(belief)
        values = optima.counts / (len(optima) + doubt)
    return _series(values, actions, "action").sort_values(ascending=False, kind="stable")


def component_probabilities(belief: Belief, draws: int | None = None) -> pd.Series:
    """Return each component's probability of being part of A*; of a point, of not being 0.

    It is exactly 0 or 1 only where the open actions leave no choice.
    """
    require_draws(belief, draws)
    shares, doubt = arm_probabilities(belief), BEYOND_NODES
    if shares is None:
        rows = np.concatenate([belief.best_many(thetas) for thetas, _ in batches(belief, draws)])
        shares, doubt = _shares(belief, rows), 1 / (len(rows) + 1)
    if shares.min() < doubt or shares.max() > 1 - doubt:
        shares = shares + doubt * (_uninformed(belief, shares.sum()) - shares)
    return _series(np.minimum(shares, 1.0), list(belief.problem.labels), "component")


def _shares(belief: Belief, rows: Any) -> Floats:
    members = np.nonzero(rows)[1] if belief.problem.solver.structure.points else rows[rows >= 0]
    return np.bincount(members, minlength=len(belief.problem.labels)) / len(rows)


def _uninformed(belief: Belief, size: float) -> Floats:
    """Return the shares under a draw that knows only the open actions, which hold about `size`."""
    solver, available = belief.problem.solver, belief.context.constraints.available
    if not solver.structure.single and (rows := few_actions(belief, _MOST_LISTED)) is not None:
        return _shares(belief, rows)
    is_open = np.ones(len(solver.labels)) if available is None else available
    count = is_open.sum()
    if (
        not has_one_action(belief)
        and not solver.structure.ordered
        and solver.structure.resolution is None
    ):
        size = np.clip(size, 0.5, count - 0.5)  # where all draws take nothing, or everything
    return is_open * size / count


def arm_probabilities(belief: Belief) -> Floats | None:
    """Return P(A* = arm) for all arms by quadrature, or None unless they are independent."""
    p_best = ProbabilityOfBest.of(belief) if belief.problem.solver.width == 1 else None
    if p_best is None:
        return None
    return np.bincount(p_best.entrants, p_best.win_probabilities(), len(belief.problem.labels))


def _series(values: Floats, labels: list[Any], name: str) -> pd.Series:
    return pd.Series(values, pd.Index(labels, name=name, tupleize_cols=False), name="probability")
