"""The posterior law of the optimal action, and of its components."""

from typing import Any

import numpy as np
import pandas as pd

from ppbandits.arrays import Floats
from ppbandits.belief import Belief
from ppbandits.information.optima import Optima, batches, require_draws
from ppbandits.information.quadrature import Contest


def optimal_actions(belief: Belief, draws: int | None = None) -> pd.Series:
    """Return P(A* = action), largest first.

    Every available arm is listed. Of another set, only the optima among `draws` posterior draws
    are, each with its share of them. A ball's points are rounded as for `entropy`.
    """
    problem = belief.problem
    if problem.solver.single:
        available = belief.setting.situation.available
        shares = component_probabilities(belief, draws)
        shares = shares if available is None else shares[available]
        actions, values = list(shares.index), shares.to_numpy()
    else:
        optima = Optima.draw(belief, draws)
        actions = [problem.solver.name(problem.objective.unpadded(row)) for row in optima.distinct]
        values = optima.counts / len(optima)
    return _series(values, actions, "action").sort_values(ascending=False, kind="stable")


def component_probabilities(belief: Belief, draws: int | None = None) -> pd.Series:
    """Return each component's probability of being part of A*; of a point, of not being 0."""
    require_draws(belief, draws)
    problem, size = belief.problem, len(belief.problem.labels)
    if (shares := arm_probabilities(belief)) is None:
        rows = np.concatenate([belief.best_many(thetas) for thetas, _ in batches(belief, draws)])
        members = np.nonzero(rows)[1] if problem.solver.points else rows[rows >= 0]
        shares = np.bincount(members, minlength=size) / len(rows)
    return _series(np.minimum(shares, 1.0), list(problem.labels), "component")


def arm_probabilities(belief: Belief) -> Floats | None:
    """Return P(A* = arm) for all arms by quadrature, or None unless they are independent."""
    contest = Contest.of(belief) if belief.problem.solver.width == 1 else None
    if contest is None:
        return None
    return np.bincount(contest.entrants, contest.win_probabilities(), len(belief.problem.labels))


def _series(values: Floats, labels: list[Any], name: str) -> pd.Series:
    return pd.Series(values, pd.Index(labels, name=name, tupleize_cols=False), name="probability")
