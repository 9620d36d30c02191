"""One run on a state: merge a table into the log, play the log, and move the checkpoint up."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np
import polars as pl

from ...core.arrays import Floats, Ints
from ...tables.arrange import Arrangement
from ...tables.codes import Factor
from ...tables.record import ModelRecord
from ...tables.table import Table, counted, listing
from ...tables.timing import NEVER
from ..job import Job
from ..postprocess import Parts, containing
from ..progress import reporting
from .checkpoint import LogPlayer, assign_indices
from .log import DONE, NONE, OPEN, PENDING, Log, Mask, blank_of, gather, per_code
from .merge import Merged, merge
from .new_rows import NewRows
from .newcomers import check_newcomers, newcomers
from .old_rows import old_row_notes, refuse_only_old_rows, refuse_stale_rows, remedy, stale_rows
from .pools import assign_pools, move_late_series
from .retired import withdraw, without_retired
from .saved import Change, SavedState
from .schedule import Schedule, schedule
from .settings import Settings
from .table import arrange_log
from .window import EXPIRY_ISSUES, require_room, rows_to_keep

MOST_CHANGES = 10
"""So many of the latest runs can be undone."""

LONG_ABSENCE = 30
"""A forecaster is marked once it has missed so many issues."""

SCORES_NOTE = (
    "Scores cover the new rows and those that the state remembers; regret covers them all."
)


@dataclass(frozen=True)
class Run:
    # The state to save, or None if the run has changed nothing.
    state: SavedState | None
    # The whole log, arranged and played. Its predictions are those that were issued.
    job: Job
    parts: Parts
    # For each row of the run's forecast table: its position in those, or NONE; and if it is too old.
    positions: Ints
    is_skipped: Mask
    # The forecasters that have long been absent.
    absent: list[str]
    # Whether the checkpoint let it take in all that the table brought.
    is_complete: bool
    notes: list[str]


def run(
    state: SavedState,
    new: NewRows,
    truth: Table | None = None,
    progress: bool | None = False,
    kind: str = "run",
    *,
    is_whole: bool = False,
    lacking: str | None = None,
    merged: Merged | None = None,
) -> Run:
    """Unless the table `is_whole`, old rows may be refused; it is then `lacking` something.

    `merged` spares merging the table again.
    """
    old, settings, is_first = state.log, new.settings, not state.checkpoint.parts
    is_resized = len(old) and settings.log_length != state.settings.log_length
    if new.entries is not None and not is_resized:  # A shorter log is one of the remedies.
        require_room(old, new.entries, settings)
    merged = merged or merge(old, new, truth)
    log, rows = merged.log, gather(merged.rows, new.entry, NONE)
    log["id"][len(old) :] = state.next_id + np.arange(len(log) - len(old))
    arranged, pool_notes = _arrange(state, new, merged, rows)
    arranged, checkpoint, former = assign_indices(log, arranged, state.checkpoint)
    has_new_levels = not is_first and checkpoint.levels != settings.options.levels
    if has_new_levels:
        checkpoint = checkpoint.with_levels(settings.options.levels)
    plan = schedule(merged, len(old), arranged, checkpoint, new, may_advance=kind != "apply")
    is_stale = stale_rows(state.history, merged, len(old), plan.is_skipped, new)
    if not is_whole:
        if state.history is not None:
            refuse_stale_rows(merged, is_stale, new, lacking)
        refuse_only_old_rows(merged, plan.is_skipped, checkpoint.start, new)

    everyone = {*settings.forecasters, *settings.retired}
    prior = settings.prior and {n: mass for n, mass in settings.prior.items() if n in everyone}
    job = Job(new.layout, arranged, state.rule, state.loss, prior)
    with reporting(progress, int((log["status"] == OPEN).sum()) * job.part_count) as report:
        player = LogPlayer(
            log, arranged, checkpoint.parts, former, plan.until, settings.retired, report
        )
        parts = _as_issued(job.run(player), log, arranged, plan.is_fresh | is_first, has_new_levels)

    absent, notes = _long_absent(log, settings.pairs), [*merged.notes, *pool_notes]
    if not (is_whole or is_first):
        advice = remedy(state.history, lacking)
        notes += [*old_row_notes(merged, plan.is_skipped, is_stale, new, advice), SCORES_NOTE]
    notes += _notes(state, settings, log, plan, absent, has_new_levels)
    after, in_play = None, arranged.in_table_order(np.arange(len(log)))
    if change := _change(state, new, merged, plan, kind):
        # Earlier changes hold rows with the former levels.
        changes = () if is_first or has_new_levels else (*state.changes, change)
        after = replace(state, settings=settings, checkpoint=checkpoint, log=log, changes=changes)
        withdraw(log, np.flatnonzero(player.is_moved), settings, parts, in_play)
        after, expired = _advanced(after, merged.series.codes, plan, player)
        if expired:
            overdue = f"whose outcomes are over {EXPIRY_ISSUES} issues overdue"
            notes.append(f"Expired: {counted(expired, 'row')} {overdue}.")

    parts = tuple(without_retired(settings, part) for part in parts)
    outputs = tuple(part.outputs for part in parts[: len(settings.outputs)])
    job = replace(job, layout=replace(new.layout, outputs=outputs))
    positions = gather(in_play, rows, NONE)
    is_skipped, is_complete = (
        gather(plan.is_skipped, rows, False),
        not (is_stale.any() or pool_notes),
    )
    return Run(after, job, parts, positions, is_skipped, absent, is_complete, notes)


def _arrange(
    state: SavedState, new: NewRows, merged: Merged, rows: Ints
) -> tuple[Arrangement, list[str]]:
    """Arrange the merged log, with each series in its pool. `rows` are those of the run's table."""
    log, series, settings = merged.log, merged.series.codes, new.settings
    assign_pools(log, series, settings)
    in_table = np.full(len(log) + 1, NONE)  # The last entry takes the rows that are NONE.
    in_table[rows] = np.arange(len(rows))
    given, horizons = new.forecast_table, state.checkpoint.horizons
    unused = [column for column in new.layout.roles.unused if column in given.table]
    arrange = partial(arrange_log, log, settings, horizons, given, in_table[:-1], unused)
    arranged = arrange()
    if not len(state.log):
        return arranged, []
    if new.entries is not None and settings.timing != "round":
        present = settings.forecasters & {name for name, _ in new.entries.forecasts.code_of}
        check_newcomers(newcomers(state.log, present), log, series, arranged, settings)
    if settings.has_bounded_pools and state.checkpoint.parts:
        is_late = move_late_series(log, series, merged.is_fresh, arranged, state.checkpoint.until)
        if is_late.any():
            merged.planned[is_late] = -NEVER
            return arrange(), [_new_pool_note(merged.series, is_late, state.history is not None)]
    return arranged, []


