import networkx as nx
import numpy as np
import pytest

import ppbandits as ppb
from tests.helpers import ROOT, errors_away, model_file, shared_file, zoo

pytestmark = pytest.mark.slow

# Settings, horizon and runs, where the defaults would be slow or would not yet show learning.
SIZES = {
    "assortment": ({"products": 3, "shelf": 2}, 120, 16),
    "binary_bridge": ({"side": 4}, 150, 12),
    "grid": ({"side": 8, "features": 20}, 50, 8),
    "lower_bounds": ({"arms": 3, "gap": 0.4}, 120, 12),
    "hierarchical": ({}, 300, 16),
    "mushroom": ({}, 150, 4),
}


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "models").glob("*.py")))
def test_regret_per_round_falls(name):
    settings, horizon, runs = SIZES.get(name, ({}, 120, 10))
    problem, options = model_file(name, **settings)
    options = options | {"horizon": horizon, "runs": runs, "measures": (), "rng": 0}
    per_round = np.diff(ppb.simulate(problem, **options)["regret"][0], prepend=0)
    fall = per_round[:, : horizon // 10].mean(axis=1) - per_round[:, horizon // 2 :].mean(axis=1)
    assert fall.mean() > 0
    assert errors_away(fall, 0) > 2


@pytest.mark.parametrize("name", ["gaussian", "linear", "gp", "correlated_bridge", "congestion"])
def test_gaussian_models_are_exact(name):
    assert ppb.Agent(zoo(name)).engine == "conjugate"


def test_real_streets():
    path = shared_file("streets/piedmont.graphml")
    problem = zoo("streets", graphml=path, source=53040794, target=10232094660)
    lengths = problem.actions.attribute("length")
    environment = ppb.Environment(problem, {"mu": np.log(lengths)})
    graph = nx.read_graphml(path)
    route = problem.solver.solve(lengths, ppb.Agent(problem)._learner.stream)
    assert lengths[route].sum() == pytest.approx(4667.264, abs=1e-3)
    assert nx.is_path(graph, [edge[0] for edge in problem.solver.name(route)])
    assert environment.regret(problem.solver.name(route)) == 0
    result = ppb.simulate(problem, horizon=200, runs=3, checkpoints=[0, 200], rng=0)
    row = ppb.summary(result).iloc[0]
    assert row["late_regret"] < row["early_regret"] / 4
    assert row["entropy"] < row["entropy_start"] / 4


def test_real_mushrooms_are_learned():
    problem, options = model_file("mushroom", table=shared_file("mushroom/agaricus-lepiota.data"))
    result = ppb.simulate(problem, **options | {"runs": 1}, horizon=400, measures=(), rng=0)
    mistakes = np.diff(result["regret"][0, 0], prepend=0)
    assert mistakes[200:].mean() < 0.1  # guessing gets half wrong
