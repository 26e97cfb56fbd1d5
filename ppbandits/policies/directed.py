"""Variance-based information-directed sampling (Russo and Van Roy)."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppbandits.actions.protocol import USUAL, Solver
from ppbandits.core.arrays import Floats, Ints
from ppbandits.information.belief import Belief
from ppbandits.information.optima import Optima, own_values
from ppbandits.jit import kernel
from ppbandits.policies.protocol import Pick, Policy
from ppbandits.policies.summaries import affordable, require_draws
from ppbandits.problem.objective import random_argmax

_SMALL_SET = 256


@dataclass(frozen=True)
class InformationDirected(Policy):
    """Mix at most two actions, to minimise (expected regret)² / (expected variance).

    An action's variance is that of its mean reward given A*. Both come from `draws` posterior
    draws. A set of up to 256 actions is searched in full; of a larger one, the 256 most common
    optima of the draws are.
    """

    draws: int = 1000
    reads_round = False

    def __post_init__(self) -> None:
        require_draws(self.draws)

    def choose(self, belief: Belief) -> Pick:
        return self.choose_many(belief, 1)[0]

    def choose_many(self, belief: Belief, count: int) -> list[Pick]:
        solver, constraints = belief.problem.solver, belief.context.constraints
        generator = belief.stream.generator
        thetas = belief.draws(affordable(belief, self.draws, _SMALL_SET))
        usual = constraints is USUAL or (
            constraints.available is None and not solver.structure.context_names
        )
        actions = _listed(solver) if usual else solver.enumerate(_SMALL_SET, constraints)
        if actions is None:
            rows = belief.best_many(thetas)
            optima = Optima.group(rows)
            commonest = np.argsort(generator.random(len(optima.counts)) - optima.counts)
            actions, groups = optima.distinct[commonest[:_SMALL_SET]], optima.which
            values, best = belief.values(thetas, actions), own_values(belief, thetas, rows)
        else:
            values = belief.values(thetas, actions)
            groups = random_argmax(values, belief.stream)
            best = values[np.arange(len(values)), groups]
        order = generator.permutation(len(actions))  # so that equal actions have equal chances
        regrets, variances = _moments(values, best, groups, np.bincount(groups))
        first, second, share = best_mixture(regrets[order], variances[order])
        picked = order[np.where(generator.random(count) < share, second, first)]
        return [(None, belief.problem.objective.unpadded(actions[at])) for at in picked]


@functools.lru_cache(maxsize=16)
def _listed(solver: Solver) -> Any:
    return solver.enumerate(_SMALL_SET)


@kernel
def _moments(values: Floats, best: Floats, groups: Ints, sizes: Ints) -> tuple[Floats, Floats]:
    """Return each action's expected regret, and the variance of its mean given the group."""
    draws, actions = values.shape
    totals, regrets = np.zeros((len(sizes), actions)), np.zeros(actions)
    means, variances = np.zeros(actions), np.zeros(actions)
    for draw in range(draws):
        for action in range(actions):
            totals[groups[draw], action] += values[draw, action]
            means[action] += values[draw, action]
            regrets[action] += (best[draw] - values[draw, action]) / draws
    for group in range(len(sizes)):
        for action in range(actions if 0 < sizes[group] < draws else 0):
            shift = totals[group, action] / sizes[group] - means[action] / draws
            variances[action] += shift**2 * sizes[group] / draws
    return regrets, variances


@kernel
def best_mixture(regrets: Floats, variances: Floats) -> tuple[int, int, float]:
    """Return two actions and the second's share. With nothing to learn, the least regret wins."""
    safest = 0
    for action in range(len(regrets)):
        if regrets[action] < regrets[safest]:
            safest = action
    least, found = np.inf, (safest, safest, 0.0)
    for first in range(len(regrets)):
        for second in range(len(regrets)):
            cost, gain = regrets[second] - regrets[first], variances[second] - variances[first]
            share = 0.0
            if cost > 0 and gain > 0:
                # The ratio is convex along the line, and this is where its slope is 0.
                share = min(max(regrets[first] / cost - 2 * variances[first] / gain, 0.0), 1.0)
            ratio = (regrets[first] + share * cost) ** 2 / (variances[first] + share * gain)
            if ratio < least:
                least, found = ratio, (first, second, share)
    return found
