"""Sort a table's forecasts into the order of play, with their outcomes, timing and groups."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..core.arrays import Floats, Ints
from ..forecast.rounds import Rounds
from .codes import Factor, TimeIndex, dense_ranks, first_rows, joint_key
from .grouping import Grouping, ModelIndices
from .horizons import future_horizons
from .keys import Keys, refuse_duplicates, refuse_repeats
from .layout import ForecastTable, Layout, Outputs
from .read.times import Times
from .suspects import refuse_non_forecasts, refuse_overwriting
from .table import Table, counted, listing
from .timing import Timing, find_timing
from .truth import Truth, read_truth
from .zeros import placeholder_zeros

LEAST_LAZY_CELLS, LEAST_LAZY_GROUPS = 2**23, 8


@dataclass(frozen=True)
class Arrangement:
    """The rows of a forecast table in the order of play. Every array here is in that order."""

    forecast_table: ForecastTable
    # The forecast table's row at each position, or None if the rows were in order already.
    order: Ints | None
    time: Times
    timing: Timing
    grouping: Grouping
    indices: ModelIndices
    # The outcomes to learn from, and those to score against. They differ after a revision.
    outcomes: Floats
    latest: Floats
    notes: tuple[str, ...] = ()
    benchmark_names: tuple[str, ...] = ()
    # Whether nobody can change the table's cells, so that its forecasts need no copy.
    may_read_late: bool = False

    def rounds(self, outputs: Outputs) -> Rounds:
        group = self.indices.group
        cells = len(group) * len(outputs.suffixes) * len(outputs.forecasters)
        # The loop needs a whole group at once, so only many groups leave memory to save.
        lazily = self.may_read_late and cells > LEAST_LAZY_CELLS and group[-1] >= LEAST_LAZY_GROUPS
        forecasts, members = self.forecast_table.stacked(outputs, self.order, lazily)
        return Rounds.of(
            forecasts=forecasts,
            members=members,
            outcomes=self.outcomes,
            issued=self.timing.issued,
            known=self.timing.known,
            group_starts=np.searchsorted(group, np.arange(group[-1] + 2)),
            series=self.indices.series,
            horizon=self.indices.horizon,
        )

    def in_table_order(self, values: NDArray[Any]) -> NDArray[Any]:
        """Reorder per-row values from the order of play to that of the forecast table."""
        if self.order is None:
            return values
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored

    def table_row(self, position: int) -> int | None:
        return position if self.order is None else int(self.order[position])

    def benchmarks(self, outputs: Outputs) -> dict[str, Floats]:
        """The forecasts, as rows x outputs, of each benchmark that gives any of these outputs."""
        given, stacked = self.forecast_table.forecasts, self.forecast_table.stacked
        return {
            name: stacked(replace(outputs, forecasters=(name,)), self.order)[0][:, :, 0]
            for name in self.benchmark_names
            if any((name, suffix) in given for suffix in outputs.suffixes)
        }

    def series_labels(self) -> tuple[pl.DataFrame, Ints, Ints | None]:
        """The labels of each series, split further by `--by`, with its group and its index there.

        Labels are in their column's own type, or text if they were derived.
        """
        factor = self.grouping.pooled_series or self.grouping.groups
        first, indices = first_rows(factor.codes), self.indices
        rows = first if self.order is None else self.order[first]
        table = self.forecast_table.table.select(factor.labels.columns)
        labels = factor.labels.with_columns(cells.gather(rows) for cells in table.frame)
        return (
            labels,
            indices.group[first],
            None if indices.series is None else indices.series[first],
        )


def arrange(
    layout: Layout, forecast_table: ForecastTable, truth_table: Table | None
) -> Arrangement:
    """Arrange a table to be learned from."""
    table, roles = forecast_table.table, layout.roles
    keys = read_keys(table, layout)
    if roles.outcome is not None and roles.outcome in table:
        # A copy, since the user may go on to change the frame that holds them.
        outcomes = layout.outcomes(table, roles.outcome).copy()
    elif truth_table is not None:
        outcomes = np.full(len(table), np.nan)
    elif not layout.keeps_rows:
        raise table.refusal("a hub's forecasts need outcomes. Pass its target data with --truth.")
    else:
        raise table.refusal(
            f"there is no outcome column 'y' among {listing(table.columns)}. Name the outcome in "
            "--target. To combine forecasts that have no outcomes yet, pass them in --apply."
        )
    truth = None if truth_table is None else read_truth(truth_table, table, keys, layout)
    if truth is not None:
        _refuse_other_outcomes(table, roles.outcome, outcomes, truth.latest())
    latest = outcomes if truth is None else overlay(outcomes, truth.latest())
    if len(awaited := placeholder_zeros(table, keys, layout, latest)):
        latest[awaited] = np.nan
    if layout.timing != "round":
        refuse_non_forecasts(layout, forecast_table, keys, latest)
    timing = find_timing(forecast_table, keys, layout, latest, truth.released() if truth else None)
    grouping = Grouping.of(table, keys, layout)
    refuse_overwriting(layout, forecast_table, timing.issued)
    notes = [f"Taken as yet to come: {counted(len(awaited), 'outcome')} of 0."] * bool(len(awaited))
    if alike := keys.series.lookalikes():
        _refuse_misspelled(table, keys.series, alike)
        notes.append(f"These were taken as different series: {listing(alike)}.")
    if truth is not None:
        outcomes = overlay(outcomes, first_usable(truth, timing, keys, layout.pooled))
        outcomes[awaited] = np.nan
        notes += truth_notes(truth, layout)
    return _in_order(layout, forecast_table, keys, timing, grouping, None, outcomes, latest, notes)


def _refuse_other_outcomes(table: Table, column: str | None, own: Floats, truth: Floats) -> None:
    """Refuse a truth that is no revision of the table's own outcomes, but another quantity or unit."""
    rows = np.flatnonzero(np.isfinite(own + truth) & (own != 0) & (truth != 0))
    is_far = abs(own[rows] - truth[rows]) > np.minimum(abs(own[rows]), abs(truth[rows]))
    if len(rows) >= 5 and is_far.mean() > 0.75:
        row = int(rows[is_far.argmax()])
        raise table.refusal(
            f"the outcome is {own[row]:g} here and {truth[row]:g} in the truth, and most others "
            "are as far apart. Give both in one unit, or drop this column if the truth is right.",
            row,
            column,
        )


