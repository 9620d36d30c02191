"""Sheets with their periods across the columns, and a row for each forecaster or series."""

from __future__ import annotations

import re
from collections import Counter
from datetime import date, timedelta

import numpy as np
import polars as pl

from ..codes import Factor, first_pair, first_rows
from ..layouts.conventions import OUTCOMES, series_columns
from ..options import Options
from ..roles import TIME
from ..table import UNNAMED, Table, TableSource, listing, normalised
from .numbers import holds_forecasts, labels, numbers
from .times import MONTHS, holds_dates
from .totals import TOTAL

# The names that a column of forecasters' names may have.
MEASURES = ("model", "forecaster", "measure", "scenario", "version", "key_figure", "source")
# A spreadsheet counts days from here. Counts for the years 2000 to 2050 are taken for dates.
SERIAL_ORIGIN = date(1899, 12, 30)


def periods_down(table: Table, options: Options) -> Table:
    """The table with a row for each period, if its header holds the periods. Else the table."""
    stated = (options.target, options.time, *options.models)
    if table.named("y", *TIME) or table.resolve(filter(None, stated)):
        return table
    periods = _periods(table.columns)
    others = [column for column in table.columns if column not in periods]
    if len(periods) < 2 or any(holds_dates(table[column]) for column in others):
        return table
    series = [*table.resolve(options.id), *series_columns(table)]
    leading = table.columns[: table.columns.index(next(iter(periods)))]
    named = [c for c in others if c in series or (c in leading and not holds_forecasts(table[c]))]
    named = [column for column in named if table[column].count()]
    if not named:
        return table
    values = np.column_stack([numbers(table, column) for column in periods])
    measure = _measure(table, [column for column in named if column not in series], options)
    # A name that spans several rows is written only in the first.
    keys = [table[column].forward_fill() for column in named if column != measure]
    names = labels(table[measure]) if measure else pl.repeat("y", len(table), eager=True)
    is_kept = ~np.isnan(values).all(axis=1) | names.is_not_null().to_numpy()
    is_kept &= ~names.str.contains("(?i)^(grand |sub-?)?totals?:?$").fill_null(False).to_numpy()
    if measure:
        is_total = np.zeros(len(table), bool)
        for cells in keys:
            is_total |= labels(cells).str.contains(TOTAL).fill_null(False).to_numpy()
        is_kept &= ~(is_total & names.is_null().to_numpy())
        table.check(is_kept & names.is_null().to_numpy(), measure, "this row needs a name.")
    rows = np.flatnonzero(is_kept)
    if not len(rows):
        return table
    frame = _transposed(
        table.take(rows), [c.gather(rows) for c in keys], names.gather(rows), values[rows]
    )
    times = pl.Series("time", list(periods.values()))
    times = times.gather(np.arange(frame.height) % len(periods))
    if times.name in frame:
        raise table.refusal("a row cannot be named 'time'. Rename it.")
    note = f"The periods across the columns of {table.name} were turned into rows."
    if unread := [column for column in others if column not in named and table[column].count()]:
        note += f" Left out: {listing(unread)}."
    source = TableSource(f"{table.name} with its periods as rows", frame.height, 1)
    turned = frame.insert_column(len(keys), times)
    return Table(turned, (source,), day_first=table.day_first, notes=(*table.notes, note))


def _transposed(
    table: Table, keys: list[pl.Series], names: pl.Series, values: np.ndarray
) -> pl.DataFrame:
    """A row for each series and period, and a column for each name."""
    series, models = Factor.of(keys, len(table)), Factor.of([names], len(table))
    if len(pair := first_pair(series.codes * models.size + models.codes)):
        raise table.refusal(
            f"it has the same names as {table.where(pair[0])}. Remove one, or tell them apart.",
            pair[1],
        )
    if shared := {*models.names()} & {cells.name for cells in keys}:
        raise table.refusal(f"{listing(shared)} names both a row and a column. Rename one.")
    if models.size * series.size > 100 * len(table) + 10_000:
        raise table.refusal(
            f"few series share the names in {names.name!r}. If these name series, pass --id."
        )
    cells = np.full((models.size, series.size, values.shape[1]), np.nan)
    cells[models.codes, series.codes] = values
    rows = np.repeat(first_rows(series.codes), values.shape[1])
    columns = [key.gather(rows).alias(key.name.replace(UNNAMED, "label ")) for key in keys]
    for code in np.argsort(first_rows(models.codes)):
        columns.append(pl.Series(models.name(int(code)), cells[code].ravel(), nan_to_null=True))
    return pl.DataFrame(columns)


def _measure(table: Table, columns: list[str], options: Options) -> str | None:
    """The column that names the forecasters: the one that also names the outcome, if any does."""
    outcomes = {normalised(name) for name in (*OUTCOMES, options.target or "y")}
    holding = [
        column
        for column in columns
        if outcomes & {normalised(name) for name in labels(table[column].unique()).drop_nulls()}
    ]
    usual = [column for column in columns if normalised(column) in MEASURES]
    return next(iter(holding or usual or columns[-1:]), None)


def _periods(columns: list[str]) -> dict[str, str | int]:
    """The columns that are named after periods, with their times. Only the commonest form counts.

    So quarters between the months are left out. Months without years are counted from January.
    """
    dated = [c for c in columns if re.search(r"\d", c) and holds_dates(pl.Series([c]))]
    if dated:
        forms = {c: re.sub(r"\d+", "0", re.sub(r"[^\W\d]{3,}", "a", c)) for c in dated}
        ((usual, _),) = Counter(forms.values()).most_common(1)
        return {c: c.removesuffix(" 00:00:00") for c in dated if forms[c] == usual}
    months: dict[str, int] = {}
    count = 0
    for column in columns:
        name = column.lower().removesuffix(".")
        for at, month in enumerate(MONTHS.split()):
            if len(name) >= 3 and month.startswith(name):
                months[column] = count = count + (at - count) % 12 + 1
    # Forecasters may be called Jan and May.
    if months and count - next(iter(months.values())) == len(months) - 1:
        return dict(months)
    counts = {c: int(c) for c in columns if re.fullmatch(r"[0-9]{4,5}", c)}
    years = {c: year for c, year in counts.items() if 1900 <= year <= 2100}
    serial = {
        c: str(SERIAL_ORIGIN + timedelta(day))
        for c, day in counts.items()
        if 36_526 <= day < 55_000
    }
    return dict(years or serial)
