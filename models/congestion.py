"""The streets, where roads of one class share a level of congestion that is not yet known."""

import numpy as np
import pandas as pd
import pymc as pm
from streets import read_routes

import ppbandits as ppb


def problem(graphml=None, source=0, target=63):
    routes = read_routes(graphml, source, target)
    kind, kinds = pd.Series(
        routes.graph.edges[edge]["highway"] for edge in routes.edges
    ).factorize()
    with pm.Model(coords={"edge": routes.labels, "road_class": kinds}) as model:
        congestion = pm.Normal("congestion", 0, 0.4, dims="road_class")
        usual = np.log(routes.attribute("length")) + congestion[kind]
        mu = pm.Normal("mu", usual, 0.3, dims="edge")
        pm.LogNormal("time", mu, 0.3, dims="edge")
    return ppb.Problem(model, "time", routes)
