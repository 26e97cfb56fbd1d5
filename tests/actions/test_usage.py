"""Names, refusals, pickling and size."""

import cloudpickle
import networkx as nx
import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint

from ppbandits.actions import (
    Arms,
    Ball,
    Constraints,
    Matching,
    Oracle,
    Program,
    Ranking,
    ShortestPath,
    SpanningTree,
    Subsets,
    TopM,
)
from ppbandits.actions.graphs import matching
from ppbandits.core.errors import ActionError
from ppbandits.core.labels import Labels
from ppbandits.jit import Stream

SQUARE = nx.cycle_graph(4)
KNAPSACK = Program(LinearConstraint([2, 3, 4, 5], ub=6), Bounds(0, 1), np.ones(4))
SETS = [
    Arms(),
    TopM(2),
    TopM(2, at_most=True),
    Ranking(2),
    ShortestPath(SQUARE, 0, 2),
    ShortestPath(SQUARE, 0, 3),
    Matching(SQUARE),
    SpanningTree(SQUARE),
    Subsets([(1, 0), (2,)]),
    KNAPSACK,
    Ball(2),
    Oracle(np.argmax),
]


def bind(actions, size=4):
    return actions.bind(Labels(range(size), named=False), actions.minimizes)


def best(actions, scores, **constraints):
    solver = bind(actions, len(scores))
    return solver.name(
        solver.solve(np.array(scores, float), Stream.seeded(0), Constraints(**constraints))
    )


@pytest.mark.parametrize("actions", SETS)
def test_a_pickled_solver_makes_the_same_choices(actions):
    solver = bind(actions)
    twin = cloudpickle.loads(cloudpickle.dumps(solver))
    rows = [one.solve_many(np.ones((9, 4)), Stream.seeded(0)) for one in (solver, twin)]
    assert np.array_equal(*rows)
    choice = twin.solve(np.arange(4.0), Stream.seeded(0))
    assert np.array_equal(solver.parse(twin.name(choice)), choice)
    assert (twin.identity(), twin.describe()) == (solver.identity(), solver.describe())


def test_identities_differ_and_never_change():
    assert len({bind(actions).identity() for actions in SETS}) == len(SETS)
    assert bind(Arms(), 10).identity() == "arms:79887910cf3a15104a44dba7d19145ff"


@pytest.mark.parametrize(
    ("actions", "action", "message"),
    [
        (Arms(), 7, "unknown component"),
        (TopM(2), [1, 1], "twice"),
        (Ranking(2), [1], "2 components, not 1"),
        (ShortestPath(SQUARE, 0, 2), [(0, 1), (3, 2)], "travel order"),
        (ShortestPath(SQUARE, 0, 2), [(0, 1)], "ends at 1"),
        (Matching(SQUARE), [(0, 1), (1, 2)], "not a matching"),
        (SpanningTree(SQUARE), [(0, 1)], "3 edges"),
        (Subsets([(0, 1)]), (0, 2), "not one of the listed"),
        (KNAPSACK, (0, 0, 1, 1), "violates constraint 0"),
        (KNAPSACK, (0.5, 0, 0, 0), "whole number"),
        (Ball(1), (1, 1, 0, 0), "outside the ball"),
        (Ball(1), (0, "x", 0, 0), "4 finite numbers"),
    ],
)
def test_an_action_outside_the_set_is_refused(actions, action, message):
    with pytest.raises(ActionError, match=message):
        bind(actions).parse(action)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: TopM(0), "from 1 up"),
        (lambda: bind(TopM(5)), "only 4"),
        (lambda: best(TopM(2), [1, 2], available=np.array([True, False])), "1 are available"),
        (lambda: ShortestPath(SQUARE, 0, 9), "target 9 is not a node"),
        (lambda: bind(Matching(SQUARE), 5), "graph has 4 edges"),
        (lambda: Matching(SQUARE).bind(Labels([(0, 1), "a", "b", "c"]), False), "'a' does not"),
        (lambda: Matching(SQUARE).attribute("length"), r"\(0, 1\) has no 'length'"),
        (lambda: Matching(nx.Graph([(0, 1, {"w": "x"})])).attribute("w"), "not a number"),
        (
            lambda: best(ShortestPath(SQUARE, 0, 2), [1, 1, -1, 1]),
            r"negative cycle.*\(1, 2\).*prior.*clip",
        ),
        (lambda: bind(Program(([[1, 1]], 0, 1))), "2 columns"),
        (lambda: bind(Program((np.ones(4), 5, 6), (0, 1))), "infeasible"),
        (lambda: best(Program(), [1, 1]), "unbounded"),
        (lambda: best(Program(integrality=1), [1, 1]), "unbounded"),
        (lambda: Ball(-1), "positive"),
        (lambda: best(Oracle(lambda scores: scores > 0), [1, 2]), "must return indices"),
        (lambda: best(Oracle(np.argmax), [1, 2], available=np.array([True, False])), "available"),
    ],
)
def test_a_bad_set_is_refused(attempt, message):
    with pytest.raises(ActionError, match=message):
        attempt()


