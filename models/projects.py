"""Fund the best m projects each round. Try `feedback` as "full", "semi" and "sum"."""

import pymc as pm

import ppbandits as ppb


def problem(projects=10, m=3, feedback="semi"):
    with pm.Model(coords={"project": range(projects)}) as model:
        quality = pm.Normal("quality", 0, 1, dims="project")
        pm.Normal("profit", quality, 1, dims="project")
    return ppb.Problem(model, "profit", ppb.TopM(m), feedback=feedback)