def _refuse_misspelled(table: Table, series: Factor, alike: list[str]) -> None:
    """Refuse a series in a text file that is a rare spelling of another, and so likely a typo."""
    names = series.names()
    rare, usual = sorted((np.flatnonzero(series.codes == names.index(n)) for n in alike), key=len)
    if 10 * len(rare) <= len(usual) and any(source.untyped for source in table.sources):
        raise table.refusal(
            f"one series seems to be written as both {listing(alike)}. Spell it one way, or if "
            "these are two series, give them names that differ more.",
            rare[0],
        )


def arrange_future(
    layout: Layout, table: Table, learned: Grouping, past: Arrangement | None = None
) -> Arrangement:
    """Arrange a table to be forecast all at once, by a model with the groups of `learned`.

    If the table states no horizons, they are counted from the last outcomes of `past`.
    """
    if absent := [column for column in layout.required_columns() if column not in table]:
        raise table.refusal(f"it lacks {listing(absent)}, which the learned table had. Add it.")
    forecast_table = layout.read(table)
    if not forecast_table.forecasts:
        raise table.refusal(f"it has none of {listing(layout.outputs[0].forecasters)}.")
    table, rows = forecast_table.table, len(forecast_table.table)
    keys = read_keys(table, layout)
    now = Timing(np.zeros(rows, np.int64), np.ones(rows, np.int64), "")
    unknown = np.full(rows, np.nan)
    if layout.roles.issued and not keys.horizon and learned.horizons:
        last = None if past is None or keys.issued else _last_outcome_times(past, keys)
        keys = replace(keys, horizon=future_horizons(keys, learned.horizons, last))
    grouping = Grouping.of(table, keys, layout, learned)
    return _in_order(layout, forecast_table, keys, now, grouping, learned, unknown, unknown, [])


def _last_outcome_times(past: Arrangement, keys: Keys) -> tuple[Times, Times] | None:
    """For each row of `keys`, its series' last two times with outcomes, or else one time twice."""
    rows, series = np.flatnonzero(~np.isnan(past.latest)), past.grouping.series
    if not len(rows) or past.time.scale != keys.time.scale:
        return None
    calendar = TimeIndex.of(series.codes[rows], past.time.ticks[rows])
    start, stop = calendar.bounds(keys.series.codes_in(series))
    last = np.maximum(stop - 1, 0)
    before = np.where(stop - start > 1, last - 1, last)
    return past.time.take(rows[calendar.rows[before]]), past.time.take(rows[calendar.rows[last]])


