"""The data of the charts: a run's rows reduced to a few hundred points and a few lines."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Ints
from ..forecast.model import Model
from ..forecast.rounds import Rounds
from ..forecast.scoring import blocks, cell_losses, ratio, zeroed
from ..tables.codes import dense_ranks, first_rows
from .evaluation import Evaluation
from .measures import with_baselines

MOST_POINTS, MOST_WEIGHT_POINTS, MOST_SHOWN_ROWS = 400, 80, 150
MOST_LINES, MOST_SERIES, MOST_SORTED = 7, 6, 100_000
MOST_WEIGHTS, MOST_OF_ONE_GROUP = 2**22, 2**24
"""With more weights, only a sample of the groups, or the start of one, is replayed to find them."""


@dataclass(frozen=True)
class TimeBins:
    """The run's time, cut into bins that hold equally many distinct times."""

    of_row: Ints
    ends: NDArray[Any]  # The last time in each, as a number or a date.

    def sums(self, values: Floats) -> Floats:
        return np.bincount(self.of_row, values, len(self.ends)).astype(np.float64)

    def averages(self, values: Floats) -> Floats:
        counts = self.sums(1.0 * (values == values))
        return self.sums(zeroed(values)) / np.where(counts > 0, counts, np.nan)


@dataclass(frozen=True)
class Curves:
    evaluations: list[Evaluation]
    fresh_model: Callable[[], Model]  # Builds the first model untrained, to replay its weights.

    @property
    def first(self) -> Evaluation:
        return self.evaluations[0]

    @cached_property
    def _ranks(self) -> Ints:
        time = self.first.run.time
        return dense_ranks(time.ticks) if time.scale == "rows" else self.first.times

    def times(self, rows: Ints) -> NDArray[Any]:
        return self.first.run.time.take(rows).values().to_numpy()

    def bins(self, most: int, among: Ints | None = None) -> TimeBins:
        """Bin the times of all rows, or of some."""
        ranks = self._ranks if among is None else dense_ranks(self._ranks[among])
        rows = first_rows(ranks)
        count = min(most, len(rows))
        of_time = np.arange(len(rows)) * count // len(rows)
        last = rows[np.searchsorted(of_time, np.arange(count), side="right") - 1]
        return TimeBins(of_time[ranks], self.times(last if among is None else among[last]))

    @cached_property
    def cumulative(self) -> tuple[NDArray[Any], dict[str, Floats]]:
        """Running totals of loss. Where the best forecaster slept, the plain mean stands in."""
        first, bins = self.first, self.bins(MOST_POINTS)
        record, rows = first.spared, first.scored.row_losses
        forecasts, best = record.rounds.forecasts_of(first.best or 0), np.empty(record.rounds.rows)
        for block in blocks(record.rounds.forecasts):
            said = forecasts[block].T
            if np.isnan(said).any():
                said = np.where(said == said, said, with_baselines(record, block)[1])
            losses = cell_losses(first.task, said, first.run.outcomes[block])
            best[block] = zeroed(losses).sum(axis=0)
        totals = (bins.sums(losses).cumsum() for losses in (*rows, best))
        return bins.ends, dict(zip(("ours", "mean", "median", "best"), totals, strict=True))

    @cached_property
    def weighed_rows(self) -> Ints | None:
        """The rows whose weights are drawn, if not all. A resumed run has kept all of its own."""
        record = self.first.record
        return None if record.kept else _some_rows(record.rounds)

    @cached_property
    def weights(self) -> tuple[NDArray[Any], dict[int, Floats], Floats | None]:
        """Average weights over time: of the most weighted forecasters by index, and of the rest."""
        record, rows = self.first.record, self.weighed_rows
        bins, sample = self.bins(MOST_WEIGHT_POINTS, rows), record.rounds
        if rows is not None:
            sample = sample.take(rows, np.searchsorted(rows, sample.group_starts))
        played = record.kept or self.fresh_model().run(sample, keep_weights=True)
        count = record.model.forecasters
        sums = np.zeros(len(bins.ends) * count)
        for block in blocks(played.weights):
            who = np.maximum(sample.members[block], 0) if sample.is_sparse else np.arange(count)
            cells = (count * bins.of_row[block, None] + who).ravel()
            np.add.at(sums, cells, zeroed(played.weights[block]).sum(axis=1).ravel())
        counts = bins.sums((played.predictions == played.predictions).sum(axis=1))
        weights = sums.reshape(-1, count).T / np.where(counts > 0, counts, np.nan)
        by_weight = np.argsort(-np.nansum(np.abs(weights), axis=1), kind="stable")
        shown = count if count <= MOST_LINES + 1 else MOST_LINES
        others = weights[by_weight[shown:]].sum(axis=0) if shown < count else None
        return bins.ends, {int(k): weights[k] for k in by_weight[:shown]}, others

    @cached_property
    def shown_rows(self) -> Ints:
        """The latest rows of the series with the largest baseline loss: the last issue of each time."""
        run = self.first.run
        rows = np.flatnonzero(run.series.codes == self.first.by_series[1].argmax())
        if len(rows) > MOST_SORTED:
            ranks = self._ranks[rows]
            rows = rows[ranks >= np.partition(ranks, -MOST_SORTED)[-MOST_SORTED]]
        rows = rows[np.lexsort((self.first.record.rounds.issued[rows], self._ranks[rows]))]
        is_last = np.append(np.diff(self._ranks[rows]) > 0, True)
        return rows.compress(is_last)[-MOST_SHOWN_ROWS:]

    def extreme_series(self) -> list[list[dict[str, Any]]]:
        """The series in which the most loss was saved, and those in which the most was added."""
        combined, mean = self.first.by_series
        order, series = np.argsort(combined - mean, kind="stable"), self.first.run.series
        return [
            [
                {
                    "name": series.name(code),
                    "saved": mean[code] - combined[code],
                    "relative_to_mean": float(ratio(combined[code], mean[code])),
                }
                for code in codes[:MOST_SERIES].tolist()
                if sign * (mean[code] - combined[code]) > 1e-9 * abs(mean[code])
            ]
            for sign, codes in ((1, order), (-1, order[::-1]))
        ]

    def calibration(self) -> tuple[Floats, Floats]:
        """Nominal and observed frequencies, each 2 x points: for the combination and the plain mean.

        For quantiles these are levels and the shares of outcomes below them, with ties counting half.
        For probabilities they are the average chance and frequency in each tenth of the range.
        """
        record, outcomes = self.evaluations[-1].spared, self.first.run.outcomes
        task, levels = record.model.task, record.outputs.levels
        outputs, points = np.arange(task.outputs)[:, None], len(levels or range(10))
        sums = np.zeros((3, 2, points))
        for block in blocks(record.rounds.forecasts):
            outcome = outcomes[block]
            for who, predictions in enumerate(with_baselines(record, block)[:2]):
                counts = ~np.isnan(predictions + outcome)
                if levels:
                    point, nominal = outputs, np.array(levels)[:, None]
                    observed = 0.5 + 0.5 * np.sign(predictions - outcome)
                else:
                    point = np.clip(10 * zeroed(predictions), 0, 9).astype(np.int64)
                    nominal = predictions
                    observed = outcome == (outputs if task.classes else 1.0)
                cells = [
                    np.broadcast_to(a, predictions.shape)[counts]
                    for a in (point, nominal, observed, 1.0)
                ]
                sums[:, who] += [np.bincount(cells[0], values, points) for values in cells[1:]]
        # Hide frequencies from fewer than ten cases, which are mostly noise.
        nominal, observed = sums[:2] / np.where(sums[2] >= (1 if levels else 10), sums[2], np.nan)
        return nominal, observed


def _some_rows(rounds: Rounds) -> Ints | None:
    """Return the rows of a sample of the groups, or the first rows of one. None is all rows."""
    lengths, row_size = np.diff(rounds.group_starts), rounds.forecasts[0].size
    order = np.random.default_rng(0).permutation(np.flatnonzero(lengths))
    fitting = int(np.searchsorted(np.cumsum(lengths[order]) * row_size, MOST_WEIGHTS))
    if not fitting:
        count = min(lengths[order[0]], max(MOST_OF_ONE_GROUP // row_size, 1))
        return None if count == rounds.rows else rounds.group_starts[order[0]] + np.arange(count)
    if fitting >= len(order):
        return None
    return np.flatnonzero(np.repeat(np.isin(np.arange(len(lengths)), order[:fitting]), lengths))
