"""The forecasts of a long table in which most forecasters skip most rows, kept as they were given."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ..core.arrays import Floats, Ints
from ..forecast.rounds import Members
from ..forecast.sparse import is_too_padded
from .codes import first_rows
from .table import Table

Pair = tuple[str, str]

LEAST_CELLS, LEAST_CELLS_PER_VALUE = 2**21, 8
"""A table is kept sparse if a column for each forecaster would exceed both."""


def is_sparse(cells: int, values: int) -> bool:
    return cells > max(LEAST_CELLS, LEAST_CELLS_PER_VALUE * values)


@dataclass(frozen=True, eq=False)
class SparseForecasts(Mapping[Pair, pl.Series]):
    """Maps each forecaster and suffix to its column, which is built only when it is asked for."""

    # A row for each forecast target.
    table: Table
    code_of: Mapping[Pair, int]
    # For each forecast: its column's code, its row and its value.
    codes: Ints
    rows: Ints
    numbers: Floats

    def __len__(self) -> int:
        return len(self.code_of)

    def __iter__(self) -> Iterator[Pair]:
        return iter(self.code_of)

    def __contains__(self, pair: object) -> bool:
        return pair in self.code_of

    def __getitem__(self, pair: Pair) -> pl.Series:
        column, own = np.full(len(self.table), np.nan), self.codes == self.code_of[pair]
        column[self.rows[own]] = self.numbers[own]
        return pl.Series(column)

    def positions(self, pairs: Sequence[Pair]) -> Ints:
        """For each forecast, the position of its column among `pairs`, or -1."""
        spare = max(self.code_of.values(), default=0) + int(self.codes.max(initial=0)) + 1
        by_code = np.full(spare + 1, -1)
        by_code[[self.code_of.get(pair, spare) for pair in pairs]] = np.arange(len(pairs))
        return by_code[self.codes]

    def columns(self, pairs: Sequence[Pair], rows: Ints) -> Floats:
        """Some columns at some rows, as pairs x rows."""
        distinct, inverse = np.unique(rows, return_inverse=True)
        if is_too_padded(len(pairs) * len(rows), len(self.numbers)):
            raise self.table.refusal(
                f"{len(pairs):,} kinds of forecast for {len(rows):,} targets leave nearly every "
                "pair empty, which is too many for a joined table. Combine the "
                "table by itself, or split it."
            )
        positions = self.positions(pairs)
        taken = (positions >= 0) & np.isin(self.rows, distinct)
        lines = np.full((len(pairs), len(distinct)), np.nan)
        lines[positions[taken], np.searchsorted(distinct, self.rows[taken])] = self.numbers[taken]
        return lines[:, inverse]

    def commonest(self, pairs: Sequence[Pair], rows: Ints, most: int) -> list[Pair]:
        """Those of `pairs` that have the most forecasts in some rows, and at least one."""
        positions = self.positions(pairs)[np.isin(self.rows, rows)]
        counts = np.bincount(positions[positions >= 0], minlength=len(pairs))
        chosen = np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))]
        return [pairs[at] for at in np.sort(chosen)]

    def stacked(
        self, forecasters: Sequence[str], suffixes: Sequence[str], order: Ints | None
    ) -> tuple[Floats, Members]:
        """The forecasts and members of sparse `Rounds`, whose row i is the table's `order[i]`."""
        positions = self.positions([(name, end) for name in forecasters for end in suffixes])
        taken = np.flatnonzero((positions >= 0) & ~np.isnan(self.numbers))
        who, outputs = np.divmod(positions[taken], len(suffixes))
        rows = self.rows[taken] if order is None else first_rows(order)[self.rows[taken]]
        answers, answer = np.unique(rows * len(forecasters) + who, return_inverse=True)
        columns = answer - np.searchsorted(answers, rows * len(forecasters))
        shape = len(self.table), len(suffixes), int(columns.max(initial=0)) + 1
        if is_too_padded(shape[0] * shape[1] * shape[2], len(taken)):
            raise self.table.refusal(
                f"{shape[2]:,} forecasters answer here, and far fewer in most of the "
                f"{shape[0]:,} targets. Combine the most crowded targets in a table of their own.",
                int(self.rows[taken[columns.argmax()]]),
            )
        forecasts, members = np.full(shape, np.nan), np.full(shape[::2], -1, np.int32)
        forecasts[rows, outputs, columns], members[rows, columns] = self.numbers[taken], who
        return forecasts, members
