"""When each row of a merged log is issued and learned, and how far the checkpoint moves in a run."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Ints
from ...tables.arrange import Arrangement
from ...tables.timing import NEVER
from .checkpoint import Checkpoint
from .log import DONE, OPEN, Mask, differ, per_code
from .merge import Merged
from .new_rows import NewRows
from .window import planned_checkpoint


@dataclass(frozen=True)
class Schedule:
    # For each row: whether it is too old to be forecast, and whether it is forecast afresh.
    is_skipped: Mask
    is_fresh: Mask
    # For each row, the earliest moment at which its issue or outcome has changed, or NEVER.
    touched: Ints
    # For each group, the moment up to which the checkpoint moves.
    until: Ints


def schedule(
    merged: Merged,
    old_rows: int,
    arranged: Arrangement,
    checkpoint: Checkpoint,
    new: NewRows,
    may_advance: bool,
) -> Schedule:
    log, group, until = merged.log, merged.log["group"], checkpoint.until
    is_skipped, touched, is_late = _time_rows(merged, old_rows, arranged, until[group])
    if not checkpoint.parts:
        is_timed = ~is_skipped
        planned = planned_checkpoint(log, merged.series.codes, is_timed, is_timed, new.settings)
    else:  # The checkpoint stays before all that this run has changed, so that it can be undone.
        planned = np.minimum(merged.planned, per_code(np.minimum, group, touched)[group] - 1)
    if may_advance:
        until = np.maximum(until, per_code(np.maximum, group, planned))
    log["known"][is_late] = touched[is_late] = until[group[is_late]] + 1
    return Schedule(is_skipped, merged.is_fresh & ~is_skipped, touched, until)


def _time_rows(
    merged: Merged, old_rows: int, arranged: Arrangement, until: Ints
) -> tuple[Mask, Ints, Mask]:
    """Write each row's events into the log, none of them earlier than its `until`.

    Return `is_skipped`, `touched`, and which rows have an outcome that the checkpoint has passed by.
    """
    log, in_log = merged.log, arranged.in_table_order
    issued, known = in_log(arranged.timing.issued), in_log(arranged.timing.known)
    is_behind = (issued <= until) & (np.arange(len(log)) >= old_rows)
    is_skipped = is_behind | (merged.is_fresh & (log["status"] != OPEN))
    log["status"][is_behind] = DONE
    is_open, is_live = log["status"] == OPEN, log["status"] != DONE

    issued = np.where(is_open, np.maximum(issued, until + 1), log["issued"])
    learned = np.where(is_live, in_log(arranged.outcomes), log["learned"])
    is_late = is_live & ~is_open & (known <= until) & ~np.isnan(learned)
    known = np.maximum(known, np.where(is_late, until, issued) + 1)
    known = np.where(is_live, known, log["known"])
    is_reissued = is_open & (merged.is_fresh | (issued != log["issued"]))
    touched = np.where(is_reissued, np.minimum(issued, log["issued"]), NEVER)
    is_revised = differ(learned, log["learned"]) | (known != log["known"])
    is_late &= is_revised
    for outcomes, moments in ((learned, known), (log["learned"], log["known"])):
        np.minimum(touched, moments, out=touched, where=is_revised & ~np.isnan(outcomes) & ~is_late)
    log.arrays.update(issued=issued, known=known, learned=learned)
    return is_skipped, touched, is_late
