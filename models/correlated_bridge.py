"""The bridge, where each day's delays are shared by all edges, and by those in each half."""

import networkx as nx
import numpy as np
import pymc as pm

import ppbandits as ppb


def problem(side=11):
    grid = nx.DiGraph(nx.grid_2d_graph(side, side).edges)
    routes = ppb.ShortestPath(grid, (0, 0), (side - 1, side - 1))
    half = np.array([int(tail[0] + head[0] > tail[1] + head[1]) for tail, head in routes.edges])
    third = np.sqrt(1 / 3)  # each of the three delays gives a third of the log variance
    with pm.Model(coords={"edge": routes.labels}) as model:
        log_mean = pm.Normal("log_mean", -0.5, 1, dims="edge")
        day = pm.Normal("day", 0, third)
        region = pm.Normal("region", 0, third, shape=2)
        pm.LogNormal("time", log_mean - 0.5 + day + region[half], third, dims="edge")
    return ppb.Problem(model, "time", routes, per_round=["day", "region"])
