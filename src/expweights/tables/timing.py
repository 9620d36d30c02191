"""When each row was forecast and when its outcome became known.

A row may learn from the outcomes whose `known` is at or before its `issued`. Both are in the ticks of
`Times`. An outcome is known at the last tick of its period, so "before t" is "at or before t - 1".
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats, Ints
from .clocks import on_previous_day
from .codes import TimeIndex
from .keys import Keys, read_times_like
from .layout import ForecastTable, Layout
from .periods import LAST, UNSEEN, Periods
from .read.times import DAY, Times
from .table import Table, counted, normalised
from .unclear import refuse_unclear

NEVER = np.iinfo(np.int64).max - 1


@dataclass(frozen=True)
class Timing:
    issued: Ints
    known: Ints
    # The rule that was followed, as a sentence for the summary.
    sentence: str
    # How long after its `as_of` a version of an outcome counts as known.
    release_lag: int = 0


def find_timing(
    forecast_table: ForecastTable,
    keys: Keys,
    layout: Layout,
    outcomes: Floats,
    released: Ints | None,
) -> Timing:
    """Find each row's issue time and the time at which its outcome became known.

    `released` is when each outcome was first published, if the truth has versions. The forecasts and
    the `outcomes` serve only to refuse a table whose timing is unclear.
    """
    table, options, roles, time = forecast_table.table, layout.options, layout.roles, keys.time
    if layout.pooled and time.scale == "rows":
        raise table.refusal("--pool needs a time, to know what came first. Name it in --time.")
    _refuse_unusable_clock(table, time, layout)
    series, periods = _periods(keys, layout)
    if options.known_at is not None:
        day = _first_day(time, periods)
        periods = periods.ending(on_previous_day(time, series, day, options.known_at, late=True))
    issued, rule = _issued(forecast_table, keys, layout, outcomes, series, periods)
    known, release_lag = periods.last[periods.entry], 0
    if options.delay:
        rule += f", less the latest {options.delay:,}"
    if roles.known is not None:
        known = stated_known(table, time, roles.known)
        known = known + _lag(known, time, issued) * (known != NEVER)
        rule += f"; an outcome is known at its {roles.known!r}"
    elif options.known_at is not None:
        rule += f"; a day's outcomes are known at {options.known_at} of the day before"
    elif time.are_dates and layout.timing == "cutoff" and (keys.issued or options.issued_at):
        rule += "; an outcome is known when its period ends"
    if released is not None:
        release_lag = _lag(released, time, issued)
        known = np.maximum(known, released + release_lag)
        rule += ", in the version then known"
    if options.delay:
        known = _delayed(series, periods, known, options.delay)
    if late := int(np.count_nonzero(known <= issued)):
        known = _after_every_forecast(keys, issued, known)
        rule += f"; {counted(late, 'row')} forecast the past, whose outcomes wait for them"
    if options.timezone is not None:
        local = "times have no UTC offset, and are taken as those of"
        rule += f"; {local if time.offsets is None else 'the clock is that of'} {options.timezone}"
    return Timing(issued, known, f"Each row learns from {rule}.", release_lag)


def stated_known(table: Table, time: Times, column: str) -> Ints:
    """Read the `--known` column. An empty cell means not yet known, and becomes `NEVER`."""
    rows = np.flatnonzero(table[column].is_not_null().to_numpy())
    known = np.full(len(table), NEVER)
    if len(rows):
        known[rows] = read_times_like(time, table.take(rows), column).ticks
    return known


def _refuse_unusable_clock(table: Table, time: Times, layout: Layout) -> None:
    options = layout.options
    clocks = {"--issued-at": options.issued_at, "--known-at": options.known_at}
    for option, value in (clocks | {"--timezone": options.timezone}).items():
        if value is not None and not time.are_dates:
            raise table.refusal(f"{option} needs a time column with dates. Use --delay instead.")
    used = [option for option, value in clocks.items() if value is not None]
    used += ["--by hour"] * ("hour" in layout.roles.derived)
    is_universal = time.offsets is not None and time.zone is None and not time.offsets.any()
    if used and is_universal and options.timezone is None:
        raise table.refusal(
            f"its times are in UTC, and {used[0]} needs the local clock. Name it in --timezone, "
            "like Europe/Paris, or pass --timezone UTC.",
            column=layout.roles.time,
        )


def _periods(keys: Keys, layout: Layout) -> tuple[Ints, Periods]:
    """The series whose calendar each row follows, and their periods."""
    time, series = keys.time, keys.series.codes
    if layout.pooled and not layout.has_bounded_pools:
        # Events with a name each, pooled on purpose, have no calendar but their common one.
        some_time = np.empty(keys.series.size, np.int64)
        some_time[series] = time.ticks
        series = np.zeros_like(series) if (some_time[series] == time.ticks).all() else series
    if not time.are_dates:
        return series, Periods.between(series, time.ticks, time.ticks)
    if layout.timing == "cutoff":
        return series, Periods.infer(series, time)
    day = time.day - (time.wall - time.ticks)
    return series, Periods.between(series, day, day + DAY - 1)


def _first_day(time: Times, periods: Periods) -> Ints:
    """The local midnight at which each row's period begins."""
    if not (periods.anchor == LAST).any():
        return time.day
    early = np.rint((time.ticks - periods.first[periods.entry]) / DAY - 0.25).astype(np.int64)
    return time.day - early * DAY


