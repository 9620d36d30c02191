"""Read a graph from a list of pairs or from NetworkX, and name its edges."""

from collections import Counter
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ...core.arrays import Ints, as_count
from ...core.errors import InputError
from .base import MOST_COMPONENTS, Concepts

Edge = tuple[Hashable, ...]


class Graph(NamedTuple):
    """An edge is named `(u, v)`. If any are parallel, all are `(u, v, key)`, as in NetworkX."""

    nodes: list[Hashable]
    edges: list[Edge]
    ends: Ints  # The numbers of each edge's two nodes.
    directed: bool

    @classmethod
    def read(cls, source: Any, directed: bool) -> Self:
        numbers: dict[Hashable, int] = {}
        if is_networkx(source):
            numbers = {node: number for number, node in enumerate(source.nodes)}
            edges = list(source.edges(keys=True) if source.is_multigraph() else source.edges)
        else:
            edges = _as_pairs(source)
        as_count(len(edges), "The number of edges", most=MOST_COMPONENTS)
        ends = [[numbers.setdefault(node, len(numbers)) for node in edge[:2]] for edge in edges]
        if not is_networkx(source):
            edges = _with_keys(edges, directed)
        return cls(list(numbers), edges, np.array(ends, dtype=np.int64), directed)


class EdgeSets(Concepts):
    """A class whose components are the edges of a graph."""

    _graph: Graph
    _naming_hint = " An edge is a pair of nodes; among parallel edges, add its key: (u, v, 0)."

    @cached_property
    def _positions(self) -> dict[Any, int]:
        """Map each name of an edge to its place: its own, and any other that can only mean it."""
        aliases: list[tuple[Edge, int]] = []
        for position, (tail, head, *key) in enumerate(self._graph.edges):
            pairs = {(tail, head)} if self._graph.directed else {(tail, head), (head, tail)}
            aliases += [(name, position) for pair in pairs for name in {pair, (*pair, *key)}]
        counts = Counter(name for name, _ in aliases)
        own = {edge: position for position, edge in enumerate(self._graph.edges)}
        return {name: position for name, position in aliases if counts[name] == 1} | own


def is_networkx(source: object) -> bool:
    return all(hasattr(source, name) for name in ("nodes", "edges", "is_multigraph", "is_directed"))


def _as_pairs(source: Any) -> list[Edge]:
    if isinstance(source, np.ndarray):
        source = source.tolist()
    if isinstance(source, str) or not isinstance(source, Iterable):
        raise InputError(f"edges must be a list of pairs or a NetworkX graph, not {source!r}.")
    pairs: list[Edge] = []
    for edge in source:
        try:
            tail, head = edge
            hash((tail, head))
        except (TypeError, ValueError):
            raise InputError(
                f"Edge {len(pairs)} is {edge!r}, not a pair of hashable nodes. "
                "Leave out weights and keys, or pass the NetworkX graph itself."
            ) from None
        pairs.append((tail, head))
    return pairs


def _with_keys(pairs: list[Edge], directed: bool) -> list[Edge]:
    """Number parallel edges 0, 1, ..., if there are any."""
    seen: Counter[Hashable] = Counter()
    keyed: list[Edge] = []
    for pair in pairs:
        link = pair if directed else frozenset(pair)
        keyed.append((*pair, seen[link]))
        seen[link] += 1
    return keyed if len(seen) < len(pairs) else pairs
