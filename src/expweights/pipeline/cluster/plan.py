"""Infer a table's layout once, from a sample, so that all partitions read the table alike."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from ...core.arrays import Ints
from ...core.errors import InputError
from ...tables.codes import Factor, first_rows, joint_key
from ...tables.grouping import first_times, pool_numbers
from ...tables.keys import Keys, day_first_in
from ...tables.layout import Layout
from ...tables.layouts import recognise
from ...tables.layouts.long import LEVEL
from ...tables.options import Options
from ...tables.read.frames import Frame, InputFrame
from ...tables.read.numbers import filled, holds_numbers, is_text
from ...tables.read.times import holds_dates
from ...tables.roles import column_named
from ...tables.table import Table
from ...tables.where import meets
from .frames import ClusterFrame

# The rows sampled from the top of the table, or in a survey from the top of each piece.
HEAD_ROWS, SURVEY_ROWS = 2000, 20

LOCAL_ONLY = {
    "truth": "Join the outcomes to it as a column 'y'.",
    "state": "Combine the whole history, with an empty 'y' in the rows to forecast.",
    "deliver": "Compute the result's frames, and store those.",
    "progress": "The cluster's own dashboard shows how far it is.",
}


def refuse_local_options(**options: object) -> None:
    for option, value in options.items():
        if value is not None:
            raise InputError(
                f"{option}= does not apply to a Dask or Spark table. {LOCAL_ONLY[option]}"
            )


def infer_layout(frame: ClusterFrame, options: Options) -> tuple[Layout, Frame]:
    """The table's layout, and the sample that shows it."""
    sample = frame.head(HEAD_ROWS)
    table = InputFrame.of(sample, options).table
    labels, unclear = _label_columns(table), _unclear_text(table, options)
    if labels or unclear:
        survey = partial(_representative_rows, labels=labels, unclear=unclear)
        sample = survey(frame.filtered(survey).collected())
        table = InputFrame.of(sample, options).table
    layout = recognise(table, options)
    _refuse_inseparable(table, layout)
    if options.day_first is None:
        layout = replace(
            layout, options=replace(options, day_first=day_first_in(table, layout.roles))
        )
    return layout, sample


def rows_meeting(part: Frame, where: tuple[tuple[str, str], ...]) -> Frame:
    """The rows of a piece that `where` keeps. A piece need not have every value."""
    table = InputFrame.of(part, Options()).table
    for name, _ in where:
        column_named(table, name, "--where")
    return part.take(np.flatnonzero(meets(table, where, strict=False)))


def _label_columns(table: Table) -> list[str]:
    """In long and hub tables, the columns that name the forecaster and the level."""
    labels = table.named("model", "model_id", "output_type", "output_type_id")
    return labels + table.named(*LEVEL) if labels else []


def _unclear_text(table: Table, options: Options) -> list[str]:
    """Text columns that may hold forecasts, which only the rest of the table can show."""
    stated = table.resolve([*options.id, *options.by, *options.exclude, options.target or "y"])
    text = [column for column in table.columns if is_text(table[column])]
    return [
        column
        for column in ([] if options.models else text)
        if column not in (*stated, *table.named("unique_id"), *table.index)
        and not holds_dates(table[column])
    ]


def _representative_rows(part: Frame, labels: list[str], unclear: list[str]) -> Frame:
    """A few rows that show every model and level of a piece, and what its text columns hold."""
    table = InputFrame.of(part, Options()).table
    rows = [*range(min(SURVEY_ROWS, len(table)))]
    rows += first_rows(Factor.of([table[column] for column in labels], len(table)).codes).tolist()
    for cells in map(table.__getitem__, unclear):
        candidates = cells.arg_unique()
        candidates = candidates.filter(filled(cells.gather(candidates)).is_not_null())
        while len(candidates) > 1 and holds_numbers(cells.gather(candidates)):
            first, second = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
            candidates = first if holds_numbers(cells.gather(first)) else second
        rows += candidates[:1].to_list()
    return part.take(np.unique(rows))


def _refuse_inseparable(table: Table, layout: Layout) -> None:
    if not layout.roles.series:
        raise table.refusal(
            "a Dask or Spark table is divided by series, and it has only one. Name the column "
            "that tells series apart in id=, or collect the table and combine it on one machine."
        )
    if layout.pooled and not layout.has_bounded_pools:
        raise table.refusal(
            "one pool of all the series cannot be divided over a cluster. Pass pool=False, or "
            "collect the table and combine it on one machine."
        )
    if layout.roles.time is None:
        raise table.refusal(
            "rows on a cluster have no order of their own, so it needs a time. Name it in time=."
        )


def divided(frame: ClusterFrame, layout: Layout, sample: Frame) -> ClusterFrame:
    """The same rows, moved so that each partition holds whole series, or whole pools of them."""
    columns = layout.roles.series
    by_series = partial(_series_keys, layout=layout, key_of=_hashed)
    if not layout.pooled:
        return frame.grouped(columns, by_series)
    # Pools fill in order of arrival, so the driver needs the first row of every series.
    earliest = partial(_earliest_rows, layout=layout)
    rows = frame.filtered(earliest).grouped(columns, by_series).mapped(earliest, earliest(sample))
    keys = _keys(rows.collected(), layout)
    pools = dict(zip(keys.series.names(), pool_numbers(first_times(keys)).tolist(), strict=True))
    return frame.grouped(columns, partial(_series_keys, layout=layout, key_of=pools.__getitem__))


def _keys(part: Frame, layout: Layout) -> Keys:
    table = partition_input(part, layout).table
    return Keys.read(table, layout.key_columns(table))


def _earliest_rows(part: Frame, layout: Layout) -> Frame:
    keys = _keys(part, layout)
    order = np.argsort(joint_key(keys.series.codes, keys.time.ticks))
    return part.take(order[first_rows(keys.series.codes[order])])


def _hashed(name: str) -> int:
    return zlib.crc32(name.encode())


def _series_keys(part: Frame, layout: Layout, key_of: Callable[[str], int]) -> Ints:
    """A number for each row's series, from its trimmed name, so that "a " and "a" agree."""
    table = InputFrame.of(part, layout.options).table
    series = Factor.of([table[column] for column in layout.roles.series], len(table))
    return np.array([key_of(name) for name in series.names()], np.int64)[series.codes]


def partition_input(part: Frame, layout: Layout) -> InputFrame:
    """A partition, ready to be combined."""
    source = InputFrame.of(part, layout.options)
    table = source.table
    keys = table.select([*layout.roles.keys, *_label_columns(table)]).frame
    partition = _Partition(
        table.frame, table.sources, index=table.index, day_first=table.day_first, keys=keys
    )
    return replace(source, table=partition)


@dataclass(frozen=True, kw_only=True)
class _Partition(Table):
    """A row's number in a partition means nothing to the user, so refusals give its keys."""

    keys: pl.DataFrame

    def where(self, row: int) -> str:
        cells = self.keys.row(int(self.position(np.array([row]))[0]), named=True)
        named = ", ".join(f"{column!r} = {str(cell)[:60]!r}" for column, cell in cells.items())
        return f"{self.name}, the row with {named}"
