"""The losses of one model of a run, and of its rivals."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..core.arrays import Floats, Ints
from ..forecast.last_outcome import NO_ROW, last_known_rows
from ..forecast.lazy import lazy_rows
from ..forecast.losses import Task
from ..forecast.rules.outliers import Absurd
from ..forecast.scoring import MEAN, OURS, Mask, Scored, Tally, forecasters, paired_losses, score
from ..tables.codes import dense_ranks, ranks_within
from ..tables.record import ModelRecord, RunRecord
from .absurd import without_absurd
from .oracles import OracleScores, oracle_scores
from .scores import JsonDict, has_last_outcome, json_values, score_columns, score_rows
from .significance import Contrast, diebold_mariano

MOST_OVERLAP_ROWS = 50_000
"""How far ahead rows are forecast is judged from a sample of so many."""


def _last_outcomes(outcomes: Floats, last_rows: Ints, outputs: int, rows: Ints) -> Floats:
    last = np.where(last_rows[rows] == NO_ROW, np.nan, outcomes[last_rows[rows]])
    return np.broadcast_to(last[:, None], (len(rows), outputs))


@dataclass(frozen=True)
class Evaluation:
    """The scores of one model of a run, each computed on first use."""

    run: RunRecord
    record: ModelRecord
    # The forecasts to leave out of the scores, if not those that the model set aside.
    given_absurd: Absurd | None = None
    # The forecasts as submitted, where `record` has been spared the absurd ones already.
    submitted: Floats | None = None

    @property
    def task(self) -> Task:
        return self.record.model.task

    @property
    def part(self) -> int:
        return [part is self.record for part in self.run.parts].index(True)

    @cached_property
    def _screened(self) -> tuple[Absurd, ModelRecord]:
        return without_absurd(self.run, self.record, self.given_absurd)

    @property
    def absurd(self) -> Absurd:
        return self._screened[0]

    @property
    def spared(self) -> ModelRecord:
        """The record without its absurd forecasts. All scores are of this, but for a hub's models."""
        return self._screened[1]

    def of_rows(self, rows: Ints) -> Evaluation:
        """The evaluation of some whole series, given by their rows in order."""
        run, record, ours = self.run, self.spared, self.record.predictions[rows]
        rounds = record.rounds.take(rows, np.searchsorted(rows, record.rounds.group_starts))
        record = ModelRecord(record.outputs, rounds, record.model, ours, ours)
        run = replace(
            run,
            parts=(record,),
            outcomes=run.outcomes[rows],
            time=run.time.take(rows),
            series=run.series.take(rows),
            groups=run.groups.take(rows),
            split_series=run.split_series.take(rows),
            horizons=run.horizons and run.horizons.take(rows),
            benchmarks=({name: said[rows] for name, said in self.benchmarks.items()},),
        )
        submitted = None if self._submitted is None else self._submitted[rows]
        return Evaluation(run, record, Absurd.of(record.model.forecasters), submitted)

    @property
    def _submitted(self) -> Floats | None:
        """A hub scores each model on all that it submitted. None if that changes nothing."""
        is_changed = self.run.layout == "hubverse" and self.spared is not self.record
        return self.record.rounds.forecasts if is_changed else self.submitted

    @cached_property
    def benchmarks(self) -> dict[str, Floats]:
        """The first part lists them all, so that every partition of a table has the same list."""
        given = self.run.benchmarks[self.part]
        silent = np.broadcast_to(np.nan, self.record.predictions.shape)
        names = given if self.part else self.run.benchmark_names
        return {name: given.get(name, silent) for name in names}

    @cached_property
    def times(self) -> Ints:
        """The rank of each row's time. Without times, the series' rows are matched in order."""
        run, ticks = self.run, self.run.time.ticks
        if run.time.scale == "rows" and run.series.size > 1:
            return ranks_within(run.series.codes, ticks)
        if (ticks[1:] < ticks[:-1]).any():
            return dense_ranks(ticks)
        ranks = np.zeros(len(ticks), np.int64)
        np.cumsum(ticks[1:] != ticks[:-1], out=ranks[1:])
        return ranks

    @cached_property
    def last_rows(self) -> Ints:
        run = self.run
        is_split = run.split_series.size > run.series.size
        return last_known_rows(self.record.rounds, run.series.codes, run.time.ticks, is_split)

    @cached_property
    def rivals(self) -> list[Floats]:
        """The benchmarks' forecasts, and then the last outcome, each as rows x outputs."""
        if not has_last_outcome(self.task):
            return [*self.benchmarks.values()]
        read = partial(
            _last_outcomes, self.record.rounds.outcomes, self.last_rows, self.task.outputs
        )
        return [*self.benchmarks.values(), lazy_rows(self.record.predictions.shape, read)]

    @cached_property
    def scored(self) -> Scored:
        rounds, ours, count = (
            self.spared.rounds,
            self.record.predictions,
            self.record.model.forecasters,
        )
        scored = score(
            self.task,
            rounds.forecasts,
            self.run.outcomes,
            ours,
            None,
            self.rivals,
            rounds.members,
            count,
        )
        if (submitted := self._submitted) is not None:
            whole = score(self.task, submitted, self.run.outcomes, ours, rivals=self.rivals).tally
            models = forecasters(count)
            has_more = whole.cells[models] > scored.tally.cells[models]
            for name, sums in vars(scored.tally).items():
                np.copyto(sums[models], getattr(whole, name)[models], where=has_more)
        return scored

    @cached_property
    def totals(self) -> Tally:
        return self.scored.tally.over_groups()

    @property
    def forecaster_totals(self) -> Tally:
        return self.totals[forecasters(self.record.model.forecasters)]

    @property
    def rival_totals(self) -> Tally:
        return self.totals[forecasters(self.record.model.forecasters).stop :]

    @cached_property
    def best(self) -> int | None:
        """The best forecaster over the whole table, if any row was scored."""
        return int(self.forecaster_totals.best()) if self.totals.rows[OURS] else None

    @cached_property
    def benchmark_losses(self) -> dict[str, Floats]:
        """For each benchmark, the result of `paired_losses` with ours first."""
        return {
            name: paired_losses(self.task, self.record.predictions, said, self.run.outcomes)
            for name, said in self.benchmarks.items()
        }

    @cached_property
    def by_series(self) -> tuple[Floats, Floats]:
        """The loss of the combination and of the plain mean in each series."""
        series = self.run.series
        if series.size == 1:
            return self.totals.loss[[OURS]], self.totals.loss[[MEAN]]
        ours, mean = (
            np.bincount(series.codes, losses, series.size).astype(np.float64)
            for losses in self.scored.row_losses[: MEAN + 1]
        )
        return ours, mean

    def by_time(self, losses: Floats) -> Floats:
        return np.bincount(self.times, losses).astype(np.float64, copy=False)

    def contrast(self, ours: Floats, theirs: Floats, counts: Mask) -> Contrast:
        """Test two forecasts' losses in each row, which are 0 outside the rows that count."""
        has_rows = self.has_rows(counts)
        ours, theirs = self.by_time(ours)[has_rows], self.by_time(theirs)[has_rows]
        return diebold_mariano(ours, theirs, self.overlap(counts, has_rows))

    def has_rows(self, counts: Mask) -> Mask:
        """Tell which times have a row that counts."""
        found = np.full(self.times.max() + 1, is_whole := counts.all())
        if not is_whole:
            found[self.times[counts]] = True
        return found

    def overlap(self, counts: Mask, has_rows: Mask) -> int:
        """Return how many times ahead of its series' last known outcome a row is forecast, at most.

        The largest 5% are ignored, so that a gap in a series does not count.
        """
        if np.count_nonzero(counts) > MOST_OVERLAP_ROWS:
            rows = np.sort(np.random.default_rng(0).integers(len(counts), size=MOST_OVERLAP_ROWS))
            rows = rows[counts[rows]]
        else:
            rows = np.flatnonzero(counts)
        last = self.last_rows[rows]
        if (last == NO_ROW).all():
            # Series of one row each are as far apart as the table's times.
            rounds, ticks = self.record.rounds, self.run.time.ticks
            last = last_known_rows(rounds, np.zeros_like(ticks), ticks, True)[rows]
        ranks, has_past = np.cumsum(has_rows), last != NO_ROW
        if not has_past.any():
            return max(int(ranks[-1]), 1)
        ahead = ranks[self.times[rows[has_past]]] - ranks[self.times[last[has_past]]]
        return max(int(np.quantile(ahead, 0.95, method="higher")), 1)

    @cached_property
    def oracles(self) -> OracleScores:
        """The oracles' scores. Intervals beside a point forecast have none, as they are not listed."""
        if self.best is None or self.part:
            return OracleScores({}, None)
        return oracle_scores(self.spared, self.run.outcomes, self.run.split_series, self.scored)

    def score_row(self, name: str, kind: str, tally: Tally) -> JsonDict:
        columns = score_columns(self.task, tally, bool(self.benchmarks))
        return {"name": name, "kind": kind, **json_values(columns)}

    @cached_property
    def contestant_scores(self) -> list[JsonDict]:
        """The combination, the baselines, the benchmarks, and the forecasters from best to worst."""
        names = self.record.outputs.forecasters
        return score_rows(self.task, self.run.name, names, [*self.benchmarks], self.totals)

    @cached_property
    def scores(self) -> list[JsonDict]:
        oracles = (self.score_row(name, "oracle", own) for name, own in self.oracles.totals.items())
        return [*self.contestant_scores, *oracles]
