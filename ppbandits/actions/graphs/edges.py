"""What the action sets on a graph share: its edges' names, matched to a model's components."""

import math
from collections import Counter
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np

from ppbandits.actions.components import ComponentSolver, stable_text
from ppbandits.actions.protocol import ActionSet, Choice
from ppbandits.core.arrays import Floats
from ppbandits.core.errors import ActionError
from ppbandits.core.labels import Labels

Edge = tuple[Any, ...]


class GraphSet(ActionSet):
    """An action set whose components are the edges of a networkx graph.

    Attributes
    ----------
    graph
        A copy of the graph.
    edges
        The edges as `graph.edges` lists them, with their keys in a multigraph.
    labels
        A distinct string for each edge, fit for a model's coords.
    """

    def __init__(self, graph: Any) -> None:
        if not isinstance(graph, nx.Graph):
            raise ActionError(f"expected a networkx graph, not {type(graph).__name__}")
        self.graph = graph.copy()
        self.edges: tuple[Edge, ...] = tuple(graph.edges)
        if not self.edges:
            raise ActionError("the graph has no edges, so there is nothing to choose")
        self.labels = _label(self.edges, "->" if graph.is_directed() else "--")
        self.nodes = tuple(graph)
        self._node_index = {node: index for index, node in enumerate(self.nodes)}
        ends = [[self._node_index[edge[end]] for edge in self.edges] for end in (0, 1)]
        self.tails, self.heads = np.array(ends)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {len(self.nodes):,} nodes and {len(self.edges):,} edges>"

    def attribute(self, name: str) -> Floats:
        """Return each edge's attribute `name` as a float, also where it is stored as text."""
        values = np.empty(len(self.edges))
        for index, edge in enumerate(self.edges):
            data = self.graph.edges[edge]
            if name not in data:
                raise ActionError(f"the edge {edge!r} has no {name!r}; it has {list(data)}")
            try:
                values[index] = float(data[name])
            except TypeError, ValueError:
                values[index] = math.nan
            if math.isnan(values[index]):
                raise ActionError(f"{name!r} of the edge {edge!r} is {data[name]!r}, not a number")
        return values

    def find_node(self, node: Any, role: str) -> int:
        """Return the index of a node as someone typed it."""
        if isinstance(node, np.ndarray):
            node = node.tolist()
        try:
            return self._node_labels.find(node)
        except ActionError:
            some = ", ".join(map(repr, self.nodes[:5]))
            raise ActionError(
                f"the {role} {node!r} is not a node of the graph, whose nodes include {some}"
            ) from None

    def find_edge(self, name: Any) -> int | None:
        """Return the index of the edge with this label or these ends, if there is one."""
        if isinstance(name, list | np.ndarray):
            name = tuple(name)
        try:
            return self.edge_names[name]
        except KeyError, TypeError:
            if not isinstance(name, tuple):
                return None
        return self._edges_as_text.get(tuple(map(stable_text, name)))

    @cached_property
    def edge_names(self) -> dict[Hashable, int]:
        names: dict[Hashable, int] = {label: index for index, label in enumerate(self.labels)}
        for index, edge in enumerate(self.edges):
            names[edge] = index
            if not self.graph.is_directed():
                backwards = edge[1], edge[0], *edge[2:]
                names[backwards] = index
                names.setdefault(_label((backwards,), "--")[0], index)
        return names

    @cached_property
    def _node_labels(self) -> Labels:
        return Labels(self.nodes)

    @cached_property
    def _edges_as_text(self) -> dict[tuple[str, ...], int | None]:
        """Edges by the text of their ends, with or without a key. None where several fit."""
        found: dict[tuple[str, ...], int | None] = {}
        for name, index in self.edge_names.items():
            if isinstance(name, tuple):
                text = tuple(map(stable_text, name))
                for key in text, text[:2]:
                    found[key] = index if found.get(key, index) == index else None
        return found

    def match(self, labels: Labels) -> list[int]:
        """Return the edge behind each of the model's components."""
        found = [self.find_edge(label) for label in labels] if labels.named else []
        named = [index for index in found if index is not None]
        remedy = "use the action set's `.labels` as the model's coords"
        if not named:
            if len(labels) != len(self.edges):
                raise ActionError(
                    f"the model has {len(labels):,} components but the graph has "
                    f"{len(self.edges):,} edges; {remedy}"
                )
            return list(range(len(labels)))
        if len(named) < len(found):
            stray = labels[found.index(None)]
            raise ActionError(f"some coords name edges, but {stray!r} does not; {remedy}")
        for edge, count in zip(
            self.edges, np.bincount(named, minlength=len(self.edges)), strict=True
        ):
            if count != 1:
                raise ActionError(f"the coords name the edge {edge!r} {count} times; {remedy}")
        return named


def _label(edges: tuple[Edge, ...], link: str) -> tuple[str, ...]:
    def spell(edge: Edge, text: Any) -> str:
        return "#".join([text(edge[0]) + link + text(edge[1]), *map(text, edge[2:])])

    plain = [spell(edge, stable_text) for edge in edges]
    uses = Counter(plain)
    labels = []
    for edge, label in zip(edges, plain, strict=True):
        if uses[label] > 1:
            label = spell(edge, repr)
            while uses[label]:
                label += "*"
            uses[label] = 1
        labels.append(label)
    return tuple(labels)


class EdgeLabels(Labels):
    """A model's labels for edges. `find` also takes an edge's string label or its ends."""

    def __init__(self, labels: Labels, actions: GraphSet, order: list[int]) -> None:
        super().__init__(labels if labels.named else actions.labels)
        self._actions = actions
        self._component = np.argsort(order).tolist()
        aliases = ((name, self._component[edge]) for name, edge in actions.edge_names.items())
        self._exact = dict(aliases) | self._exact

    def find(self, label: Any) -> int:
        try:
            return self._exact[label]
        except KeyError, TypeError:
            edge = self._actions.find_edge(label)
        return super().find(label) if edge is None else self._component[edge]


class GraphSolver(ComponentSolver):
    """A solver over edges.

    Attributes
    ----------
    edges
        Each component's edge.
    tails, heads
        The indices in `nodes` of each component's ends. They can be swapped unless `directed`.
    """

    def __init__(self, actions: GraphSet, labels: Labels, minimize: bool) -> None:
        order = actions.match(labels)
        super().__init__(EdgeLabels(labels, actions, order), minimize, len(order))
        self.graph, self.nodes = actions.graph, actions.nodes
        self.directed = actions.graph.is_directed()
        self.edges = [actions.edges[index] for index in order]
        self.tails, self.heads = actions.tails[order], actions.heads[order]

    def name(self, choice: Choice) -> Any:
        edges = self.edges
        return tuple([edges[index] for index in choice.tolist()])

    def fingerprint(self, kind: str, *content: Any) -> str:
        arrange: Any = list if self.directed else sorted
        ends = [arrange(map(stable_text, edge[:2])) for edge in self.edges]
        return super().fingerprint(kind, self.directed, ends, *content)

    def describe_graph(self) -> str:
        return f"a graph of {len(self.nodes):,} nodes and {len(self.edges):,} edges"
