"""A log as a table, for the ordinary pipeline to arrange."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from ...core.arrays import Floats, Ints
from ...tables.arrange import Arrangement, arrange
from ...tables.codes import dense_ranks, first_rows, joint_key
from ...tables.grouping import HORIZON, POOL
from ...tables.layout import ForecastTable, Layout
from ...tables.layouts.wide import Wide
from ...tables.read.times import DAY, HOUR, Times
from ...tables.table import Table, TableSource
from ...tables.timing import NEVER
from .log import NONE, OPEN, Log, gather
from .settings import Settings

OUTCOME, ROW = "expweights outcome", "expweights row"


@dataclass(frozen=True)
class SavedLayout(Wide):
    """A state's layout, for a table that has no forecasts to recognise one by."""

    timing: str = "cutoff"

    @classmethod
    def of(cls, settings: Settings) -> SavedLayout:
        parts = settings.layout, settings.options, settings.roles, settings.outputs
        return cls(*parts, {}, settings.timing, benchmarks=settings.benchmarks)


class _LogLayout(SavedLayout):
    def outcomes(self, table: Table, column: str) -> Floats:
        """The log's outcomes are numbers already, and a class is its index."""
        return table[column].to_numpy()


class _LogTable(Table):
    """Its positions are those of the run's table, or NONE in a row that the table lacks."""

    def where(self, row: int) -> str:
        is_given = self.position(np.array([row]))[0] != NONE
        return super().where(row) if is_given else "a row that the state remembers"


def arrange_log(
    log: Log,
    settings: Settings,
    horizons: list[str],
    given: ForecastTable,
    rows: Ints,
    unused: list[str],
) -> Arrangement:
    """Arrange a log. `rows` has each row's place in the `given` table, for refusals to name.

    That table's index, earlier output and `unused` columns come too, as they may be refused.
    """
    earlier, source = given.earlier_output, given.table
    index = tuple(level for level in source.index if level not in settings.roles.keys)
    roles, scale = settings.roles, settings.scale
    roles = replace(roles, outcome=roles.outcome or OUTCOME, clock=None, unused=tuple(unused))
    places = pl.Series(rows).set(pl.Series(rows == NONE), None)
    # A refusal names a forecast's column only if the table has it.
    named = {} if log.forecasts.is_sparse else log.forecasts.in_table(source)
    columns: dict[Any, pl.Series] = {n + s: cells for (n, s), cells in named.items()}
    columns |= {column: source[column].gather(places) for column in (*unused, *index)}
    columns |= {column: log.text(name) for name, column in settings.label_columns().items()}
    columns[ROW] = pl.Series(log["id"])
    columns[roles.outcome] = pl.Series(log["outcome"])
    if roles.known is not None:
        columns[roles.known] = moment_cells(log["stated_known"], scale)
    if roles.issued is not None:
        columns[roles.issued] = _time_cells(
            log["issue"], log["issue_offset"], 0 * log["issue"], settings
        )
    columns[roles.time] = _time_cells(log["time"], log["offset"], log["ends_day"], settings)
    if log["pool"].max() > 0:  # Otherwise one pool holds all the series.
        columns[POOL] = pl.Series(log["pool"])
    if horizons and roles.issued and not roles.horizon:
        # A horizon is a rank within an issue, whose other rows may have left the log.
        slots = np.where(
            (log["status"] == OPEN) | (log["horizon"] < 0), len(horizons), log["horizon"]
        )
        columns[HORIZON] = pl.Series([*horizons, None]).gather(slots)
    positions = gather(source.position(np.arange(len(source))), rows, NONE)
    table = _LogTable(pl.DataFrame(columns), source.sources, positions, index)
    # The log still holds the values of the retired, which are not to be judged again.
    options = replace(settings.options, saved_names=settings.options.saved_names + settings.retired)
    layout: Layout = replace(_LogLayout.of(settings), roles=roles, options=options)
    earlier = None if earlier is None or len(earlier) != len(source) else earlier.gather(places)
    forecast_table = ForecastTable(table, log.forecasts.in_table(table), earlier_output=earlier)
    return arrange(layout, forecast_table, _versions(log, table, layout, scale))


def times_of(log: Log, scale: Any) -> Times:
    return Times(log["time"], scale, log["offset"] if scale == "dates with UTC offsets" else None)


def moment_cells(ticks: Ints, scale: Any, zone: str | None = None) -> pl.Series:
    """Ticks as cells, which are empty for `NEVER`."""
    is_empty = ticks >= NEVER
    offsets = np.zeros_like(ticks) if scale == "dates with UTC offsets" else None
    cells = Times(np.where(is_empty, 0, ticks), scale, offsets).values()
    cells = cells if offsets is None or zone is None else cells.dt.convert_time_zone(zone)
    return pl.select(pl.when(pl.Series(~is_empty)).then(cells)).to_series()


def _time_cells(ticks: Ints, offsets: Ints, ends_day: Ints, settings: Settings) -> pl.Series:
    """Cells that are read as these times. Only text can hold each row's own offset, or 24:00."""
    has_offsets = settings.scale == "dates with UTC offsets"
    if settings.zone is not None or not (offsets.any() or ends_day.any()):
        return moment_cells(ticks, settings.scale, settings.zone)
    codes = dense_ranks(joint_key(ticks, offsets, ends_day))
    distinct, text = np.column_stack([ticks, offsets, ends_day])[first_rows(codes)], []
    for moment, offset, is_end in distinct.tolist():
        stamp = str(np.datetime64(moment + offset - DAY * is_end, "us"))
        stamp = f"{stamp[:10]} 24:00" if is_end else stamp
        hours, minutes = divmod(abs(offset) * 60 // HOUR, 60)
        text.append(stamp + f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}" * has_offsets)
    return pl.Series(text).gather(codes)


def _versions(log: Log, table: Table, layout: Layout, scale: Any) -> Table | None:
    """The dated versions of the outcomes, as a table of truth."""
    if "as_of" not in log.arrays or not (log["as_of"] < NEVER).any():
        return None
    rows, at = np.nonzero(log["as_of"] < NEVER)
    keys = [*layout.roles.series, str(layout.roles.time)]
    frame = (
        table.select(keys)
        .frame[rows]
        .with_columns(
            moment_cells(log["as_of"][rows, at], scale).alias("as_of"),
            pl.Series(layout.roles.outcome, log["versions"][rows, at]),
        )
    )
    frame = frame.unique([*keys, "as_of"], keep="last", maintain_order=True)
    return Table(frame, (TableSource("the truth", frame.height),))
