"""Top-two Thompson sampling (Russo), for finding the best action rather than earning most."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppbandits.actions.protocol import Choice
from ppbandits.core.arrays import Floats
from ppbandits.core.checks import require_share
from ppbandits.core.errors import ActionError, ModelError
from ppbandits.core.estimate import Estimate
from ppbandits.information.belief import Belief
from ppbandits.information.optimal import arm_probabilities
from ppbandits.policies.protocol import Pick, Policy
from ppbandits.policies.summaries import affordable, well_posed
from ppbandits.problem.objective import random_argmax
from ppbandits.problem.problem import Problem

_BATCHES = (4, 28, 480)
_DOUBLINGS, _HALVINGS = 12, 4


@dataclass(frozen=True)
class TopTwo(Policy):
    """Play Thompson's choice with probability `beta`; otherwise draw until another action wins.

    That wait grows exponentially. So after 512 draws, they are spread out from their mean until
    another action wins, which finds the challenger that is fewest standard deviations away.
    """

    beta: float = 0.5
    reads_round = False

    def __post_init__(self) -> None:
        require_share("beta", self.beta)

    def check(self, problem: Problem) -> None:
        if problem.solver.structure.resolution:
            raise ModelError("no two draws pick the same point of a Ball, so use Thompson")

    def choose(self, belief: Belief) -> Pick:
        leader = belief.best(belief.draw())
        if belief.stream.generator.random() < self.beta:
            return leader
        for count in _BATCHES:
            table = _table(belief, belief.draws(affordable(belief, count)))
            if pick := _challenger(belief, table, leader[1]):
                return pick
        return _nearest_challenger(belief, table, leader[1]) or leader

    def propensities(self, belief: Belief, choices: list[Choice]) -> list[Estimate]:
        chances = arm_probabilities(belief)
        if chances is None or chances.max() > 0.98:  # the draws may then run out
            return super().propensities(belief, choices)
        odds = chances / (1 - chances)
        chances = chances * (self.beta + (1 - self.beta) * (odds.sum() - odds))
        return [Estimate.around(chances[arm], 0.02 * chances[arm], 1.0) for (arm,) in choices]


def _table(belief: Belief, thetas: Floats) -> Floats:
    """Return the scores under each θ or, if there are none, every action's reward."""
    objective = belief.problem.objective
    if objective.score is None:
        return belief.values(thetas, objective.candidates(belief.context))
    return belief.scores(thetas)


def _challenger(belief: Belief, table: Floats, leader: Choice) -> Pick | None:
    """Return the first row's answer that is not the leader."""
    objective = belief.problem.objective
    rows: Any
    if objective.score is None:
        rows = objective.candidates(belief.context)[random_argmax(table, belief.stream)]
    else:
        rows = objective.solve_many(table, belief.stream, belief.context)
    differs = (rows[:, : len(leader)] != leader).any(axis=1)
    for at in np.flatnonzero(differs | (rows[:, len(leader) :] >= 0).any(axis=1))[:1]:
        return None if objective.score is None else table[at].copy(), objective.unpadded(rows[at])
    return None


def _nearest_challenger(belief: Belief, table: Floats, leader: Choice) -> Pick | None:
    centre, scored = table.mean(axis=0), belief.problem.objective.score is not None
    deviations = table[:128] - centre

    def spread_by(log_factor: float) -> Pick | None:
        spread = centre + 2**log_factor * deviations
        if scored and (table >= 0).all() and belief.problem.solver.minimize:
            spread = spread.clip(min=0)  # a user's oracle may be Dijkstra's
        try:
            return _challenger(belief, well_posed(belief, spread) if scored else spread, leader)
        except ActionError:  # scores this far out can leave a program unbounded
            return None

    for enough in np.arange(1.0, _DOUBLINGS):
        if pick := spread_by(enough):
            for step in 0.5 ** np.arange(1, _HALVINGS + 1):
                if nearer := spread_by(enough - step):
                    pick, enough = nearer, enough - step
            return pick
    return None
