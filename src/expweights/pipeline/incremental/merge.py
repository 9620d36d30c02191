"""Merging a run's rows and outcomes into the log. The latest value of a cell is the one that counts."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ...core.arrays import Floats, Ints
from ...tables.arrange import truth_notes
from ...tables.codes import Factor, dense_ranks, first_rows, joint_key, ranks_within
from ...tables.keys import Keys
from ...tables.table import Table, counted
from ...tables.timing import NEVER
from ...tables.truth import Truth, UnmatchedError, read_truth
from .forecasts import Forecasts
from .log import DONE, NONE, OPEN, Log, Mask, differ, gather
from .new_rows import NewRows, identity
from .table import times_of
from .window import planned_checkpoint


@dataclass(frozen=True)
class Merged:
    # The old rows and then the added ones.
    log: Log
    series: Factor
    # For each of the table's entries, its row in the log.
    rows: Ints
    # For each row: whether it is to be forecast afresh, and how far its checkpoint may move.
    is_fresh: Mask
    planned: Ints
    # For each row: whether an earlier run forecast it, and whether this run has changed its
    # forecasts, has an outcome for it, or would change it but for the checkpoint.
    was_issued: Mask
    is_rewritten: Mask
    has_given_outcome: Mask
    is_too_late: Mask
    notes: list[str]


def merge(old: Log, new: NewRows, truth_table: Table | None) -> Merged:
    entries, settings = new.entries or old.emptied(), new.settings
    rows, is_tied = _matches(old, entries, new)
    added = np.flatnonzero(rows == NONE)
    rows[added] = len(old) + np.arange(len(added))
    log = old + (entries if len(added) == len(entries) else entries.take(added))
    series, had_forecasts = log.factor("series"), log.answered(settings.pairs)
    is_old, has_forecasts = np.arange(len(log)) < len(old), entries.answered(settings.pairs)
    is_fresh = had_forecasts & ~is_old
    is_fresh[rows[has_forecasts & ~had_forecasts[rows]]] = True
    is_added = is_fresh | (~is_old & ~np.isnan(log["outcome"]))
    planned = planned_checkpoint(log, series.codes, is_old, is_added, settings)

    # Rows that this run moves behind the checkpoint are fixed already. Otherwise a table that
    # restates its history every day would keep the checkpoint from ever moving.
    is_fixed = is_old & had_forecasts & ((log["status"] != OPEN) | (log["issued"] <= planned))
    repeated = np.flatnonzero(rows < len(old))
    is_reissued, is_rewritten = _take_forecasts(
        log, entries.forecasts.take(repeated), rows[repeated], is_fixed, new
    )
    is_reissued &= had_forecasts
    is_fresh |= is_reissued & ~is_fixed

    notes: list[str] = []
    offered, is_unmatched = _offered(log, entries, rows, is_tied, new)
    truth = truth_table and _read_truth(truth_table, log, series, new, notes)
    if truth and truth.dated:
        _add_versions(log, truth)
    elif truth:
        offered["outcome"] = np.where(np.isnan(truth.latest()), offered["outcome"], truth.latest())
    had_outcome = is_old & ~np.isnan(log["outcome"])
    is_learned = had_outcome & ((log["status"] == DONE) | (log["known"] <= planned))
    is_given = ~np.isnan(offered["outcome"])
    is_corrected = had_outcome & is_given & (offered["outcome"] != log["outcome"])
    is_too_late, at = is_reissued & is_fixed, np.flatnonzero(is_corrected & is_learned)
    is_too_late[at] |= ~_is_rounding(offered["outcome"][at], log["outcome"][at])
    np.copyto(log["outcome"], offered["outcome"], where=is_given & ~is_learned)
    is_dated = (offered["stated_known"] != NEVER) & ~is_learned
    np.copyto(log["stated_known"], offered["stated_known"], where=is_dated)

    counts = {
        "Corrected, and learned as if always so: {}.": (is_corrected & ~is_learned, "outcome"),
        "Forecast afresh, from new values: {}.": (is_reissued & ~is_fixed, "row"),
        "Ignored, as the state remembers no forecast of them: {}.": (is_unmatched, "outcome"),
    }
    for text, (found, noun) in counts.items():
        if found.any():
            notes.append(text.format(counted(int(found.sum()), noun)))
    marks = is_old & had_forecasts, is_rewritten, is_given, is_too_late
    return Merged(log, series, rows, is_fresh, planned, *marks, notes)


def _is_rounding(given: Floats, held: Floats) -> Mask:
    """A spreadsheet keeps 15 digits, and rounding to those is no new value."""
    return np.isclose(given, held, rtol=1e-12, atol=0.0)


def _matches(old: Log, entries: Log, new: NewRows) -> tuple[Ints, bool]:
    """For each entry, the old row that it repeats, or NONE; and whether any rows share their keys."""
    if not len(entries):
        return np.zeros(0, np.int64), False
    candidates = np.flatnonzero(old["time"] >= entries["time"].min())
    old, entries = (each.only("time", "issue", "outcome") for each in (old, entries))
    both, count = old.take(candidates) + entries, len(candidates)
    key = identity(both)
    before, now = (np.bincount(part, minlength=len(key)) for part in (key[:count], key[count:]))
    is_tied = (np.maximum(before, now) > 1)[key]
    rows = np.where((before[key] > 0) & ~is_tied, first_rows(key)[key], NONE)
    tied = np.flatnonzero(is_tied & (np.minimum(before, now) > 0)[key])
    if len(tied):
        _match_by_values(both, tied, dense_ranks(key[tied]), count, rows, new)
    return gather(candidates, rows[count:], NONE), bool(is_tied.any())


def _match_by_values(both: Log, tied: Ints, key: Ints, old: int, rows: Ints, new: NewRows) -> None:
    """Rows that share their keys are known by the forecasts that both sides have."""
    values = both.forecasts.take(tied).columns(new.settings.pairs).T
    side = (tied >= old).astype(np.int64)
    answers = np.zeros((2, key.max() + 1, values.shape[1]), bool)
    np.logical_or.at(answers, (side, key), ~np.isnan(values))
    is_empty = (answers[0].any(axis=1) & ~answers[1].any(axis=1))[key] & (side == 1)
    if (unclear := is_empty & ~np.isnan(both["outcome"][tied])).any():
        raise new.forecast_table.table.refusal(
            "several forecasts share this time, so it is unclear whose outcome this is. Repeat "
            "each row's forecasts beside its outcome.",
            int(np.argmax(new.entry == tied[unclear][0] - old)),
        )
    values = np.where((answers[0] & answers[1])[key] & ~np.isnan(values), values, np.inf)
    equal = joint_key(key, np.unique(values, axis=0, return_inverse=True)[1].ravel())
    outcomes = np.unique(both["outcome"][tied], return_inverse=True)[1]

    def pair_up(alike: Ints, free: Ints) -> Ints:
        if not len(free):
            return free
        turn = ranks_within(dense_ranks(joint_key(alike[free], side[free])), free)
        pair = dense_ranks(joint_key(alike[free], turn))
        is_paired = np.bincount(pair)[pair] == 2
        rows[tied[free[is_paired]]] = tied[free[first_rows(pair)[pair][is_paired]]]
        unpaired: Ints = free[~is_paired]
        return unpaired

    # Among equal forecasts, those whose outcomes are equal too pair up first.
    free = pair_up(equal, pair_up(joint_key(equal, outcomes), np.arange(len(tied))))
    # A table that repeats all of a time's rows but one, and has one other, has changed that row.
    left = np.zeros((2, key.max() + 1), np.int64)
    np.add.at(left, (side[free], key[free]), 1)
    pair_up(key, free[((left == 1).all(axis=0) & (np.bincount(key) > 2))[key[free]]])


def _take_forecasts(
    log: Log, offered: Forecasts, rows: Ints, is_fixed: Mask, new: NewRows
) -> tuple[Mask, Mask]:
    """Write forecasts into some of the log's rows, unless these are fixed.

    Tell which rows differ in forecasts that are combined, and which have been written to.
    """
    held, pairs, is_offered = log.forecasts, new.settings.pairs, offered.given()
    # An empty cell withdraws a forecast, but a row that a long table lacks does not.
    if new.layout.output_labels() is None and not offered.is_sparse:
        is_offered |= offered.given(pairs).any(axis=0)
    at, codes, values = offered.cells(is_offered)
    rows, codes = rows[at], offered.positions(held.code_of)[codes]
    before = held.read(rows, codes)
    at = np.flatnonzero(differ(values, before))
    at = at[~_is_rounding(values[at], before[at])]
    is_combined = held.positions(pairs)[codes[at]] >= 0
    is_changed, is_written = np.zeros((2, len(log)), bool)
    is_changed[rows[at[is_combined]]] = True
    at = at[~(is_combined & is_fixed[rows[at]])]
    held.write(rows[at], codes[at], values[at])
    is_written[rows[at]] = True
    return is_changed, is_written


def _offered(
    log: Log, entries: Log, rows: Ints, is_tied: bool, new: NewRows
) -> tuple[dict[str, np.ndarray], Mask]:
    """The outcome that the table gives each row, with its date; and which outcomes have no row."""
    offered = {"outcome": np.full(len(log), np.nan), "stated_known": np.full(len(log), NEVER)}

    def offer(to: Ints, source: Log, at: Ints) -> None:
        for name, values in offered.items():
            given = source[name][at]
            is_given = (given == given) & (given != NEVER)
            values[to[is_given]] = given[is_given]

    roles, is_unmatched = new.settings.roles, np.zeros(0, bool)
    if (roles.issued or roles.horizon) and not is_tied:
        # Earlier forecasts of the same time learn its outcome, though the table has left them out.
        columns = new.settings.label_columns()
        names = [name for name in columns if columns[name] not in (roles.issued, roles.horizon)]
        source = _source_of_outcomes(log, entries, names)
        source[rows] = NONE
        offer(to := np.flatnonzero(source != NONE), entries, source[to])
    if (bare := new.bare) is not None:
        source = _source_of_outcomes(log, bare, list(bare.labels))
        offer(to := np.flatnonzero(source != NONE), bare, source[to])
        key = identity(bare)
        is_unmatched = ~np.isnan(bare["outcome"]) & ~np.isin(key, key[source[to]])
    offer(rows, entries, np.arange(len(entries)))
    return offered, is_unmatched


def _source_of_outcomes(log: Log, source: Log, names: list[str]) -> Ints:
    """For each row of the log, a row of the source that has its outcome, if all such agree."""
    given, sources = np.flatnonzero(~np.isnan(source["outcome"])), np.full(len(log), NONE)
    if len(given):
        rows = np.flatnonzero(log["time"] >= source["time"][given].min())
        sides = (log, rows), (source, given)
        columns = [pl.concat(each.text(n).gather(at) for each, at in sides) for n in names]
        times = np.append(log["time"][rows], source["time"][given])
        key = dense_ranks(joint_key(Factor.of(columns, len(times)).codes, times))
        found, theirs = np.full(len(key), NONE), key[len(rows) :]
        found[theirs] = given
        found[theirs[source["outcome"][given] != source["outcome"][found[theirs]]]] = NONE
        sources[rows] = found[key[: len(rows)]]
    return sources


def _read_truth(
    truth_table: Table, log: Log, series: Factor, new: NewRows, notes: list[str]
) -> Truth | None:
    names = dict(zip(series.labels.columns, new.layout.roles.series, strict=True))
    series = replace(series, labels=series.labels.rename(names))
    keys = Keys(series, times_of(log, new.settings.scale), None, None, Factor.of([], len(log)))
    frame = series.labels[series.codes] if names else pl.DataFrame({"time": log["time"]})
    for name, column in new.settings.label_columns().items():
        if column == new.settings.roles.horizon:  # An oracle's outcomes may differ by horizon.
            frame = frame.with_columns(log.text(name).alias(column))
    try:
        truth = read_truth(truth_table, replace(truth_table, frame=frame), keys, new.layout)
    except UnmatchedError as error:  # On a day like any other, no outcome may have come.
        notes.append(str(error))
        return None
    if not truth.dated:  # `arrange` answers of dated versions.
        notes += truth_notes(truth, new.layout)
    return truth


def _add_versions(log: Log, truth: Truth) -> None:
    """Add to each row the versions of its outcome, in order and without those that change nothing."""
    start, stop = truth.versions.bounds(truth.outcome)
    at = start[:, None] + np.arange((stop - start).max())
    is_given, at = at < stop[:, None], np.minimum(at, len(truth.values) - 1)
    held = log.arrays.get("as_of", at[:, :0]), log.arrays.get("versions", at[:, :0])
    dates = np.hstack([np.where(is_given, truth.versions.ticks[at], NEVER), held[0]])
    values = np.hstack([truth.values[at], held[1]])

    def sort() -> None:
        order = np.argsort(dates, axis=1, kind="stable")
        for array in (dates, values):
            array[:] = np.take_along_axis(array, order, axis=1)

    for repeated in (dates, values):  # Of two versions with one date, this run's comes first.
        sort()
        dates[:, 1:][repeated[:, 1:] == repeated[:, :-1]] = NEVER
    sort()
    width = max(int((dates < NEVER).sum(axis=1).max()), held[0].shape[1])
    log.arrays["as_of"] = dates[:, :width]
    log.arrays["versions"] = np.where(dates < NEVER, values, np.nan)[:, :width]
