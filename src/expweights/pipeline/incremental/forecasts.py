"""The forecasts of a log's rows, dense or sparse."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...core.arrays import LARGEST_VALUE, Floats, Ints
from ...core.errors import InputError
from ...forecast.sparse import is_too_padded
from ...forecast.state.container import Document
from ...forecast.state.values import distinct, require, shaped
from ...tables.sparse import Pair, SparseForecasts
from ...tables.table import Mask, Table

Cells = tuple[Ints, Ints, Floats]
"""Each forecast's row, code and value."""


@dataclass
class Forecasts:
    """Lines of values, with one in each line for each row. NaN is no forecast.

    If they are dense, each line is one column. If sparse, each value has its own column's code.
    """

    # A code for each forecaster or benchmark, and suffix. Codes count from 0, in order.
    code_of: dict[Pair, int]
    values: Floats
    sparse_codes: NDArray[np.int32] | None = None

    @classmethod
    def of(cls, columns: Mapping[Pair, Any], rows: int) -> Forecasts:
        code_of = _numbered(columns)
        if not isinstance(columns, SparseForecasts):
            values = np.empty((len(columns), rows))
            for line, column in zip(values, columns.values(), strict=True):
                line[:] = column.to_numpy() if isinstance(column, pl.Series) else column
            return cls(code_of, values)
        # A median may serve as its model's point too, so one value may belong to two columns.
        pieces, rest = list[list[NDArray[Any]]](), list(columns)
        while rest or not pieces:
            pairs = list({columns.code_of[pair]: pair for pair in rest}.values())
            codes = np.array([*map(code_of.get, pairs), -1])[columns.positions(pairs)]
            pieces.append([each[codes >= 0] for each in (columns.rows, codes, columns.numbers)])
            rest = list(set(rest).difference(pairs))
        at, codes, values = map(np.concatenate, zip(*pieces, strict=True))
        return cls(code_of, *_packed((at, codes, values), rows))

    @property
    def rows(self) -> int:
        return int(self.values.shape[1])

    @property
    def is_sparse(self) -> bool:
        return self.sparse_codes is not None

    @property
    def codes(self) -> NDArray[Any]:
        """Each value's code, in a shape that broadcasts."""
        is_dense = self.sparse_codes is None
        return np.arange(len(self.values))[:, None] if is_dense else np.asarray(self.sparse_codes)

    def as_sparse(self) -> Forecasts:
        return (
            self if self.is_sparse else Forecasts(self.code_of, *_packed(self.cells(), self.rows))
        )

    def take(self, rows: Ints) -> Forecasts:
        codes = self.codes.take(rows, axis=1) if self.is_sparse else None
        return Forecasts(self.code_of, self.values.take(rows, axis=1), codes)

    def __add__(self, other: Forecasts) -> Forecasts:
        """The rows of both, in new arrays, and sparse if either is. These keep their codes."""
        code_of, rows = _numbered(self.code_of | other.code_of), self.rows + other.rows
        theirs = np.array([code_of[pair] for pair in other.code_of], np.int64)
        if not (self.is_sparse or other.is_sparse):
            values = np.full((len(code_of), rows), np.nan)
            values[: len(self.values), : self.rows] = self.values
            values[theirs, self.rows :] = other.values
            return Forecasts(code_of, values)
        first, second = self.as_sparse(), other.as_sparse()
        count = first.count() + second.count()
        values, codes = _blank(max(len(first.values), len(second.values)), rows, count)
        ours = np.s_[: len(first.values), : self.rows]
        added = np.s_[: len(second.values), self.rows :]
        values[ours], codes[ours] = first.values, first.codes
        values[added], codes[added] = second.values, theirs[second.codes]
        return Forecasts(code_of, values, codes)

    def positions(self, pairs: Iterable[Pair]) -> Ints:
        """For each code, the position of its column among `pairs`, or -1."""
        codes = np.array([self.code_of.get(pair, -1) for pair in pairs], np.int64)
        found = np.full(len(self.code_of) + 1, -1)  # The last entry takes the absent.
        found[codes] = np.arange(len(codes))
        return found[:-1]

    def given(self, pairs: Iterable[Pair] | None = None) -> Mask:
        """Which values are forecasts in these columns, by default in any."""
        found: Mask = self.values == self.values
        if pairs is not None and not (is_among := self.positions(pairs) >= 0).all():
            found &= is_among[self.codes]
        return found

    def count(self) -> int:
        return int(np.count_nonzero(self.given()))

    def cells(self, among: Mask | None = None) -> Cells:
        """Some values, by default all that are forecasts."""
        among = self.given() if among is None else among
        rows, codes = (
            np.broadcast_to(each, among.shape)[among] for each in (np.arange(self.rows), self.codes)
        )
        return rows, codes.astype(np.int64, copy=False), self.values[among]

    def columns(self, pairs: list[Pair]) -> Floats:
        """Some columns, as pairs x rows."""
        rows, codes, values = self.cells(self.given(pairs))
        found = np.full((len(pairs), self.rows), np.nan)
        found[self.positions(pairs)[codes], rows] = values
        return found

    def counts(self, owners: Ints, pairs: list[Pair]) -> tuple[Ints, Ints, Ints]:
        """Each pair of a row's owner and the code of one of these columns, and its forecasts."""
        given, span = self.given(pairs), int(owners.max(initial=0)) + 1
        if self.is_sparse:
            rows, codes, _ = self.cells(given)
            keys, counts = np.unique(codes * span + owners[rows], return_counts=True)
        else:
            counts = np.ravel([np.bincount(owners[line], minlength=span) for line in given])
            counts = counts[keys := np.flatnonzero(counts)]
        return keys % span, keys // span, counts

    def distinct_counts(self, keys: Ints, among: Mask) -> Ints:
        """For each code, how many distinct keys, which count from 0, it has in some rows."""
        given = self.given() & among
        if not self.is_sparse:
            return np.array([np.count_nonzero(np.bincount(keys[line])) for line in given], np.int64)
        (rows, codes, _), span = self.cells(given), keys.max() + 1
        owners = pl.Series(codes * span + keys[rows]).unique().to_numpy() // span
        return np.bincount(owners, minlength=len(self.code_of))

    def read(self, rows: Ints, codes: Ints) -> Floats:
        if not self.is_sparse:
            return self.values[codes, rows]
        (held_rows, held_codes, held), span = self.cells(), len(self.code_of)
        keys, wanted = (
            np.append(held_rows * span + held_codes, self.rows * span),
            rows * span + codes,
        )
        order = np.argsort(keys, kind="stable")
        at = order[np.searchsorted(keys, wanted, sorter=order)]
        return np.where(keys[at] == wanted, np.append(held, np.nan)[at], np.nan)

    def write(self, rows: Ints, codes: Ints, values: Floats) -> None:
        """Set some cells in place. NaN erases one."""
        if not self.is_sparse:
            self.values[codes, rows] = values
        elif len(rows):
            held, span = self.cells(), len(self.code_of)
            is_kept = ~np.isin(held[0] * span + held[1], rows * span + codes)
            pairs = zip(held, (rows, codes, values), strict=True)
            rows, codes, values = (np.append(old[is_kept], new) for old, new in pairs)
            self.values, self.sparse_codes = _packed((rows, codes, values), self.rows)

    def in_table(self, table: Table) -> Mapping[Pair, pl.Series]:
        """As a forecast table holds them, given a table with these rows."""
        if not self.is_sparse:
            return dict(zip(self.code_of, map(pl.Series, self.values), strict=True))
        rows, codes, values = self.cells()
        return SparseForecasts(table, self.code_of, codes, rows, values)

    def described(self) -> Document:
        columns = [list(pair) for pair in self.code_of]
        return {"columns": columns, "values": self.values, "codes": self.sparse_codes}

    @classmethod
    def restored(cls, saved: Document, rows: int) -> Forecasts:
        pairs = distinct([(name, suffix) for name, suffix in saved["columns"]], "a forecaster")
        require(all(type(name) is type(end) is str for name, end in pairs), "a forecaster's name")
        shape = len(pairs if saved["codes"] is None else saved["codes"]), rows
        forecasts = cls(_numbered(pairs), shaped(saved["values"], shape, np.float64, "a forecast"))
        require(not (np.abs(forecasts.values) > LARGEST_VALUE).any(), "a forecast")
        if saved["codes"] is None:
            return forecasts
        codes = shaped(saved["codes"], shape, np.int32, "a forecast's column")
        require(((codes >= 0) & (codes < len(pairs))).all(), "a forecast's column")
        return replace(forecasts, sparse_codes=codes)


def _numbered(pairs: Iterable[Pair]) -> dict[Pair, int]:
    return {pair: code for code, pair in enumerate(pairs)}


def _blank(lines: int, rows: int, forecasts: int) -> tuple[Floats, NDArray[np.int32]]:
    if is_too_padded(lines * rows, forecasts):
        raise InputError(
            f"One target has {lines:,} forecasts, and most of the state's {rows:,} have far fewer. "
            "Keep a state of their own for the most crowded series, or pass a smaller --log-length."
        )
    return np.full((lines, rows), np.nan), np.zeros((lines, rows), np.int32)


def _packed(cells: Cells, count: int) -> tuple[Floats, NDArray[np.int32]]:
    """Sparse values and codes for `count` rows, in as few lines as hold them."""
    order = np.flatnonzero(cells[2] == cells[2])
    order = order[np.argsort(cells[0][order], kind="stable")]
    rows = cells[0][order]
    sizes = np.bincount(rows, minlength=count)
    lines = np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[rows]
    values, codes = _blank(int(sizes.max(initial=0)), count, len(rows))
    values[lines, rows], codes[lines, rows] = cells[2][order], cells[1][order]
    return values, codes
