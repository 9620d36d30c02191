"""Take the forecasts that a rule set aside as absurd out of the scores too.

Otherwise one misplaced digit would ruin the plain mean, and we would claim all of that as our gain. A
model records only how many of each forecaster's rows it set aside, and the range of their values.
They are found again as the rows in that range that lie furthest from our own forecast. A rule
is wary in a series' first rows, so only those count that are still far out in hindsight.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Ints
from ..forecast.lazy import with_rows
from ..forecast.rules.outliers import Absurd
from ..forecast.scoring import blocks, zeroed
from ..tables.record import ModelRecord, RunRecord

FAR = 15.0
"""An absurd forecast is at least so many usual distances from ours."""


class _Cells(NamedTuple):
    """Some forecasts: where each is in the rounds, whose it is, and its distance from ours."""

    rows: Ints
    outputs: Ints
    columns: Ints
    forecasters: Ints
    values: Floats
    distances: Floats

    def take(self, chosen: NDArray[Any]) -> _Cells:
        return _Cells(*(each[chosen] for each in self))

    def noted(self, count: int) -> Absurd:
        found, answers = Absurd.of(count), np.unique(self.rows * count + self.forecasters)
        found.rows[:] = np.bincount(answers % count, minlength=count)
        np.minimum.at(found.lowest, self.forecasters, self.values)
        np.maximum.at(found.highest, self.forecasters, self.values)
        return found


def merged(notes: Sequence[Absurd], forecasters: int) -> Absurd:
    whole = Absurd.of(forecasters)
    for rows, lowest, highest in notes:
        # A model that has grown since has more forecasters than its earlier notes.
        own = slice(len(rows))
        whole.rows[own] += rows
        whole.lowest[own] = np.minimum(whole.lowest[own], lowest)
        whole.highest[own] = np.maximum(whole.highest[own], highest)
    return whole


def without_absurd(
    run: RunRecord, record: ModelRecord, noted: Absurd | None = None
) -> tuple[Absurd, ModelRecord]:
    """Return the forecasts set aside that are absurd in hindsight, and the record without them.

    By default those are the model's, and any without weight in the log of earlier runs. One that
    turned out closer than ours stays, as a rule that ignored it has no excuse.
    """
    count, forecasts = record.model.forecasters, record.rounds.forecasts
    unused = None
    if noted is None and record.kept is not None and record.model.rule == "auto":
        unused = (record.kept.weights == 0.0) & (forecasts == forecasts)
    noted = noted or merged(record.model.absurd, count)
    if not noted.rows.any() and (unused is None or not unused.any()):
        return noted, record
    far = _far_cells(run, record)
    if unused is not None:
        logged = far.take(unused[far[:3]]).noted(count)
        noted = merged([noted, logged], count)._replace(rows=np.maximum(noted.rows, logged.rows))
    far = _furthest(far, noted)
    if not len(far.rows):
        return Absurd.of(count), record
    ours, outcomes = record.predictions[far.rows, far.outputs], run.outcomes[far.rows]
    wrong = far.take(~(np.abs(far.values - outcomes) < np.abs(ours - outcomes)))
    rows, at = np.unique(wrong.rows, return_inverse=True)
    cleaned = forecasts[rows]
    cleaned[at, wrong.outputs, wrong.columns] = np.nan
    cleaned = with_rows(forecasts, rows, cleaned)
    return far.noted(count), replace(record, rounds=record.rounds._replace(forecasts=cleaned))


def _furthest(cells: _Cells, noted: Absurd) -> _Cells:
    """Of the cells in each forecaster's noted range, those in as many rows as were noted."""
    lowest, highest = noted.lowest[cells.forecasters], noted.highest[cells.forecasters]
    cells, count = cells.take((lowest <= cells.values) & (cells.values <= highest)), len(noted.rows)
    answers, answer = np.unique(cells.rows * count + cells.forecasters, return_inverse=True)
    furthest = np.zeros(len(answers))
    np.maximum.at(furthest, answer, cells.distances)
    order = np.lexsort((-furthest, answers % count))
    who, is_chosen = answers[order] % count, np.empty(len(answers), bool)
    is_chosen[order] = np.arange(len(who)) - np.searchsorted(who, who) < noted.rows[who]
    return cells.take(is_chosen[answer])


def _far_cells(run: RunRecord, record: ModelRecord) -> _Cells:
    """The forecasts that are `FAR` from ours.

    The unit is the largest of the row's middle distance, that of its series, and our mean error there.
    """
    forecasts, ours, codes = record.rounds.forecasts, record.predictions, run.series.codes
    spreads, farthest = np.empty(ours.shape), np.empty(ours.shape)
    for block in blocks(forecasts):
        distances = np.abs(forecasts[block] - ours[block, :, None])
        distances.sort(axis=-1)
        last = np.count_nonzero(distances == distances, axis=-1, keepdims=True) - 1
        spreads[block] = np.take_along_axis(distances, last // 2, axis=-1)[..., 0]
        farthest[block] = np.take_along_axis(distances, last, axis=-1)[..., 0]

    def series_mean(values: Floats) -> Floats:
        values = np.fmax.reduce(values, axis=1)
        counts = np.bincount(codes, values == values, run.series.size)
        return np.bincount(codes, zeroed(values), run.series.size) / np.maximum(counts, 1)

    usual = np.maximum(series_mean(np.abs(ours - run.outcomes[:, None])), series_mean(spreads))
    units = np.maximum(spreads, np.maximum(usual, 1e-200)[codes, None], out=spreads)
    rows = np.flatnonzero((farthest > FAR * units).any(axis=1))
    values = forecasts[rows]
    distances = np.abs(values - ours[rows, :, None]) / units[rows, :, None]
    at, outputs, columns = far = np.nonzero(distances > FAR)
    who = record.rounds.forecaster_in(rows[at], columns)
    return _Cells(rows[at], outputs, columns, who, values[far], distances[far])
