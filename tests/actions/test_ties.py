"""Ties are shared as tiny noise on the scores would share them."""

from collections import Counter

import networkx as nx
import numpy as np
import pytest

from ppbandits.actions import (
    Arms,
    Matching,
    Oracle,
    Program,
    Ranking,
    ShortestPath,
    SpanningTree,
    Subsets,
    TopM,
)
from ppbandits.core.labels import Labels
from ppbandits.jit import Stream

SQUARE = nx.cycle_graph(4)  # Its edges are (0, 1), (0, 3), (1, 2), (2, 3).
DIAMOND = nx.DiGraph([(0, 1), (0, 3), (1, 2), (3, 2)])
DRAWS = 600


def bind(actions, size):
    return actions.bind(Labels(range(size), named=False), actions.minimizes)


def agree(counts, chances):
    total, chances = sum(counts), np.array(chances)
    errors = np.sqrt(total * chances * (1 - chances))
    return len(counts) == len(chances) and (abs(counts - total * chances) < 4 * errors).all()


@pytest.mark.parametrize(
    ("actions", "scores", "optima"),
    [
        (Arms(), [0, 0, 0], 3),
        (Arms(), [0.1 + 0.2, 0.3, 0.2999999, -1e15], 2),
        (TopM(2), [1e12, 1, 1, 1, 0.999999], 3),
        (TopM(3, at_most=True), [1, 0, 0, -1e-30], 4),
        (Ranking(2), [5, 5, 5], 6),
        (Subsets([(0, 1), (2,), (3,)]), [0.1, 0.2, 0.3, 0], 2),
        (Subsets([(0, 1), (1, 0)]), [1, 2], 2),
        (ShortestPath(DIAMOND, 0, 2), [0.1, 0.3, 0.2, 0], 2),
        (ShortestPath(DIAMOND, 0, 2), [-1, 1, 1, -1], 2),
        (ShortestPath(SQUARE, 0, 2), [0, 0, 0, 0], 2),
        (ShortestPath(SQUARE, 0, 2), [1e6, 1, 1, 1e6], 2),
        (ShortestPath(nx.complete_graph(3), 0, 2), [0.1, 0.3, 0.2], 2),
        (SpanningTree(SQUARE), [0, 0, 0, 0], 4),
        (Matching(SQUARE), [0.1, 0.15, 0.15, 0.2], 2),
        (Matching(nx.complete_graph(3)), [1e6, 1e6, 1e6], 3),
        (Program(([[1, 1, 1]], 1, 1), (0, 1), 1), [1, 1, -1e12], 2),
        (Program(([[1, 1, 1]], 1, 1)), [0, 0, 0], 3),
        (Program(([[1, 1, 1]], 1, 1)), [1e6, 1e6, 1], 2),
        (Oracle(np.argmax), [2, 2, 1], 2),
    ],
)
def test_tied_actions_share_the_draws(actions, scores, optima):
    rows = bind(actions, len(scores)).solve_many(np.tile(scores, (DRAWS, 1)), Stream.seeded(0))
    counts = sorted(Counter(map(tuple, rows)).values())
    assert agree(counts, [1 / optima] * optima)


def test_routes_tie_as_under_explicit_noise():
    grid = nx.DiGraph(list(nx.grid_2d_graph(3, 4).edges))
    solver = bind(ShortestPath(grid, (0, 0), (2, 3)), len(grid.edges))
    routes = solver.enumerate(100)
    noise = np.random.default_rng(0).random((100_000, len(grid.edges)))
    chances = np.bincount(noise[:, routes].sum(axis=2).argmin(axis=1)) / len(noise)
    found = Counter(map(tuple, solver.solve_many(np.ones((10_000, 17)), Stream.seeded(0))))
    counts = [found[tuple(route)] for route in routes]
    assert agree(counts, chances)
    # The planted bug: picking uniformly among the best routes.
    assert not agree(np.full(len(routes), 10_000 / len(routes)), chances)


def test_a_cycle_that_is_zero_up_to_rounding_is_not_negative():
    graph = nx.DiGraph([(0, 1), (1, 2), (2, 0), (2, 3)])
    solver = bind(ShortestPath(graph, 0, 3), 4)
    rows = solver.solve_many(np.tile([-0.1, -0.2, 0.3, 0.0], (50, 1)), Stream.seeded(0))
    assert (rows == [0, 1, 3]).all()
