"""The base class of layouts, and the types that a layout reads a table into and writes back."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl

from ..core.arrays import Floats, Ints
from ..forecast.rounds import DENSE, Members
from .keys import KeyColumns
from .options import COMBINED, Options
from .read.numbers import filled, is_text, labels, numbers
from .roles import DERIVED, Roles
from .sparse import Pair, SparseForecasts
from .stacking import stacked
from .table import Table, listing


@dataclass(frozen=True)
class Outputs:
    """Values that are combined together: one point, several quantiles or several classes.

    A suffix is what follows a forecaster's name in that output's column: "", "-lo-80" or ":H".
    Forecasters are sorted by name, and levels rise.
    """

    forecasters: tuple[str, ...]
    suffixes: tuple[str, ...] = ("",)
    levels: tuple[float, ...] | None = None
    classes: tuple[str, ...] | None = None

    @property
    def kind(self) -> Literal["point", "quantiles", "classes"]:
        return "quantiles" if self.levels else "classes" if self.classes else "point"


@dataclass(frozen=True)
class ForecastTable:
    """A table's forecasts in wide form: a row for each forecast target, whatever the layout."""

    # One row of the user's table for each target. In a long table it represents several rows.
    table: Table
    # A column for each forecaster or benchmark, and suffix. A missing column counts as all empty.
    forecasts: Mapping[Pair, pl.Series]
    # The user's columns that were parsed as numbers, before any conversion to probabilities.
    parsed: Mapping[str, pl.Series] = field(default_factory=dict)
    # Forecasts that the table has, but the layout does not combine.
    left_out: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    # The forecasts that bear the combined forecast's name, and that it would replace.
    earlier_output: pl.Series | None = field(default=None, kw_only=True)

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.forecasts, SparseForecasts)

    def columns(self) -> Mapping[Pair, pl.Series]:
        """All the columns of `forecasts`, or a refusal if they would be too many and too empty."""
        if not isinstance(self.forecasts, SparseForecasts):
            return self.forecasts
        lines = self.forecasts.columns(list(self.forecasts), np.arange(len(self.table)))
        return dict(zip(self.forecasts, map(pl.Series, lines), strict=True))

    def points(self, rows: Ints, most: int) -> tuple[list[str], Floats]:
        """Names and their point forecasts in some rows. A sparse table gives the `most` commonest."""
        given = self.forecasts
        pairs = [pair for pair in given if not pair[1]]
        if isinstance(given, SparseForecasts):
            pairs = given.commonest(pairs, rows, most)
            return [name for name, _ in pairs], given.columns(pairs, rows)
        frame = pl.DataFrame({str(at): given[pair] for at, pair in enumerate(pairs)})
        lines = frame[rows].to_numpy().T if pairs else np.empty((0, len(rows)))
        return [name for name, _ in pairs], lines

    def stacked(
        self, outputs: Outputs, order: Ints | None = None, lazily: bool = False
    ) -> tuple[Floats, Members]:
        """The forecasts and members of `Rounds`, whose row i is the table's row `order[i]`."""
        rows, given = len(self.table), self.forecasts
        if isinstance(given, SparseForecasts):
            return given.stacked(outputs.forecasters, outputs.suffixes, order)
        pairs = [(name, suffix) for suffix in outputs.suffixes for name in outputs.forecasters]
        asleep = pl.repeat(
            None, 0 if given.keys() >= set(pairs) else rows, dtype=pl.Float64, eager=True
        )
        frame = pl.DataFrame({str(at): given.get(pair, asleep) for at, pair in enumerate(pairs)})
        return stacked(frame, order, len(outputs.suffixes), lazily), DENSE


@dataclass(frozen=True)
class TableEdit:
    """The output as changes to the user's table, so that the table keeps its library and types."""

    # Columns to add or replace, once `rows` have been taken.
    columns: list[pl.Series]
    # The rows of the user's table to take, or None for all.
    rows: Ints | None = None


