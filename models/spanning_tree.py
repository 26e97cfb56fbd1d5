"""Connect all routers with the least total latency."""

import networkx as nx
import pymc as pm

import ppbandits as ppb


def problem(routers=8):
    links = ppb.SpanningTree(nx.complete_graph(routers))
    with pm.Model(coords={"link": links.labels}) as model:
        rate = pm.Gamma("rate", 3, 2, dims="link")
        pm.Exponential("latency", rate, dims="link")
    return ppb.Problem(model, "latency", links)
