"""Turn a frame's columns into the rows of an array, in another order: at once, or as needed."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from ..core.arrays import Floats, Ints
from ..forecast.lazy import lazy_rows
from .codes import first_rows

# Columns are turned into rows in blocks of about this many cells, which stay in the cache.
BLOCK_CELLS, LEAST_BLOCK_ROWS = 500_000, 4096
# Each read visits every chunk of every column, so a frame with more of them is copied.
MOST_LAZY_PIECES = 4000


def stacked(frame: pl.DataFrame, order: Ints | None, outputs: int, lazily: bool) -> Floats:
    """Return rows x outputs x the remaining columns. Row i is the frame's row `order[i]`."""
    shape = len(frame), outputs, frame.width // outputs
    if lazily:
        ends = np.unique(np.concatenate([np.cumsum(cells.chunk_lengths()) for cells in frame]))
        if len(ends) * frame.width <= MOST_LAZY_PIECES:
            edges = np.append(0, ends[ends > 0])
            chunks = [[c[a:b].to_numpy() for c in frame] for a, b in pairwise(edges.tolist())]
            return lazy_rows(shape, _Chunks(chunks, edges, order, shape).read)
    values, positions = np.empty(frame.shape), None if order is None else first_rows(order)
    step = max(BLOCK_CELLS // frame.width, LEAST_BLOCK_ROWS)
    for start in range(0, len(frame), step):
        block = slice(start, start + step)
        values[block if positions is None else positions[block]] = frame[block].to_numpy()
    return values.reshape(shape)


@dataclass(frozen=True)
class _Chunks:
    # For each stretch of rows between two edges, each column's cells: a view, unless some are null.
    chunks: list[list[Floats]]
    edges: Ints
    order: Ints | None
    shape: tuple[int, int, int]

    def read(self, at: Ints) -> Floats:
        rows = at if self.order is None else self.order[at]
        chunk_of = (np.searchsorted(self.edges, rows, side="right") - 1).astype(np.uint16)
        by_chunk, counts = np.argsort(chunk_of, kind="stable"), np.bincount(chunk_of)
        found, starts = np.empty((len(rows), len(self.chunks[0]))), np.cumsum(counts) - counts
        for chunk in np.flatnonzero(counts).tolist():
            own = by_chunk[starts[chunk] : starts[chunk] + counts[chunk]]
            wanted = rows[own] - self.edges[chunk]
            found[own] = np.array([cells[wanted] for cells in self.chunks[chunk]]).T
        return found.reshape(len(rows), *self.shape[1:])
