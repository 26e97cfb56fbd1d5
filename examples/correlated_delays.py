"""Does it pay to model that a day's delays hit many roads at once?

The world has shared delays. One agent knows that; the other takes every edge's noise as its own.
"""

import networkx as nx
import numpy as np
import pymc as pm

import ppbandits as ppb

routes = ppb.ShortestPath(nx.DiGraph(nx.grid_2d_graph(6, 6).edges), (0, 0), (5, 5))


def travel_times(shared):
    with pm.Model(coords={"edge": routes.labels}) as model:
        mu = pm.Normal("mu", 0, 0.5, dims="edge")
        if shared:
            pm.LogNormal("time", mu + pm.Normal("weather", 0, 0.8), 0.3, dims="edge")
        else:
            pm.LogNormal("time", mu, np.hypot(0.8, 0.3), dims="edge")
    return ppb.Problem(model, "time", routes, per_round=["weather"] if shared else [])


world = travel_times(shared=True)
regret = {}
for name, belief in ("shared delays", world), ("independent noise", travel_times(shared=False)):
    result = ppb.simulate(belief, truth=world, horizon=150, runs=20, measures=(), rng=0)
    regret[name], error = ppb.summary(result).iloc[0][["regret", "regret_se"]]
    print(f"Modelling {name}: regret {regret[name]:.0f} ± {error:.0f}")
