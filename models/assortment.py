"""Choose which products to stock, for customers who pick one, or none, by a multinomial logit."""

import numpy as np
import pymc as pm

import ppbandits as ppb


def problem(products=6, shelf=3):
    prices = np.linspace(1, 2, products)
    with pm.Model(coords={"product": range(products)}) as model:
        stocked = pm.Data("action", np.ones(products), dims="product")
        appeal = pm.Normal("appeal", -1, 1, dims="product")
        odds = pm.math.concatenate([stocked * pm.math.exp(appeal), [1.0]])
        bought = pm.Categorical("bought", odds / odds.sum())  # the last category is no purchase
        pm.Deterministic("revenue", pm.math.constant(np.append(prices, 0))[bought])
    return ppb.Problem(model, "bought", ppb.TopM(shelf, at_most=True), reward="revenue")
