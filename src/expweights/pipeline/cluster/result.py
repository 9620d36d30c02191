"""What `combine` returns for a Dask or Spark DataFrame."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property, partial
from typing import NoReturn

import polars as pl

from ...core.errors import InputError
from ...forecast.losses import Task
from ...forecast.scoring import Tally
from ...report.evaluation import Evaluation
from ...report.scores import score_rows, scores_table
from ...tables.layout import Layout
from ...tables.options import Options
from ...tables.read.frames import Frame, InputFrame
from ...tables.table import listing
from ..result import Result
from .frames import ClusterFrame
from .plan import divided, infer_layout, partition_input, rows_meeting

Learn = Callable[[InputFrame, Layout], Result]
Selector = Callable[[Result, InputFrame], Frame]


class ClusterResult:
    """A combined forecast that is yet to be computed. Its frames are lazy, and of the input's kind.

    Each partition holds whole series, or whole pools, and is combined as a local table would be.
    Rows come in no particular order.
    """

    layout: Layout
    """The kind of table, and the role of each column."""

    def __init__(self, frame: ClusterFrame, options: Options, learn: Learn) -> None:
        if options.where:
            frame = frame.filtered(partial(rows_meeting, where=options.where))
            options = replace(options, where=())
        self.layout, sample = infer_layout(frame, options)
        self._learn, self._sample = learn, partition_input(sample, self.layout)
        # A run on the sample shows the types of the results, and refuses bad options early.
        self._example = learn(self._sample, self.layout)
        self._frame, self._sample_rows = frame, sample

    @cached_property
    def _divided(self) -> ClusterFrame:
        return divided(self._frame, self.layout, self._sample_rows)

    @cached_property
    def forecasts(self) -> Frame:
        """The input's rows, with the combined forecast added in the same layout."""
        roles = self.layout.roles
        # In a long table, the added rows leave empty any column that differs between models.
        sparse = (*roles.unused, *roles.excluded) if self.layout.name == "long" else ()
        return self._map_results(lambda result, _: result.forecasts, sparse).native

    @cached_property
    def weights(self) -> Frame:
        """A row for each combined forecast: its keys, the weights used and the offset."""
        return self._map_results(lambda result, _: result.weights).native

    @cached_property
    def long_weights(self) -> Frame:
        """`weights` with a row for each forecast given and each offset."""
        return self._map_results(lambda result, _: result.long_weights).native

    @cached_property
    def next_weights(self) -> Frame:
        """For each series, the weights of a row in which all forecasters give the same forecast."""
        return self._map_results(lambda result, _: result.next_weights).native

    @cached_property
    def scores(self) -> Frame:
        """The loss of the combined forecast, each baseline and each forecaster, over all rows."""
        task = self._example.run.parts[0].model.task
        step = partial(_scores, layout=self.layout, task=task)
        example = step(_sums(self._example, self._sample))
        return self._map_results(_sums).in_one_partition().mapped(step, example).native

    def apply(self, future: object) -> NoReturn:
        raise InputError(
            "What a cluster learns stays in its partitions. Add the future rows to the table, with "
            "an empty 'y', and they are forecast with the rest."
        )

    def plot(self, *_: object, **__: object) -> NoReturn:
        raise InputError(
            "Plots and reports need the rows on one machine. Collect the series that interest you "
            "and combine them there, or read `scores` for the whole table."
        )

    report = plot

    def __repr__(self) -> str:
        outputs = self.layout.outputs
        forecasters = sorted({name for part in outputs for name in part.forecasters})
        lines = [
            f"A {type(self._frame).__name__} table ({self.layout.name}), not yet combined. "
            "Compute forecasts, scores, weights or next_weights.",
            *(f"{role}: {listing(names)}" for role, names in self.layout.roles.described().items()),
            f"forecasters: {listing(forecasters, 50)}",
        ]
        return "\n".join(lines)

    def _map_results(self, select: Selector, sparse: Collection[str] = ()) -> ClusterFrame:
        step = partial(_combine_partition, layout=self.layout, learn=self._learn, select=select)
        return self._divided.mapped(step, select(self._example, self._sample), sparse)


def _combine_partition(part: Frame, layout: Layout, learn: Learn, select: Selector) -> Frame:
    source = partition_input(part, layout)
    return select(learn(source, layout), source)


def _sums(result: Result, source: InputFrame) -> Frame:
    """A partition's tally, with a row for each forecast that is scored."""
    totals = Evaluation(result.run, result.run.parts[0]).totals
    return source.like(pl.DataFrame(vars(totals)).with_row_index().cast({"index": pl.Int64}))


def _scores(sums: Frame, layout: Layout, task: Task) -> Frame:
    source = InputFrame.of(sums, Options())
    added = source.table.frame.group_by("index").sum().sort("index").drop("index")
    totals = Tally(**{cells.name: cells.to_numpy() for cells in added})
    names = layout.outputs[0].forecasters
    rows = score_rows(task, layout.combined_name, names, layout.benchmarks, totals)
    return source.like(scores_table(rows))
