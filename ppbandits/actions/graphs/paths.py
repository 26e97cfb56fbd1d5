"""Actions that are routes through a graph."""

import copy
from typing import Any

import networkx as nx
import numpy as np

from ppbandits.actions.components import KernelSolver, solve_one, stable_text
from ppbandits.actions.graphs import logged_routes
from ppbandits.actions.graphs.edges import GraphSet, GraphSolver
from ppbandits.actions.graphs.network import Arcs, lay_out
from ppbandits.actions.graphs.search import BestRoute, Cyclic
from ppbandits.actions.protocol import USUAL, Constraints, Solver
from ppbandits.actions.structure import Kind, Structure
from ppbandits.core.arrays import Floats, Ints
from ppbandits.core.errors import ActionError, DataError
from ppbandits.core.labels import Labels
from ppbandits.jit import Stream


class ShortestPath(GraphSet):
    """An action is a tuple of edges that lead from `source` to `target`, in travel order.

    Without endpoints, they are read from each round's context, as `source` and `target`.
    """

    minimizes = True

    def __init__(self, graph: Any, source: Any = None, target: Any = None) -> None:
        super().__init__(graph)
        if (source is None) != (target is None):
            raise ActionError("give both source and target, or neither to read them from contexts")
        self.source = self.target = None
        if source is not None:
            self.source = self.nodes[self.find_node(source, "source")]
            self.target = self.nodes[self.find_node(target, "target")]
            if not nx.has_path(self.graph, self.source, self.target):
                raise _unreachable(self.source, self.target, USUAL)

    def bind(self, labels: Labels, minimize: bool) -> Solver:
        return PathSolver(self, labels, minimize)


