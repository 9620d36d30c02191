"""How far ahead each row was forecast."""

from __future__ import annotations

import numpy as np
import polars as pl

from ..core.arrays import Ints
from .clocks import time_of_day
from .codes import Factor, TimeIndex, dense_ranks, first_rows, joint_key, ranks_within
from .keys import Keys
from .layout import Layout
from .periods import ELSEWHERE, months
from .read.times import DAY, HOUR, Times
from .table import Mask


def horizons(keys: Keys, layout: Layout) -> Factor | None:
    """Each row's horizon: from its column, or else in hours or steps since the issue time."""
    if keys.horizon is not None:
        return keys.horizon
    time, series = keys.time, keys.series.codes
    if layout.options.issued_at is not None:
        ahead = (time.wall - time.day + DAY - time_of_day(layout.options.issued_at)) / HOUR
        return _factor(ahead.round(4))
    if layout.roles.issued is None:
        return None
    if keys.issued is None:
        return _factor(ranks_within(series, time.ticks) + 1)
    issues = dense_ranks(joint_key(series, dense_ranks(keys.issued.ticks)))
    ranks = ranks_within(issues, dense_ranks(time.ticks)) + 1
    return _factor(_steps_ahead(series, time, keys.issued, ranks))


def future_horizons(keys: Keys, learned: Factor, last: tuple[Times, Times] | None) -> Factor | None:
    """The horizons of a table that is all forecast now, or None if `horizons` must count them.

    One issue at sparse horizons does not show how long a step is. So each series takes the
    `learned` horizons in turn, unless its times since the issue are out of proportion to them.

    A table may state no issue. `last` then has, for each row, the last two times at which its series
    had outcomes, and steps are counted on from those if that gives horizons that were learned.
    """
    series, time = keys.series.codes, keys.time
    known = learned.labels.to_series().cast(pl.Int64).sort().to_numpy()
    ranks = ranks_within(series, time.ticks)
    steps = known[np.minimum(ranks, len(known) - 1)] + np.maximum(ranks + 1 - len(known), 0)
    if keys.issued is not None:
        if len(known) < 2 or known[0] < 1 or ranks.max() + 1 != len(known):
            return None
        step, rest = np.divmod(np.subtract(*_positions(series, time, keys.issued)), steps)
        if rest.any() or (step != step[first_rows(series)][series]).any():
            return None
    elif last is not None:
        before, origin = last
        elapsed, step = (np.subtract(*_positions(series, t, origin)) for t in (time, before))
        counted, rest = np.divmod(elapsed, np.maximum(-step, 1))
        steps = np.where(_throughout(series, (rest == 0) & np.isin(counted, known)), counted, steps)
    return _factor(steps)


def _factor(values: np.ndarray) -> Factor:
    return Factor.of([pl.Series("horizon", values)], len(values))


def _throughout(series: Ints, holds: Mask) -> Mask:
    """For each row, whether something holds on all the rows of its series."""
    return holds if holds.all() else (np.bincount(series, ~holds) == 0)[series]


def _steps_ahead(series: Ints, time: Times, issued: Times, ranks: Ints) -> Ints:
    """Count a series' steps since the issue, so that sparse horizons keep their true labels.

    Where the count is not whole or varies from issue to issue, as over holidays, the answer is
    the `ranks` of the times that one issue forecasts.
    """
    position, origin = _positions(series, time, issued)
    elapsed = position - origin
    least = elapsed.min()
    distinct = pl.Series(position).unique().sort().to_numpy()
    if (np.diff(distinct) >= least).all() and (elapsed == ranks * least).all():
        return ranks

    calendar, size = TimeIndex.of(series, position), series.max() + 1
    within = np.diff(calendar.series) == 0
    gaps, owners = np.diff(calendar.ticks)[within], calendar.series[1:][within]
    unit, common, most = np.zeros((3, size), np.int64)
    smallest = np.full(size, 2**62)
    np.gcd.at(unit, owners, gaps)
    np.minimum.at(smallest, owners, gaps)
    pairs = first_rows(dense_ranks(joint_key(series, elapsed)))
    np.gcd.at(common, series[pairs], elapsed[pairs])
    # Sparse windows may never show two times that are one step apart.
    unit = np.maximum(np.where(unit == smallest, unit, np.gcd(unit, common)), 1)[series]
    np.maximum.at(most, series, ranks)
    is_regular = (np.bincount(series[pairs]) <= most)[series]
    counts = _throughout(series, (elapsed % unit == 0) & (elapsed > 0) & is_regular)
    if time.are_dates and (unit == DAY).any():
        begin, end = ((t.wall // DAY + 1).astype("datetime64[D]") for t in (issued, time))
        counts = counts & ~_throughout(series, np.busday_count(begin, end) == ranks)
    return np.where(counts, elapsed // unit, ranks)


def _positions(series: Ints, time: Times, issued: Times) -> tuple[Ints, Ints]:
    """Both times on a scale with even steps: months, local days, or else ticks."""
    if not time.are_dates:
        position, origin = (
            np.rint(t.values().to_numpy().clip(-1e12, 1e12) * 1e6).astype(np.int64)
            for t in (time, issued)
        )
        return position, origin
    position, origin = time.ticks, issued.ticks
    if time.offsets is not None:
        by_day = _throughout(series, (time.wall - issued.wall) % DAY == 0)
        position, origin = (
            np.where(by_day, time.wall, position),
            np.where(by_day, issued.wall, origin),
        )
    if abs(position - origin).max() < 27 * DAY:
        return position, origin
    (anchor, month), (issue_anchor, issue_month) = months(time), months(issued)
    by_month = _throughout(series, (anchor != ELSEWHERE) & (anchor == issue_anchor))
    return np.where(by_month, month, position), np.where(by_month, issue_month, origin)
