"""Read a table, play its rounds, and put the answer back into the table."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import cast

from ..core.errors import InputError
from ..forecast.bounds import BoundsChoice
from ..forecast.intervals.levels import Levels, Numbers
from ..forecast.losses import LossChoice
from ..forecast.rules.registry import DEFAULT_RULE, RuleChoice, pools_by_default
from ..tables.arrange import arrange
from ..tables.layout import Layout
from ..tables.layouts import recognise
from ..tables.options import Names, Options, conditions, limits, names
from ..tables.read.frames import InputFrame
from ..tables.table import Table
from .cluster import ClusterResult, as_cluster_frame, refuse_local_options
from .job import Job
from .progress import reporting
from .result import Result


def combine(
    table: object,
    *,
    rule: RuleChoice | None = None,
    loss: LossChoice = None,
    prior: Mapping[str, float] | None = None,
    name: str | None = None,
    intervals: Numbers = None,
    quantiles: Numbers = None,
    bounds: BoundsChoice | str = None,
    target: str | None = None,
    time: str | None = None,
    id: Names = None,
    models: Names = None,
    exclude: Names = None,
    benchmark: Names = None,
    where: Mapping[str, object] | None = None,
    truth: object = None,
    delay: int | None = None,
    issued: str | None = None,
    issued_at: str | None = None,
    known: str | None = None,
    known_at: str | None = None,
    timezone: str | None = None,
    zeros: str | None = None,
    by: Names = None,
    pool: bool | None = None,
    sheet: str | int | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    apply: object = None,
    state: str | PathLike[str] | None = None,
    log_length: int | None = None,
    deliver: Callable[[Result], object] | None = None,
    progress: bool | None = None,
) -> Result:
    """Combine the forecasts in a table, row by row, using only outcomes known at the time.

    The layout is recognised from the header: wide, long, Nixtla cross-validation, hubverse, class
    probabilities or bookmaker odds. Names may be lists, or strings with commas.

    Args:
        table: A pandas, Polars or Arrow table; or the path of a file or a hub's folder, or a list
            of paths; or a mapping from tools' names to their tables or paths.
            Files are CSV, TSV, JSON Lines, Parquet, Arrow or xlsx, with or without gzip.
            A Dask or Spark DataFrame gives a lazy `ClusterResult`.
        rule: A rule's name, or a callable from the number of forecasters to an expert learner.
            The default is `auto`.
        loss: A loss's name or a function. Square for points and Brier for classes by default.
        prior: A weight for each forecaster's name, to start from.
        name: The name of the combined forecast.
        intervals: Percentages, like [80, 95]. They add `combined-lo-80`, `combined-hi-80` and so on.
        quantiles: Levels, like [0.1, 0.9]. They add `combined-q-10` and so on.
        bounds: (low, high), which no forecast, interval or quantile leaves. Either may be None.
        target: The outcome's column, if it is not `y`.
        time: The column of the time that each row forecasts.
        id: The columns that tell series apart.
        models: The only forecasters to combine.
        exclude: Columns or forecasters to leave out.
        benchmark: Forecasters to score beside the combined forecast, and never to combine.
        where: Keep only the rows that have these values, given as a value or a list for each column.
        truth: The outcomes, as a table or path of their own.
        delay: How many of a series' latest outcomes are still unknown at each forecast.
        issued: The column of the moment at which each row was forecast.
        issued_at: The time of the previous day at which forecasts are made, like "12:00".
        known: The column of the moment at which each outcome became known.
        known_at: The time of the previous day at which a day's outcomes are known, as in an auction.
        timezone: The clock for `issued_at`, `known_at` and `by="hour"`, like "Europe/Paris".
        zeros: Whether outcomes of 0 that end every series are "missing" or "real".
        by: Columns whose values each get weights of their own; also "horizon", "hour",
            "weekday" and "month".
        pool: Whether series share what they learn. By default they do under `auto`, and on a hub.
        sheet: A workbook's sheet, by its name or its number from 1.
        decimal: The decimal mark, where the numbers leave it open.
        day_first: Whether 01/02/2024 is in February, where the dates leave it open.
        apply: New forecasts to combine after learning: a table, paths or a mapping, as in `table`.
            The result's `forecasts` and `weights` are then theirs, and a state remembers their rows.
        state: A file that carries what was learned from one call to the next. Options that are left
            out are those that it was saved with.
        log_length: How many of each series' latest issues the state can still correct. The default
            is 100, or down to 30 in a large panel.
        deliver: A function that is given the result before the state is saved, to store the
            forecasts. If it raises, the state stays as it was.
        progress: Whether long work reports on standard error. By default it does in a terminal
            or a notebook.

    Raises:
        InputError: With the file, row, column and remedy.

    Example:
        >>> import polars as pl
        >>> table = pl.DataFrame(
        ...     {"time": [1, 2, 3], "y": [10, 11, None], "ets": [10, 11, 12], "gbm": [14, 15, 16]}
        ... )
        >>> combine(table, rule="mean").forecasts["combined"].to_list()
        [12.0, 13.0, 14.0]
    """
    levels = Levels.of(intervals, quantiles)
    options = Options(
        intervals=levels.intervals,
        quantiles=levels.quantiles,
        bounds=limits(bounds),
        target=target,
        time=time,
        id=names(id),
        models=names(models),
        exclude=names(exclude),
        delay=delay,
        issued=issued,
        issued_at=issued_at,
        known=known,
        known_at=known_at,
        timezone=timezone,
        zeros=zeros,
        benchmark=names(benchmark),
        where=conditions(where),
        by=names(by),
        pool=pool,
        name=name,
        sheet=sheet,
        decimal=decimal,
        day_first=day_first,
        rule_pools=pools_by_default(DEFAULT_RULE if rule is None else rule),
    )
    learn = partial(_learn, rule=DEFAULT_RULE if rule is None else rule, loss=loss, prior=prior)
    if log_length is not None and state is None:
        raise InputError("--log-length is the length of a state's log. Pass --state too.")
    if (distributed := as_cluster_frame(table)) is not None:
        refuse_local_options(truth=truth, state=state, deliver=deliver, progress=progress or None)
        if apply is not None:
            raise InputError("apply= does not apply to a Dask or Spark table. Append its rows.")
        return cast(Result, ClusterResult(distributed, options, learn))
    deliver = deliver or (lambda result: None)
    if state is not None:
        from .incremental.session import Session, opened

        with opened(Path(state), Session(options, rule, loss, prior, log_length)) as session:
            result = session.combine(table, truth, progress)
            deliver(result := result if apply is None else session.apply(result, apply))
        return result
    with reporting(progress):
        frame = InputFrame.of(table, options)
    layout = recognise(frame.table, options)
    outcomes = None if truth is None else InputFrame.of(truth, options, "the truth").table
    result = learn(frame, layout, outcomes, progress)
    deliver(result := result if apply is None else result._showing(result._applied(apply, True)))
    return result


def _learn(
    frame: InputFrame,
    layout: Layout,
    outcomes: Table | None = None,
    progress: bool | None = False,
    *,
    rule: RuleChoice,
    loss: LossChoice,
    prior: Mapping[str, float] | None,
) -> Result:
    arranged = arrange(layout, layout.read(frame.table), outcomes)
    job = Job(layout, replace(arranged, may_read_late=frame.native is None), rule, loss, prior)
    with reporting(progress, len(arranged.outcomes) * job.part_count) as report:
        return Result(frame, job, job.play(report))
