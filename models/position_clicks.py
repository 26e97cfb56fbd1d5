"""Rank a few results, where a click needs both an attractive item and a place that is looked at."""

import numpy as np
import pymc as pm

import ppbandits as ppb


def problem(items=8, shown=3):
    # The last entry serves the position -1, which marks an item that is not shown.
    looked_at = np.append(0.7 ** np.arange(shown), 0)
    with pm.Model(coords={"item": range(items)}) as model:
        position = pm.Data("position", np.zeros(items, dtype=int), dims="item")
        attraction = pm.Beta("attraction", 1, 2, dims="item")
        chance = attraction * pm.math.constant(looked_at)[position]
        click = pm.Bernoulli("click", chance, dims="item")
        pm.Deterministic("clicks", click.sum())
    return ppb.Problem(model, "click", ppb.Ranking(shown), score="attraction", reward="clicks")
