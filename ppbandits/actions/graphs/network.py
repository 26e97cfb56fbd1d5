"""A graph's arcs: pruned and laid out for the shortest-path kernels, and their routes counted."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
from scipy.sparse import csgraph, csr_array
from scipy.sparse.linalg import cg

from ppbandits.actions.graphs.search import Acyclic, Cyclic
from ppbandits.core.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Arcs:
    """The ways to travel along components, between nodes `0..nodes-1`."""

    nodes: int
    tail: Ints
    head: Ints
    component: Ints

    @classmethod
    def along(cls, nodes: int, tails: Ints, heads: Ints, directed: bool) -> Arcs:
        components = np.arange(len(tails))
        if directed:
            return cls(nodes, tails, heads, components)
        return cls(nodes, np.r_[tails, heads], np.r_[heads, tails], np.tile(components, 2))

    def __getitem__(self, kept: Any) -> Arcs:
        return Arcs(self.nodes, self.tail[kept], self.head[kept], self.component[kept])

    def _matrix(self) -> Any:
        return csr_array((np.ones(len(self.tail)), (self.tail, self.head)), (self.nodes,) * 2)

    def hops(self, start: int, *, backward: bool = False) -> Floats:
        """Return the fewest arcs from `start` to each node, or from each node to it."""
        matrix = self._matrix()
        return csgraph.dijkstra(matrix.T if backward else matrix, indices=start, unweighted=True)

    def on_walks(self, source: int, target: int) -> Bools:
        """Return which arcs lie on some walk from `source` to `target`."""
        return self.hops(source)[self.tail] + self.hops(target, backward=True)[self.head] < np.inf

    def on_routes(self, source: int, target: int) -> Bools:
        """Rule out arcs that only a walk which repeats a node can use, such as dead ends."""
        kept = (self.tail != self.head) & (self.head != source) & (self.tail != target)
        ends = zip(self.tail[kept].tolist(), self.head[kept].tolist(), strict=True)
        # With an edge from its end back to its start, a route is a cycle, so it lies in one block.
        blocks = nx.biconnected_components(nx.Graph([(source, target), *ends]))
        block = next((list(nodes) for nodes in blocks if {source, target} <= nodes), [])
        return kept & np.isin(self.tail, block) & np.isin(self.head, block)

    def leaving(self) -> list[list[tuple[int, int]]]:
        """Return the head and the component of each node's arcs."""
        lists: list[list[tuple[int, int]]] = [[] for _ in range(self.nodes)]
        for tail, head, component in np.c_[self.tail, self.head, self.component].tolist():
            lists[tail].append((head, component))
        return lists

    def generations(self) -> list[list[int]] | None:
        """Return the nodes in topological layers, or None if there is a cycle."""
        graph = nx.DiGraph(list(zip(self.tail.tolist(), self.head.tolist(), strict=True)))
        try:
            return list(nx.topological_generations(graph))
        except nx.NetworkXUnfeasible:
            return None

    def log_routes(self, source: int, target: int) -> tuple[float, float]:
        """Return bounds on the log of the number of routes. They meet where there is no cycle."""
        layers = self.generations()
        if layers is not None:
            exact = self._log_forward_routes([n for layer in layers for n in layer], source, target)
            return exact, exact
        progress = self._potentials(source, target)
        low = self._log_forward_routes(np.argsort(progress, kind="stable").tolist(), source, target)
        return low, float(np.log(np.bincount(self.tail).clip(1)).sum())

    def _potentials(self, source: int, target: int) -> Floats:
        """Return voltages for a current from target to source. Going uphill seldom dead-ends."""
        laplacian = csgraph.laplacian(self._matrix(), symmetrized=True)
        current = np.zeros(self.nodes)
        current[[source, target]] = -1, 1
        return cg(laplacian, current, maxiter=500)[0]

    def _log_forward_routes(self, order: list[int], source: int, target: int) -> float:
        """Count the routes that visit nodes in this order."""
        leaving, logs = self.leaving(), {target: 0.0}
        for node in reversed(order):
            onward = [logs[head] for head, _ in leaving[node] if head in logs]
            if onward and node != target:
                logs[node] = float(np.logaddexp.reduce(onward))
        return logs.get(source, -np.inf)

    def routes(self, source: int, target: int) -> Iterator[list[int]]:
        """Yield every route's components.

        As in Johnson's algorithm for cycles, a node that led nowhere stays blocked until one of
        its successors is freed. A plain search can spend exponential time between two routes.
        """
        leaving = self.leaving()
        blocked = {source}
        blocked_by: list[set[int]] = [set() for _ in range(self.nodes)]
        route: list[int] = []
        found = 0
        stack = [(source, iter(leaving[source]), found)]
        while stack:
            node, arcs, found_before = stack[-1]
            for head, component in arcs:
                if head == target:
                    found += 1
                    yield [*route, component]
                elif head not in blocked:
                    blocked.add(head)
                    route.append(component)
                    stack.append((head, iter(leaving[head]), found))
                    break
            else:
                stack.pop()
                del route[-1:]
                if found == found_before:
                    for head, _ in leaving[node]:
                        blocked_by[head].add(node)
                    continue
                freed = [node]
                while freed:
                    if (node := freed.pop()) in blocked:
                        blocked.remove(node)
                        freed.extend(blocked_by[node])
                        blocked_by[node].clear()


def lay_out(arcs: Arcs, ends: tuple[int, int] | None) -> tuple[Any, Ints, int]:
    """Return a network for the kernels, each node's number in it, and a bound on a route's arcs.

    With `ends`, it holds only what lies between them.
    """
    if ends is not None:
        arcs = arcs[arcs.on_walks(*ends)]
    layers = arcs.generations()
    used = np.union1d(arcs.tail, arcs.head) if layers is None else np.concatenate([[], *layers])
    order = used.astype(np.int64)
    if ends is None or not len(order):
        order = np.r_[order, np.setdiff1d(np.arange(arcs.nodes), order)]
    nodes = len(order)
    number = np.full(arcs.nodes, -1)
    number[order] = np.arange(nodes)
    arcs = arcs[np.argsort(number[arcs.tail], kind="stable")]
    tail, head = number[arcs.tail], number[arcs.head]
    first_out = np.searchsorted(tail, np.arange(nodes + 1))
    shared: list[Any] = [
        *_unsigned(first_out, tail, head, arcs.component),
        *(np.zeros(len(tail)), np.zeros(nodes), np.full(nodes, -1)),
    ]
    if layers is not None:
        return Acyclic(*shared), number, max(len(layers) - 1, 1)
    useful = tail != head if ends is None else arcs.on_routes(*ends)
    entering = np.lexsort((~useful, head))
    first_in = np.searchsorted(head[entering], np.arange(nodes + 1))
    last_useful = first_in[:-1] + np.bincount(head[useful], minlength=nodes)
    room = len(tail) + nodes
    scratch = np.zeros(room), np.zeros(room, np.int64), np.zeros(nodes, bool)
    fields: list[Any] = [*shared, *_unsigned(first_in, last_useful, entering), *scratch]
    return Cyclic(*fields), number, max(len(np.unique(tail[useful])), 1)


def _unsigned(*arrays: Ints) -> list[Any]:
    return [array.astype(np.uint32) for array in arrays]
