"""A job's forecasts and weights, put back into the rows of the user's table."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..core.arrays import Floats, Ints
from ..tables.layout import ForecastTable, TableEdit
from ..tables.read.frames import Frame, InputFrame
from ..tables.table import Table
from ..tables.weights import long_weights_table, weights_table, with_every_forecaster
from ..tables.writing import with_numbers
from .job import Job
from .postprocess import Parts


@dataclass(frozen=True)
class TableRows:
    """The user's rows, where the job played another table: the log of a saved state."""

    forecast_table: ForecastTable
    # Each row's position in the order of play, or -1.
    positions: Ints
    # For the rows that are too old to forecast, what an earlier output holds, by suffix.
    written_in: Callable[[Table], dict[str, Floats]]


@dataclass(frozen=True)
class Output:
    given: InputFrame
    job: Job
    parts: Parts
    rows: TableRows | None = None

    @property
    def forecast_table(self) -> ForecastTable:
        return (self.rows or self.job.arranged).forecast_table

    @property
    def _own_parts(self) -> Parts:
        """The parts that combine the table's forecasts, and so have weights."""
        return self.parts[: len(self.job.layout.outputs)]

    def positions(self) -> Ints:
        """Each row of the forecast table's position in the order of play, or -1."""
        arranged = self.job.arranged
        played = np.arange(len(arranged.outcomes))
        return arranged.in_table_order(played) if self.rows is None else self.rows.positions

    def _in_table_order(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.rows is None:
            return self.job.arranged.in_table_order(values)
        found = values[self.rows.positions]
        found[self.rows.positions < 0] = np.nan
        return found

    def forecasts(self, earlier: Callable[[], Table | None] = lambda: None) -> Frame:
        """The table with our forecasts. Rows too old for a state keep what was written for them.

        That is looked for in the table itself, and then in the `earlier` output, if there is one.
        """
        layout, table, forecast_table = self.job.layout, self.given.table, self.forecast_table
        combined = {
            suffix: self._in_table_order(part.predictions[:, output])
            for part in self._own_parts
            for output, suffix in enumerate(part.outputs.suffixes)
        }
        for suffix, output in layout.options.levels.columns:
            combined[suffix] = self._in_table_order(self.parts[-1].predictions[:, output])
        if self.rows is not None and any(np.isnan(values).any() for values in combined.values()):
            for written in filter(None, (table, earlier())):
                for suffix, values in self.rows.written_in(written).items():
                    if suffix in combined:
                        np.copyto(combined[suffix], values, where=np.isnan(combined[suffix]))
        # Classes are names, even if some look like numbers.
        roles = replace(layout.roles, outcome=None) if layout.outputs[0].classes else layout.roles
        frame = with_numbers(table, forecast_table.parsed, roles)
        return self.given.edited(layout.write_back(table, forecast_table, combined), frame)

    def weights(self) -> Frame:
        weights, offsets = [], []
        for part, (played, offset) in zip(self._own_parts, self._played_weights(), strict=True):
            advice = "Read result.long_weights, or add --long-weights."
            wide = with_every_forecaster(played, part.rounds.members, part.outputs, advice)
            weights.append(self._in_table_order(wide))
            offsets.append(self._in_table_order(offset))
        return self._with_keys(*weights_table(self.job.layout, weights, offsets))

    def long_weights(self) -> Frame:
        positions = self.positions()
        rows = np.flatnonzero(positions >= 0)
        parts = [
            (part.outputs, part.rounds, *played)
            for part, played in zip(self._own_parts, self._played_weights(), strict=True)
        ]
        columns, at = long_weights_table(self.job.layout, parts, positions[rows])
        return self._with_keys(columns, rows[at])

    def _played_weights(self) -> Iterator[tuple[Floats, Floats]]:
        """Each part's weights and offsets. If they were not kept, the table is played again."""
        for part in self._own_parts:
            played = part.kept or self.job.fresh_model(part.outputs).run(part.rounds, True)
            yield played.weights, played.offsets + (part.predictions - part.played)

    def _with_keys(self, columns: list[pl.Series], rows: Ints | None) -> Frame:
        """Put columns beside the keys of some rows of the forecast table, by default all."""
        layout, table = self.job.layout, self.given.table
        keys = [key for key in layout.roles.keys if key in table]
        if rows is not None:
            rows = self.forecast_table.table.position(rows)
        frame = with_numbers(table.select(keys), {}, layout.roles)
        return self.given.edited(TableEdit(columns, rows), frame, only=keys)

    def typed(self, labels: pl.Series) -> pl.Series:
        """Labels, which a log holds as text, in the type of the user's column if they all fit it."""
        table = self.forecast_table.table
        if self.rows is None or labels.name not in table or table[labels.name].dtype == pl.Object:
            return labels
        try:
            return labels.cast(table[labels.name].dtype)
        except pl.exceptions.PolarsError:
            return labels
