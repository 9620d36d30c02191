"""What `combine` returns."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from ..core.errors import InputError
from ..core.files import replacing
from ..report.breakdown import scores_by
from ..report.curves import Curves
from ..report.explanation import Explanation
from ..report.summary import Evaluation, JsonDict, scores_table, summarise
from ..report.text import summary_text
from ..tables.arrange import arrange_future
from ..tables.layout import Layout
from ..tables.options import Names, names
from ..tables.read.frames import Frame, InputFrame
from ..tables.record import RunRecord
from ..tables.table import listing
from ..tables.weights import weights_table, with_every_forecaster
from .explain import explain
from .job import Job
from .notes import run_notes
from .output import Output, TableRows
from .postprocess import Parts

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Result:
    """A combined forecast, with all that was learned. Printing it says whether it helped.

    Frames are of the input's type, or Polars frames if the input was a path.
    """

    forecasts: Frame
    """The input's rows in their order, with ours added as the layout has it."""

    run: RunRecord
    """The same in arrays, with the models and their certificates."""

    layout: Layout
    """The kind of table, and the role of each column."""

    def __init__(
        self, given: InputFrame, job: Job, parts: Parts, rows: TableRows | None = None
    ) -> None:
        self.layout, self._frame, self._job = job.layout, given, job
        self._parts, self._output = parts, Output(given, job, parts, rows)
        notes = run_notes(given.table, self._output.forecast_table, job, parts[0].model)
        self.run = RunRecord.of(given.table.name, job.layout, job.arranged, parts, tuple(notes))
        self.forecasts = self._output.forecasts()

    def __repr__(self) -> str:
        return summary_text(self.summary)

    @cached_property
    def _evaluations(self) -> list[Evaluation]:
        return [Evaluation(self.run, part) for part in self.run.parts]

    def _forget_scores(self) -> None:
        """Free each row's losses. The summary stays."""
        vars(self).pop("_evaluations", None)

    @cached_property
    def summary(self) -> JsonDict:
        """All that printing says, and more, as plain data. It is what `--json` prints."""
        return summarise(self._evaluations)

    @cached_property
    def scores(self) -> Frame:
        """A row for our forecast, the plain mean and median, each forecaster and each oracle.

        `loss` is the average over the `rows` that one answered, and `relative_to_mean` divides it
        by the plain mean's on those rows.
        """
        return self._frame.like(scores_table(self._evaluations[0].scores))

    def scores_by(self, by: Names) -> Frame:
        """`scores` for each "series", "horizon", or column of `id` or `by`, without the oracles."""
        return self._frame.like(scores_by(self._evaluations[0], names(by)))

    def plot(self) -> Figure:
        """Draw the report's charts in one Matplotlib figure, to show or to save."""
        from ..report.charts import overview

        return overview(self._curves(), self.summary)

    def report(self, path: str | PathLike[str]) -> None:
        """Write one self-contained HTML page that says whether combining helped, with charts."""
        from ..report.page import page

        html = page(self._curves(), self.summary).encode()
        with replacing(Path(path)) as file:
            file.write(html)

    def submission(self, folder: str | PathLike[str]) -> Path:
        """Write a hub's latest round into a folder, as the hub wants it, and return the file."""
        from .submission import write_submission

        if self.run.bands is not None:
            raise InputError(
                "--submission writes what the hub's models forecast. Leave out --intervals and "
                "--quantiles."
            )
        return write_submission(self, Path(folder))

    def _repr_html_(self) -> str:
        from ..report.page import notebook_display

        return notebook_display(self.summary)

    def _curves(self) -> Curves:
        return Curves(self._evaluations, partial(self._job.fresh_model, self.layout.outputs[0]))

    @cached_property
    def weights(self) -> Frame:
        """A row for each of our rows in `forecasts`: its keys, the weights used and the offset.

        The weights times the forecasts, plus the offset, give our forecast. They are as large as
        the table, so they are found only when asked for, by playing it again.
        """
        return self._output.weights()

    @cached_property
    def long_weights(self) -> Frame:
        """`weights` with a row for each forecast given and each offset: keys, `model` and `weight`.

        It stays small where most forecasters skip most rows.
        """
        return self._output.long_weights()

    @cached_property
    def next_weights(self) -> Frame:
        """For each series, the weights of a next row in which all its forecasters say the same.

        A real row gets the same, unless some are absent or `auto` trims an outlying forecast.
        """
        labels, groups, series = self._job.arranged.series_labels()
        advice = "The summary has their averages, and apply() forecasts with them."
        weights = [
            with_every_forecaster(*part.model.next_rows(groups, series), part.outputs, advice)
            for part in self.run.parts
        ]
        columns, rows = weights_table(self.layout, weights)
        keys = [self._output.typed(c if rows is None else c.gather(rows)) for c in labels]
        return self._frame.like(pl.DataFrame(keys + columns))

    def apply(self, future: object, weights: bool = False) -> Frame:
        """Combine a table of new forecasts, using all that was learned. Nothing changes.

        The table has the same layout, but needs no outcomes or `cutoff`. A series that is new
        starts from the pooled weights, or else from the prior. With `weights`, the result is a pair:
        the forecasts, and their weights as in `Result.weights`. Threads may call this at once.
        """
        output = self._applied(future, weights)
        return (output.forecasts(), output.weights()) if weights else output.forecasts()

    def explain(
        self,
        keys: Mapping[str, object] | None = None,
        /,
        *,
        future: object = None,
        output: float | str | None = None,
        **columns: object,
    ) -> Explanation:
        """Say why one forecast is what it is: `explain(unique_id="north", ds="2026-03-01")`.

        The row is chosen by its values in any columns, as keywords or in a mapping. Of several rows
        of one series, the latest issue's nearest is taken. With `future`, it is a row of that table,
        as `apply` forecasts it. `output` is a quantile's level or a class.
        """
        shown = self._output if future is None else self._applied(future, True)
        return explain(shown, {**(keys or {}), **columns}, output)

    def _applied(self, future: object, keep_weights: bool) -> Output:
        layout, learned = self.layout, self._job.arranged
        given = future
        if not isinstance(given, InputFrame):
            given = InputFrame.of(future, layout.options, "the future table")
        arranged = arrange_future(layout, given.table, learned.grouping, learned)
        known = (*self._output.forecast_table.left_out, *layout.options.exclude)
        if new := [name for name in arranged.forecast_table.left_out if name not in known]:
            warnings.warn(
                f"Not combined, as nothing was learned of them: {listing(new)}.", stacklevel=3
            )
        job = replace(self._job, arranged=arranged)
        return Output(given, job, job.forecast(self._parts, keep_weights))

    def _showing(self, output: Output) -> Result:
        """This result, with the forecasts and weights of another table."""
        self._output, self.forecasts = output, output.forecasts()
        return self
