"""Buy the advertising slots that bring the most leads within a budget: a knapsack."""

import numpy as np
import pymc as pm
from scipy.optimize import Bounds, LinearConstraint

import ppbandits as ppb


def problem(slots=8, budget=10):
    prices = np.linspace(1, 5, slots).round()
    knapsack = ppb.Program(LinearConstraint(prices, ub=budget), Bounds(0, 1), integrality=1)
    with pm.Model(coords={"slot": range(slots)}) as model:
        leads_per_dollar = pm.Gamma("leads_per_dollar", 2, 1, dims="slot")
        pm.Poisson("leads", leads_per_dollar * prices, dims="slot")
    return ppb.Problem(model, "leads", knapsack)


def simulation():
    return {"horizon": 100, "runs": 5}
