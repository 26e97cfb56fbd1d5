"""Independent Gaussian arms with known noise."""

import pymc as pm

import ppbandits as ppb


def problem(arms=10, noise=1.0):
    with pm.Model(coords={"arm": range(arms)}) as model:
        mu = pm.Normal("mu", 0, 1, dims="arm")
        pm.Normal("payoff", mu, noise, dims="arm")
    return ppb.Problem(model, "payoff")
