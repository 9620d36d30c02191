"""A table that keeps each row's file and row number, so that errors can name the cell."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from unicodedata import normalize

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..core.arrays import Ints
from ..core.errors import InputError

UNNAMED = "Unnamed: "

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class TableSource:
    """One file or data frame that a table was read from, and its number format."""

    name: str
    size: int
    # Row numbers as the user sees them: the first of consecutive numbers, or one for every row.
    numbering: int | Ints = 0
    # The possible decimal marks. If empty, a point is decimal and a comma is undecided.
    decimal: str = ""
    # Whether every cell was read as text, so that the output may choose the columns' types.
    untyped: bool = False
    # Whether a join gave the keys Nixtla's names, which then do not imply a lost `cutoff`.
    renamed: bool = False
    # Whether some of its rows, such as totals, were left out.
    is_reduced: bool = False


@dataclass(frozen=True)
class Table:
    """Cells as they were read. A column is interpreted only once its role is known."""

    frame: pl.DataFrame
    sources: tuple[TableSource, ...]
    # For a selection of rows, the position of each among the rows of all the sources.
    positions: Ints | None = None
    # Columns that are a data frame's index: they may hold a key, but never a forecast.
    index: tuple[str, ...] = ()
    # Whether 01/02/2024 has the day first. If None, the column's other dates decide; if they
    # cannot, `day_first_by_habit` assumes that it has, instead of refusing the table.
    day_first: bool | None = None
    day_first_by_habit: bool = False
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return self.frame.height

    def __contains__(self, column: str | None) -> bool:
        return column in self._normalised_columns

    def __getitem__(self, column: str) -> pl.Series:
        return self.frame.get_column(column)

    @cached_property
    def columns(self) -> list[str]:
        return self.frame.columns

    @cached_property
    def _normalised_columns(self) -> dict[str, str]:
        return {column: normalised(column) for column in self.columns}

    @property
    def name(self) -> str:
        first, *others = self.sources
        return f"{first.name} and {len(others)} more" if others else first.name

    @property
    def lacks_rows(self) -> bool:
        """Whether its sources have rows that it has not: totals, or titles above the header."""
        return any(source.is_reduced for source in self.sources)

    def take(self, rows: Ints) -> Table:
        return replace(self, frame=self.frame[rows], positions=self.position(rows))

    def reduced(self, rows: Ints) -> Table:
        """These rows, in rising order, as a table of their own that keeps their row numbers."""
        ends = np.cumsum([0, *(source.size for source in self.sources)])
        parts = np.split(self.position(rows), np.searchsorted(self.position(rows), ends[1:-1]))
        sources = []
        for source, start, part in zip(self.sources, ends, parts, strict=False):
            old, offsets = source.numbering, part - start
            numbering = old + offsets if isinstance(old, int) else old[offsets]
            is_reduced = source.is_reduced or len(part) < source.size
            sources.append(
                replace(source, size=len(part), numbering=numbering, is_reduced=is_reduced)
            )
        return replace(self, frame=self.frame[rows], sources=tuple(sources), positions=None)

    def select(self, columns: Iterable[str]) -> Table:
        """Keep the given columns, ignoring any that the table lacks."""
        return replace(self, frame=pl.DataFrame([self[c] for c in columns if c in self]))

    def position(self, rows: Ints) -> Ints:
        return rows if self.positions is None else self.positions[rows]

    def source_of(self, rows: Ints) -> Ints:
        """For each row, the index of its source."""
        ends = np.cumsum([source.size for source in self.sources])
        return np.searchsorted(ends, self.position(rows), side="right")

    def where(self, row: int) -> str:
        """A row as the user would look it up: "load.csv, row 12"."""
        rows = np.array([row])
        index = self.source_of(rows)[0]
        source = self.sources[index]
        offset = self.position(rows)[0] - sum(before.size for before in self.sources[:index])
        numbering = source.numbering
        number = numbering + offset if isinstance(numbering, int) else numbering[offset]
        return f"{source.name}, row {number}"

    def refusal(
        self, problem: str, row: int | None = None, column: str | None = None
    ) -> InputError:
        place = self.name if row is None else self.where(int(row))
        if column is not None:
            place += f", column {column!r}"
        return InputError(f"{place}: {problem}")

    def check(self, faulty: pl.Series | Mask, column: str, problem: str) -> None:
        """Refuse the first faulty cell of a column; `{}` in the problem stands for its content."""
        if faulty.any():
            row = faulty.arg_true()[0] if isinstance(faulty, pl.Series) else int(faulty.argmax())
            cell = self[column][row]
            shown = "an empty cell" if cell is None else repr(str(cell)[:60])
            raise self.refusal(problem.replace("{}", shown, 1), row, column)

    def resolve(self, names: Iterable[str]) -> tuple[str, ...]:
        """The columns that match the user's names. A name with no match is ignored."""
        return tuple(
            column for name in names for column in matching(name, self._normalised_columns)
        )

    def named(self, *names: str) -> list[str]:
        """The columns that have one of these names, however they are capitalised or spaced."""
        wanted = {normalised(name) for name in names}
        return [column for column, name in self._normalised_columns.items() if name in wanted]


def normalised(name: str) -> str:
    """A name without differences of case, spacing or Unicode form: "Unique ID" is "unique_id"."""
    return "_".join(normalize("NFKC", name).casefold().split())


def matching(name: str, among: Collection[str]) -> list[str]:
    """The exact name if it is present, or else all names that are equal once normalised."""
    return (
        [name]
        if name in among
        else [other for other in among if normalised(other) == normalised(name)]
    )


def selected(pattern: str, among: Collection[str]) -> list[str]:
    """Like `matching`, but a name that matches nothing is a pattern, as "FluSight-*" is."""
    wanted = normalised(pattern)
    return matching(pattern, among) or [n for n in among if fnmatchcase(normalised(n), wanted)]


def listing(names: Iterable[object], most: int = 12) -> str:
    """Names for a message, quoted so that control characters stay text."""
    quoted = [repr(str(name)[:60]) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
