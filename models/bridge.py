"""The quickest way across a directed grid, with independent log-normal travel times.

This is the binomial bridge of Russo et al., "A Tutorial on Thompson Sampling".
"""

import networkx as nx
import pymc as pm

import ppbandits as ppb


def problem(side=11):
    grid = nx.DiGraph(nx.grid_2d_graph(side, side).edges)
    routes = ppb.ShortestPath(grid, (0, 0), (side - 1, side - 1))
    with pm.Model(coords={"edge": routes.labels}) as model:
        log_mean = pm.Normal("log_mean", -0.5, 1, dims="edge")
        pm.LogNormal("time", log_mean - 0.5, 1, dims="edge")
    return ppb.Problem(model, "time", routes)
