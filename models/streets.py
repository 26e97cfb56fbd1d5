"""The quickest route through a street network, with a log-normal prior round each length.

`graphml` is a file whose edges have a `length`, as OSMnx saves them. Without one, the streets are
a made-up grid. A cost is a travel time, in units of the time that a metre usually takes.
"""

import networkx as nx
import numpy as np
import pymc as pm

import ppbandits as ppb


def read_routes(graphml, source, target):
    if graphml is not None:
        return ppb.ShortestPath(nx.read_graphml(graphml), source, target)
    town, rng = nx.convert_node_labels_to_integers(nx.grid_2d_graph(8, 8)), np.random.default_rng(0)
    for _, _, street in town.edges(data=True):
        street.update(length=rng.uniform(80, 200), highway=rng.choice(["primary", "residential"]))
    return ppb.ShortestPath(town, source, target)


def problem(graphml=None, source=0, target=63):
    routes = read_routes(graphml, source, target)
    with pm.Model(coords={"edge": routes.labels}) as model:
        mu = pm.Normal("mu", np.log(routes.attribute("length")), 0.5, dims="edge")
        pm.LogNormal("time", mu, 0.3, dims="edge")
    return ppb.Problem(model, "time", routes)
