"""Routes: the paths from a source to a sink in a directed graph without cycles."""

import math
from collections.abc import Hashable, Iterable
from copy import deepcopy
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Floats, Ints
from ...core.errors import InputError
from ..hulls.flows import FlowHull
from .base import TOLERANCE, listed
from .graphs import Edge, EdgeSets, Graph, is_networkx


class Paths(EdgeSets):
    """The paths from `source` to `sink`. Each edge is a component, in the order given.

    `edges` is a list of `(from, to)` pairs or a directed NetworkX graph, without cycles. Edges that
    no path uses, or that all do, are fine. A choice is a list of nodes; where edges are parallel,
    `edges_of` tells which were taken, and `encode` takes that list too.

    >>> routes = Paths([("home", "work"), ("home", "cafe"), ("cafe", "work")], "home", "work")
    >>> routes.decode(routes.best([0.9, 0.2, 0.3]))
    ['home', 'cafe', 'work']
    """

    def __init__(self, edges: Any, source: Hashable, sink: Hashable) -> None:
        if is_networkx(edges) and not edges.is_directed():
            raise InputError(
                "The graph is undirected, so every edge is a cycle. Point each edge towards the "
                "sink, in a networkx.DiGraph or a list of (from, to) pairs."
            )
        self._graph = graph = Graph.read(edges, directed=True)
        self.components, self.source, self.sink = graph.edges, source, sink
        for role, node in (("source", source), ("sink", sink)):
            if node not in graph.nodes:
                raise InputError(f"The {role} {node!r} is none of the nodes {listed(graph.nodes)}.")
        if source == sink:
            raise InputError(f"The source and the sink are both {source!r}; they must differ.")
        live = _live_edges(graph, graph.nodes.index(source), graph.nodes.index(sink))

        # From here on, nodes are those on some path, numbered so that every edge leads upwards.
        order = [*dict.fromkeys(graph.ends[live, 0].tolist()), graph.nodes.index(sink)]
        numbers = np.zeros(len(graph.nodes), np.int64)
        numbers[order] = range(len(order))
        self._live, (self._tails, self._heads) = live, numbers[graph.ends[live].T]
        self._starts = np.searchsorted(self._tails, range(len(order)))

        # Every path crosses each gap between two numbers once. An edge alone over one is forced.
        crossing = self._outflows(np.ones(len(live))).cumsum()
        self._forced = crossing[self._tails] == 1.0
        constants = np.zeros(len(graph.edges))
        constants[live[self._forced]] = 1.0
        super().__init__(live[~self._forced], constants)

    def hull(self, binary: bool) -> FlowHull:
        return deepcopy(self._flows)._replace(binary=binary)

    @cached_property
    def _flows(self) -> FlowHull:
        supplies = self._missing(self.constants)
        return FlowHull.of(self._tails[~self._forced], self._heads[~self._forced], supplies)

    def _outflows(self, flows: Floats) -> Floats:
        """Return each node's outflow less its inflow, given the flows on live edges."""
        nodes = len(self._starts)
        out, back = np.bincount(self._tails, flows, nodes), np.bincount(self._heads, flows, nodes)
        return np.asarray(out - back, dtype=np.float64)

    def _missing(self, usage: Floats) -> Floats:
        """Return what each node has yet to send for a unit to flow from the source to the sink."""
        missing = -self._outflows(usage[self._live])
        missing[[0, -1]] += 1.0, -1.0
        return missing

    def _holds(self, usage: Floats) -> bool:
        return bool(np.abs(self._missing(usage)).max() <= TOLERANCE)

    def _best(self, losses: Floats) -> Floats:
        sink = len(self._starts) - 1
        distances, exits = [math.inf] * sink + [0.0], [0] * sink
        tails, heads = self._tails.tolist(), self._heads.tolist()
        costs = losses[self._live].tolist()
        for edge in reversed(range(len(costs))):
            if (distance := costs[edge] + distances[heads[edge]]) <= distances[tails[edge]]:
                distances[tails[edge]], exits[tails[edge]] = distance, edge
        return self._follow(exits)

    def draw(self, usage: Floats, rng: np.random.Generator) -> Floats:
        """Leave each node by an edge drawn in proportion to its usage."""
        marks = np.append(0.0, usage[self._live].cumsum())
        first, stop = self._starts[:-1], self._starts[1:]
        exits = np.searchsorted(marks, rng.uniform(marks[first], marks[stop]), "right") - 1
        return self._follow(exits.clip(first, stop - 1).tolist())

    def _follow(self, exits: list[int]) -> Floats:
        concept, node = np.zeros(self.dimension), 0
        while node < len(exits):
            concept[self._live[exits[node]]], node = 1.0, self._heads[exits[node]]
        return concept

    def edges_of(self, concept: ArrayLike) -> list[Edge]:
        """Return a path's edges, from the source to the sink."""
        self.decode(concept)
        return self._edges_at(np.flatnonzero(self.as_usage(concept).round()).tolist())

    def _edges_at(self, positions: list[int]) -> list[Edge]:
        return [self._graph.edges[k] for k in self._live[np.isin(self._live, positions)]]

    def _choice_of(self, positions: list[int]) -> list[Hashable]:
        return [self.source, *(edge[1] for edge in self._edges_at(positions))]

    def _names_in(self, choice: list[Any]) -> Iterable[Any]:
        return pairwise(choice) if choice[:1] == [self.source] else choice

    def __repr__(self) -> str:
        return f"Paths({self.dimension} edges, from {self.source!r} to {self.sink!r})"


def _live_edges(graph: Graph, source: int, sink: int) -> Ints:
    """Return the edges on some path from source to sink, in a topological order of their tails."""
    ends = graph.ends.tolist()
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for tail, head in ends:
        sorter.add(head, tail)
    try:
        ranks = {node: rank for rank, node in enumerate(sorter.static_order())}
    except CycleError as error:
        cycle = listed((graph.nodes[node] for node in error.args[1]), most=30)
        raise InputError(f"The graph has the cycle {cycle}. Remove one of its edges.") from None
    order = sorted(range(len(ends)), key=lambda edge: ranks[ends[edge][0]])
    reached, reaching = {source}, {sink}
    for forward, backward in zip(order, reversed(order), strict=True):
        if ends[forward][0] in reached:
            reached.add(ends[forward][1])
        if ends[backward][1] in reaching:
            reaching.add(ends[backward][0])
    if sink not in reached:
        raise InputError(
            f"The sink {graph.nodes[sink]!r} is unreachable from the source "
            f"{graph.nodes[source]!r}, which reaches only "
            f"{listed(graph.nodes[node] for node in sorted(reached))}. Check the edges' directions."
        )
    return np.array([e for e in order if ends[e][0] in reached and ends[e][1] in reaching])
