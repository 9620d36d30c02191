"""Integer codes for labels and times. They follow sorted order, so not the order of the rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..core.arrays import Ints
from .read.numbers import is_text, labels
from .table import Table, normalised

# Long arrays are worked through in blocks of this size, which need no fresh memory.
BLOCK = 2**15


@dataclass(frozen=True)
class Factor:
    """A categorical variable, such as the series: a code for each row and a label for each code.

    `labels` has a row per code, in sorted order, and a text column for each source column. With no
    source columns, every row has code 0.
    """

    codes: Ints
    labels: pl.DataFrame

    @classmethod
    def of(cls, columns: Sequence[pl.Series], rows: int) -> Factor:
        factor = cls(np.zeros(rows, np.int64), pl.DataFrame())
        for cells in columns:
            factor = factor.split(_factor(cells))
        return factor

    @classmethod
    def read(cls, table: Table, columns: Iterable[str]) -> Factor:
        return cls.of([table[column] for column in columns], len(table))

    def name(self, code: int) -> str:
        return " / ".join(self.labels.row(code))

    @property
    def size(self) -> int:
        return max(self.labels.height, 1)

    def names(self) -> list[str]:
        """A name for each code; "" if the factor has no columns."""
        return [" / ".join(row) for row in self.labels.rows()] if self.labels.width else [""]

    def lookalikes(self) -> list[str]:
        """Two names that differ only in case or a final full stop, or an empty list."""
        if not self.labels.width:
            return []
        alike = pl.col("name").str.to_lowercase().str.strip_suffix(".")
        names = self.labels.select(name=pl.concat_str(pl.all(), separator=" / "))
        names = names.filter(alike.is_duplicated())
        return names.sort(alike, maintain_order=True).to_series().head(2).to_list()

    def take(self, rows: Ints | slice) -> Factor:
        return Factor(self.codes[rows], self.labels)

    def split(self, other: Factor) -> Factor:
        """The factor with a code for each pair of this factor's and `other`'s codes that occurs."""
        if not self.labels.width or not other.labels.width:
            return self if self.labels.width else other
        codes = dense_ranks(self.codes * other.size + other.codes)
        row = first_rows(codes)
        further = other.labels[other.codes[row]].drop(self.labels.columns, strict=False)
        return Factor(codes, self.labels[self.codes[row]].hstack(further.get_columns()))

    def codes_in(self, other: Factor) -> Ints:
        """Each row's code in another table's factor, or `other.size` if that lacks the row's label."""
        if not other.labels.width:
            return np.zeros_like(self.codes)
        left, right = (factor.labels.rename(normalised) for factor in (self, other))
        found = left.join(right.with_row_index("CODE"), left.columns, "left", maintain_order="left")
        return found["CODE"].cast(pl.Int64).fill_null(other.size).to_numpy()[self.codes]


def _factor(cells: pl.Series) -> Factor:
    """The factor of one column. For speed, only distinct cells are turned into text and sorted."""
    cells = cells if is_text(cells) or cells.dtype.is_numeric() else labels(cells)
    # Most panels come a series at a time, and then each run of equal cells is looked up once.
    has_runs = 4 * len(cells.head(1000).rle()) <= min(len(cells), 1000)
    runs = cells.rle().struct.unnest() if has_runs else None
    heads = cells if runs is None else runs["value"].alias(cells.name)
    distinct = heads.unique()
    text = labels(distinct).fill_null("")
    ranks = text.rank("dense").cast(pl.Int64) - 1
    codes = heads.replace_strict(distinct, ranks, return_dtype=pl.Int64).to_numpy(writable=True)
    codes = codes if runs is None else np.repeat(codes, runs["len"].to_numpy())
    return Factor(codes, text.unique().sort().to_frame())


