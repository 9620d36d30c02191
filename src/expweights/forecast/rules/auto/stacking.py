"""The stacked forecast: the robust centre, plus a regression of its error on a few features.

Every feature is in the outcome's units, so coefficients have none and series of any size can share
them. A pooled series adds a small regression of its own on what the pool's leaves unexplained, and
so borrows from the pool only as long as its own rows do not object.

Rows that were pending together tend to share their errors, so a row that waited n times for its outcome
counts as 1/√n of a row. So do rows that are learned together: see `correlation`. A row's outputs share
its weight.

A loss other than the square enters through its slope, turned into an error of the usual size. That
is Newton's step for a loss whose curvature is known only on average.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ....core.arrays import Floats
from ....core.jit import outline
from ....core.jit.lanes import lanes, muladd
from ....core.kernels import Scalars, Stack, aligned, map_state
from ....core.vectors import assign, dot, fill, sum_of
from ...losses import Loss, Standard
from ..outcomes import shifted
from ..outliers import MEAN_DISTANCE, MEDIAN, NOTES, OutlierFilter
from ..protocol import Feedback, Row, RuleConfig
from .centre import clipped, robust_centre
from .constants import Constants
from .correlation import Correlation, add_error, design_effect, end_batch
from .deviations import Deviations
from .features import (
    BATCH,
    BIAS,
    CENTRE,
    ERROR,
    FIRST_DEVIATION,
    FORECAST,
    HAS_SHRUNK,
    LAST_OUTCOME,
    LASTING_PART,
    MEAN,
    OUTPUT_NOTES,
    OWN_BLEND,
    OWN_FEATURES,
    OWN_SHIFT,
    POOL_BLEND,
    RECENT_PART,
    ROW_NOTES,
    SHIFT,
    SPIKE_LIMIT,
    SPREAD,
    WIDENING,
    WIDTH,
    WIDTH_PART,
    write_prior,
)
from .history import History
from .regression import Prior, Regression, padded
from .skill import Skill, Trimmed
from .spikes import Spikes


class _Clock(Scalars):
    batches: float = 0.0
    rows: float = 0.0  # A pool's in all; a series' in its last batch.
    open_rows: float = 0.0
    elapsed: float = 0.0  # The share of a time that the open batch covers.
    pool_rows: float = -1.0  # The pool's rows before this series' last batch.


class Level(NamedTuple):
    """What is learned once for a group, and again for each of its series."""

    skill: Skill
    regression: Regression
    clock: _Clock

    def add_row(self, weight: float, rows_at_once: float) -> None:
        self.clock.open_rows += 1.0
        self.clock.elapsed += 1.0 / rows_at_once
        self.regression.evidence.new += weight

    def commit(self, constants: Constants) -> bool:
        """End a batch, and tell whether the regression is due to be solved."""
        clock, elapsed = self.clock, min(self.clock.elapsed, 1.0)
        clock.batches, clock.open_rows, clock.elapsed = clock.batches + 1.0, 0.0, 0.0
        self.skill.commit(1.0 - elapsed / constants.short_memory)
        return self.regression.forget(1.0 - elapsed / constants.long_memory)


class _Scratch(NamedTuple):
    features: Floats
    deviations: Floats  # Each forecaster's trimmed distance from the centre.
    shares: Floats  # Each entry's share in a spike.
    notes: Floats  # Of the row just forecast.
    prior: Prior


class Stacking(NamedTuple):
    outliers: OutlierFilter
    pool: Level
    series: Stack[Level]
    histories: Stack[History]
    deviations: Deviations
    spikes: Spikes
    correlation: Correlation
    scores: Floats  # Half the logit of each quantile's level, about its normal score; otherwise 0.
    constants: Constants
    pooled: bool
    scratch: _Scratch

    @classmethod
    def of(cls, config: RuleConfig, constants: Constants) -> Self:
        task, count, deviations = config.task, len(config.prior), Deviations.of(config)
        width, scores = padded(FIRST_DEVIATION + deviations.listed.size), np.zeros(task.outputs)
        if task.quantiles and isinstance(task.loss, Standard):
            scores = 0.5 * np.log(task.loss.levels / (1.0 - task.loss.levels))
            constants = constants._replace(trust=constants.quantile_trust)
        prior = Prior(np.zeros(width), np.zeros(width))
        write_prior(prior, constants, 0, False)
        own = Regression.of(np.zeros(OWN_FEATURES * config.pooled))
        notes = np.zeros(task.outputs * OUTPUT_NOTES)
        scratch = _Scratch(np.zeros(width), np.zeros(count), np.zeros(count), notes, prior)
        return cls(
            OutlierFilter.of(config),
            Level(Skill.of(config, count), Regression.of(prior.means), _Clock()),
            Stack.of(Level(Skill.of(config, config.series_places), own, _Clock()), config.series),
            Stack.of(History.of(config, constants), config.series),
            deviations,
            Spikes.of(count),
            Correlation(),
            scores,
            constants,
            config.pooled,
            map_state(aligned, scratch),
        )

    def memo_width(self) -> int:
        """The memo has the outlier filter's notes, then the row's, then each output's."""
        return int(self.scores.shape[-1] * (NOTES + OUTPUT_NOTES) + ROW_NOTES)

    def row_notes(self) -> int:
        return NOTES * self.scores.size

    def notes(self, output: int) -> int:
        return NOTES * self.scores.size + ROW_NOTES + OUTPUT_NOTES * output

    def trimmed(self, row: Row, output: int, notes: Floats) -> Trimmed:
        prior, pool, own = self.outliers.weights, self.pool.skill, self.series[row.series].skill
        # Trimming is a cost where the regression is doing well, so it is then eased.
        least = self.histories[row.series].gain() ** 2
        return Trimmed(
            row, output, notes[CENTRE], notes[ERROR], least, self.constants, prior, pool, own
        )

    def _prepare(self, row: Row) -> None:
        """Bring up to date what a sparse row will read. For other rows this does nothing."""
        self.pool.skill.catch_up(row)
        self.series[row.series].skill.catch_up(row.of_series())
        self.deviations.clear(row, self.scratch.deviations)

    def coefficient(self, series: int, feature: int) -> float:
        own = self.series[series].regression.coefficients[feature] if self.pooled else 0.0
        return float(self.pool.regression.coefficients[feature] + own)

    def forecast(self, given: Row, out: Floats, memo: Floats) -> None:
        row, history = self.outliers.screen(given, memo), self.histories[given.series]
        shares = self.scratch.shares[: row.width(self.scratch.shares)]
        self._prepare(row)
        middle = level = spread = count = 0.0
        error = history.standard_error(0.0)
        for output in range(out.size):
            notes, survey = memo[self.notes(output) :], memo[NOTES * output :]
            notes[CENTRE], notes[SPREAD] = robust_centre(
                self.outliers.weights, row, output, survey[MEDIAN], survey[MEAN_DISTANCE], error
            )
            if notes[CENTRE] == notes[CENTRE]:
                middle, level = middle + notes[CENTRE], level + abs(notes[CENTRE])
                spread, count = spread + notes[SPREAD], count + 1.0
        share = 1.0 / max(count, 1.0)
        has_shrunk = history.has_shrunk(share * level, share * spread)
        memo[self.row_notes() + BATCH] = self.series[row.series].clock.batches
        memo[self.row_notes() + HAS_SHRUNK] = has_shrunk
        has_past = history.scale.times > 0.0 and not has_shrunk
        for output in range(out.size):
            notes = memo[self.notes(output) :]
            notes[FORECAST] = out[output] = math.nan
            if notes[CENTRE] == notes[CENTRE]:
                self._weigh(row, output, notes)
                out[output] = self._correct(row, output, share * middle, has_past, notes)
                if notes[SPIKE_LIMIT]:
                    out[output] = self.spikes.follow(given, output, notes, shares)
        assign(self.scratch.notes, memo[self.notes(0) :])

    def _weigh(self, row: Row, output: int, notes: Floats) -> None:
        """Note what the forecasters' weights add to the centre."""
        history, shared = self.histories[row.series], self.pool.regression.coefficients
        notes[ERROR] = history.standard_error(notes[SPREAD])
        farthest = self.trimmed(row, output, notes).blend(self.scratch.deviations, notes)
        limit = self.constants.surprise * notes[ERROR]
        is_extreme = farthest > limit or self.outliers.has_absurd()
        notes[SPIKE_LIMIT] = limit if is_extreme and history.is_settled() else 0.0
        shift = self.deviations.along(self.scratch.deviations, shared[FIRST_DEVIATION:])
        for blend in (POOL_BLEND, OWN_BLEND):
            shift += self.coefficient(row.series, blend) * notes[blend]
        notes[SHIFT] = shift + shared[MEAN] * notes[MEAN]

    def _correct(
        self, row: Row, output: int, middle: float, has_past: bool, notes: Floats
    ) -> float:
        """Add the offset. `middle` is the average of the centres of the row's outputs."""
        history, shared = self.histories[row.series], self.pool.regression.coefficients
        centre, own = notes[CENTRE], self.series[row.series].regression.coefficients
        history.recall(row.horizon, output, centre if history.targets.classes else middle, notes)
        notes[WIDTH], notes[WIDENING] = centre - middle, self.scores[output] * notes[SPREAD]
        widening, recent, lasting = (
            shared[WIDTH] * notes[WIDTH] + shared[WIDENING] * notes[WIDENING],
            0.0,
            0.0,
        )
        for feature in range(LAST_OUTCOME, OWN_FEATURES):
            notes[feature] = notes[feature] if has_past else 0.0
            term = self.coefficient(row.series, feature) * notes[feature]
            recent, lasting = (
                (recent + term, lasting) if feature < BIAS else (recent, lasting + term)
            )
        notes[LASTING_PART], notes[RECENT_PART], notes[WIDTH_PART] = lasting, recent, widening
        notes[OWN_SHIFT] = dot(own, notes) if self.pooled else 0.0
        offset = clipped(lasting + recent + widening, self.constants.clip * notes[ERROR])
        notes[FORECAST] = shifted(history.range, centre, notes[SHIFT] + offset)
        return float(notes[FORECAST])

    @outline
    def explain(self, given: Row, weights: Floats) -> None:
        """Write the learned weights. How the centre differs from the mean is left to the offset."""
        row, shared = self.outliers.latest(given), self.pool.regression.coefficients
        of_pool = self.coefficient(row.series, POOL_BLEND)
        of_own = self.coefficient(row.series, OWN_BLEND)
        shares = self.scratch.shares[: row.width(self.scratch.shares)]
        for output in range(len(weights)):
            out, notes = weights[output][: shares.size], self.scratch.notes[OUTPUT_NOTES * output :]
            fill(out, 0.0)
            if notes[CENTRE] == notes[CENTRE]:
                self.deviations.scatter(shared[FIRST_DEVIATION:], row, self.scratch.deviations, out)
                self.trimmed(row, output, notes).explain(of_pool, of_own, out)
                if notes[SPIKE_LIMIT]:
                    self.spikes.follow(given, output, notes, shares)
                    rest = 1.0 - sum_of(shares)
                    for k in lanes(out.size):
                        out[k] = muladd(rest, out[k], shares[k])

    def wait(self, row: Row, memo: Floats) -> float:
        """Return how many of its series' batches a row has waited for, its own included."""
        batches = self.series[row.series].clock.batches
        return float(max(batches - memo[self.row_notes() + BATCH], 0.0) + 1.0)

    def observe(self, given: Row, loss: Loss, feedback: Feedback) -> None:
        memo, outcome, prior = feedback.memo, feedback.outcome, self.outliers.weights
        row, history = self.outliers.recall(given, memo), self.histories[given.series]
        pool, own = self.pool, self.series[row.series]
        at_once = float(feedback.batch_rows)
        if own.clock.pool_rows >= 0.0:  # In a stream, a time's rows may come one by one.
            at_once = max(at_once, pool.clock.rows - own.clock.pool_rows)
        own_at_once, wait = (
            max(own.clock.rows, 1.0) if self.pooled else at_once,
            self.wait(row, memo),
        )
        evidence = 1.0 / math.sqrt(wait)
        weights = (
            evidence / design_effect(self.correlation, at_once),
            evidence / math.sqrt(own_at_once),
        )
        pool.add_row(weights[0], at_once)
        own.add_row(weights[1], own_at_once)
        is_spike = False
        for output in range(self.scores.size):
            notes, target = memo[self.notes(output) :], history.targets.target(outcome, output)
            if notes[FORECAST] == notes[FORECAST] and notes[SPIKE_LIMIT]:
                is_spike |= self.spikes.observe(prior, given, output, notes, target)

        spread = self._record_outcome(row, loss, outcome, memo, 1.0 / own_at_once, is_spike)
        variance = history.variance(spread)
        if not variance > 1e-280:
            return
        self.deviations.note(row, prior)
        self._prepare(row)
        middle = self.scores.size // 2
        target = history.targets.target(outcome, middle)
        add_error(
            self.correlation, target - memo[self.notes(middle) + FORECAST], 1e-12 * abs(target)
        )
        typical = history.typical_loss(spread)
        for output in range(self.scores.size):
            notes = memo[self.notes(output) :]
            if notes[FORECAST] == notes[FORECAST]:
                # One large loss may not outweigh many.
                size = max(
                    typical, loss.value(notes[CENTRE], outcome, output) / self.constants.clip**2
                )
                unit = 1.0 / (size * self.scores.size) if size > 1e-280 else 0.0
                trimmed = self.trimmed(row, output, notes)
                trimmed.score(loss, outcome, unit, weights, self.scratch.deviations)
                error = history.error(loss, notes[FORECAST], outcome, output)
                self._regress(row.series, error, variance, weights, notes)
                history.update_track(row.horizon, output, loss, outcome, notes)

    def _record_outcome(
        self, row: Row, loss: Loss, outcome: float, memo: Floats, share: float, is_spike: bool
    ) -> float:
        """Update the series' scale. Return the row's spread, or NaN if it is to teach nothing.

        A lone surprise is a heavy tail, and teaches within limits. Several in a row may be an
        outage, and a spike that was foreseen says nothing of the other rows.
        """
        history, has_shrunk = self.histories[row.series], memo[self.row_notes() + HAS_SHRUNK] > 0.0
        measured = history.measure(loss, outcome, memo[self.notes(0) :])
        is_inlier = self.outliers.record_outcome(row, memo, outcome, history.range)
        limit = self.constants.surprise * history.standard_error(measured.spread)
        is_far = measured.centre_noise > limit * limit > 0.0 and not history.has_only_events()
        is_repeat = history.scale.surprises > 0.0
        history.count_surprise(
            (is_far and history.is_settled()) or has_shrunk or not is_inlier, share
        )
        is_far &= history.is_settled()
        if (
            not is_inlier
            or (is_far and (is_repeat or is_spike))
            or measured.noise != measured.noise
        ):
            return math.nan
        history.update_scale(measured, share, has_shrunk)
        median = memo[MEDIAN]
        history.scale.last_outcome = (
            median + clipped(outcome - median, limit) if is_far else outcome
        )
        return measured.spread

    def _regress(
        self,
        series: int,
        error: float,
        variance: float,
        weights: tuple[float, float],
        notes: Floats,
    ) -> None:
        features = self.scratch.features
        fill(features, 0.0)
        assign(features[:FIRST_DEVIATION], notes)
        self.deviations.gather(self.scratch.deviations, features[FIRST_DEVIATION:])
        trust = self.histories[series].within(math.sqrt(variance), abs(error))
        # Features far beyond the noise would leave no digits in the sums.
        precision = trust / ((variance + 1e-9 * dot(features, features)) * self.scores.size)
        size, shift = FIRST_DEVIATION + self.deviations.size(), notes[FORECAST] - notes[CENTRE]
        self.pool.regression.observe(features, size, shift + error, weights[0] * precision)
        if self.pooled:
            own = self.series[series].regression
            own.observe(features, OWN_FEATURES, notes[OWN_SHIFT] + error, weights[1] * precision)

    def commit_series(self, index: int) -> None:
        own = self.series[index]
        if own.clock.open_rows:
            own.clock.rows, own.clock.pool_rows = own.clock.open_rows, self.pool.clock.rows
            if own.commit(self.constants) and self.pooled:
                write_prior(self.scratch.prior, self.constants, 0, True)
                own.regression.solve(self.scratch.prior, OWN_FEATURES, self.constants.tail)

    def commit_pool(self) -> None:
        pool, count = self.pool, self.deviations.size()
        if pool.clock.open_rows:
            pool.clock.rows += pool.clock.open_rows
            end_batch(self.correlation, self.constants)
            if pool.commit(self.constants):
                write_prior(self.scratch.prior, self.constants, count, False)
                pool.regression.solve(
                    self.scratch.prior, FIRST_DEVIATION + count, self.constants.tail
                )
