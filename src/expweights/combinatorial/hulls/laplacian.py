"""Sparse Cholesky factors of a graph's Laplacian, for weights that change while the graph stays."""

from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Floats, Ints
from ...core.errors import InputError
from ...core.jit import outline
from ...core.jit.lanes import lanes, muladd
from ...core.vectors import fill

Indices = NDArray[np.uint32]
"""Unsigned, so that compiled code does not test each one for counting from the end."""

MOST_ENTRIES = 30_000_000

_PADDING = 8
"""Room to read and write whole lanes past the end, which is faster than part of one."""

_LEAK = 1e-13
"""Ties every node weakly to the ground, which makes the Laplacian invertible."""


class _Numbers(NamedTuple):
    entries: Floats  # The weights between a node and later ones, when its turn comes.
    leaks: Floats
    inverse_pivots: Floats
    column: Floats
    shares: Floats
    sums: Floats


class Laplacian(NamedTuple):
    """Eliminates nodes in the order of their numbers, joining each one's later neighbours.

    A pivot is the sum of its node's remaining weights. Nothing is subtracted, so weights of very
    different sizes lose no digits.

    A node receives weight from its earlier neighbours in *batches*: runs of nodes with the same
    neighbours beyond it, whose entries can be added up as dense vectors.
    """

    starts: Indices  # Node j's entries are starts[j]:starts[j + 1].
    others: Indices  # Each entry's later node.
    batch_starts: Indices
    batches: Indices  # Rows of: the first node, the last plus 1, the number of neighbours beyond.
    edge_entries: Indices
    scratch: _Numbers

    @classmethod
    def of(cls, tails: Ints, heads: Ints, nodes: int) -> Self:
        """Find the factor's pattern. `elimination_order` gives numbers that keep it sparse."""
        earlier, later = np.minimum(tails, heads), np.maximum(tails, heads)
        columns = _filled_columns(earlier, later, nodes)
        starts, others = np.cumsum([0, *map(len, columns)]), np.concatenate(columns)
        owners = np.repeat(np.arange(nodes), np.diff(starts))
        edge_entries = np.searchsorted(owners * nodes + others, earlier * nodes + later)
        pattern = starts, others, *_batches(columns, starts, owners, others), edge_entries
        numbers = _Numbers(np.zeros(len(others) + _PADDING), *np.zeros((5, nodes + _PADDING)))
        return cls._make([*(part.astype(np.uint32, order="C") for part in pattern), numbers])

    @outline
    def factor(self, weights: Floats) -> None:
        entries, leaks, inverse_pivots, column = self.scratch[:4]
        fill(entries, 0.0)
        for edge in range(weights.size):
            entries[self.edge_entries[edge]] += weights[edge]
        for node in range(self.starts.size - 1):
            for entry in range(self.starts[node], self.starts[node + 1]):
                column[self.others[entry]] = entries[entry]
            leak = _LEAK
            for batch in range(self.batch_starts[node], self.batch_starts[node + 1]):
                leak += self._receive(batch)
            pivot = leaks[node] = leak
            for entry in range(self.starts[node], self.starts[node + 1]):
                entries[entry] = column[self.others[entry]]
                pivot += entries[entry]
            inverse_pivots[node] = 1.0 / pivot

    def _receive(self, batch: int) -> float:
        """Add a batch's weights to the column in hand, and return its leak."""
        entries, leaks, inverse_pivots, column, shares, sums = self.scratch
        first, stop, count = self.batches[batch, 0], self.batches[batch, 1], self.batches[batch, 2]
        if stop == first + 1:  # Most batches are one node, with too few entries for vectors.
            link = self.starts[stop] - count - 1
            share = entries[np.uint32(link)] * inverse_pivots[first]
            for entry in range(np.uint32(link + 1), self.starts[stop]):
                column[self.others[entry]] += share * entries[entry]
            return float(share * leaks[first])
        leak = 0.0
        for node in range(first, stop):
            shares[node] = entries[self.starts[node + 1] - count - 1] * inverse_pivots[node]
            leak += shares[node] * leaks[node]
        for k in lanes((count + _PADDING - 1) // _PADDING * _PADDING):
            summed = 0.0
            for node in range(first, stop):
                summed = muladd(shares[node], entries[self.starts[node + 1] - count :][k], summed)
            sums[k] = summed
        targets = self.others[self.starts[stop] - count :]
        for i in range(count):
            column[targets[i]] += sums[i]
        return leak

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
    factors = spilu(
        matrix.tocsc(),
        drop_tol=1.0,
        fill_factor=1,
        permc_spec="MMD_AT_PLUS_A",
        options={"SymmetricMode": True},
    )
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


def _batches(columns: list[Ints], starts: Ints, owners: Ints, others: Ints) -> tuple[Ints, Ints]:
    """Return where each node's batches start, and the batches."""
    alike = [
        len(new) <= len(old) and np.array_equal(old[old > node], new)
        for node, (old, new) in enumerate(pairwise(columns), start=1)
    ]
    families = np.cumsum([0, *np.logical_not(alike)])
    order = np.argsort(others, kind="stable")
    senders, receivers = owners[order], others[order]
    firsts = np.flatnonzero(np.diff(receivers * len(columns) + families[senders], prepend=-1))
    first, widths = senders[firsts], np.diff(firsts, append=len(order))
    batches = np.column_stack([first, first + widths, starts[first + 1] - order[firsts] - 1])
    return np.searchsorted(receivers[firsts], np.arange(len(starts))), batches
