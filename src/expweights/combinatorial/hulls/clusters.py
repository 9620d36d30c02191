"""Find the sets of nodes that hold more usage than a spanning tree could put inside them.

A tree has at most n - 1 edges among any n nodes. Usages obey the same limits just when each edge's
usage can be shared between its two ends so that no node holds more than 1, and any chosen node
holds nothing. So nodes join one at a time, each handing its load on along augmenting paths. A node
that cannot is merged with all that it can reach. The result is the partition with the most excess.
"""

from typing import NamedTuple, Self

import numpy as np

from ...core.arrays import Floats, Ints
from ...core.jit import outline

_NEGLIGIBLE = 1e-15
END = -1


class Clusters(NamedTuple):
    """Working memory. Edge e has two arcs, 2e and 2e + 1, one leaving each of its ends."""

    leaders: Ints  # A union-find forest over the nodes.
    first_arcs: Ints
    last_arcs: Ints
    queue: Ints
    entries: Ints  # The arc by which the search reached a node, or END.
    parents: Ints
    next_arcs: Ints
    spare: Floats
    amounts: Floats
    shares: Floats  # What the node that an arc leaves holds of its edge.

    @classmethod
    def of(cls, nodes: int, edges: int) -> Self:
        whole = *np.zeros((6, nodes), np.int64), np.zeros(2 * edges, np.int64)
        return cls._make([*whole, *np.zeros((2, nodes)), np.zeros(2 * edges)])

    @outline
    def find(self, ends: Ints, usage: Floats, nodes: int, capacity: float) -> int:
        """Cluster the nodes, each of which may hold `capacity`, and count the clusters.

        `ends` gives the node that each arc leaves. Afterwards `leader` names a node's cluster.
        """
        for node in range(nodes):
            self.leaders[node], self.spare[node] = node, 0.0
            self.first_arcs[node] = self.entries[node] = END
        for arc in range(2 * usage.size):
            node = ends[arc]
            self.shares[arc] = usage[arc >> 1] if node > ends[arc ^ 1] else 0.0
            if self.first_arcs[node] == END:
                self.last_arcs[node] = arc
            self.next_arcs[arc], self.first_arcs[node] = self.first_arcs[node], arc
        count = nodes
        for node in range(nodes):
            count -= self._admit(ends, node)
            self.spare[node] = capacity
        return count

    def leader(self, node: int) -> int:
        while self.leaders[node] != node:
            self.leaders[node] = self.leaders[self.leaders[node]]
            node = self.leaders[node]
        return node

    def _admit(self, ends: Ints, newcomer: int) -> int:
        """Unload a node, and return how many clusters were merged into it."""
        load, arc = 0.0, self.first_arcs[newcomer]
        while arc != END:
            load, arc = load + self.shares[arc], self.next_arcs[arc]
        while load > _NEGLIGIBLE:
            reached, has_room = self._search(ends, newcomer, load)
            if has_room:
                load = self._unload(reached, load)
            for position in range(reached):
                self.entries[self.queue[position]] = END
            if not has_room:
                for position in range(1, reached):
                    node = self.queue[position]
                    self.leaders[node] = newcomer
                    self.next_arcs[self.last_arcs[newcomer]] = self.first_arcs[node]
                    self.last_arcs[newcomer] = self.last_arcs[node]
                return reached - 1
        return 0

    def _search(self, ends: Ints, root: int, load: float) -> tuple[int, bool]:
        """Grow a breadth-first tree until it may have room for the load. Return its size."""
        self.queue[0], self.entries[root] = root, 0
        position, reached, room = 0, 1, 0.0
        while position < reached and room < load:
            node = self.queue[position]
            position, arc = position + 1, self.first_arcs[node]
            while arc != END:
                if self.shares[arc] > _NEGLIGIBLE:
                    other = self.leader(ends[arc ^ 1])
                    if self.entries[other] == END:
                        self.entries[other], self.parents[other] = arc, node
                        self.queue[reached], self.amounts[other] = other, self.spare[other]
                        reached += 1
                        if self.spare[other] > _NEGLIGIBLE:
                            room += min(self.spare[other], self.shares[arc])
                arc = self.next_arcs[arc]
        return reached, room > 0.0

    def _unload(self, reached: int, load: float) -> float:
        """Send all that fits down the search tree, and return the load that is left."""
        amounts, root = self.amounts, self.queue[0]
        for position in range(reached - 1, 0, -1):  # What each subtree can take.
            node = self.queue[position]
            amounts[node] = min(amounts[node], self.shares[self.entries[node]])
            amounts[self.parents[node]] += amounts[node]
        amounts[root] = load
        for position in range(1, reached):  # What each node has yet to pass on.
            node = self.queue[position]
            sent = min(amounts[node], amounts[self.parents[node]])
            amounts[self.parents[node]] -= sent
            self.shares[self.entries[node]] -= sent
            self.shares[self.entries[node] ^ 1] += sent
            kept = min(sent, self.spare[node])
            self.spare[node] -= kept
            amounts[node] = sent - kept
        return float(amounts[root])