def dense_ranks(values: Ints) -> Ints:
    """Each value's rank among the distinct values."""
    low = values.min()
    span = int(values.max()) - int(low)
    # Times are far apart as ticks, but mostly whole steps apart. A sample suggests the step.
    is_wide = 4 * len(values) < span < 2**62
    unit = max(int(np.gcd.reduce(values[:: len(values) // 61 + 1] - low)), 1) if is_wide else 1
    if span // unit <= 4 * len(values):
        shifted: Ints = np.subtract(values, low, dtype=np.int64)
        if unit == 1 or _divide(shifted, unit):
            present = np.zeros(span // unit + 1, bool)
            present[shifted] = True
            ranks = np.cumsum(present) - 1
            for start in range(0, len(values), BLOCK):
                shifted[start : start + BLOCK] = ranks[shifted[start : start + BLOCK]]
            return shifted
    distinct = pl.Series(values).unique().sort().to_numpy()
    # Searching is quicker than sorting only while the distinct values stay in the cache.
    if len(distinct) <= 100_000:
        return np.searchsorted(distinct, values)
    return np.unique(values, return_inverse=True)[1]


def _divide(values: Ints, unit: int) -> bool:
    """Divide in place, and say whether nothing remained."""
    for start in range(0, len(values), BLOCK):
        block = values[start : start + BLOCK]
        steps = block // unit
        if not np.array_equal(steps * unit, block):
            return False
        block[:] = steps
    return True


def joint_key(first: Ints, *others: Ints) -> Ints:
    """One integer key with the lexicographic order, and the ties, of the given keys."""

    def span(values: Ints) -> int:
        return int(values.max()) - int(values.min()) + 1

    key = first
    for values in others:
        width = span(values)
        if width == 1:
            continue
        if span(key) * width >= 2**62:
            values = dense_ranks(values)
            width = span(values)
        if span(key) * width >= 2**62:
            key = dense_ranks(key)
        # In place, since fresh memory costs more than the sums. An overflow is undone at once.
        key = key - key.min()
        key *= width
        key += values
        key -= values.min()
    return key


def _runs(starts: Ints, sizes: Ints) -> Ints:
    """Runs of consecutive numbers, laid end to end."""
    steps = np.ones(sizes.sum(), np.int64)
    steps[np.cumsum(sizes) - sizes] = starts - np.append(0, (starts + sizes - 1)[:-1])
    return np.cumsum(steps, out=steps)


def first_rows(codes: Ints) -> Ints:
    """The first row that has each code."""
    rows = np.empty(codes.max() + 1, np.int64)
    for stop in range(len(codes), 0, -BLOCK):
        start = max(stop - BLOCK, 0)
        rows[codes[start:stop][::-1]] = np.arange(stop - 1, start - 1, -1)
    return rows


def ranks_within(groups: Ints, values: Ints) -> Ints:
    """Each value's rank among the distinct values of its group, from 0."""
    codes = dense_ranks(joint_key(groups, values))
    lowest = np.full(groups.max() + 1, len(codes))
    np.minimum.at(lowest, groups, codes)
    return codes - lowest[groups]


def first_pair(key: Ints) -> Ints:
    """The first two rows that have a repeated key in common, or no rows if no key is repeated."""
    rows = np.flatnonzero(repeats(key))
    return rows[key[rows] == key[rows[0]]][:2] if len(rows) else rows


def repeats(key: Ints) -> NDArray[np.bool_]:
    """Whether each row shares its key with another."""
    return pl.Series(key).is_duplicated().to_numpy()


@dataclass(frozen=True)
class TimeIndex:
    """The distinct times of each series, sorted, and the first row of the table that has each."""

    series: Ints
    ticks: Ints
    rows: Ints

    @classmethod
    def of(cls, series: Ints, ticks: Ints) -> TimeIndex:
        rows = first_rows(dense_ranks(joint_key(series, ticks)))
        return cls(series[rows], ticks[rows], rows)

    @classmethod
    def with_entries(cls, series: Ints, ticks: Ints) -> tuple[TimeIndex, Ints | slice]:
        """The index, and each row's entry in it: a slice if the rows are its entries already."""
        same = series[1:] == series[:-1]
        if not (same & (ticks[1:] <= ticks[:-1])).any():
            # Most panels come a series at a time, so only these runs need sorting.
            heads = np.flatnonzero(np.append(True, ~same))
            if (np.diff(series[heads]) > 0).all():
                return cls(series, ticks, np.arange(len(ticks))), slice(None)
            if len(heads) <= series.max() + 1 and np.bincount(series[heads]).max() == 1:
                order, sizes = np.argsort(series[heads]), np.diff(heads, append=len(series))
                starts = np.empty_like(heads)
                starts[order] = np.cumsum(sizes[order]) - sizes[order]
                rows = _runs(heads[order], sizes[order])
                return cls(series[rows], ticks[rows], rows), _runs(starts, sizes)
        entries = dense_ranks(joint_key(series, dense_ranks(ticks)))
        rows = first_rows(entries)
        return cls(series[rows], ticks[rows], rows), entries

    def bounds(self, series: Ints) -> tuple[Ints, Ints]:
        """For each given series, the start and stop of its entries."""
        starts = np.searchsorted(self.series, np.arange(series.max() + 2))
        return starts[series], starts[series + 1]

    def after(self, series: Ints, ticks: Ints) -> Ints:
        """For each given series and time, the first later entry of that series, or else its stop."""
        key = joint_key(np.concatenate([self.series, series]), np.concatenate([self.ticks, ticks]))
        return np.searchsorted(key[: len(self.ticks)], key[len(self.ticks) :], side="right")
