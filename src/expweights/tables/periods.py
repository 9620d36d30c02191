"""The period that each time stamps, from the spacing of its own series.

A period depends on its series' recent times and on the next one, so a recent window of a table
gives the periods that the whole table does.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..core.arrays import Ints
from .codes import TimeIndex
from .read.times import DAY, HOUR, MINUTE, Times
from .table import Mask

# Later than any time, for an end that the table does not show yet.
UNSEEN = np.iinfo(np.int64).max - 2**40
# A step is the lower quartile of this many gaps, so neither missing rows nor a stray one move it.
RECENT_GAPS = 16
# This many equal gaps in a row are a step of their own: the series has changed its frequency.
STEADY_GAPS = 4
# A gap may exceed the step by this factor and still be one step, as months and local days vary.
SLACK = 1.125
# Where in its month a time falls.
ELSEWHERE, FIRST, LAST = 0, 1, 2


@dataclass(frozen=True)
class Periods:
    """Arrays have an entry for each distinct time of each series, in the order of `calendar`."""

    calendar: TimeIndex
    # Each row's entry.
    entry: Ints | slice
    # The first and last tick of each period.
    first: Ints
    last: Ints
    # The step: in months where `anchor` is FIRST or LAST, else in ticks. 0 if it is unknown.
    step: Ints
    anchor: NDArray[np.int8]

    @classmethod
    def between(cls, series: Ints, first: Ints, last: Ints) -> Periods:
        """Periods that are given for each row, and need no inference."""
        calendar, entry = TimeIndex.with_entries(series, first)
        size = len(calendar.ticks)
        ends = last[calendar.rows]
        return cls(
            calendar, entry, calendar.ticks, ends, np.zeros(size, np.int64), np.zeros(size, np.int8)
        )

    @classmethod
    def infer(cls, series: Ints, time: Times) -> Periods:
        """A date starts a period of one step. Month ends stamp the end of theirs."""
        calendar, entry = TimeIndex.with_entries(series, time.ticks)
        ticks = calendar.ticks
        if time.offsets is None and time.written_day is None:
            time = replace(time, ticks=ticks)
        elif not isinstance(entry, slice):
            time = time.take(calendar.rows)
        tails = np.flatnonzero(np.append(calendar.series[1:] != calendar.series[:-1], True))
        heads = np.append(0, tails[:-1] + 1)
        anchor, position = _positions(time, heads, tails)
        gaps = np.empty_like(position)
        np.subtract(position[1:], position[:-1], out=gaps[:-1])
        gaps[tails] = 0
        step = _steps(gaps, heads, tails)

        first, last = ticks, np.append(ticks[1:], 0)
        last -= 1
        # These periods end before the series' next time, or it has none.
        longer = np.flatnonzero(gaps > step)
        apart = np.union1d(longer[gaps[longer] > step[longer] * SLACK], tails)
        last[apart] = ticks[apart] + step[apart] - 1
        if anchor.any():
            offsets = time.wall - ticks
            at = apart[anchor[apart] == FIRST]
            last[at] = _month_start(position[at] + step[at]) - offsets[at] - 1
            at = np.flatnonzero(anchor == LAST)
            last[at] = _month_start(position[at] + 1) - offsets[at] - 1
            first = ticks.copy()
            first[at] = _month_start(position[at] + 1 - step[at]) - offsets[at]
            # A period starts as the one before it ends, if no step is missing between them.
            at = np.setdiff1d(at, heads)
            at = at[gaps[at - 1] <= step[at]]
            first[at] = last[at - 1] + 1
        last[heads[heads == tails]] = UNSEEN
        return cls(calendar, entry, first, last, step, anchor)

    def cutoffs(self, series: Ints, time: Times, cutoff: Times) -> Ints:
        """Each row's moment of issue: the end of its cutoff's period, if that is on the grid.

        Once a series has had a cutoff off its grid, the later ones are moments too: weekly issues
        of a monthly series fall on a first now and then.
        """
        issues, issue = TimeIndex.with_entries(series, cutoff.ticks)
        calendar, moment, cutoff = self.calendar, issues.ticks, cutoff.take(issues.rows)
        start, stop = calendar.bounds(issues.series)
        following = calendar.after(issues.series, moment)
        near, is_inside = np.maximum(following - 1, start), following > start
        on_grid, end = calendar.ticks[near] == moment, self.last[near]
        if len(at := np.flatnonzero(~on_grid)):
            on_grid[at], end[at] = self._extended(near[at], time, cutoff.take(at))
            has_next = at[following[at] < stop[at]]
            end[has_next] = np.minimum(end[has_next], self.first[following[has_next]] - 1)
        # A period that is being forecast has not been seen.
        on_grid[np.arange(len(moment))[issue][moment[issue] >= time.ticks]] = False
        off_grid = np.cumsum(~on_grid & is_inside)
        before = np.append(0, off_grid)[issues.bounds(issues.series)[0]]
        return np.where(on_grid & (off_grid == before), end, moment)[issue]

    def _extended(self, near: Ints, time: Times, other: Times) -> tuple[Mask, Ints]:
        """Whether other times are whole steps from these entries, and their periods' last ticks."""
        time = time.take(self.calendar.rows[near])
        anchor, step = self.anchor[near], np.maximum(self.step[near], 1)
        other_anchor, month = months(other)
        by_month = (other_anchor == anchor) & ((month - months(time)[1]) % step == 0)
        by_tick = ((other.ticks - time.ticks) % step == 0) | ((other.wall - time.wall) % step == 0)
        span = np.where(anchor == FIRST, step, 1)
        month_end = _month_start(month + span) - (other.wall - other.ticks)
        on_grid = np.where(anchor == ELSEWHERE, by_tick, by_month) & (self.step[near] > 0)
        return on_grid, np.where(anchor == ELSEWHERE, other.ticks + step, month_end) - 1

    def previous(self, time: Times) -> Ints:
        """For each row, the time that stamps the period before its own."""
        calendar, time = self.calendar, time.take(self.calendar.rows)
        stepped = time.ticks - np.maximum(self.step, 1)
        if self.anchor.any():
            month = months(time)[1] + (self.anchor == LAST)
            back = _month_start(month) - _month_start(
                month - self.step * (self.anchor != ELSEWHERE)
            )
            stepped = np.where(self.anchor == ELSEWHERE, stepped, time.ticks - back)
        if time.zone is not None:  # Days and months follow the local clock when it changes.
            offsets = replace(time, ticks=stepped).in_zone(time.zone).wall - stepped
            shift = time.wall - time.ticks - offsets
            stepped = stepped + shift * (time.ticks - stepped >= 23 * HOUR)
        follows = np.diff(calendar.series, prepend=-1) == 0
        follows &= np.roll(self.last, 1) + 1 == self.first
        return np.where(follows, np.roll(time.ticks, 1), stepped)[self.entry]

    def ending(self, last: Ints) -> Periods:
        """The same periods with other last ticks, given for each row."""
        return replace(self, last=last[self.calendar.rows])


