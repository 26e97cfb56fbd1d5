"""Show each reader the article that they are most likely to click, given their interests."""

import numpy as np
import pymc as pm

import ppbandits as ppb


def problem(articles=4, interests=3):
    with pm.Model(coords={"article": range(articles), "interest": range(interests)}) as model:
        reader = pm.Data("reader", np.ones(interests), dims="interest")
        appeal = pm.Normal("appeal", 0, 1, dims=("article", "interest"))
        pm.Bernoulli("click", logit_p=appeal @ reader, dims="article")
    return ppb.Problem(model, "click", context="reader")


def simulation(interests=3):
    return {"contexts": lambda rng: {"reader": rng.normal(size=interests)}, "runs": 5}
