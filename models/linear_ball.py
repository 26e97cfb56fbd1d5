"""A linear bandit whose action is any point of the unit ball."""

import numpy as np
import pymc as pm

import ppbandits as ppb


def problem(dimensions=3):
    with pm.Model(coords={"axis": range(dimensions)}) as model:
        point = pm.Data("action", np.zeros(dimensions), dims="axis")
        theta = pm.Normal("theta", 0, 1, dims="axis")
        pm.Normal("payoff", point @ theta, 1)
    return ppb.Problem(model, "payoff", ppb.Ball(1), score="theta", reward="payoff")
