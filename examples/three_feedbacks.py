"""How much does it cost to see less? The best 3 of 10 projects, under three kinds of feedback."""

import pandas as pd
import pymc as pm

import ppbandits as ppb

with pm.Model(coords={"project": range(10)}) as model:
    quality = pm.Normal("quality", 0, 1, dims="project")
    pm.Normal("profit", quality, 1, dims="project")

summaries = {}
for feedback in "full", "semi", "sum":
    problem = ppb.Problem(model, "profit", ppb.TopM(3), feedback=feedback)
    result = ppb.simulate(problem, horizon=100, runs=40, checkpoints=[0, 100], rng=0)
    summaries[feedback] = ppb.summary(result).iloc[0]

table = pd.DataFrame(summaries).T[["regret", "regret_se", "entropy"]]
print(table.round(2))
