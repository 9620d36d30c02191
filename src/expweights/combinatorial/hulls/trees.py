"""Projection onto the hull of spanning trees, by divide and conquer.

Project onto the right total alone. If some clusters of nodes then hold too much, the answer fills
each of them exactly. So solve each cluster's own graph, and the graph with the clusters contracted,
from the original logits. Those smaller graphs are the *minors*.
"""

from typing import NamedTuple, Self

import numpy as np

from ...core.arrays import Floats, Ints
from ...core.jit import outline
from .clusters import END, Clusters
from .sums import FAR, project_sum

_CAPACITY = 1.0 + 1e-11
"""With a little more than 1, rounding never joins two clusters by an edge that is merely full."""


class _Minors(NamedTuple):
    """A stack of minors to solve, each a linked list of edges with limits on its shift.

    A cluster's shift is above its parent's and the contraction's is below. Exact arithmetic sees to
    that by itself, but an excess of 1e-40 goes unseen.
    """

    first_edges: Ints
    next_edges: Ints
    ends: Ints
    lows: Floats
    highs: Floats


class _Minor(NamedTuple):
    """The minor in hand, with its edges and nodes numbered from 0."""

    edges: Ints
    ends: Ints
    numbers: Ints
    slots: Ints  # Where on the stack each cluster's edges go.
    logits: Floats
    usage: Floats


class _Work(NamedTuple):
    minors: _Minors
    minor: _Minor
    clusters: Clusters


class TreeHull(NamedTuple):
    """The spanning trees of graphs without loops or bridges, whose edges come graph by graph."""

    ends: Ints  # Edge e joins ends[2e] and ends[2e + 1].
    starts: Ints  # Graph g has the edges starts[g]:starts[g + 1].
    binary: bool
    scratch: _Work

    @classmethod
    def of(cls, ends: Ints, starts: Ints, nodes: int, binary: bool) -> Self:
        edges = len(ends)

        def whole(*lengths: int) -> list[Ints]:
            return [np.zeros(length, np.int64) for length in lengths]

        minors = _Minors._make([*whole(nodes, edges, 2 * edges), *np.zeros((2, nodes))])
        minor = _Minor._make([*whole(edges, 2 * edges, nodes, nodes), *np.zeros((2, edges))])
        work = _Work(minors, minor, Clusters.of(nodes, edges))
        return cls(ends.flatten(), starts.copy(), binary, work)

    @outline
    def project(self, logits: Floats, usage: Floats) -> float:
        minors, minor, clusters = self.scratch
        pending, slack = self._begin(), 0.0
        while pending:
            pending -= 1
            edges, nodes = self._take(pending, logits)
            low, high, found = minors.lows[pending], minors.highs[pending], minor.usage[:edges]
            shift, miss = project_sum(
                minor.logits[:edges], found, nodes - 1, self.binary, low, high
            )
            if nodes > 2 and 1 < clusters.find(minor.ends, found, nodes, _CAPACITY) < nodes:
                pending = self._split(pending, edges, nodes, shift)
            else:
                slack += miss
                for i in range(edges):
                    logits[minor.edges[i]], usage[minor.edges[i]] = minor.logits[i], found[i]
        return slack

    def _begin(self) -> int:
        """Put the whole graphs on the stack, and return its height."""
        minors = self.scratch.minors
        for arc in range(self.ends.size):
            minors.ends[arc] = self.ends[arc]
        for graph in range(self.starts.size - 1):
            for edge in range(self.starts[graph], self.starts[graph + 1]):
                minors.next_edges[edge] = edge + 1
            minors.next_edges[self.starts[graph + 1] - 1] = END
            minors.first_edges[graph] = self.starts[graph]
            minors.lows[graph], minors.highs[graph] = -FAR, FAR
        return self.starts.size - 1

    def _take(self, slot: int, logits: Floats) -> tuple[int, int]:
        """Take a minor in hand, and count its edges and nodes."""
        minors, minor, _ = self.scratch
        edge, edges, nodes = minors.first_edges[slot], 0, 0
        while edge != END:
            minor.edges[edges], minor.logits[edges] = edge, logits[edge]
            minor.numbers[minors.ends[2 * edge]] = minor.numbers[minors.ends[2 * edge + 1]] = END
            edge, edges = minors.next_edges[edge], edges + 1
        for arc in range(2 * edges):
            node = minors.ends[2 * minor.edges[arc >> 1] + (arc & 1)]
            if minor.numbers[node] == END:
                minor.numbers[node], nodes = nodes, nodes + 1
            minor.ends[arc] = minor.numbers[node]
        return edges, nodes

    def _split(self, own: int, edges: int, nodes: int, shift: float) -> int:
        """Stack the contraction in the minor's own slot, then the clusters. Return the height."""
        minors, minor, clusters = self.scratch
        high, pending = minors.highs[own], own + 1
        minors.first_edges[own], minors.highs[own] = END, shift
        for node in range(nodes):
            minor.slots[node] = END
        for i in range(edges):
            edge, slot = minor.edges[i], own
            one, other = clusters.leader(minor.ends[2 * i]), clusters.leader(minor.ends[2 * i + 1])
            if one == other:
                if minor.slots[one] == END:
                    minor.slots[one], minors.first_edges[pending] = pending, END
                    minors.lows[pending], minors.highs[pending] = shift, high
                    pending += 1
                slot, one, other = minor.slots[one], minor.ends[2 * i], minor.ends[2 * i + 1]
            minors.ends[2 * edge], minors.ends[2 * edge + 1] = one, other
            minors.next_edges[edge], minors.first_edges[slot] = minors.first_edges[slot], edge
        return pending