def _issued(
    forecast_table: ForecastTable,
    keys: Keys,
    layout: Layout,
    outcomes: Floats,
    series: Ints,
    periods: Periods,
) -> tuple[Ints, str]:
    """Each row's moment of issue, and what it may learn from, in words."""
    options, column, time = layout.options, layout.roles.issued, keys.time
    if options.issued_at is not None:
        if column is not None:
            raise forecast_table.table.refusal(
                f"--issued-at and the column {column!r} both say when forecasts were "
                "issued. Drop the option, or name the column in --exclude."
            )
        day = _first_day(time, periods)
        issued = on_previous_day(time, series, day, options.issued_at, late=False)
        return issued, f"outcomes known by {options.issued_at} of the previous day"
    if keys.issued is not None:
        issued = keys.issued.ticks
        if layout.timing == "round":
            return issued - 1, f"outcomes dated before its {column!r}"
        is_cutoff = normalised(column or "") == "cutoff" and options.known_at is None
        if is_cutoff and time.are_dates and layout.timing == "cutoff":
            issued = periods.cutoffs(series, time, keys.issued)
            if (issued != keys.issued.ticks).any():
                return issued, f"periods up to and including its {column!r}"
        return issued, f"outcomes known at or before its {column!r}"
    if options.known_at is not None:
        return periods.last[periods.entry] - 1, "earlier days"
    issued = periods.first[periods.entry] - 1
    if layout.timing == "match day" and time.are_dates:
        return issued, "earlier match days"
    refuse_unclear(forecast_table, keys, layout, outcomes, periods)
    return issued, "the rows above it" if time.scale == "rows" else "outcomes at earlier times"


def _lag(moments: Ints, time: Times, issued: Ints) -> int:
    """Dates alone leave the hour open, so beside issues that have one they mean the day's end."""
    if time.scale != "dates" or not (issued % DAY).any():
        return 0
    is_real = abs(moments) < UNSEEN // 4
    return 0 if (moments[is_real] % DAY).any() else DAY - 1


def _delayed(series: Ints, periods: Periods, known: Ints, delay: int) -> Ints:
    """Make each outcome wait for `delay` more times of its series, whichever row would learn it."""
    calendar = periods.calendar
    entry = np.arange(len(calendar.ticks))[periods.entry]
    if len(later := np.flatnonzero(known > periods.last[entry])):
        starts = TimeIndex(calendar.series, periods.first, calendar.rows)
        entry[later] = np.maximum(entry[later], starts.after(series[later], known[later]) - 1)
    entry += delay
    beyond = entry - calendar.bounds(series)[1]
    # Outcomes whose turn comes after the table's end keep their order.
    turn = np.where(beyond < 0, periods.last.take(entry, mode="clip"), UNSEEN + 1 + beyond)
    return np.maximum(known, turn)


def _after_every_forecast(keys: Keys, issued: Ints, known: Ints) -> Ints:
    """Postpone `known` past an outcome's last forecast, as it was evidently unknown until then."""
    calendar, entry = TimeIndex.with_entries(keys.series.codes, keys.time.ticks)
    outcome = np.arange(len(calendar.ticks))[entry]
    last_issue = np.full(len(calendar.ticks), issued.min(), np.int64)
    np.maximum.at(last_issue, outcome, issued)
    postponed: Ints = np.maximum(known, last_issue[outcome] + 1)
    return postponed
