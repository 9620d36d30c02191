"""Sparse Cholesky factors of a graph's Laplacian, for weights that change while the graph stays."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Floats, Ints
from ...core.errors import InputError
from ...core.jit import outline
from ...core.vectors import add_multiple, fill

Indices = NDArray[np.uint32]
"""Unsigned, so that compiled code does not test each one for counting from the end."""

MOST_ENTRIES = 30_000_000

_LEAK = 1e-13
"""Ties every node weakly to the ground, which makes the Laplacian invertible."""


class _Numbers(NamedTuple):
    entries: Floats  # The weights between a node and later ones, when its turn comes.
    leaks: Floats
    inverse_pivots: Floats
    column: Floats


class Laplacian(NamedTuple):
    """Eliminates nodes in the order of their numbers, joining each one's later neighbours.

    A pivot is the sum of its node's remaining weights. Nothing is subtracted, so weights of very
    different sizes lose no digits.
    """

    starts: Indices  # Node j's entries are starts[j]:starts[j + 1].
    owners: Indices  # Each entry's earlier node,
    others: Indices  # and its later one.
    arrival_starts: Indices
    arrivals: Indices  # The entries, in the order of their later nodes.
    edge_entries: Indices
    scratch: _Numbers

    @classmethod
    def of(cls, tails: Ints, heads: Ints, nodes: int) -> Self:
        """Find the factor's pattern. `elimination_order` gives numbers that keep it sparse."""
        earlier, later = np.minimum(tails, heads), np.maximum(tails, heads)
        columns = _filled_columns(earlier, later, nodes)
        owners = np.repeat(np.arange(nodes), [len(column) for column in columns])
        others = np.concatenate(columns)
        arrivals = np.argsort(others, kind="stable")
        pattern = (
            np.searchsorted(owners, np.arange(nodes + 1)),
            owners,
            others,
            np.searchsorted(others[arrivals], np.arange(nodes + 1)),
            arrivals,
            np.searchsorted(owners * nodes + others, earlier * nodes + later),
        )
        numbers = _Numbers(np.zeros(len(others)), *np.zeros((3, nodes)))
        return cls._make([*(part.astype(np.uint32) for part in pattern), numbers])

    @outline
    def factor(self, weights: Floats) -> None:
        entries, leaks, inverse_pivots, column = self.scratch
        fill(entries, 0.0)
        for edge in range(weights.size):
            entries[self.edge_entries[edge]] += weights[edge]
        for node in range(leaks.size):
            for entry in range(self.starts[node], self.starts[node + 1]):
                column[self.others[entry]] = entries[entry]
            leak = _LEAK
            for arrival in range(self.arrival_starts[node], self.arrival_starts[node + 1]):
                link = self.arrivals[arrival]
                gone = self.owners[link]
                share = entries[link] * inverse_pivots[gone]
                leak += share * leaks[gone]
                self._pass_on(share, link + 1, self.starts[gone + 1])
            pivot = leaks[node] = leak
            for entry in range(self.starts[node], self.starts[node + 1]):
                entries[entry] = column[self.others[entry]]
                pivot += entries[entry]
            inverse_pivots[node] = 1.0 / pivot

    def _pass_on(self, share: float, start: int, stop: int) -> None:
        """Add a share of some entries to the column in hand."""
        entries, column, count = self.scratch.entries, self.scratch.column, stop - start
        if count >= 8 and self.others[stop - 1] == self.others[start] + count - 1:
            first = self.others[start]
            add_multiple(column[first : first + count], share, entries[start:stop])
        else:
            for entry in range(start, stop):
                column[self.others[entry]] += share * entries[entry]

    @outline
    def solve(self, values: Floats) -> None:
        """Turn the currents into the nodes into the nodes' potentials."""
        entries, inverse_pivots = self.scratch.entries, self.scratch.inverse_pivots
        for node in range(values.size):
            share = values[node] * inverse_pivots[node]
            for entry in range(self.starts[node], self.starts[node + 1]):
                values[self.others[entry]] += share * entries[entry]
        for node in range(values.size - 1, -1, -1):
            current = values[node]
            for entry in range(self.starts[node], self.starts[node + 1]):
                current += entries[entry] * values[self.others[entry]]
            values[node] = current * inverse_pivots[node]


def elimination_order(tails: Ints, heads: Ints, nodes: int) -> Ints:
    """Return each node's turn under the minimum-degree rule."""
    from scipy import sparse
    from scipy.sparse.linalg import spilu

    links = sparse.csc_array((np.ones(len(tails)), (tails, heads)), shape=(nodes, nodes))
    matrix: Any = links + links.T + sparse.eye_array(nodes) * (4.0 * len(tails) + 1.0)
    # SciPy offers the ordering only along with a factorisation; this one drops every entry.
    factors = spilu(matrix.tocsc(), drop_tol=1.0, fill_factor=1, permc_spec="MMD_AT_PLUS_A")
    return factors.perm_c.astype(np.int64)


def _filled_columns(earlier: Ints, later: Ints, nodes: int) -> list[Ints]:
    """Return each node's later neighbours at its turn. The first of them inherits the rest."""
    order = np.argsort(earlier)
    parts = [
        [own] for own in np.split(later[order], np.searchsorted(earlier[order], range(1, nodes)))
    ]
    columns, count = [], 0
    for inherited in parts:
        column = np.unique(np.concatenate(inherited))
        columns.append(column)
        if len(column):
            parts[column[0]].append(column[1:])
        if (count := count + len(column)) > MOST_ENTRIES:
            raise InputError(
                f"The graph is too large and tangled: its factors pass {MOST_ENTRIES:,} numbers. "
                "Leave out edges that no sensible choice would use."
            )
    return columns
