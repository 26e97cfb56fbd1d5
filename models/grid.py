"""The longest path across a grid, whose 1,860 edges' means are linear in 200 features."""

import networkx as nx
import numpy as np
import pymc as pm

import ppbandits as ppb


def problem(side=31, features=200, seed=0):
    grid = nx.DiGraph(nx.grid_2d_graph(side, side).edges)
    routes = ppb.ShortestPath(grid, (0, 0), (side - 1, side - 1))
    phi = np.random.default_rng(seed).normal(size=(len(routes.edges), features))
    with pm.Model(coords={"edge": routes.labels}) as model:
        theta = pm.Normal("theta", 0, 10, shape=features)
        pm.Normal("gain", phi @ theta, 1, dims="edge")
    return ppb.Problem(model, "gain", routes, minimize=False)


def simulation():
    return {"horizon": 150}
