"""The quickest way across a directed grid, when all that is seen is whether the trip felt quick.

This is the binary-feedback bridge of Russo et al., "A Tutorial on Thompson Sampling".
"""

import networkx as nx
import numpy as np
import pymc as pm

import ppbandits as ppb


def problem(side=11):
    grid = nx.DiGraph(nx.grid_2d_graph(side, side).edges)
    routes = ppb.ShortestPath(grid, (0, 0), (side - 1, side - 1))
    with pm.Model(coords={"edge": routes.labels}) as model:
        action = pm.Data("action", np.zeros(len(routes.labels)), dims="edge")
        time = pm.Gamma("time", alpha=2, beta=2, dims="edge")
        pm.Bernoulli("quick", logit_p=2 * (side - 1) - action @ time)
    return ppb.Problem(model, "quick", routes, score="time", reward="quick")