class PathSolver(GraphSolver, KernelSolver):
    """`source` and `target` are indices in `nodes`, or None where `endpoints` must be asked."""

    def __init__(self, actions: ShortestPath, labels: Labels, minimize: bool) -> None:
        super().__init__(actions, labels, minimize)
        self._actions = actions
        self._arcs = Arcs.along(len(self.nodes), self.tails, self.heads, self.directed)
        self.source = self.target = None
        if actions.source is None:
            self._network, self._number, self.width = lay_out(self._arcs, None)
        else:
            self.source = actions.find_node(actions.source, "source")
            self.target = actions.find_node(actions.target, "target")
            ends = self.source, self.target
            self._network, self._number, self.width = lay_out(self._arcs, ends)
            self.kernel = self.kernel_for(USUAL)
        self.structure = Structure(
            Kind.ROUTE,
            compiled=True,
            ordered=True,
            needs_nonnegative=minimize and isinstance(self._network, Cyclic),
            context_names=("source", "target") if actions.source is None else (),
        )

    def endpoints(self, constraints: Constraints = USUAL) -> tuple[int, int]:
        """Return the indices in `nodes` of this round's source and target."""
        if self.source is not None and self.target is not None:
            return self.source, self.target
        if missing := [
            name for name in self.structure.context_names if name not in constraints.context
        ]:
            raise DataError(
                f"the route has no fixed endpoints, and the context lacks {missing[0]!r}; "
                'pass context={"source": ..., "target": ...}'
            )
        find = self._actions.find_node
        return find(constraints.context["source"], "source"), find(
            constraints.context["target"], "target"
        )

    def kernel_for(self, constraints: Constraints) -> Any:
        if self.kernel is not None:
            return self.kernel
        source, target = self.endpoints(constraints)
        return BestRoute(
            self._network, int(self._number[source]), int(self._number[target]), self.sign
        )

    def failure(self, scores: Floats, constraints: Constraints) -> ActionError:
        self._open_arcs(constraints)
        # A private copy, since another thread may overwrite the shared scratch space.
        private = copy.deepcopy(self.kernel_for(constraints))
        network = private.network
        solve_one(private, scores, Stream.seeded(0), np.empty(self.width, np.int64))
        arcs = network.via[network.via >= 0]
        steps = nx.DiGraph(np.c_[network.tail[arcs], network.head[arcs]].tolist())
        loop = next(nx.simple_cycles(steps), None)
        if loop is None:
            return super().failure(scores, constraints)
        cycle = network.component[network.via[loop]]
        names = ", ".join(map(repr, self.name(cycle[:20]))) + (", ..." if len(cycle) > 20 else "")
        found = f"the edges {names} form a cycle whose scores sum to {scores[cycle].sum():.4g}"
        if not self.directed:
            found += " (an undirected edge can be travelled back and forth)"
        if self.minimize:
            return ActionError(
                f"negative cycle: {found}, so no route is shortest; use a positive prior, such as "
                "LogNormal, or a `score` clipped at zero"
            )
        return ActionError(
            f"positive cycle: {found}, so no route is longest; maximise on a graph without cycles, "
            "or keep the scores at or below zero with the prior or a clipped `score`"
        )

    def _open_arcs(self, constraints: Constraints) -> Arcs:
        """Return the arcs on this round's walks, or raise `ActionError` if there is no route."""
        source, target = self.endpoints(constraints)
        arcs = self._arcs
        if constraints.available is not None:
            arcs = arcs[constraints.available[arcs.component]]
        arcs = arcs[arcs.on_walks(source, target)]
        if source != target and not len(arcs.tail):
            raise _unreachable(self.nodes[source], self.nodes[target], constraints)
        return arcs

    def check(self, choice: Ints, constraints: Constraints) -> None:
        super().check(choice, constraints)
        node, target = self.endpoints(constraints)
        visited = {node}
        for index in choice.tolist():
            tail, head = int(self.tails[index]), int(self.heads[index])
            if tail != node and (self.directed or head != node):
                raise ActionError(
                    f"the route has reached {self.nodes[node]!r}, which the edge "
                    f"{self.edges[index]!r} does not leave; list connected edges in travel order"
                )
            node = head if tail == node else tail
            if node in visited:
                raise ActionError(f"the route visits {self.nodes[node]!r} twice; cut out the loop")
            visited.add(node)
        if node != target:
            raise ActionError(
                f"the route ends at {self.nodes[node]!r}, not at the target {self.nodes[target]!r}"
            )

    def arrange(
        self, components: list[int], constraints: Constraints, in_order: bool
    ) -> tuple[list[int], Constraints]:
        if self.source is None and not constraints.context:
            constraints = logged_routes.own_ends(self, components)
        if not in_order:
            source, _ = self.endpoints(constraints)
            components = logged_routes.in_travel_order(self, components, source)
        return components, constraints

    def check_part(self, components: list[int]) -> None:
        logged_routes.require_stretches(self, components)

    def enumerate(self, limit: int, constraints: Constraints = USUAL) -> Any | None:
        ends = self.endpoints(constraints)
        if ends[0] == ends[1]:
            return self.rows([[]], limit)
        arcs = self._open_arcs(constraints)
        arcs = arcs[arcs.on_routes(*ends)]
        if arcs.log_routes(*ends)[0] > np.log(limit + 1):
            return None
        return self.rows(arcs.routes(*ends), limit)

    def log_count(self, constraints: Constraints = USUAL) -> float:
        ends = self.endpoints(constraints)
        if ends[0] == ends[1]:
            return 0.0
        arcs = self._open_arcs(constraints)
        return arcs[arcs.on_routes(*ends)].log_routes(*ends)[1]

    def describe(self) -> str:
        ends = "between each round's source and target"
        if self.source is not None:
            ends = f"from {self._actions.source!r} to {self._actions.target!r}"
        return f"a route {ends}, in {self.describe_graph()}"

    def identity(self) -> str:
        ends = () if self.source is None else (self._actions.source, self._actions.target)
        return self.fingerprint("path", [stable_text(node) for node in ends])


def _unreachable(source: Any, target: Any, constraints: Constraints) -> ActionError:
    cause = "; check the endpoints and the edges' directions"
    if constraints.available is not None:
        cause = " over the available edges; make more available"
    return ActionError(f"the target {target!r} is unreachable from the source {source!r}{cause}")
