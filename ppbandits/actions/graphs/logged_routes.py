"""Make sense of a route that a log gives without its order, its ends or some of its edges."""

import networkx as nx

from ppbandits.actions.graphs.edges import GraphSolver
from ppbandits.actions.protocol import Constraints
from ppbandits.core.errors import ActionError


def own_ends(solver: GraphSolver, edges: list[int]) -> Constraints:
    """Where a log does not give a route's ends, take those that its edges have."""
    tails, heads = solver.tails[edges].tolist(), solver.heads[edges].tolist()
    nodes = tails + heads
    ends = [node for node in nodes if nodes.count(node) == 1] or nodes or [0]
    return Constraints({"source": solver.nodes[ends[0]], "target": solver.nodes[ends[-1]]})


def in_travel_order(solver: GraphSolver, edges: list[int], node: int) -> list[int]:
    """Follow the edges from `node`. Any that are never reached come last."""
    left = {edge: (int(solver.tails[edge]), int(solver.heads[edge])) for edge in edges}
    route = []
    while onward := [e for e, ends in left.items() if node in ends[: 1 if solver.directed else 2]]:
        route.append(onward[0])
        tail, head = left.pop(onward[0])
        node = head if tail == node else tail
    return [*route, *left]


def require_stretches(solver: GraphSolver, edges: list[int]) -> None:
    """The part of a route that was seen is stretches of road that neither fork nor close."""
    tails, heads = solver.tails[edges].tolist(), solver.heads[edges].tolist()
    graph = nx.MultiGraph(zip(tails, heads, strict=True))
    forks = any(degree > 2 for _, degree in graph.degree) or (
        solver.directed and min(len(set(tails)), len(set(heads))) < len(edges)
    )
    if forks or (edges and not nx.is_forest(graph)):
        raise ActionError(f"the edges {[solver.labels[at] for at in edges]} fork or form a loop")
