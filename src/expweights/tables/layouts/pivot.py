"""Pivot a table with one value per row into a row per forecast target."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from ...core.arrays import Floats, Ints
from ...forecast.sparse import is_too_padded
from ..codes import Factor, dense_ranks, first_pair, first_rows, joint_key, repeats
from ..keys import Keys, refuse_repeats
from ..layout import Layout
from ..read.numbers import labels
from ..sparse import is_sparse
from ..table import Table


@dataclass(frozen=True)
class Pivot:
    # For each row of the table, the index of its forecast target and that of its value's name.
    targets: Ints
    names: Ints
    # The numbers of names and of targets.
    shape: tuple[int, int]

    @classmethod
    def of(cls, table: Table, layout: Layout, names: Ints) -> Pivot:
        """Find the target of each row, and refuse repeats. Targets come in the keys' order."""
        targets = dense_ranks(Keys.read(table, layout.key_columns(table)).identity())
        shape = int(names.max()) + 1, int(targets.max()) + 1
        cell = names * shape[1] + targets
        if is_sparse(shape[0] * shape[1], len(table)):
            cell = dense_ranks(cell)
        taken = np.zeros(cell.max() + 1, bool)
        taken[cell] = True
        if np.count_nonzero(taken) < len(table):
            rows = np.flatnonzero(repeats(cell))
            refuse_repeats(table.take(rows), cell[rows], layout.roles)
            first, second = first_pair(cell)
            raise table.refusal(
                f"the same model forecasts the same thing here and in {table.where(first)}. "
                "Remove one, or name the column that tells them apart in --id or --issued.",
                second,
            )
        return cls(targets, names, shape)

    def cells(self, table: Table, values: Floats) -> Floats:
        """The values, as names x targets."""
        names, targets = self.shape
        if is_too_padded(names * targets, len(values)):
            raise table.refusal(
                f"{names:,} kinds of forecast for {targets:,} targets leave nearly every pair "
                "empty. Choose forecasters with --models, or split the table."
            )
        cells = np.full(self.shape, np.nan)
        cells[self.names, self.targets] = values
        return cells

    def varies(self, cells: pl.Series) -> bool:
        """Whether a column of the table differs among the rows of one target."""
        cells = labels(cells) if cells.dtype == pl.Object else cells
        return cells.ne_missing(cells.gather(first_rows(self.targets)[self.targets])).any()

    def representatives(self, *preference: Ints) -> Ints:
        """For each target, the row of the table that comes first by the given keys."""
        key = joint_key(self.targets, *preference)
        best = np.full(self.shape[1], key.max())
        np.minimum.at(best, self.targets, key)
        rows = np.flatnonzero(key == best[self.targets])
        return rows[first_rows(self.targets[rows])]


def refuse_in_index(table: Table, columns: Iterable[str]) -> None:
    """Refuse these columns in an index: added rows need new values there, and an index is kept."""
    for column in columns:
        if column in table.index:
            raise table.refusal("it is in the index. Call reset_index() first.", column=column)


def model_names(table: Table, column: str) -> Factor:
    models = Factor.read(table, [column])
    if models.names()[0] == "":
        table.check(models.codes == 0, column, "the model has no name. Give it one.")
    if alike := models.lookalikes():
        table.check(
            models.codes == models.names().index(alike[0]),
            column,
            f"{{}} is also written {alike[1]!r}. Spell each model one way.",
        )
    return models
