"""Rows that come too late for the checkpoint, in a table that is not the whole history."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...core.arrays import Ints
from ...tables.table import counted
from .history import History
from .log import OPEN, Mask, gather, per_code
from .merge import Merged
from .new_rows import NewRows


def stale_rows(
    history: History | None, merged: Merged, old_rows: int, is_skipped: Mask, new: NewRows
) -> Mask:
    """The rows that are known to be new or changed, and that the checkpoint cannot learn."""
    is_stale = merged.is_too_late.copy()
    is_stale[:old_rows] |= is_skipped[:old_rows]
    if history is not None and len(rows := old_rows + np.flatnonzero(is_skipped[old_rows:])):
        is_stale[rows] = history.differs(merged.log.take(rows), new.settings)
    return is_stale


def refuse_stale_rows(merged: Merged, is_stale: Mask, new: NewRows, lacking: str | None) -> None:
    """Refuse old rows that were sent in order to change the past.

    A feed that repeats a long window is let through: it would be refused every morning.
    """
    if not is_stale.any():
        return
    log, series = merged.log, merged.series.codes
    is_open = (log["status"] == OPEN) & (log["issued"] > merged.planned)
    is_open &= merged.was_issued
    is_oldest = is_open & (
        log["time"] == per_code(np.minimum, series, log["time"], is_open)[series]
    )
    if is_oldest[merged.rows].any():
        return
    if (is_oldest & merged.has_given_outcome).any():  # Only the outcomes are repeated.
        is_stale = is_stale & merged.is_fresh
    if is_stale.any():
        raise new.forecast_table.table.refusal(
            f"{'this row is' if is_stale[merged.rows].any() else 'an outcome is'} older than the "
            "state's log, and is new or changed. The state has learned later outcomes, so it can "
            f"take that in only with the whole history{_but(lacking)}. Pass the whole history; or "
            "check the row's time, or leave it out.",
            _first_row(is_stale, merged, new),
        )


def refuse_only_old_rows(merged: Merged, is_skipped: Mask, start: Ints, new: NewRows) -> None:
    """Refuse a table that has nothing new but rows too old to forecast, unless it is the history."""
    log, too_old = merged.log, merged.is_fresh & is_skipped
    is_history = ~is_skipped & (log["status"] != OPEN)
    # The history's old rows were forecast in their day, unless they precede all that were.
    if is_history[merged.rows].any():
        too_old &= log["time"] < start[log["group"]]
    if too_old.any() and not (merged.is_fresh & ~is_skipped).any():
        raise new.forecast_table.table.refusal(
            "this row is older than the state's log, so it cannot be forecast without knowing "
            "later outcomes, and the table has no other new row. Check its time; or remove such "
            "rows, or give the state the whole history.",
            _first_row(too_old, merged, new),
        )


def old_row_notes(
    merged: Merged, is_skipped: Mask, is_stale: Mask, new: NewRows, remedy: str
) -> Iterator[str]:
    if skipped := int((is_skipped & ~is_stale).sum()):
        yield f"Skipped, as older than the state's log: {counted(skipped, 'row')}. {remedy}"
    if is_stale.any():
        row = _first_row(is_stale, merged, new)
        first = "" if row is None else f", from {new.forecast_table.table.where(row)}"
        yield (
            "New or changed, but older than the state's log, so the first values stand: "
            f"{counted(int(is_stale.sum()), 'row')}{first}. {remedy}"
        )


def remedy(history: History | None, lacking: str | None) -> str:
    if history is None:
        return "To take in old rows, start a new state from the whole history."
    return f"To take in old rows, pass the whole history{_but(lacking)}."


def _but(lacking: str | None) -> str:
    return f" (this table lacks {lacking})" if lacking else ""


def _first_row(among: Mask, merged: Merged, new: NewRows) -> int | None:
    """The table's first row that is one of these rows of the log."""
    found = gather(among[merged.rows], new.entry, False)
    return int(found.argmax()) if found.any() else None
