"""Every oracle against brute force, on generated small cases."""

from itertools import combinations, permutations, product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppbandits.actions import (
    Arms,
    Constraints,
    Matching,
    Program,
    Ranking,
    ShortestPath,
    SpanningTree,
    Subsets,
    TopM,
)
from ppbandits.actions.graphs.matching import MatchingSolver
from ppbandits.core.errors import ActionError
from ppbandits.core.labels import Labels
from ppbandits.jit import Stream

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
VALUES = [0.0, 1.0, 2.0, 0.1, 0.2, 0.3, 1.000001, 1e-7, 1e6, 1e12]
NODES = [0, 1, "1", (0, 1), "a b", 2.5]


@st.composite
def graphs(draw):
    graph = draw(st.sampled_from([nx.DiGraph, nx.Graph, nx.MultiDiGraph, nx.MultiGraph]))()
    ends = st.integers(0, draw(st.integers(1, 5)))
    pairs = draw(st.lists(st.tuples(ends, ends), min_size=2, max_size=10))
    if draw(st.booleans()):
        pairs = [(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]] or pairs
    graph.add_edges_from((NODES[tail], NODES[head]) for tail, head in pairs)
    return graph


def draw_round(data, size):
    values = VALUES + data.draw(st.sampled_from([[], [-1.0, -0.25, -2.0]]))
    scores = data.draw(st.lists(st.sampled_from(values), min_size=size, max_size=size))
    mask = st.lists(st.sampled_from([True, True, True, False]), min_size=size, max_size=size)
    available = data.draw(st.none() | mask.map(np.array))
    usable = [index for index in range(size) if available is None or available[index]]
    return np.array(scores), available, usable


def bind_shuffled(data, actions, minimize):
    edges = data.draw(st.permutations(actions.edges))
    return actions.bind(Labels(edges), minimize), edges


def subsets(pool):
    return [subset for size in range(len(pool) + 1) for subset in combinations(pool, size)]


def assert_solves(solver, scores, constraints, every):
    if not every:
        with pytest.raises(ActionError):
            solver.solve(scores, Stream.seeded(0), constraints)
        return
    choice = solver.solve(scores, Stream.seeded(0), constraints)
    assert tuple(choice) in every
    sign = 1 if solver.minimize else -1
    best = list(min(every, key=lambda action: sign * scores[list(action)].sum()))
    loss = sign * (scores[choice].sum() - scores[best].sum())
    assert (
        loss
        <= (1e-9 if isinstance(solver, MatchingSolver) else 1e-12)
        * np.abs(scores[[*best, *choice]]).sum()
    )
    (row,) = solver.solve_many(scores[None], Stream.seeded(0), constraints)
    assert row.tolist() == [*choice, *[-1] * (solver.width - len(choice))]
    assert solver.parse(solver.name(choice), constraints).tolist() == choice.tolist()
    rows = solver.enumerate(len(every), constraints)
    assert sorted(tuple(row[row >= 0]) for row in rows) == sorted(every)
    assert solver.enumerate(len(every) - 1, constraints) is None
    assert solver.log_count(constraints) >= np.log(len(every)) - 1e-9


@seeded
@given(st.data(), st.integers(1, 5), st.booleans())
def test_best_components(data, size, minimize):
    scores, available, usable = draw_round(data, size)
    m = data.draw(st.integers(1, size))
    listed = data.draw(st.lists(st.sampled_from(subsets(range(size)[::-1])), unique=True))
    listed = list({*listed, (0,)})
    for actions, every in [
        (Arms(), list(combinations(usable, 1))),
        (TopM(m), list(combinations(usable, m))),
        (TopM(m, at_most=True), [subset for subset in subsets(usable) if len(subset) <= m]),
        (Ranking(m), list(permutations(usable, m))),
        (Subsets(listed), [subset for subset in listed if set(subset) <= set(usable)]),
    ]:
        solver = actions.bind(Labels(range(size)), minimize)
        assert_solves(solver, scores, Constraints(available=available), every)
    ranked = scores[Ranking(m).bind(Labels(range(size)), minimize).solve(scores, Stream.seeded(0))]
    assert ranked.tolist() == sorted(scores, reverse=not minimize)[:m]


