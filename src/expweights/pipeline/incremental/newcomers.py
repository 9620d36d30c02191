"""Forecasters that a state has seen too little of to be sure that they are forecasts."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from ...core.arrays import Ints
from ...tables.arrange import Arrangement, read_keys
from ...tables.codes import dense_ranks
from ...tables.layout import ForecastTable
from ...tables.suspects import refuse_non_forecasts
from .log import Log
from .settings import Settings
from .table import SavedLayout

PROVING_TIMES = 10
"""A forecaster is new until the log has its forecasts, with outcomes, at so many times."""


def newcomers(log: Log, forecasters: Collection[str]) -> set[str]:
    times, has_outcome = dense_ranks(log["time"]), ~np.isnan(log["outcome"])
    proven = {
        name
        for (name, _), values in log.forecasts.items()
        if np.count_nonzero(np.bincount(times[has_outcome & ~np.isnan(values)])) >= PROVING_TIMES
    }
    return set(forecasters) - proven


def check_newcomers(
    names: set[str], log: Log, series: Ints, arranged: Arrangement, settings: Settings
) -> None:
    """Judge each newcomer on the log's rows since it came. One day's rows may prove nothing."""
    # Each check reads every column, so those who came within a factor of two in rows share one.
    times, arrivals = np.sort(log["time"]), dict[int, dict[str, int]]()
    for name in names:
        if len(own := log["time"][log.answered([(name, "")])]):
            later_rows = len(times) - int(np.searchsorted(times, own.min()))
            arrivals.setdefault(later_rows.bit_length(), {})[name] = int(own.min())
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
        forecasts = {pair: pl.Series(values[rows]) for pair, values in log.forecasts.items()}
        outcomes = arranged.in_table_order(arranged.latest)[rows]
        refuse_non_forecasts(
            layout, ForecastTable(table, forecasts), read_keys(table, layout), outcomes
        )