def test_edges_go_by_any_of_their_names():
    graph = nx.MultiGraph([(1, 2), ("1", 2), (2, "30"), (2, "30")])
    routes = ShortestPath(graph, 1, 30)
    graph.clear()
    assert len(set(routes.labels)) == 4
    solver = routes.bind(Labels(routes.labels[::-1]), True)
    for index, (tail, head, key) in enumerate(routes.edges):
        names = routes.labels[index], (tail, head, key), [head, tail, key]
        assert {solver.labels.find(name) for name in names} == {3 - index}
    assert solver.name(solver.parse([(1, 2, 0), (2, 30, 1)])) == ((1, 2, 0), (2, "30", 1))


def test_a_negative_cycle_off_every_walk_is_harmless():
    graph = nx.DiGraph([(0, 1), (1, 0), (2, 0), (2, 3), (3, 2)])
    scores, ends = [1, 1, 1, -1, -1], {"source": 0, "target": 1}
    assert best(ShortestPath(graph, 0, 1), scores) == ((0, 1),)
    assert best(ShortestPath(graph), scores, context=ends) == ((0, 1),)


def test_points_and_the_users_oracle():
    assert best(Ball(5), [3, 9, -4], available=np.array([True, False, True])) == (3, 0, -4)
    assert np.linalg.norm(best(Ball(2), [0, 0])) == pytest.approx(2)
    assert best(Program(([[1, 2]], 0, 2), (0, 1)), [1, 1]) == (1, 0.5)
    oracle = Oracle(
        lambda scores, context, available: np.flatnonzero(available)[:: context["step"]]
    )
    mask = np.array([True, False, True])
    assert best(oracle, [1, 2, 3], context={"step": -1}, available=mask) == (2, 0)


@pytest.mark.parametrize("graph", [nx.petersen_graph(), nx.grid_2d_graph(3, 5)])
@pytest.mark.parametrize("minimize", [False, True])
def test_the_solver_for_large_matchings_agrees(graph, minimize, monkeypatch):
    solver = Matching(graph).bind(Labels(graph.edges), minimize)
    scores = np.random.default_rng(0).normal(size=(10, len(graph.edges)))
    expected = solver.solve_many(scores, Stream.seeded(0))
    monkeypatch.setattr(matching, "_MOST_CELLS", 0)
    monkeypatch.setattr(matching, "_MOST_BLOSSOM_NODES", 0)
    assert np.array_equal(solver.solve_many(scores, Stream.seeded(0)), expected)


@pytest.mark.slow
def test_a_graph_with_100_000_edges():
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(225, 225))
    lengths = np.random.default_rng(0).random(len(graph.edges))
    nx.set_edge_attributes(graph, dict(zip(graph.edges, lengths, strict=True)), "weight")
    solver = bind(ShortestPath(graph, 0, len(graph) - 1), len(lengths))
    route = solver.solve(lengths, Stream.seeded(0))
    assert len(lengths) > 100_000
    assert lengths[route].sum() == pytest.approx(nx.dijkstra_path_length(graph, 0, len(graph) - 1))
    assert len(solver.solve(np.ones(len(lengths)), Stream.seeded(0))) == 448
    assert solver.enumerate(100_000) is None
    with pytest.raises(ActionError, match="negative cycle"):
        solver.solve(lengths - 0.001, Stream.seeded(0))
