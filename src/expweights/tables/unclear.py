"""Refuse tables that are probably not one step ahead, where default timing would leak outcomes."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from ..core.arrays import Floats, Ints
from ..core.errors import InputError
from .codes import Factor, TimeIndex, joint_key, repeats
from .keys import Keys
from .layout import ForecastTable, Layout
from .periods import Periods
from .read.numbers import all_whole, filled, holds_numbers, is_text
from .read.times import DAY, HOUR, Times, are_dates, holds_dates, read_times
from .roles import Roles
from .table import Table, normalised

# A column of dates with one of these in its name bears on the timing, whatever its values.
ISSUE_WORDS = (
    "issue",
    "origin",
    "cutoff",
    "reference",
    "forecast",
    "made",
    "created",
    "init",
    "run",
)
# These only tip the scale, where the dates could be either moments of issue or something harmless.
ISSUE_HINT = re.compile(
    "|".join(ISSUE_WORDS)
    + "|pred|progno|pr[eé]vis|fcst|project(ed|ion)|vintage|snapshot|version|cycle|submi|generat"
    "|prepar|produced|updated|erstell|as_?(of|at)|(^|_)(fc|stand)(_|$)"
)
# The start of each row's own period may be a label, but only such a name tells it from an issue.
PERIOD_NAME = re.compile(
    "day|week|month|quarter|year|period|qtr|woche|monat|quartal|jahr|semaine|mois|trimestre|ann[eé]e"
    "|semana|settimana|maand|(^|_)(wk|kw|mo|mth|mese?|a[nñ]n?o|yr|fy|ym|tag|jour|wc|bow|bom)(_|$)"
)
LAST_YEAR = re.compile(r"(last|prior|prev(ious)?)_?(year|yr)|year_?ago|(^|_)(ly|py|sdly|yoy)(_|$)")
KNOWN_WORDS = ("known", "publi", "release", "as_of", "available")
# The unit of numeric times is guessed from their size: lowest, highest, and the length of a day.
DAYS_IN_NUMBERS = (
    (2e4, 8e4, 1),  # a spreadsheet's serial dates
    (6e8, 1.9e9, 86_400),  # Unix seconds
    (1.9e9, 2.1e9, 100),  # 2024013113
    (1.9e11, 2.1e11, 10_000),  # 202401311300
    (6e11, 4e12, 86_400_000),  # Unix milliseconds
)
# A column is judged by about this many rows, of which this share must agree: a few may be typos.
SAMPLE, NEARLY_ALL = 5000, 0.95
# The jumps of so many forecasters are looked at.
MOST_FORECASTERS = 20
# Forecasts in a table do not start both so many days and so many steps after their issue.
LONGEST_WAIT_DAYS, LONGEST_WAIT_STEPS = 3 * 365, 36
ONE_STEP = "or --delay 0 if each outcome really was known before the next row was forecast."


def has_nixtla_keys(roles: Roles) -> bool:
    return normalised(roles.time or "") == "ds" and "unique_id" in map(normalised, roles.series)


def refuse_unclear(
    forecast_table: ForecastTable, keys: Keys, layout: Layout, outcomes: Floats, periods: Periods
) -> None:
    """Check a table that states no moment of issue."""
    table, roles, is_timed = forecast_table.table, layout.roles, layout.options.timed
    if not is_timed and has_nixtla_keys(roles) and not any(s.renamed for s in table.sources):
        raise table.refusal(
            "it has 'unique_id' and 'ds' but no 'cutoff', so it is unclear when the forecasts "
            "were made. Keep the 'cutoff' column, or pass --issued COLUMN, --issued-at HH:MM, "
            f"--delay N, {ONE_STEP}"
        )
    jump = partial(_jump_as_periods_start, forecast_table, keys, layout, outcomes, periods)
    taken = {*roles.keys, roles.known, *roles.excluded}
    for column in (*roles.unused, *(level for level in table.index if level not in taken)):
        if column in table and (
            problem := _timing_problem(table, column, keys, layout, periods, jump)
        ):
            raise table.refusal(f"{problem}, or else in --exclude.", column=column)
    if is_timed:
        return
    if keys.horizon is not None and keys.horizon.names() not in (["0"], ["1"]):
        raise table.refusal(
            "it has a horizon, but nothing says when the forecasts were made. Pass --issued "
            f"COLUMN, --delay N with N the longest horizon less one, {ONE_STEP}"
        )
    for column in (c for c in table.named("fold") if c in roles.unused and all_whole(table[c])):
        folds = joint_key(keys.series.codes, Factor.read(table, [column]).codes)
        if len(periods.calendar.ticks) == len(table) and repeats(folds).any():
            raise table.refusal(
                "the times of one fold were forecast together. Pass the table under a name, as "
                f"NAME=FILE or in a mapping, to take each fold for one issue; {ONE_STEP}",
                column=column,
            )
    calendar = periods.calendar
    if layout.pooled and not layout.has_bounded_pools:
        distinct = pl.Series(keys.time.ticks).unique().sort().to_numpy()
        calendar = TimeIndex.of(np.zeros_like(distinct), distinct)
    if _within_a_day(calendar, keys.time):
        raise table.refusal(
            "its times are less than a day apart, and such forecasts are usually issued together, "
            "ahead of the day. Pass --issued-at 12:00 (for noon of the previous day), --issued "
            f"COLUMN, --delay N, {ONE_STEP}"
        )


def _timing_problem(
    table: Table,
    column: str,
    keys: Keys,
    layout: Layout,
    periods: Periods,
    jump: Callable[[str], bool],
) -> str | None:
    """How an unused column bears on the timing, if it does, and the option that would use it.

    `jump` says whether the forecasts jump as each period of a given kind starts.
    """
    options, time = layout.options, keys.time
    rows, is_dated = _readable_rows(table[column])
    for words, option in ((ISSUE_WORDS, "--issued"), (KNOWN_WORDS, "--known")):
        if is_dated and not options.timed and any(word in normalised(column) for word in words):
            return f"it seems to bear on the timing. Name it in {option}"
    is_counted = time.scale == "numbers" and holds_numbers(table[column])
    if not (is_counted or (is_dated and time.are_dates)) or len(table) != len(time.ticks):
        return None
    is_hinted = ISSUE_HINT.search(normalised(column)) is not None
    entry, time = np.arange(len(periods.first))[periods.entry][rows], time.take(rows)
    for other in _readings(table.take(rows), column):
        if other.are_dates != time.are_dates or not (
            time.are_dates or _counts_same_steps(time, other)
        ):
            continue
        if time.are_dates and not is_hinted:
            if (every := _labelled_period(time, other)) is not None:
                is_label = PERIOD_NAME.search(normalised(column)) is not None
                if options.timed or (is_label and not jump(every)):
                    continue
            elif _are_too_early(column, time, other, keys.series.codes[rows], periods):
                continue
        alike = other.scale == time.scale
        moment = other.ticks if alike else other.wall - (time.wall - time.ticks)
        is_early = moment < time.ticks
        if options.delay is not None:
            # The stated delay stands unless some row would learn from a later time than this.
            seen = entry - options.delay - 1
            is_own = seen >= periods.calendar.bounds(keys.series.codes[rows])[0]
            is_early = is_own & (moment < periods.first[np.maximum(seen, 0)])
        if is_early.any() and np.mean(moment <= time.ticks) >= NEARLY_ALL:
            return (
                "it precedes each row's time, as the moment of issue does. Name it in --issued if "
                "the forecasts were made then"
            )
        is_late = np.mean(moment > periods.last[entry] + 1) >= NEARLY_ALL
        if is_late and is_dated and not options.timed and np.ptp(moment) > 0:
            return (
                "it follows each row's period. Name it in --known if outcomes arrive then, in "
                f"--time (with --issued {layout.roles.time!r}) if it is the time that is forecast"
            )
    return None


def _readable_rows(cells: pl.Series) -> tuple[Ints, bool]:
    """A sample of a column's rows, without gaps or words like "unknown", and if they hold dates."""
    rows = np.arange(0, len(cells), len(cells) // SAMPLE + 1)
    text = filled(cells.gather(rows))
    rows, text = rows[text.is_not_null().to_numpy()], text.drop_nulls()
    if not is_text(cells):
        return rows, holds_dates(cells)
    has_digit = text.str.contains("[0-9]")
    rows, text = rows[has_digit.to_numpy()], text.filter(has_digit)
    if not holds_dates(text):
        return rows, holds_dates(cells)
    is_date = are_dates(text).to_numpy()
    # Remarks may be dates now and then.
    return (rows[is_date] if 2 * is_date.sum() >= len(rows) else rows), True


def _readings(table: Table, column: str) -> list[Times]:
    """A column's times: none if it cannot be read, two if the day or the month may come first."""
    for orders in ((table.day_first,), (True, False)) if len(table) else ():
        with suppress(InputError):
            return [read_times(replace(table, day_first=order), column) for order in orders]
    return []


def _counts_same_steps(time: Times, other: Times) -> bool:
    """Tell numbers that count the same steps as the time from those that are no times."""
    own, values = time.values().to_numpy(), other.values().to_numpy()
    return bool(np.ptp(own - values) < np.ptp(own) / 2 and np.isin(values, own).mean() > 0.5)


def _period_starts(time: Times, every: str) -> Ints:
    if every == "sunday":
        return (time.wall + 4 * DAY) // (7 * DAY) * 7 * DAY - 4 * DAY
    return pl.Series(time.wall).cast(pl.Datetime("us")).dt.truncate(every).to_physical().to_numpy()


def _labelled_period(time: Times, other: Times) -> str | None:
    """The kind of period, if `other` is the start of each row's own day, week, month or so."""
    kinds = ("1d", "1w", "sunday", "1mo", "1q", "1y")
    return next((k for k in kinds if (other.wall == _period_starts(time, k)).all()), None)


def _jump_as_periods_start(
    forecast_table: ForecastTable,
    keys: Keys,
    layout: Layout,
    outcomes: Floats,
    periods: Periods,
    every: str,
) -> bool:
    """Whether most forecasts jump as a period starts, and outcomes do not: they were issued then."""
    outputs, given = layout.outputs[0], forecast_table.forecasts
    pairs = [(name, outputs.suffixes[0]) for name in outputs.forecasters]
    pairs = [pair for pair in pairs if pair in given][:MOST_FORECASTERS]
    rows = periods.calendar.rows[:SAMPLE]
    is_next = np.diff(keys.series.codes[rows]) == 0
    is_new = np.diff(_period_starts(keys.time.take(rows), every)) != 0

    def jump(values: Floats) -> float:
        """The typical change as a period starts, over that within a period."""
        changes = abs(np.diff(values))
        usable = is_next & np.isfinite(changes)
        across, within = changes[usable & is_new], changes[usable & ~is_new]
        if min(len(across), len(within)) < 5:
            return np.nan
        return float(np.median(across) / within.mean())

    with np.errstate(all="ignore"):
        least = 3 * np.maximum(jump(outcomes[rows]), 1)
        jumps = np.array([jump(given[pair].gather(rows).to_numpy()) for pair in pairs])
    return bool(2 * (jumps > least).sum() > (~np.isnan(jumps)).sum())


def _are_too_early(column: str, time: Times, other: Times, series: Ints, periods: Periods) -> bool:
    """Whether dates are a series' own date long before its rows, or the same day a year ago."""
    calendar, days = periods.calendar, (time.wall - other.wall) / DAY
    gaps = np.diff(calendar.ticks[:SAMPLE])[np.diff(calendar.series[:SAMPLE]) == 0]
    if not len(gaps):
        return False
    step = np.median(gaps) / DAY
    # A retail calendar's year has 52 or 53 weeks.
    if ((days >= 364) & (days <= 371)).all():
        # Months are often forecast a year ahead. Nobody issues, each day, that day of next year.
        return bool(step < 2 or LAST_YEAR.search(normalised(column)))
    rows = pl.DataFrame({"series": series, "date": other.wall, "days": days})
    each = rows.group_by("series").agg(pl.col("date").n_unique(), pl.col("days").min())
    longest = max(LONGEST_WAIT_DAYS, LONGEST_WAIT_STEPS * step)
    return (each["date"] == 1).all() and bool(np.median(each["days"].to_numpy()) > longest)


def _within_a_day(calendar: TimeIndex, time: Times) -> bool:
    """Whether a series has times under a day apart. A day may have 23 hours, as clocks change."""
    if time.scale == "rows":
        return False
    times, least = calendar.ticks, 23.0 * HOUR
    if time.scale == "numbers":
        first, last = Times(np.array([times.min(), times.max()]), "numbers").values()
        days = [day for low, high, day in DAYS_IN_NUMBERS if low < first <= last < high]
        if not days:
            return False
        times, least = Times(times, "numbers").values().to_numpy(), days[0] * 22.9 / 24
    return bool(((np.diff(times) < least) & (np.diff(calendar.series) == 0)).any())
