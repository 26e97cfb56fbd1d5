"""Shortest-path kernels. Searches run back from the target, so routes read off in travel order."""

from typing import Any

import numpy as np

from ppbandits.actions.ordering import ROUNDING, heap_push, heap_replace
from ppbandits.core.arrays import Bools, Floats, Ints
from ppbandits.jit import Stream, Struct, kernel, struct

# Unsigned, since Numba tests every signed index for wrapping round.
Indices = np.typing.NDArray[np.uint32]


@struct
class Network(Struct):
    """Arcs sorted by tail: those from `node` run from `first_out[node]` to the next node's first.

    A search reads `cost`, and leaves each node's `distance` to the target and the arc `via` which
    it gets there, or -1. An infinite cost closes an arc.
    """

    first_out: Indices
    tail: Indices
    head: Indices
    component: Indices
    cost: Floats
    distance: Floats
    via: Ints


@struct
class Acyclic(Network):
    """A network whose nodes are numbered in topological order."""

    @kernel
    def search(self, source: int, target: int, negative: bool) -> bool:
        first_out, head, cost = self.first_out, self.head, self.cost
        distance, via = self.distance, self.via
        for node in range(len(distance)):
            distance[node], via[node] = np.inf, -1
        distance[target] = 0.0
        for node in range(target - 1, source - 1, -1):
            least, best = np.inf, -1
            for arc in range(first_out[node], first_out[node + 1]):
                length = cost[arc] + distance[head[arc]]
                # Arithmetic, because a branch here is mispredicted half of the time.
                best += (length < least) * (np.int64(arc) - best)
                least = length if length < least else least
            distance[node], via[node] = least, best
        return distance[source] < np.inf

    @kernel
    def cycle_bound(self, size: float, negative: bool) -> float:
        """Return a cost above which an arc cannot lie on a cycle of length zero."""
        return -np.inf


@struct
class Cyclic(Network):
    """Any network. `entering` lists arcs by head; those before `last_useful` can be on a route."""

    first_in: Indices
    last_useful: Indices
    entering: Indices
    keys: Floats
    items: Ints
    waiting: Bools

    @kernel
    def search(self, source: int, target: int, negative: bool) -> bool:
        distance, via = self.distance, self.via
        for node in range(len(distance)):
            distance[node], via[node] = np.inf, -1
        if negative:
            return self.bellman_ford(source, target)
        first_in, last_useful, entering = self.first_in, self.last_useful, self.entering
        tail, cost, keys, items = self.tail, self.cost, self.keys, self.items
        distance[target], keys[0], items[0] = 0.0, 0.0, target
        size: Any = np.int64(1)  # A literal would compile the heap twice.
        # Dijkstra's algorithm, continued just past the source so that every tie is seen.
        while size > 0 and keys[0] <= distance[source] * (1 + 2 * ROUNDING):
            reached, settled = keys[0], np.uint32(items[0])
            size -= 1
            heap_replace(keys, items, size, keys[size], items[size])
            if reached > distance[settled]:
                continue
            for place in range(first_in[settled], last_useful[settled]):
                arc = entering[place]
                length, before = reached + cost[arc], tail[arc]
                if length < distance[before]:
                    distance[before], via[before] = length, arc
                    heap_push(keys, items, size, length, tail[arc] + 0)
                    size += 1
        return distance[source] < np.inf

    @kernel
    def bellman_ford(self, source: int, target: int) -> bool:
        """Search with costs of any sign. A negative cycle fails, and is left in `via`."""
        distance, via, queue, waiting = self.distance, self.via, self.items, self.waiting
        tail, head, cost, nodes = self.tail, self.head, self.cost, len(self.distance)
        # Nodes that the source cannot reach stay "waiting", so their cycles are never searched.
        for node in range(nodes):
            waiting[node] = True
        waiting[source], queue[0], size = False, source, 1
        while size > 0:
            size -= 1
            node = queue[size]
            for arc in range(self.first_out[node], self.first_out[node + 1]):
                if cost[arc] < np.inf and waiting[head[arc]]:
                    waiting[head[arc]], queue[size] = False, head[arc]
                    size += 1
        distance[target], queue[0], front, back = 0.0, target, 0, 1
        while front < back:
            node = queue[front % nodes]
            front += 1
            waiting[node] = False
            for place in range(self.first_in[node], self.first_in[node + 1]):
                arc = self.entering[place]
                length, before = distance[node] + cost[arc], tail[arc]
                # The margin keeps rounding from turning a cycle of length zero negative.
                if length + ROUNDING / 4 * (abs(length) + abs(cost[arc])) < distance[before]:
                    distance[before], via[before] = length, arc
                    if not waiting[before]:
                        waiting[before], queue[back % nodes] = True, before
                        back += 1
            if front % nodes == 0 or front == back:
                # Now and then, and from the source at the end, see whether `via` goes in circles.
                node, steps = source if front == back else node, 0
                while via[node] >= 0:
                    node, steps = head[via[node]], steps + 1
                    if steps > nodes:
                        return False
        return distance[source] < np.inf

    @kernel
    def cycle_bound(self, size: float, negative: bool) -> float:
        return np.inf if negative else 2 * ROUNDING * size * len(self.distance)


@struct
class BestRoute(Struct):
    network: Any
    source: int
    target: int
    sign: float

    @kernel
    def solve(self, scores: Floats, stream: Stream, out: Ints) -> int:
        network, source, target, sign = self.network, self.source, self.target, self.sign
        first_out, head, component = network.first_out, network.head, network.component
        cost, distance, via = network.cost, network.distance, network.via
        if source == target:
            return 0
        negative = False
        for arc in range(len(cost)):
            value = sign * scores[component[arc]]
            cost[arc] = value
            negative |= value < 0
        count = 0
        for attempt in range(2):
            if not network.search(source, target, negative):
                return -1
            node, count, size = source, 0, 0.0
            while node != target:
                out[count] = component[via[node]]
                size += abs(cost[via[node]])
                node, count = head[via[node]], count + 1
            # The route is the only best one unless a second arc from one of its nodes has no slack.
            node, tight = source, 0
            while node != target:
                for other in range(first_out[node], first_out[node + 1]):
                    tight += _is_tight(cost[other], distance[node], distance[head[other]], size)
                node = head[via[node]]
            if tight == count or attempt == 1:
                break
            # Infinitely small noise: search again, over the arcs without slack, on the noise alone.
            bound = network.cycle_bound(size, negative)
            for arc in range(len(cost)):
                if _is_tight(cost[arc], distance[network.tail[arc]], distance[head[arc]], size):
                    cost[arc] = stream.generator.random() - (0.5 if cost[arc] > bound else 0.0)
                else:
                    cost[arc] = np.inf
            negative = True
        return count


@kernel
def _is_tight(cost: float, before: float, after: float, size: float) -> bool:
    return cost + after - before - ROUNDING * (size + abs(cost) + abs(after)) <= 0
