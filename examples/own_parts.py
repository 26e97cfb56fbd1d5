"""How do I add an oracle and a policy of my own? Neither needs a change to the package.

An action here is a stretch of three adjacent hours in which to advertise.
"""

from dataclasses import dataclass

import numpy as np
import pymc as pm

import ppbandits as ppb


def best_stretch(scores):
    first = np.convolve(scores, np.ones(3), "valid").argmax()
    return range(first, first + 3)


@dataclass(frozen=True)
class Averaged(ppb.Policy):
    """Thompson sampling on the mean of several draws, which explores less."""

    draws: int = 2

    def choose(self, belief):
        scores = belief.scores(belief.draws(self.draws)).mean(axis=0)
        return scores, belief.solve(scores)


with pm.Model(coords={"hour": range(12)}) as model:
    pm.Poisson("sales", pm.Gamma("rate", 2, 1, dims="hour"), dims="hour")

problem = ppb.Problem(model, "sales", ppb.Oracle(best_stretch))
policies = {"Thompson": ppb.Thompson(), "averaged": Averaged()}
table = ppb.summary(ppb.simulate(problem, policies, horizon=100, runs=10, measures=(), rng=0))
print(table[["regret", "regret_se", "early_regret", "late_regret"]].round(2))
