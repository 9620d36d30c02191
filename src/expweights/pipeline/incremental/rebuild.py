"""A table that holds the whole history is answered by one long run, which may replace the state."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace

import numpy as np

from ...core.arrays import Floats
from ...core.errors import InputError
from ...tables.arrange import arrange
from ...tables.record import ModelRecord
from ...tables.table import Table
from ..progress import reporting
from .checkpoint import Checkpoint
from .history import History, summary_cells
from .log import NONE, Log, gather
from .merge import merge
from .new_rows import NewRows
from .run import Run, run
from .saved import Change, SavedState

REBUILT = "Learned again from the whole history, as it differs from what the state had learned."


def run_table(
    state: SavedState, new: NewRows, truth: Table | None, progress: bool | None, kind: str
) -> Run:
    if (history := state.history) is None or not len(state.log):
        return run(state, new, truth, progress, kind)
    if any(change.kind == "drop" for change in state.changes):
        history = history.only(state.log.factor("series").names())
    before, state = state, replace(state, history=history)
    # Until a row has left it, the log is the whole history.
    recent, lacking = _recent(history, state.log, new) if history.series else (new, None)
    if recent is None:
        return run(state, new, truth, progress, kind, lacking=lacking)

    # The state goes on as on any day if that comes to the same, so that all its runs can be undone.
    before = _kept_for_undo(before)
    daily = run(state, recent, truth, progress if recent is new else False, kind, is_whole=True)
    if daily.is_complete:
        if recent is new:
            return daily
        if (plain := _plain(daily, new, truth, progress)) and _agree(daily, plain):
            return plain

    start = _reopened(state)
    merged = merge(start.log, new, truth)
    series = history.indices(merged.series)
    is_old = history.has_passed(series, merged.log["time"])
    is_old[: len(state.log)] = False
    if lacking := history.lacking_in(
        summary_cells(merged.log, is_old), series[is_old], new.settings
    ):
        checkpoint = SavedState.restored(before.described(), state.rule, state.loss).checkpoint
        return run(
            replace(state, checkpoint=checkpoint), new, truth, progress, kind, lacking=lacking
        )
    whole = run(
        start, new, truth, progress, merged=replace(merged, is_fresh=merged.is_fresh & ~is_old)
    )
    if daily.is_complete and _agree(daily, whole):
        return replace(whole, state=daily.state, notes=daily.notes)
    return _rebuilt(before, new, whole)


def _recent(history: History, log: Log, new: NewRows) -> tuple[NewRows | None, str | None]:
    """The table without the times that have left the log, if it may be the whole history.

    If it has old rows but cannot be, say what it lacks.
    """
    if (entries := new.entries) is None or entries["time"].min() > history.spans["last"].max():
        return None, None
    time, series = entries["time"], history.indices(entries.factor("series"))
    is_old, lacking = history.has_passed(series, time), history.lacking_starts(series, time)
    if lacking or not is_old.any():
        return None, lacking
    is_among_old = history.has_passed(history.indices(log.factor("series")), log["time"])
    is_old &= ~np.isin(time, log["time"][is_among_old])
    places = np.where(is_old, NONE, np.cumsum(~is_old) - 1)
    entries = None if is_old.all() else entries.filter(~is_old)
    return replace(new, entries=entries, entry=gather(places, new.entry, NONE)), None


def _plain(daily: Run, new: NewRows, truth: Table | None, progress: bool | None) -> Run | None:
    """The table played with no state, which is quickest; or None if it cannot stand alone."""
    layout, prior = daily.job.layout, daily.job.prior
    if new.bare is not None or new.entries is None or len(new.entries) < len(new.entry):
        return None
    prior = prior and {name: prior[name] for name in new.settings.forecasters}
    try:
        job = replace(daily.job, arranged=arrange(layout, new.forecast_table, truth), prior=prior)
        with reporting(progress, len(new.entry) * job.part_count) as report:
            parts = job.play(report)
    except InputError:
        return None
    positions = job.arranged.in_table_order(np.arange(len(new.entry)))
    return replace(daily, job=job, parts=parts, positions=positions, is_skipped=positions < 0)


def _reopened(state: SavedState) -> SavedState:
    """The state with nothing learned, and with its log's rows yet to be forecast."""
    log = state.log.reopened()
    return replace(state, checkpoint=Checkpoint(), log=log, history=History(), changes=())


def _agree(daily: Run, whole: Run) -> bool:
    """Whether both have the same regrets, and the same forecasts in the rows that both played."""

    def is_close(ours: Floats, theirs: Floats) -> bool:
        return np.allclose(ours, theirs, 1e-10, 0.0, equal_nan=True)

    def has_same_forecasts(ours: ModelRecord, theirs: ModelRecord) -> bool:
        assert ours.memo_rows is not None
        rows = np.isin(daily.positions, ours.memo_rows)
        return is_close(ours.played[daily.positions[rows]], theirs.played[whole.positions[rows]])

    regrets = (each.parts[0].model.summed_certificate()[0] for each in (daily, whole))
    return is_close(*regrets) and all(map(has_same_forecasts, daily.parts, whole.parts))


def _kept_for_undo(state: SavedState) -> SavedState:
    """The state as it is to be saved, whatever a run does to its models. It has no earlier state."""
    parts = [replace(p, description=deepcopy(p.description)) for p in state.checkpoint.parts]
    changes = state.changes[1:] if state.previous else state.changes
    checkpoint = replace(state.checkpoint, parts=parts)
    return replace(state, checkpoint=checkpoint, changes=changes, previous=None)


def _rebuilt(before: SavedState, new: NewRows, whole: Run) -> Run:
    assert whole.state is not None
    nothing, ids = before.log.emptied(), np.zeros(0, np.int64)
    what = f"the run on {new.forecast_table.table.name}, which learned the whole history again"
    change = Change(what, before.settings, nothing, before.next_id, ids, ids, "rebuild")
    state = replace(whole.state, changes=(change,), previous=before)
    return replace(whole, state=state, notes=[*whole.notes, REBUILT])