@pytest.mark.slow
@settings(seeded, max_examples=500)
@given(st.data(), graphs(), st.booleans(), st.booleans())
def test_routes(data, graph, minimize, fixed):
    source, target = (
        data.draw(st.sampled_from(nodes)) for nodes in (list(graph), list(graph)[::-1])
    )
    if fixed and not nx.has_path(graph, source, target):
        with pytest.raises(ActionError, match="unreachable"):
            ShortestPath(graph, source, target)
        return
    actions = ShortestPath(graph, source, target) if fixed else ShortestPath(graph)
    solver, edges = bind_shuffled(data, actions, minimize)
    costs, available, usable = draw_round(data, len(edges))
    scores = costs if minimize else -costs
    constraints = Constraints({"source": source, "target": target}, available)
    arcs = nx.MultiDiGraph()
    arcs.add_nodes_from(graph)
    for index in usable:
        for ends in [edges[index][:2], edges[index][1::-1]][: 2 - graph.is_directed()]:
            arcs.add_edge(*ends, index, weight=costs[index])
    between = (nx.descendants(arcs, source) | {source}) & (nx.ancestors(arcs, target) | {target})
    every = [
        tuple(key for *_, key in path) for path in nx.all_simple_edge_paths(arcs, source, target)
    ]
    try:
        solver.solve(scores, Stream.seeded(0), constraints)
    except ActionError as error:
        if every:
            assert "cycle" in str(error)
            assert nx.negative_edge_cycle(arcs.subgraph(between).copy())
            return
        assert "unreachable" in str(error)
    assert_solves(solver, scores, constraints, every)


@seeded
@given(st.data(), graphs(), st.booleans())
def test_matchings(data, graph, minimize):
    solver, edges = bind_shuffled(data, Matching(graph), minimize)
    scores, available, usable = draw_round(data, len(edges))
    every = [
        subset
        for subset in subsets(usable)
        if len({node for index in subset for node in edges[index][:2]}) == 2 * len(subset)
    ]
    if minimize:
        every = [subset for subset in every if len(subset) == len(every[-1])]
    assert_solves(solver, scores, Constraints(available=available), every)


@seeded
@given(st.data(), graphs(), st.booleans())
def test_spanning_trees(data, graph, minimize):
    if len(graph) < 2 or not nx.is_connected(graph.to_undirected()):
        with pytest.raises(ActionError, match="spanning tree"):
            SpanningTree(graph)
        return
    solver, edges = bind_shuffled(data, SpanningTree(graph), minimize)
    scores, available, usable = draw_round(data, len(edges))
    every = [
        subset
        for subset in combinations(usable, len(graph) - 1)
        if nx.is_tree(nx.MultiGraph([edges[index][:2] for index in subset]))
    ]
    assert_solves(solver, scores, Constraints(available=available), every)


@settings(seeded, max_examples=80)
@given(
    st.data(), st.lists(st.integers(-2, 4), min_size=1, max_size=4), st.booleans(), st.booleans()
)
def test_integer_programs(data, weights, minimize, listed):
    scores, available, usable = draw_round(data, len(weights))
    low = min(weights[0], 3)
    solver = Program(([weights], low, 5), (0, 2), 1).bind(Labels(range(len(weights))), minimize)
    if not listed:
        solver._all_points = None
    ranges = [range(3 if index in usable else 1) for index in range(len(weights))]
    every = [point for point in product(*ranges) if low <= np.dot(point, weights) <= 5]
    constraints = Constraints(available=available)
    if not every:
        with pytest.raises(ActionError, match="infeasible"):
            solver.solve(scores, Stream.seeded(0), constraints)
        return
    point = solver.solve(scores, Stream.seeded(0), constraints)
    best = (min if minimize else max)(every, key=scores.dot)
    assert solver.name(point) in every
    assert abs(scores @ (point - best)) <= 1e-9 * np.abs(scores) @ (point + best)
    assert sorted(map(tuple, solver.enumerate(100, constraints))) == every
    assert solver.log_count(constraints) >= np.log(len(every)) - 1e-9
