"""The issue of each row of the frames to be joined, where only some frames state it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from ...core.arrays import Ints
from ..codes import TimeIndex, dense_ranks, first_rows, joint_key
from ..options import Options
from ..periods import Periods
from ..read.times import Times
from ..table import Mask, normalised
from .member import Member

NONE = np.iinfo(np.int64).min


def find_issues(
    members: Sequence[Member], owner: Ints, series: Ints, time: Times, options: Options
) -> Ints | None:
    """The ticks of each row's issue, or None if no frame says anything of it.

    Rows are those of all members in turn, and `owner` is each one's member. A window of a backtest
    was issued just before its first time, and a row of a frame without windows just before its own.
    """
    if not any(member.keys.issued or member.windows is not None for member in members):
        return None
    issues = np.full(len(owner), NONE)
    for at, member in enumerate(members):
        if member.keys.issued:
            issues[owner == at] = member.keys.issued.ticks
    if (issues != NONE).all():
        return issues
    target = dense_ranks(joint_key(series, dense_ranks(time.ticks)))
    earlier, previous = _earlier_times(series, time)
    are_cutoffs = normalised(options.issued or "cutoff") == "cutoff"
    is_backtest = any(member.outcomes is not None for member in members)
    for at, member in sorted(enumerate(members), key=lambda pair: pair[1].windows is None):
        if member.keys.issued:
            continue
        rows, is_dated = np.flatnonzero(owner == at), issues != NONE
        first = rows if member.windows is None else _firsts(rows, member.windows, series, target)
        found = _issues_starting(is_dated, issues, series, target, earlier)[target[first]]
        is_open = found == NONE
        if member.windows is None and is_open.any():
            is_shared = np.isin(target[rows], target[is_dated])
            only = _only_issues(series[is_dated], issues[is_dated], series.max() + 1)[series[rows]]
            # Frames of new forecasts, with one issue and no outcomes, were all made now.
            if not is_backtest and (only != NONE).all() and (only < time.ticks[rows]).all():
                found, is_open = only, np.zeros_like(is_open)
            _refuse_open(member, is_open & is_shared, options)
        if not are_cutoffs:
            _refuse_open(member, is_open, options)
        issues[rows] = np.where(is_open, previous[first], found)
    return issues


def _refuse_open(member: Member, is_open: Mask, options: Options) -> None:
    if is_open.any():
        raise member.table.refusal(
            "it does not say when this forecast was issued, and other frames forecast further "
            f"than one step ahead. Give it a column {options.issued or 'cutoff'!r}, or pass a list "
            "with a frame for each window.",
            int(is_open.argmax()),
        )


def _firsts(rows: Ints, windows: Ints, series: Ints, target: Ints) -> Ints:
    """For each of these rows, the row with the first time of its series and window."""
    group = dense_ranks(joint_key(series[rows], windows))
    order = np.argsort(target[rows], kind="stable")
    return rows[order[first_rows(group[order])]][group]


def _issues_starting(
    is_dated: Mask, issues: Ints, series: Ints, target: Ints, earlier: Ints
) -> Ints:
    """For each target, the issue that starts with it and follows the time before it, if any does.

    Of several such issues, the earliest is taken.
    """
    found = np.full(target.max() + 1, np.iinfo(np.int64).max)
    if len(rows := np.flatnonzero(is_dated)):
        first = _firsts(rows, dense_ranks(issues[rows]), series, target)
        first = first[issues[first] >= earlier[first]]
        np.minimum.at(found, target[first], issues[first])
    return np.where(found == np.iinfo(np.int64).max, NONE, found)


def _only_issues(series: Ints, issues: Ints, size: int) -> Ints:
    """Each series' issue, if it has just one."""
    only = np.full(size, NONE)
    only[series] = issues
    only[series[only[series] != issues]] = NONE
    return only


def _earlier_times(series: Ints, time: Times) -> tuple[Ints, Ints]:
    """For each row, the latest earlier time that its series has, and the time one step before."""
    calendar, entry = TimeIndex.with_entries(series, time.ticks)
    is_head = np.diff(calendar.series, prepend=-1) != 0
    earlier = np.where(is_head, NONE, np.roll(calendar.ticks, 1))[entry]
    if time.are_dates:
        return earlier, Periods.infer(series, time).previous(time)
    values = time.values()
    step = values.unique().sort().diff().min() or 1
    stepped = Times.from_numbers((values - pl.Series([step])).to_numpy()).ticks
    return earlier, np.maximum(earlier, stepped)
