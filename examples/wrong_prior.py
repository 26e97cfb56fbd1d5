"""What does a wrong prior cost? Click rates are near 5%, and three agents believe otherwise."""

import pandas as pd
import pymc as pm

import ppbandits as ppb


def clicks(alpha, beta):
    with pm.Model() as model:
        pm.Bernoulli("click", pm.Beta("rate", alpha, beta, shape=20))
    return ppb.Problem(model, "click")


world = clicks(2, 38)
beliefs = {
    "right": world,
    "flat": clicks(1, 1),
    "hopeful": clicks(20, 20),
    "gloomy": clicks(2, 400),
}
results = {
    name: ppb.simulate(belief, truth=world, horizon=3000, runs=50, measures=(), rng=0)
    for name, belief in beliefs.items()
}
table = pd.DataFrame({name: ppb.summary(result).iloc[0] for name, result in results.items()}).T
print(table[["regret", "regret_se"]].round(1))