def read_keys(table: Table, layout: Layout) -> Keys:
    """Read the key columns, and refuse an unnamed series except in a hub's table."""
    keys = Keys.read(table, layout.key_columns(table))
    if layout.timing != "round":
        for column in layout.roles.series:
            if (keys.series.labels[column] == "").any():
                unnamed = (keys.series.labels[column] == "").to_numpy()[keys.series.codes]
                table.check(unnamed, column, "the series has no name. Fill it in on every row.")
    return keys


def truth_notes(truth: Truth, layout: Layout) -> list[str]:
    if truth.dated:
        return ["Each outcome was learned as first usable, and scored as last revised."]
    if layout.keeps_rows:
        return []
    return [
        "Revised outcomes were used: the truth has no 'as_of', so the values known at the "
        "time may have differed."
    ]


def overlay(own: Floats, given: Floats) -> Floats:
    """Take the `given` values, and `own` where they are NaN."""
    return np.where(np.isnan(given), own, given)


def first_usable(truth: Truth, timing: Timing, keys: Keys, pooled: bool) -> Floats:
    """Each outcome in the version that was current at the first issue time that may use it."""
    if not truth.dated:
        return truth.latest()
    series = keys.series.codes * (not pooled)
    issues = TimeIndex.of(series, timing.issued)
    first = issues.after(series, timing.known - 1)
    moment = issues.ticks[np.minimum(first, len(issues.ticks) - 1)]
    return np.where(
        first < issues.bounds(series)[1], truth.as_of(moment - timing.release_lag), truth.latest()
    )


def _in_order(
    layout: Layout,
    forecast_table: ForecastTable,
    keys: Keys,
    timing: Timing,
    grouping: Grouping,
    learned: Grouping | None,
    outcomes: Floats,
    latest: Floats,
    notes: list[str],
) -> Arrangement:
    sort_keys = keys.play_order(grouping.indices(learned).group, timing.issued, grouping.horizons)
    order = None
    if not _is_sorted(sort_keys):
        # Most tables have one row per round, so the group and the issue time decide the order.
        # In a pool, the series does too.
        key, decisive = joint_key(sort_keys[0], dense_ranks(sort_keys[1])), 2
        if grouping.pooled_series is not None:
            key, decisive = joint_key(key, sort_keys[2]), 3
        order = np.argsort(key)
        if not _is_sorted([key[order]]):
            key = joint_key(key, *sort_keys[decisive:])
            order = np.argsort(key)
            notes += settle_ties(layout, forecast_table, key, order, outcomes)
        del key
    rows = slice(None) if order is None else order
    order = order if order is None or len(order) >= 2**31 else order.astype(np.int32)
    time, grouping, ordered = keys.time.take(rows), grouping.take(rows), outcomes[rows]
    # Arrays that were one object stay one, to save a copy of each.
    known = time.ticks if timing.known is keys.time.ticks else timing.known[rows]
    latest = ordered if latest is outcomes else latest[rows]
    timing, indices = Timing(timing.issued[rows], known, timing.sentence), grouping.indices(learned)
    arranged = Arrangement(forecast_table, order, time, timing, grouping, indices, ordered, latest)
    return replace(arranged, notes=tuple(notes), benchmark_names=layout.benchmarks)


def _is_sorted(keys: list[Ints]) -> bool:
    """Whether rows are in strict order already, as most big tables are."""
    tied = np.ones(len(keys[0]) - 1, bool)
    for key in keys:
        if (tied & (key[1:] < key[:-1])).any():
            return False
        tied &= key[1:] == key[:-1]
        if not tied.any():
            return True
    return False


def settle_ties(
    layout: Layout, forecast_table: ForecastTable, key: Ints, order: Ints, outcomes: Floats
) -> list[str]:
    """Refuse repeated keys that are mistakes, and sort the other ties in `order` by their values."""
    same = np.diff(key[order]) == 0
    if not same.any():
        return []
    tied = np.append(same, False) | np.insert(same, 0, False)
    rows = np.sort(order[tied])
    table, notes = forecast_table.table.take(rows), []
    if layout.timing == "match day":
        refuse_duplicates(table, key[rows])
    else:
        doubtful = () if layout.options.models else forecast_table.parsed
        refuse_repeats(table, key[rows], layout.roles, doubtful)
        notes.append(f"{counted(len(rows), 'row')} share a time, and were forecast together.")
    values = [
        forecast_table.forecasts[pair].gather(rows).to_numpy()
        for pair in sorted(forecast_table.forecasts)
        if pair[0] not in layout.benchmarks
    ]
    order[tied] = rows[np.lexsort([outcomes[rows], *values[::-1], key[rows]])]
    return notes
