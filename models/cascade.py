"""Rank a few results. The user reads down the list, and leaves at the first click."""

import pymc as pm

import ppbandits as ppb


def problem(items=16, shown=2):
    with pm.Model(coords={"item": range(items)}) as model:
        attraction = pm.Beta("attraction", 1, 4, dims="item")
        pm.Bernoulli("click", attraction, dims="item")
    return ppb.Problem(model, "click", ppb.Ranking(shown), feedback="cascade")
