"""Pair workers with jobs, and learn which pairs get the job done."""

import networkx as nx
import pymc as pm

import ppbandits as ppb


def problem(size=5):
    pairs = ppb.Matching(
        nx.Graph((f"worker {i}", f"job {j}") for i in range(size) for j in range(size))
    )
    with pm.Model(coords={"pair": pairs.labels}) as model:
        fit = pm.Beta("fit", 1, 1, dims="pair")
        pm.Bernoulli("done", fit, dims="pair")
    return ppb.Problem(model, "done", pairs)