def _as_issued(
    parts: Parts, log: Log, arranged: Arrangement, is_fresh: Mask, has_new_levels: bool
) -> Parts:
    """Enter the fresh rows' forecasts in the log, and give the others those that they were issued."""
    issued: list[ModelRecord] = []
    for at, part in enumerate(parts):
        if has_new_levels and part is parts[-1]:
            # Every row that was played again gets intervals, around the point that it was issued.
            for name in ("predictions", "weights", "offsets"):
                log.arrays.pop(f"{name} {at}", None)
            widened = containing(issued[0].predictions, part.predictions, part.outputs.suffixes)
            part, is_fresh = replace(part, predictions=widened), np.ones(len(log), bool)
        issued.append(_part_as_issued(at, part, log, arranged, np.flatnonzero(is_fresh)))
    return tuple(issued)


def _part_as_issued(
    at: int, part: ModelRecord, log: Log, arranged: Arrangement, fresh: Ints
) -> ModelRecord:
    assert part.kept is not None
    positions = arranged.in_table_order(np.arange(len(log)))[fresh]
    order = np.arange(len(log)) if arranged.order is None else arranged.order

    def entered(name: str, values: Floats) -> Floats:
        held = log.arrays.get(name := f"{name} {at}", values[..., :0])
        if held.shape != values.shape:  # A part has joined, or the rounds have other columns.
            log.arrays[name] = np.full(values.shape, blank_of(name))
            log[name][..., : held.shape[-1]] = held[..., : values.shape[-1]]
        held = log.arrays.setdefault(name, held)
        held[fresh] = values[positions]
        return held[order]

    predictions = entered("predictions", part.predictions)
    weights = entered("weights", part.kept.weights)
    offsets = entered("offsets", part.kept.offsets + (part.predictions - part.played))
    weights[np.isnan(predictions)] = np.nan
    # The certificate is about the forecasts as they were played again, where they were.
    played = np.where(np.isnan(part.played), predictions, part.played)
    offsets -= predictions - played
    kept = part.kept._replace(predictions=predictions, weights=weights, offsets=offsets)
    return replace(part, played=played, predictions=predictions, kept=kept)


