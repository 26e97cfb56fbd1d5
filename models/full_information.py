"""Follow one forecaster each round, and then learn whether each of them was right."""

import pymc as pm

import ppbandits as ppb


def problem(forecasters=10):
    with pm.Model(coords={"forecaster": range(forecasters)}) as model:
        skill = pm.Beta("skill", 1, 1, dims="forecaster")
        pm.Bernoulli("right", skill, dims="forecaster")
    return ppb.Problem(model, "right", feedback="full")
