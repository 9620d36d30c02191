"""Reading one run's table, which may bring forecasts, outcomes or both."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from ...core.arrays import Ints
from ...tables.arrange import read_keys, settle_ties
from ...tables.codes import Factor, TimeIndex, dense_ranks, first_rows, joint_key
from ...tables.keys import day_first_in
from ...tables.layout import ForecastTable, Layout
from ...tables.layouts import recognise
from ...tables.layouts.wide import Wide
from ...tables.options import Options
from ...tables.read.numbers import filled, holds_numbers, is_text, number_cells
from ...tables.read.times import DAY, UNIVERSAL
from ...tables.roles import Roles
from ...tables.table import Table, listing, matching, normalised, selected
from ...tables.timing import stated_known
from .forecasts import Forecasts
from .log import NONE, Log, Mask, factor_of, per_code
from .settings import Settings
from .table import SavedLayout, moment_cells


@dataclass(frozen=True)
class NewRows:
    settings: Settings
    layout: Layout
    # The forecast table to answer, and for each of its rows the entry that stands for it, or NONE.
    forecast_table: ForecastTable
    entry: Ints
    # The table's rows, each once, as a log would hold them.
    entries: Log | None = None
    # The outcomes of *bare* rows, which say only which series and time they are for.
    bare: Log | None = None


def read_first(table: Table, options: Options, has_truth: bool) -> NewRows:
    """Read the table that starts a state."""
    layout = recognise(table, options)
    if layout.roles.time is None:
        raise table.refusal(
            "--state needs a time, to know a row when it comes again. Add a column of dates "
            "or numbers, and name it in --time."
        )
    _refuse_unnamed_outcome(table, layout, set(), has_truth)
    forecast_table = layout.read(table)
    scale = read_keys(forecast_table.table, layout).time.scale
    settings = Settings.of(layout, layout.key_columns(table).event, scale)
    settings = _with_spelling(settings, forecast_table.table, layout.roles)
    entries, entry = _read_distinct(layout, forecast_table, settings)
    return NewRows(settings, layout, forecast_table, entry, entries)


def read_next(table: Table, settings: Settings, log: Log, has_truth: bool) -> NewRows:
    """Read a table for an old state, whose `settings` have this run's options."""
    roles = settings.roles_in(table)
    roles = replace(roles, outcome=roles.outcome or min(table.named("y"), default=None))
    needed = (*roles.series, roles.time, roles.clock, *settings.event)
    if absent := [c for c in needed if c and not matching(c, table.columns)]:
        raise table.refusal(f"it lacks {listing(absent)}, which the state's tables have. Add it.")
    lacks_forecasts = ~_has_forecasts(table, roles, settings)
    # Nixtla's `forecast` gives no cutoff. Its rows are one issue, and rows with outcomes are past.
    infers_cutoff = normalised(roles.issued or "") == "cutoff" and roles.issued not in table
    if infers_cutoff and roles.outcome in table:
        lacks_forecasts |= ~_is_empty(table[str(roles.outcome)])
    is_bare = np.full(len(table), any(column not in table for column in roles.by_columns))
    models = table.named("model", "model_id") if settings.layout in ("long", "hubverse") else []
    for column in filter(None, (roles.issued, roles.horizon, *models)):
        is_bare |= _is_empty(table[column]) if column in table else True
    is_bare &= lacks_forecasts
    keyed = table.take(np.flatnonzero(~is_bare)) if is_bare.any() else table

    layout: Layout = replace(SavedLayout.of(settings), roles=roles)
    bare = None
    if is_bare.any():
        bare = _read_bare(table.take(np.flatnonzero(is_bare)), layout, settings)
    forecast_table, known = ForecastTable(keyed, {}), settings.forecasters
    if not lacks_forecasts.all():
        if infers_cutoff:
            keyed = _with_cutoff(keyed, layout, settings, log, bare)
        options = settings.options
        absent = [o for o in ("target", "known") if not table.resolve([getattr(options, o) or ""])]
        blank: dict[str, Any] = dict.fromkeys(absent)
        layout = recognise(keyed, replace(options, **blank))
        settings, forecast_table = settings.continued(layout, table), layout.read(keyed)
        roles = replace(
            layout.roles, outcome=layout.roles.outcome or roles.outcome, known=roles.known
        )
        layout = replace(layout, roles=roles, options=options)
        _refuse_unnamed_outcome(table, layout, known, has_truth)
    settings = _with_spelling(settings, forecast_table.table, roles)
    entries, entry = None, np.zeros(0, np.int64)
    if not is_bare.all():
        entries, entry = _read_distinct(layout, forecast_table, settings)
    if is_bare.any():
        forecast_table, entry = _whole(table, layout, forecast_table, entry, is_bare)
    if isinstance(layout, Wide):  # So that `apply` can read those who are absent today.
        usual = {name + suffix: (name, suffix) for name, suffix in settings.pairs}
        layout = replace(layout, parsed_names=usual | layout.parsed_names)
    layout = replace(layout, outputs=settings.outputs, benchmarks=settings.benchmarks)
    return NewRows(settings, layout, forecast_table, entry, entries, bare)


