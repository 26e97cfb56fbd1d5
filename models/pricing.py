"""Find the price that earns the most, under a demand curve with an unknown level and slope."""

import numpy as np
import pymc as pm

import ppbandits as ppb


def problem(prices=20):
    price = np.linspace(1, 10, prices).round(2)
    with pm.Model(coords={"price": price}) as model:
        level = pm.Normal("level", 3, 0.5)
        slope = pm.LogNormal("slope", np.log(0.25), 0.5)
        demand = pm.Poisson("demand", pm.math.exp(level - slope * price), dims="price")
        pm.Deterministic("revenue", price * demand, dims="price")
    return ppb.Problem(model, "demand", score="revenue")