@dataclass(frozen=True)
class Layout(ABC):
    """A kind of table and the roles of its columns. It reads any table that has those columns.

    So one layout also serves the future table of `apply`, and each partition of a Dask or Spark table.
    """

    name: str
    options: Options
    roles: Roles
    outputs: tuple[Outputs, ...]
    # Forecasters that are read and scored, but never combined. Sorted by name.
    benchmarks: tuple[str, ...] = field(default=(), kw_only=True)

    # Defaults that a subclass may override.
    default_name = COMBINED
    pools_by_default = False
    # Whether the output includes the input's rows.
    keeps_rows = True
    # "cutoff": a time stamps a period of its series; "round": it stamps the period's last day;
    # "match day": only the date counts, and several rows may share a date.
    timing = "cutoff"

    @abstractmethod
    def read(self, table: Table) -> ForecastTable:
        """Extract the forecasts of a table."""

    def key_columns(self, table: Table) -> KeyColumns:
        """Declare the columns of `table` that identify a row of `read(table)`.

        `Keys.read` reads them, and every comparison and ordering of rows goes through `Keys`.
        """
        roles = self.roles
        return KeyColumns(
            series=roles.series,
            time=roles.time if roles.time in table else None,
            clock=roles.clock,
            issued=roles.issued if roles.issued in table else None,
            horizon=roles.horizon,
            by=tuple(column for column in roles.by if column in table),
            timezone=self.options.timezone,
        )

    def write_back(
        self, table: Table, forecast_table: ForecastTable, combined: Mapping[str, Floats]
    ) -> TableEdit:
        """Add the combined forecasts, given by suffix in the order of `forecast_table`, to `table`."""
        return TableEdit(
            [
                pl.Series(self.combined_name + s, values, nan_to_null=True)
                for s, values in combined.items()
            ]
        )

    def output_labels(self) -> pl.Series | None:
        """In a layout that gives each output a row, the column that tells those rows apart."""
        return None

    def required_columns(self) -> list[str]:
        """The columns without which a later table cannot be read."""
        roles = self.roles
        derived = [name for name in roles.by if name in DERIVED and name != roles.horizon]
        return [key for key in roles.keys if key not in (roles.issued, *derived)]

    def overwritten(self, table: Table) -> list[str]:
        """The columns of a table that `write_back` replaces with the combined forecast."""
        return [column for column in self.combined_names if column in table]

    def with_benchmarks(self, outputs: Outputs) -> Outputs:
        return replace(outputs, forecasters=(*outputs.forecasters, *self.benchmarks))

    @property
    def suffixes(self) -> list[str]:
        return [suffix for outputs in self.outputs for suffix in outputs.suffixes]

    @property
    def combined_names(self) -> list[str]:
        """The name of the combined forecast in each output, such as "combined-lo-80"."""
        return [self.combined_name + suffix for suffix in self.suffixes]

    @property
    def combined_name(self) -> str:
        return self.options.name or self.default_name

    @property
    def pooled(self) -> bool:
        wanted = self.pools_by_default if self.options.pool is None else self.options.pool
        return (wanted or self.has_bounded_pools) and bool(self.roles.series)

    @property
    def has_bounded_pools(self) -> bool:
        """Whether only the rule asks for pooling. That needs a time, to order the series' rows."""
        is_open = self.options.pool is None and not self.pools_by_default
        return is_open and self.options.rule_pools and self.roles.time is not None

    def outcomes(self, table: Table, column: str) -> Floats:
        """A column of outcomes: NaN where unknown, and for a class its index."""
        classes, cells = self.outputs[0].classes, table[column]
        if classes is not None:
            return _class_indices(table, column, classes)
        if is_text(cells) and filled(cells.drop_nulls().head(1)).is_in(["true", "false"]).any():
            return _class_indices(table, column, ("false", "true"))
        return numbers(table, column)


def _class_indices(table: Table, column: str, classes: tuple[str, ...]) -> Floats:
    # Exact spellings come last, and so win, should two classes differ only in case.
    spellings = (str.lower, lambda name: f"{name}.0", str)
    index = {spell(name): at for spell in spellings for at, name in enumerate(classes)}
    text = labels(table[column])

    def look_up(names: pl.Series) -> pl.Series:
        return names.replace_strict(index, default=None, return_dtype=pl.Float64)

    found = look_up(text).fill_null(look_up(text.str.to_lowercase()))
    table.check(
        found.is_null() & filled(text).is_not_null(),
        column,
        f"{{}} is none of the classes {listing(classes)}. Correct it, or leave the cell empty.",
    )
    return np.asarray(found.to_numpy(), np.float64)
