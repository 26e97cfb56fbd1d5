"""Actions that are matchings of a graph."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csgraph, csr_array, vstack

from ppbandits.actions.graphs.edges import GraphSet, GraphSolver
from ppbandits.actions.noise import with_noise
from ppbandits.actions.polytope import Polytope
from ppbandits.actions.protocol import USUAL, Choice, Constraints, Solver
from ppbandits.actions.structure import Kind, Structure
from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import ActionError
from ppbandits.core.labels import Labels
from ppbandits.jit import Stream

# Past these sizes, HiGHS takes over from a dense assignment and from networkx's blossoms.
_MOST_CELLS = 10_000_000
_MOST_BLOSSOM_NODES = 40  # beyond this, HiGHS is quicker than networkx


class Matching(GraphSet):
    """An action is a tuple of edges that share no node. Directions and self-loops are ignored.

    When maximising it may have any size. When minimising it has as many edges as possible, since
    the empty matching would otherwise beat all positive costs.
    """

    def bind(self, labels: Labels, minimize: bool) -> Solver:
        return MatchingSolver(self, labels, minimize)


class _Pairs:
    """The edges that a matching may use. If `largest`, only the largest matchings count."""

    def __init__(self, tails: Ints, heads: Ints, edges: Ints, largest: bool) -> None:
        self.edges = edges[tails[edges] != heads[edges]]
        self.ends = np.c_[tails, heads][self.edges]
        self.graph = nx.Graph(self.ends.tolist())
        self.sides = None
        if len(self.edges) and nx.is_bipartite(self.graph):
            color = nx.bipartite.color(self.graph)
            left_first = np.array([sorted(pair, key=color.get) for pair in self.ends.tolist()])
            self.sides = [np.unique(side, return_inverse=True)[1] for side in left_first.T]
        self.size = None
        if largest and self.sides is not None:
            pattern = csr_array((np.ones(len(self.edges)), tuple(self.sides)))
            self.size = int((csgraph.maximum_bipartite_matching(pattern) >= 0).sum())
        elif largest:
            self.size = len(nx.max_weight_matching(self.graph))

    def cheapest(self, costs: Floats, scales: Floats) -> Floats:
        """Return the 0/1 vector of the best matching for each row of costs."""
        points = np.zeros(costs.shape)
        dense = self.sides is not None and max(map(np.max, self.sides)) ** 2 <= _MOST_CELLS
        if not dense and len(self.graph) > _MOST_BLOSSOM_NODES:
            return self._polytope().cheapest(costs, scales)
        for point, row in zip(points, costs, strict=True):
            point[self._assign(row) if dense else self._blossom(row)] = 1
        return points

    def _assign(self, costs: Floats) -> Ints:
        assert self.sides is not None
        rows, columns = self.sides
        height, width = rows.max() + 1, columns.max() + 1
        if self.size is None:
            table = np.zeros((height, width))
        else:
            # Free columns take exactly the rows that a largest matching leaves out.
            table = np.zeros((height, width + height - self.size))
            table[:, :width] = np.inf
        np.minimum.at(table, (rows, columns), costs)
        assigned, partners = linear_sum_assignment(table)
        partner = np.full(height, -1)
        partner[assigned] = partners
        hits = np.flatnonzero((partner[rows] == columns) & (table[rows, columns] == costs))
        return hits[np.unique(rows[hits], return_index=True)[1]]

    def _blossom(self, costs: Floats) -> list[int]:
        graph = nx.Graph()
        # Dearest first, so that the cheapest of parallel edges stays.
        for index in np.argsort(-costs).tolist():
            graph.add_edge(*self.ends[index].tolist(), weight=-float(costs[index]), index=index)
        pairs = nx.max_weight_matching(graph, maxcardinality=self.size is not None)
        return [graph.edges[pair]["index"] for pair in pairs]

    def _polytope(self) -> Polytope:
        count = len(self.edges)
        meets = csr_array((np.ones(2 * count), (self.ends.ravel(), np.arange(2 * count) // 2)))
        low, high = np.zeros(meets.shape[0]), np.ones(meets.shape[0])
        if self.size is not None:
            meets = vstack([meets, csr_array(np.ones((1, count)))], format="csr")
            low, high = np.r_[low, self.size], np.r_[high, self.size]
        # The vertices of a bipartite graph's polytope are whole already.
        integrality = np.full(count, int(self.sides is None))
        return Polytope(meets, low, high, np.zeros(count), np.ones(count), integrality)

    def matchings(self) -> Iterator[list[int]]:
        """Yield every matching that counts, by giving the first free node each partner, or none."""
        nodes = [
            node
            for part in nx.connected_components(self.graph)
            for node in nx.bfs_tree(self.graph, min(part))
        ]
        bit = {node: 1 << place for place, node in enumerate(nodes)}
        options: dict[int, list[tuple[int, int]]] = {value: [] for value in bit.values()}
        for (tail, head), edge in zip(self.ends.tolist(), self.edges.tolist(), strict=True):
            options[min(bit[tail], bit[head])].append((bit[tail] | bit[head], edge))
        stack: list[tuple[int, list[int]]] = [((1 << len(nodes)) - 1, [])]
        while stack:
            free, chosen = stack.pop()
            if len(chosen) + free.bit_count() // 2 < (self.size or 0):
                continue
            if not free or len(chosen) == self.size:
                yield sorted(chosen)
                continue
            first = free & -free
            stack.append((free ^ first, chosen))
            stack += [
                (free ^ pair, [*chosen, edge])
                for pair, edge in options[first]
                if free & pair == pair
            ]


class MatchingSolver(GraphSolver):
    def __init__(self, actions: Matching, labels: Labels, minimize: bool) -> None:
        super().__init__(actions, labels, minimize)
        self.width, self.directed = max(min(len(self.nodes) // 2, len(self.edges)), 1), False
        self.structure = Structure(Kind.MATCHING)

    @cached_property
    def _usual_pairs(self) -> _Pairs:
        return _Pairs(self.tails, self.heads, self.open_components(USUAL), self.minimize)

    def _pairs(self, constraints: Constraints) -> _Pairs:
        if constraints.available is None:
            return self._usual_pairs
        return _Pairs(self.tails, self.heads, self.open_components(constraints), self.minimize)

    def solve(self, scores: Floats, stream: Stream, constraints: Constraints = USUAL) -> Choice:
        (row,) = self.solve_many(np.asarray(scores)[None], stream, constraints)
        return row[row >= 0]

    def solve_many(self, scores: Floats, stream: Stream, constraints: Constraints = USUAL) -> Any:
        pairs = self._pairs(constraints)
        costs = self.sign * self.close(scores, USUAL)[:, pairs.edges]
        points = with_noise(pairs.cheapest, costs, stream) if len(pairs.edges) else costs
        return self.rows((pairs.edges[point > 0.5].tolist() for point in points), len(points))

    def check(self, choice: Ints, constraints: Constraints) -> None:
        super().check(choice, constraints)
        uses = np.bincount(np.r_[self.tails[choice], self.heads[choice]], minlength=1)
        if uses.max() > 1:
            raise ActionError(
                f"not a matching: its edges touch {self.nodes[uses.argmax()]!r} more than once"
            )
        if self.minimize and len(choice) != (size := self._pairs(constraints).size):
            raise ActionError(
                f"when minimising, a matching must be largest: {size} edges, not {len(choice)}"
            )

    def enumerate(self, limit: int, constraints: Constraints = USUAL) -> Any | None:
        pairs = self._pairs(constraints)
        # Every part of a matching is one too. Among the largest alone, dead ends grow as fast.
        if len(nx.maximal_matching(pairs.graph)) > np.log2(limit + 1) + 12 * self.minimize:
            return None
        return self.rows(pairs.matchings(), limit)

    def log_count(self, constraints: Constraints = USUAL) -> float:
        pairs = self._pairs(constraints)
        if (rows := self.enumerate(10_000, constraints)) is not None:
            return float(np.log(len(rows)))
        # A matching gives each node at most one of the edges that are assigned to that node.
        sides = pairs.sides or [pairs.ends.min(axis=1)]
        return min(float(np.log1p(np.bincount(side)).sum()) for side in sides)

    def describe(self) -> str:
        return f"a {'largest ' * self.minimize}matching in {self.describe_graph()}"

    def identity(self) -> str:
        return self.fingerprint("matching")
