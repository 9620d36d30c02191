"""Networks: the spanning trees of a connected graph."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ...core.arrays import Floats, Ints
from ...core.errors import InputError
from ...core.jit import bind
from ..hulls.clusters import Clusters
from ..hulls.trees import TreeHull
from .base import LEAST_WEIGHT, TOLERANCE, Mixture, listed
from .graphs import EdgeSets, Graph


class SpanningTrees(EdgeSets):
    """The ways to connect all nodes without a cycle. Each edge is a component, in the order given.

    `edges` is a list of pairs or a NetworkX graph; directions are ignored. Bridges, loops and
    parallel edges are fine. A choice is a set of edges.

    >>> trees = SpanningTrees([("a", "b"), ("b", "c"), ("a", "c")])
    >>> sorted(trees.decode(trees.best({("a", "b"): 0.9, ("c", "b"): 0.2, ("a", "c"): 0.3})))
    [('a', 'c'), ('b', 'c')]
    """

    def __init__(self, edges: Any) -> None:
        self._graph = graph = Graph.read(edges, directed=False)
        self.components, self._nodes = graph.edges, len(graph.nodes)
        pieces = _biconnected_pieces(graph)
        cyclic = [piece for piece in pieces if len(piece) > 1]
        self._starts = np.cumsum([0, *map(len, cyclic)])
        constants = np.zeros(len(graph.edges))
        constants[[piece[0] for piece in pieces if len(piece) == 1]] = 1.0
        super().__init__(np.array([e for piece in cyclic for e in piece], np.int64), constants)

    def hull(self, binary: bool) -> TreeHull:
        return TreeHull.of(self._graph.ends[self.free], self._starts, self._nodes, binary)

    def _best(self, losses: Floats) -> Floats:
        return _GraphQueries(self._graph).first_tree(np.argsort(losses, kind="stable"))

    def _holds(self, usage: Floats) -> bool:
        rank = self._nodes - 1
        if abs(usage.sum() - rank) > TOLERANCE * rank:
            return False
        return _GraphQueries(self._graph).overfull(usage, 1.0 + TOLERANCE)[1] == 0

    def _peel(self, usage: Floats) -> Mixture:
        """Take away as much of a tree as leaves a multiple of a mixture of trees.

        That empties an edge or fills some clusters of nodes, and later trees must span those.
        """
        queries, mass, depths = _GraphQueries(self._graph), 1.0, np.zeros(self.dimension)
        # Whatever excess the usage starts with must not count as a cluster that has just filled.
        margin = 1e-10
        while queries.overfull(usage, 1.0 + 0.5 * margin)[1]:
            margin *= 10.0
        for _ in range(2 * self.dimension):
            tree = queries.first_tree(np.lexsort((-usage, -depths)))
            weight, filled = float(usage[tree > 0.0].min(initial=mass)), np.zeros(self.dimension)
            if weight <= LEAST_WEIGHT:
                return
            while weight > 0.0:
                inside, rank = queries.overfull(usage - weight * tree, mass - weight + margin)
                if rank <= inside @ tree:
                    break
                weight = float((mass * rank - inside @ usage) / (rank - inside @ tree))
                filled = inside
            depths += filled
            if weight > LEAST_WEIGHT:
                yield weight, tree
                usage -= weight * tree
                mass -= weight

    def __repr__(self) -> str:
        return f"SpanningTrees({self._nodes} nodes, {self.dimension} edges)"


class _GraphQueries:
    """Two compiled queries on one graph, which share their buffers."""

    def __init__(self, graph: Graph) -> None:
        self._order, self._values = np.zeros(len(graph.edges), np.int64), np.zeros(len(graph.edges))
        self._capacity, self._ends = np.zeros(1), graph.ends.ravel()
        self._clusters = Clusters.of(len(graph.nodes), len(graph.edges))

    def first_tree(self, order: Ints) -> Floats:
        """Return the tree of those edges, taken in this order, that close no cycle."""
        self._order[:] = order
        self._kruskal()
        return self._values.copy()

    def overfull(self, usage: Floats, capacity: float) -> tuple[Floats, int]:
        """Mark the edges inside overfull clusters, and count how many of them a tree can have."""
        self._values[:], self._capacity[0] = usage, capacity
        rank = self._cluster()
        return self._values.copy(), rank

    @cached_property
    def _kruskal(self) -> Callable[[], None]:
        return bind(_mark_tree, self._clusters, self._ends, self._order, self._values)

    @cached_property
    def _cluster(self) -> Callable[[], int]:
        return bind(_mark_overfull, self._clusters, self._ends, self._capacity, self._values)


def _mark_tree(clusters: Clusters, ends: Ints, order: Ints, marks: Floats) -> None:
    for node in range(clusters.leaders.size):
        clusters.leaders[node] = node
    for edge in order:
        one, other = clusters.leader(ends[2 * edge]), clusters.leader(ends[2 * edge + 1])
        marks[edge], clusters.leaders[one] = one != other, other


def _mark_overfull(clusters: Clusters, ends: Ints, capacity: Floats, values: Floats) -> int:
    nodes = clusters.leaders.size
    count = clusters.find(ends, values, nodes, capacity[0])
    for edge in range(values.size):
        values[edge] = clusters.leader(ends[2 * edge]) == clusters.leader(ends[2 * edge + 1])
    return nodes - count


def _biconnected_pieces(graph: Graph) -> list[list[int]]:
    """Group the edges that share a cycle, by depth-first search. A bridge is alone; loops are in none.

    A spanning tree is a spanning tree of each piece, chosen independently.
    """
    links: list[list[tuple[int, int]]] = [[] for _ in graph.nodes]
    for edge, (one, other) in enumerate(graph.ends.tolist()):
        links[one].append((edge, other))
        links[other].append((edge, one))
    depths, highest = {0: 0}, {0: 0}  # The least depth that a node's subtree has an edge to.
    pieces: list[list[int]] = []
    loose: list[int] = []
    trail = [(0, -1, 0, iter(links[0]))]
    while trail:
        node, entry, mark, rest = trail[-1]
        for edge, other in rest:
            if other not in depths:
                depths[other] = highest[other] = len(trail)
                trail.append((other, edge, len(loose), iter(links[other])))
                loose.append(edge)
                break
            if edge != entry and depths[other] < depths[node]:
                loose.append(edge)
                highest[node] = min(highest[node], depths[other])
        else:
            trail.pop()
            if trail:
                parent = trail[-1][0]
                highest[parent] = min(highest[parent], highest[node])
                if highest[node] >= depths[parent]:
                    pieces.append(loose[mark:])
                    del loose[mark:]
    if len(depths) < len(graph.nodes):
        apart = listed(node for number, node in enumerate(graph.nodes) if number not in depths)
        raise InputError(
            f"The graph is disconnected: nothing joins {graph.nodes[0]!r} to {apart}. "
            "Add edges, or leave those nodes out."
        )
    return pieces
