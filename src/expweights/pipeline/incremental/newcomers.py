"""Forecasters that a state has seen too little of to be sure that they are forecasts."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from itertools import compress

import numpy as np

from ...core.arrays import Ints
from ...tables.arrange import Arrangement, read_keys
from ...tables.codes import dense_ranks
from ...tables.layout import ForecastTable
from ...tables.suspects import refuse_non_forecasts
from ...tables.timing import NEVER
from .log import Log
from .settings import Settings
from .table import SavedLayout

PROVING_TIMES = 10
"""A forecaster is new until the log has its forecasts, with outcomes, at so many times."""


def newcomers(log: Log, forecasters: Collection[str]) -> set[str]:
    if not len(log):
        return set(forecasters)
    counts = log.forecasts.distinct_counts(dense_ranks(log["time"]), ~np.isnan(log["outcome"]))
    proven = compress(log.forecasts.code_of, counts >= PROVING_TIMES)
    return set(forecasters).difference(name for name, _ in proven)


def check_newcomers(
    names: set[str], log: Log, series: Ints, arranged: Arrangement, settings: Settings
) -> None:
    """Judge each newcomer on the log's rows since it came. One day's rows may prove nothing."""
    if not (ordered := sorted(names)):
        return
    rows, who, _ = log.cells([(name, "") for name in ordered])
    starts = np.full(len(ordered), NEVER)
    np.minimum.at(starts, who, log["time"][rows])
    later_rows = len(log) - np.searchsorted(np.sort(log["time"]), starts)
    # Each check reads every column, so those who came within a factor of two in rows share one.
    arrivals: dict[int, dict[str, int]] = {}
    for name, start, count in zip(ordered, starts.tolist(), later_rows.tolist(), strict=True):
        if count:
            arrivals.setdefault(count.bit_length(), {})[name] = start
    everyone, roles = (
        {*settings.forecasters, *settings.retired},
        replace(settings.roles, clock=None),
    )
    for _, first_times in sorted(arrivals.items(), reverse=True):
        rows = np.flatnonzero(log["time"] >= min(first_times.values()))
        rows = rows[np.lexsort((log["time"][rows], series[rows]))]
        options = replace(settings.options, saved_names=tuple(everyone.difference(first_times)))
        layout = replace(SavedLayout.of(settings), options=options, roles=roles)
        table = arranged.forecast_table.table.take(rows)
        forecasts = log.forecasts.take(rows).in_table(table)
        outcomes = arranged.in_table_order(arranged.latest)[rows]
        refuse_non_forecasts(
            layout, ForecastTable(table, forecasts), read_keys(table, layout), outcomes
        )