def identity(log: Log) -> Ints:
    """A code that rows share only if they forecast the same thing at the same moment."""
    return dense_ranks(joint_key(log.factor(*log.labels).codes, log["time"], log["issue"]))


def read_entries(layout: Layout, forecast_table: ForecastTable, settings: Settings) -> Log:
    """A row of a log for each row of a forecast table, with those labels that its layout has."""
    table, roles = forecast_table.table, layout.roles
    table = replace(table, day_first_by_habit=layout.timing == "match day")
    keys = read_keys(table, layout)
    time = keys.time
    if time.scale != settings.scale:
        raise table.refusal(
            f"it holds {time.scale}, but the state's times are {settings.scale}. Write both alike.",
            column=roles.time,
        )
    factors = {"series": keys.series, "by": keys.by, "horizon": keys.horizon}
    factors["event"] = Factor.read(table, table.resolve(settings.event))
    labels = {}
    for name, column in settings.label_columns().items():
        if factor := factors[name.split()[0]]:
            for found in matching(column, factor.labels.columns):
                labels[name] = factor_of(factor.labels[found].alias(name), factor.codes)
    arrays = {"time": time.ticks.copy()}
    if time.are_dates:
        arrays |= {"offset": time.wall - time.ticks, "ends_day": (time.wall - time.day) // DAY}
    if keys.issued is not None:
        arrays["issue"] = keys.issued.ticks.copy()
        arrays["issue_offset"] = keys.issued.wall - keys.issued.ticks
    if roles.known is not None and roles.known in table:
        arrays["stated_known"] = stated_known(table, time, roles.known)
    outcome = {}
    if roles.outcome is not None and roles.outcome in table:
        outcome["outcome"] = layout.outcomes(table, roles.outcome).copy()
    forecasts = Forecasts.of(forecast_table.forecasts, len(table))
    return Log.of(labels, forecasts, **arrays, **outcome)


def _with_spelling(settings: Settings, table: Table, roles: Roles) -> Settings:
    """Remember the times' zone, and whether days come first: a later table may not show either."""
    options = settings.options
    if options.day_first is None:
        options = replace(options, day_first=day_first_in(table, roles))
    zone = getattr(table[str(roles.time)].dtype, "time_zone", None)
    return replace(
        settings, options=options, zone=settings.zone or (None if zone in UNIVERSAL else zone)
    )


def _read_unissued(table: Table, layout: Layout, settings: Settings) -> Log:
    """The series, times and outcomes of rows that do not say when they were issued."""
    roles = layout.roles
    by = tuple(c for c in roles.by if c in table and c not in (roles.issued, roles.horizon))
    roles = replace(roles, issued=None, horizon=None, by=by, derived=())
    return read_entries(replace(layout, roles=roles), ForecastTable(table, {}), settings)


def _read_bare(table: Table, layout: Layout, settings: Settings) -> Log:
    bare = _read_unissued(table, layout, settings)
    rows = np.flatnonzero(~np.isnan(bare["outcome"]))
    if len(rows):
        key, outcomes = dense_ranks(identity(bare)[rows]), bare["outcome"][rows]
        problem = "{} is not the outcome that another row gives for this time. Keep one."
        differs = outcomes != outcomes[first_rows(key)[key]]
        table.take(rows).check(differs, str(layout.roles.outcome), problem)
    return bare


def _with_cutoff(
    table: Table, layout: Layout, settings: Settings, log: Log, bare: Log | None
) -> Table:
    """Add as the cutoff each series' last time before its forecasts, or else any series' last."""
    rows = _read_unissued(table, layout, settings)
    logs = [rows, log] if bare is None else [rows, log, bare]
    names = [name for name in log.labels if name.startswith("series")]
    times = np.concatenate([each["time"] for each in logs])
    columns = [pl.concat([each.text(name) for each in logs]) for name in names]
    codes = Factor.of(columns, len(times)).codes
    own = codes[: len(rows)]
    first = per_code(np.minimum, codes, times, slice(len(rows)))[own]
    cutoff = first - 1
    for series in (np.zeros_like(codes), codes):
        calendar, asked = TimeIndex.of(series, times), series[: len(rows)]
        last = calendar.after(asked, first - 1) - 1
        cutoff = np.where(last >= calendar.bounds(asked)[0], calendar.ticks[last], cutoff)
    cells = moment_cells(cutoff, settings.scale, settings.zone).alias(str(layout.roles.issued))
    return replace(table, frame=table.frame.with_columns(cells))


def _has_forecasts(table: Table, roles: Roles, settings: Settings) -> Mask:
    """Whether each row has any forecast. The layout cannot say, as it needs one to be recognised."""
    options, everything = settings.options, dict.fromkeys(table.columns)
    suffixes = [suffix for part in settings.outputs for suffix in part.suffixes]
    suffixes += [added.suffix for added in options.levels.columns]
    ignored = {f"{options.name}{suffix}" for suffix in suffixes}
    ignored.update(c for pattern in options.exclude for c in selected(pattern, everything))
    columns = [c for c in roles.free(table) if c not in ignored]
    chosen = {c for pattern in options.models for c in selected(pattern, everything)}
    forecasters = settings.forecasters
    known = tuple(map(normalised, (*forecasters, *options.models)))
    if settings.layout in ("long", "hubverse") and table.named("value"):
        columns = table.named("value")
    elif options.models or settings.outputs[0].classes:  # Results come with goals and much else.
        columns = [c for c in columns if c in chosen or normalised(c).startswith(known) or ":" in c]
    found = np.zeros(len(table), bool)
    for column in columns:
        if not found.all() and (column in forecasters or holds_numbers(table[column])):
            found |= ~_is_empty(table[column])
    return found


def _is_empty(cells: pl.Series) -> Mask:
    if is_text(cells):
        distinct = cells.cast(pl.String).unique()
        present = distinct.filter(filled(distinct).is_not_null())
        return ~cells.cast(pl.String).is_in(present.implode()).fill_null(False).to_numpy()
    return (cells.fill_nan(None) if cells.dtype.is_float() else cells).is_null().to_numpy()


def _refuse_unnamed_outcome(table: Table, layout: Layout, known: Set[str], has_truth: bool) -> None:
    """Without its outcome column, a table might be offering the outcome as a forecaster."""
    if layout.roles.outcome in table or has_truth or layout.outputs[0].classes:
        return
    new = sorted({name for outputs in layout.outputs for name in outputs.forecasters} - known)
    if new and isinstance(layout, Wide) and not layout.options.models:
        raise table.refusal(
            f"there is no outcome column {layout.roles.outcome or 'y'!r}, so it might be among "
            f"{listing(new)}. Add it, empty if need be, or name it in --target."
        )


def _read_distinct(
    layout: Layout, forecast_table: ForecastTable, settings: Settings
) -> tuple[Log, Ints]:
    """The entries, and each row's. A row with only the outcome joins the row with its forecasts."""
    entries = read_entries(layout, forecast_table, settings)
    key, rows = identity(entries), np.arange(len(entries))
    if key.max() + 1 == len(key):
        return entries, rows
    has_outcome, is_pair = ~np.isnan(entries["outcome"]), np.bincount(key)[key] == 2
    has_forecasts, waiting = entries.answered(settings.pairs), np.full(len(key), NONE)
    waits = is_pair & has_forecasts & ~has_outcome
    waiting[key[waits]] = rows[waits]
    joins = is_pair & ~has_forecasts & has_outcome & (waiting[key] != NONE)
    for column in (entries["outcome"], entries["stated_known"]):
        column[waiting[key[joins]]] = column[joins]
    kept = rows[~joins]
    settle_ties(layout, forecast_table, key, kept[np.argsort(key[kept])], entries["outcome"])
    return entries.take(kept), np.searchsorted(kept, np.where(joins, waiting[key], rows))


def _whole(
    table: Table, layout: Layout, forecast_table: ForecastTable, entry: Ints, is_bare: Mask
) -> tuple[ForecastTable, Ints]:
    """The forecast table of the keyed rows, made fit to answer the whole table."""
    parsed = {name: number_cells(table, name) for name in forecast_table.parsed}
    if layout.output_labels() is not None:
        return replace(forecast_table, parsed=parsed), entry
    entries = np.full(len(table), NONE)
    entries[~is_bare] = entry
    return replace(forecast_table, table=table, parsed=parsed), entries
