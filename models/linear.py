"""Arms whose means are linear in a few features. With `contextual`, these change every round."""

import numpy as np
import pymc as pm

import ppbandits as ppb


def draw_features(rng, arms, features):
    return rng.uniform(-1, 1, (arms, features)) / np.sqrt(features)


def problem(arms=30, features=5, seed=0, contextual=False):
    with pm.Model(coords={"arm": range(arms), "feature": range(features)}) as model:
        example = draw_features(np.random.default_rng(seed), arms, features)
        x = pm.Data("x", example, dims=("arm", "feature"))
        theta = pm.Normal("theta", 0, np.sqrt(10), dims="feature")
        pm.Normal("payoff", x @ theta, 1, dims="arm")
    return ppb.Problem(model, "payoff", context="x" if contextual else ())


def simulation(arms=30, features=5, contextual=False):
    return {"contexts": lambda rng: {"x": draw_features(rng, arms, features)}} if contextual else {}
