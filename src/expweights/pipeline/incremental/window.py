"""How far the checkpoint moves up, and which of the rows behind it the log still needs."""

from __future__ import annotations

import numpy as np

from ...core.arrays import Ints
from ...core.errors import InputError
from ...tables.codes import TimeIndex, dense_ranks, first_rows, joint_key
from ...tables.periods import RECENT_GAPS
from ...tables.read.times import DAY
from ...tables.timing import NEVER
from .log import DONE, NONE, OPEN, PENDING, Log, Mask, per_code
from .settings import Settings

LOG_LENGTH, LOG_DAYS = 100, 7
"""By default the log holds so many of a series' issues that have outcomes, and so many days."""

MOST_ISSUES, SHORTEST_LOG = 300_000, 30
"""Every run plays the log again, so in a large panel it is shorter by default."""

EXPIRY_ISSUES, EXPIRY_DAYS = 400, 30
"""A row expires when its outcome is overdue by so many issues beyond the log, and so many days.

A pool waits as long for a silent series, if that keeps the log within `MOST_ISSUES`.
"""

FREE_CELLS, MOST_CELLS_PER_VALUE = 100_000_000, 200
"""Beyond the first number of cells, at about 70 bytes each in a run, a dense log must be filled."""

CONTEXT = RECENT_GAPS + 4
"""So many of a series' times stay behind the checkpoint, besides the delay, to show its period."""


def log_length(settings: Settings, series: int) -> int:
    return settings.log_length or min(max(MOST_ISSUES // series, SHORTEST_LOG), LOG_LENGTH)


def planned_checkpoint(
    log: Log, series: Ints, is_timed: Mask, is_added: Mask, settings: Settings
) -> Ints:
    """For each row, the moment up to which its series, or its pool, may enter the checkpoint.

    Issues are counted back from the latest time that this run adds. So rows dated far ahead by
    mistake push nothing out of the log, and neither does a run that adds nothing.
    """
    newest = per_code(np.maximum, series, log["time"], is_added)[series]
    is_counted, has_outcome = is_timed & (log["time"] <= newest), ~np.isnan(log["learned"])
    has_forecasts = log.answered(settings.pairs)
    length, day = log_length(settings, int(series.max()) + 1), _day(settings)
    is_counted &= (log["status"] == OPEN) & (has_forecasts | has_outcome)
    planned = np.maximum(
        _before_latest(
            series,
            log["issued"],
            is_counted & has_forecasts & has_outcome,
            length,
            0 if settings.log_length else LOG_DAYS * day,
        ),
        # Where outcomes never come, the log must still not grow for ever.
        _before_latest(
            series, log["issued"], is_counted, length + EXPIRY_ISSUES, EXPIRY_DAYS * day
        ),
    )
    if not settings.pooled:
        return planned
    # New rows have no pool yet, but their series may.
    pools = np.maximum(per_code(np.maximum, series, log["pool"]), NONE)[series] - NONE
    shared: Ints = per_code(np.maximum, pools, planned)[pools]
    if (wait := min(EXPIRY_ISSUES, MOST_ISSUES // (int(series.max()) + 1) - length)) <= 0:
        return shared

    # A pool waits for a silent series, at its last issue and at its last one with an outcome.
    is_open = is_timed & (log["status"] == OPEN) & has_forecasts
    is_last = np.zeros(len(log), bool)
    for among in (is_open, is_open & has_outcome):
        last = per_code(np.maximum, series, log["issued"], among)[series]
        is_last |= among & (log["issued"] == last) & (last <= shared)
    if not is_last.any():
        return shared
    is_open &= log["time"] <= per_code(np.maximum, pools, newest)[pools]
    span = EXPIRY_DAYS * day * wait // EXPIRY_ISSUES
    is_last &= log["issued"] > _before_latest(pools, log["issued"], is_open, length + wait, span)
    held: Ints = per_code(np.minimum, pools, log["issued"], is_last)[pools] - 1
    return np.minimum(shared, held, out=held)


def require_room(old: Log, added: Log, settings: Settings) -> None:
    """Refuse a dense log that would be huge and nearly empty."""
    rows, width = len(old) + len(added), len(settings.pairs)
    if rows * width <= FREE_CELLS or old.forecasts.is_sparse:
        return
    values = sum(log.forecasts.count() for log in (old, added))
    if rows * width > FREE_CELLS + MOST_CELLS_PER_VALUE * values:
        raise InputError(
            f"The state would hold {len(settings.forecasters):,} forecasters for {rows:,} rows, "
            "with nearly every pair empty. Pass a long table, give the series' models common names, "
            "or pass a smaller --log-length."
        )


def rows_to_keep(
    log: Log, series: Ints, is_held: Mask, is_moved: Mask, until: Ints, settings: Settings
) -> tuple[Mask, Mask]:
    """Age the pending rows by the issues just moved. Tell which rows to keep, and which expire.

    Only rows that are `is_held` can be kept: the others were too old to enter the log.
    """
    is_pending, due = log["status"] == PENDING, np.minimum(log["known"], log["time"])
    is_waiting = is_pending & (np.isnan(log["learned"]) | (log["known"] >= NEVER))
    if is_waiting.any() and is_moved.any():
        issues, codes = TimeIndex.of(series[is_moved], log["issued"][is_moved]), series[is_waiting]
        log["age"][is_waiting] += issues.bounds(codes)[1] - issues.after(codes, due[is_waiting] - 1)
    has_expired = is_waiting & (log["age"] >= EXPIRY_ISSUES)
    has_expired &= due + EXPIRY_DAYS * _day(settings) <= until
    log["status"][has_expired] = DONE

    is_open, time = log["status"] == OPEN, log["time"]
    is_earlier = is_held & ~is_open & (time < per_code(np.minimum, series, time, is_open)[series])
    context = CONTEXT + (settings.options.delay or 0)
    is_kept = (log["status"] != DONE) | (
        time > _before_latest(series, time, is_earlier, context, 0)
    )
    # One row behind the checkpoint tells each series' places in the models, for each group.
    behind = np.flatnonzero(is_held & ~is_open)
    if len(behind):
        members = dense_ranks(joint_key(log["group"][behind], log["seat"][behind]))
        is_kept[behind[::-1][first_rows(members[::-1])]] = True
    return is_kept & is_held, has_expired


def _day(settings: Settings) -> int:
    """The length of a day, or 0 where times are plain numbers."""
    return DAY if settings.scale.startswith("dates") else 0


def _before_latest(series: Ints, ticks: Ints, among: Mask, count: int, span: int) -> Ints:
    """For each row, a moment that leaves its series `count` distinct ticks, and `span`, after it."""
    found = np.full(series.max() + 1, -NEVER)
    among = among & (np.bincount(series[among], minlength=len(found)) > count)[series]
    if among.any():
        index = TimeIndex.of(series[among], ticks[among])
        start, stop = index.bounds(np.arange(len(found)))
        is_long = stop - start > count
        last = stop[is_long] - 1
        found[is_long] = np.minimum(index.ticks[last - count], index.ticks[last] - span)
    return found[series]
