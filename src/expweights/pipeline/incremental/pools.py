"""Which pool each series of a state is in, where the rule chose to pool."""

from __future__ import annotations

import numpy as np

from ...core.arrays import Ints
from ...tables.arrange import Arrangement
from ...tables.codes import dense_ranks, joint_key, ranks_within
from ...tables.grouping import POOL_SIZE
from .log import DONE, NONE, OPEN, PENDING, Log, Mask, gather, per_code
from .settings import Settings


def assign_pools(log: Log, series: Ints, settings: Settings) -> None:
    """Give new series the free places in the pools, in order of arrival."""
    pools = per_code(np.maximum, series, log["pool"], log["pool"] != NONE)
    new = np.flatnonzero(pools < 0)
    if not settings.has_bounded_pools:
        pools[new] = 0
    elif len(new):
        first_times = per_code(np.minimum, series, log["time"])[new]
        sizes = np.bincount(pools[pools >= 0], minlength=len(pools) // POOL_SIZE + 1)
        places = np.repeat(np.arange(len(sizes)), np.maximum(POOL_SIZE - sizes, 0))
        pools[new[np.argsort(first_times, kind="stable")]] = places[: len(new)]
    log["pool"][:] = pools[series]


def move_late_series(
    log: Log, series: Ints, is_fresh: Mask, arranged: Arrangement, until: Ints
) -> Mask:
    """Give new pools to the series that start, or go on, behind their pool's checkpoint.

    That checkpoint knows later outcomes, so it cannot forecast them. Tell which rows have moved.
    """
    issued = arranged.in_table_order(arranged.timing.issued)
    groups = arranged.in_table_order(arranged.grouping.groups.codes)
    is_old = log["group"] != NONE
    until = per_code(np.maximum, groups, gather(until, log["group"], 0), is_old)[groups]
    is_behind: Mask = is_fresh & ~is_old & (issued <= until)
    if not is_behind.any():
        return is_behind
    # A row that fills a gap in its series' past is no reason to give up what the series has learned.
    is_past = (log["status"] != OPEN) | ~np.isnan(log["learned"])
    last = per_code(np.maximum, series, log["issued"], is_past)
    late = np.unique(series[is_behind & (issued > last[series])])
    is_moved = np.isin(series, late)
    if len(late):
        # A pool has one checkpoint, so only series that stopped together can share it.
        stops = dense_ranks(last[late])
        pools = dense_ranks(joint_key(stops, ranks_within(stops, late) // POOL_SIZE))
        first = log["pool"].max() + 1
        log["pool"][is_moved] = first + pools[np.searchsorted(late, series[is_moved])]
        log["group"][is_moved] = log["seat"][is_moved] = NONE
        log["status"][is_moved & (log["status"] == PENDING)] = DONE
    return is_moved