def _change(
    state: SavedState, new: NewRows, merged: Merged, plan: Schedule, kind: str
) -> Change | None:
    """What the run has replaced, or None if it has changed nothing."""
    old, log = state.log, merged.log
    is_altered = log.differs_from(old) | (plan.is_fresh | merged.is_rewritten)[: len(old)]
    is_altered &= ~plan.is_skipped[: len(old)]
    is_touched = (plan.touched < NEVER) & ~plan.is_skipped
    has_same_rows = not (is_altered.any() or is_touched.any())
    if has_same_rows and new.settings.described() == state.settings.described():
        return None
    made = counted(int(plan.is_fresh.sum()), "forecast")
    return Change(
        f"the run on {new.forecast_table.table.name}, which made {made}",
        state.settings,
        old.filter(is_altered),
        state.next_id,
        log["id"][is_touched],
        plan.touched[is_touched],
        kind,
    )


def _advanced(
    state: SavedState, series: Ints, plan: Schedule, player: LogPlayer
) -> tuple[SavedState, int]:
    """Move the checkpoint up, and drop the rows that are no longer needed. Count those that expire."""
    log, settings, until = state.log, state.settings, plan.until
    changes = _undoable(state.changes, log, until)
    start = np.minimum(state.checkpoint.start, per_code(np.minimum, log["group"], log["time"]))
    next_id = max(state.next_id, int(log["id"][~plan.is_skipped].max()) + 1)
    is_held = ~plan.is_skipped | (log["id"] < state.next_id)
    is_kept, has_expired = rows_to_keep(
        log, series, is_held, player.is_moved, until[log["group"]], settings
    )
    history = state.history and state.history.with_rows(log, is_held & ~is_kept, settings)
    previous = state.previous if changes and changes[0].kind == "rebuild" else None
    log = log.filter(is_kept)
    parts = [part.awaiting(log["id"][log["status"] == PENDING]) for part in player.parts]
    checkpoint = replace(state.checkpoint, parts=parts, until=until, start=start)
    state = replace(state, checkpoint=checkpoint, log=log, next_id=next_id, changes=changes)
    return replace(state, history=history, previous=previous), int(has_expired.sum())


def _undoable(changes: tuple[Change, ...], log: Log, until: Ints) -> tuple[Change, ...]:
    """The latest changes that lie wholly after the checkpoint.

    A drop or a rebuild is final once a run follows.
    """
    count = 0
    for change in changes[::-1][:MOST_CHANGES]:
        rows = log.places_of(change.ids)
        is_passed = (rows == NONE) | (change.moments <= until[log["group"][rows]])
        is_same_run = count == 1 and changes[-1].kind == "apply"
        if (
            change.kind == "drop"
            or (change.kind == "rebuild" and not is_same_run)
            or is_passed.any()
        ):
            break
        count += 1
    return changes[len(changes) - count :]


def _long_absent(log: Log, pairs: list[tuple[str, str]]) -> list[str]:
    """The forecasters whose last forecast in any series came before the latest issues."""
    issues = pl.Series(log["issued"][log.answered(pairs) & (log["issued"] < NEVER)]).unique().sort()
    if len(issues) <= LONG_ABSENCE:
        return []
    is_recent = log["issued"] >= issues[-LONG_ABSENCE]
    counts = log.forecasts.distinct_counts(np.zeros(len(log), np.int64), is_recent)
    present = (name for name, _ in compress(log.forecasts.code_of, counts))
    return sorted({name for name, _ in pairs}.difference(present))


def _new_pool_note(series: Factor, is_moved: Mask, can_rebuild: bool) -> str:
    names = listing(map(series.name, np.unique(series.codes[is_moved]).tolist()))
    return (
        f"Started afresh in a separate pool, as their new rows are older than the state's log: "
        f"{names}. They and the other series will not learn from each other, so forecasts differ "
        f"from one long run's. To pool them all, {'pass' if can_rebuild else 'start a new state from'} "
        "the whole history."
    )


def _notes(
    before: SavedState,
    settings: Settings,
    log: Log,
    plan: Schedule,
    absent: list[str],
    has_new_levels: bool,
) -> Iterator[str]:
    is_live = (log["status"] != DONE) & log.answered(settings.pairs)
    has_outcome, gained = ~np.isnan(log["learned"]), counted(int(plan.is_fresh.sum()), "forecast")
    yield f"The state gained {gained}; {np.count_nonzero(is_live & ~has_outcome):,} await outcomes."
    if undated := int((is_live & has_outcome & (log["known"] >= NEVER)).sum()):
        yield f"Not learned until {settings.roles.known!r} is given: {counted(undated, 'outcome')}."
    if absent:
        yield (
            f"Absent from the last {LONG_ABSENCE} issues: {listing(absent)}. If retired, remove "
            "with `expweights state drop`."
        )
    if joined := sorted(settings.forecasters - before.settings.forecasters):
        yield f"New to the state, and combined from now on: {listing(joined)}."
    if has_new_levels:
        yield (
            "The levels are new to the state. The rows that it can still correct were given the "
            "intervals that they would have had, and coverage is counted from there."
        )