def months(time: Times) -> tuple[NDArray[np.int8], Ints]:
    """Whether each time is a month's first or last day, and its month, counted from 1970."""
    wall = time.wall
    day = wall // DAY
    days = np.arange(day.min() - 1, day.max() + 2)
    month = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    anchors = FIRST * (month[1:-1] != month[:-2]) + LAST * (month[1:-1] != month[2:])
    clock = wall - day * DAY
    day -= days[1]
    anchor = anchors.astype(np.int8)[day]
    # 23:00 on a last day is no month end: it is a first, east of the clock that it was stored by.
    anchor[(clock != 0) & ((anchor == FIRST) | (clock < DAY - MINUTE))] = ELSEWHERE
    return anchor, month[1:][day]


def _positions(time: Times, heads: Ints, tails: Ints) -> tuple[NDArray[np.int8], Ints]:
    """Each entry's anchor, if its whole series shares it, and its month if so or else its tick."""
    anchor = np.zeros(len(time.ticks), np.int8)
    is_long = heads < tails
    if not (time.ticks[heads[is_long] + 1] - time.ticks[heads[is_long]] > 27 * DAY).any():
        return anchor, time.ticks
    anchor, month = months(time)
    lowest, highest = np.minimum.reduceat(anchor, heads), np.maximum.reduceat(anchor, heads)
    anchor = np.repeat(lowest * ((lowest == highest) & is_long), tails - heads + 1)
    return anchor, np.where(anchor == ELSEWHERE, time.ticks, month)


def _steps(gaps: Ints, heads: Ints, tails: Ints) -> Ints:
    """Each entry's step, given the gap that follows it, which is 0 at the end of a series."""
    sizes = tails - heads + 1
    step = np.repeat(gaps[heads], sizes)
    is_uneven = (gaps != step) & (gaps > 0)
    if not is_uneven.any():
        return step
    uneven = np.logical_or.reduceat(is_uneven, heads)
    at = np.flatnonzero(np.repeat(uneven, sizes) & (gaps > 0))
    # Empty cells between the series keep each window within its own.
    places = np.arange(len(at)) + RECENT_GAPS * np.repeat(
        np.arange(uneven.sum()), sizes[uneven] - 1
    )
    spaced = np.full(places[-1] + 1, np.nan)
    spaced[places] = gaps[at]
    cells = pl.Series(spaced, nan_to_null=True)
    usual = cells.rolling_quantile(0.25, "lower", RECENT_GAPS, min_samples=1).to_numpy()[places]
    runs = np.cumsum(np.diff(spaced, prepend=np.nan) != 0)[places]
    is_steady = np.bincount(runs)[runs] >= STEADY_GAPS
    step[at] = np.where(is_steady, gaps[at], usual.astype(np.int64))
    step[tails[uneven]] = step[tails[uneven] - 1]
    return step


def _month_start(month: Ints) -> Ints:
    return month.astype("datetime64[M]").astype("datetime64[us]").astype(np.int64)
