"""Actions that are spanning trees of a graph."""

from collections.abc import Iterator
from typing import Any

import networkx as nx
import numpy as np
from scipy.sparse import csgraph, csr_array
from scipy.sparse.linalg import splu

from ppbandits.actions.components import KernelSolver
from ppbandits.actions.graphs.edges import GraphSet, GraphSolver
from ppbandits.actions.ordering import sort_by_cost
from ppbandits.actions.protocol import USUAL, Constraints, Solver
from ppbandits.actions.structure import Kind, Structure
from ppbandits.core.arrays import Bools, Floats, Ints
from ppbandits.core.errors import ActionError
from ppbandits.core.labels import Labels
from ppbandits.jit import Stream, Struct, kernel, struct


class SpanningTree(GraphSet):
    """An action is a tuple of edges that join all nodes with no cycle. Directions are ignored."""

    minimizes = True

    def __init__(self, graph: Any) -> None:
        super().__init__(graph)
        if len(self.nodes) < 2:
            raise ActionError("the graph has one node, so its spanning tree has no edge to choose")
        _require_connected(self.nodes, self.tails, self.heads, "; pass one connected component")

    def bind(self, labels: Labels, minimize: bool) -> Solver:
        return TreeSolver(self, labels, minimize)


def _adjacency(nodes: int, tails: Ints, heads: Ints) -> Any:
    return csr_array((np.ones(len(tails)), (tails, heads)), (nodes, nodes))


def _require_connected(nodes: tuple[Any, ...], tails: Ints, heads: Ints, remedy: str) -> None:
    count, part = csgraph.connected_components(_adjacency(len(nodes), tails, heads), directed=False)
    if count > 1:
        apart = nodes[np.argmax(part != part[0])]
        raise ActionError(f"no spanning tree: {nodes[0]!r} is not connected to {apart!r}{remedy}")


@struct
class Kruskal(Struct):
    sign: float
    tails: Ints
    heads: Ints
    parent: Ints
    order: Ints
    keys: Floats
    taken: Bools

    @kernel
    def solve(self, scores: Floats, stream: Stream, out: Ints) -> int:
        parent, order, taken = self.parent, self.order, self.taken
        for node in range(len(parent)):
            parent[node] = node
        usable: Any = np.int64(0)
        for edge in range(len(scores)):
            taken[edge], order[usable] = False, edge
            usable += self.sign * scores[edge] < np.inf
        sort_by_cost(scores, self.sign, order, usable, self.keys, stream)
        for place in range(usable):
            edge = order[place]
            one, other = _root(parent, self.tails[edge]), _root(parent, self.heads[edge])
            parent[one], taken[edge] = other, one != other
        count = 0
        for edge in range(len(scores)):
            if taken[edge]:
                out[count] = edge
                count += 1
        return count if count == len(parent) - 1 else -1


@kernel
def _root(parent: Ints, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


class TreeSolver(GraphSolver, KernelSolver):
    def __init__(self, actions: SpanningTree, labels: Labels, minimize: bool) -> None:
        super().__init__(actions, labels, minimize)
        nodes, edges = len(self.nodes), len(self.edges)
        self.width, self.directed = nodes - 1, False
        self.structure = Structure(Kind.TREE, compiled=True)
        self.kernel = Kruskal(
            self.sign,
            self.tails,
            self.heads,
            np.arange(nodes),
            np.arange(edges),
            np.zeros(edges),
            np.zeros(edges, bool),
        )

    def _open_edges(self, constraints: Constraints) -> Ints:
        edges = self.open_components(constraints)
        remedy = " by the available edges; make more available"
        _require_connected(self.nodes, self.tails[edges], self.heads[edges], remedy)
        return edges[self.tails[edges] != self.heads[edges]]

    def failure(self, scores: Floats, constraints: Constraints) -> ActionError:
        self._open_edges(constraints)
        return super().failure(scores, constraints)

    def check(self, choice: Ints, constraints: Constraints) -> None:
        super().check(choice, constraints)
        if len(choice) != self.width:
            raise ActionError(f"a spanning tree has {self.width} edges here, not {len(choice)}")
        remedy = " by the action's edges, which hold a cycle"
        _require_connected(self.nodes, self.tails[choice], self.heads[choice], remedy)

    def enumerate(self, limit: int, constraints: Constraints = USUAL) -> Any | None:
        if self.log_count(constraints) > np.log(limit + 0.5):
            return None
        edges = self._open_edges(constraints)
        listed = np.c_[self.tails[edges], self.heads[edges], edges].tolist()
        return self.rows(map(sorted, _trees(listed)), limit)

    def log_count(self, constraints: Constraints = USUAL) -> float:
        edges = self._open_edges(constraints)
        adjacency = _adjacency(len(self.nodes), self.tails[edges], self.heads[edges])
        laplacian = csgraph.laplacian(adjacency + adjacency.T).tocsc()[1:, 1:]
        if len(self.nodes) > 2000 and len(edges) > len(self.nodes) + 2000:
            # Hadamard's bound, where the factors could fill memory.
            return float(np.log(laplacian.diagonal()).sum())
        # Kirchhoff's theorem: the count is this determinant.
        return max(float(np.log(np.abs(splu(laplacian).U.diagonal())).sum()), 0.0)

    def describe(self) -> str:
        return f"a spanning tree of {self.describe_graph()}"

    def identity(self) -> str:
        return self.fingerprint("tree")


def _trees(edges: list[list[int]]) -> Iterator[list[int]]:
    """Yield every spanning tree of the connected graph with edges `[tail, head, component]`.

    Each edge is a vector over GF(2) of the basic cycles through it. A tree leaves out a set of
    edges whose vectors form a basis, and such sets are small wherever trees are few.
    """
    tree = nx.Graph()
    parts = nx.utils.UnionFind()
    spare = []
    for tail, head, component in edges:
        if parts[tail] == parts[head]:
            spare.append((tail, head, component))
        else:
            parts.union(tail, head)
            tree.add_edge(tail, head, component=component)
    cycles = {component: 0 for _, _, component in edges}
    for bit, (tail, head, component) in enumerate(spare):
        steps = nx.utils.pairwise(nx.shortest_path(tree, tail, head))
        for member in [component, *(tree.edges[step]["component"] for step in steps)]:
            cycles[member] |= 1 << bit
    # Parallel edges make the cycles many, so the search keeps a stack of its own.
    stack: list[tuple[tuple[int, ...], list[tuple[int, int]]]] = [((), list(cycles.items()))]
    while stack:
        dropped, candidates = stack.pop()
        if len(dropped) == len(spare):
            yield list(cycles.keys() - dropped)
            continue
        basis: list[int] = []
        for place in reversed(range(len(candidates))):
            component, vector = candidates[place]
            if len(basis) < len(spare) - len(dropped):
                rest = vector
                for other in basis:
                    rest = min(rest, rest ^ other)
                basis += [rest] * bool(rest)
            # Branch only where the edges from here on can still complete a basis.
            if vector and len(basis) == len(spare) - len(dropped):
                later = candidates[place + 1 :] if len(basis) > 1 else []
                stack.append(((*dropped, component), [(c, min(v, v ^ vector)) for c, v in later]))
