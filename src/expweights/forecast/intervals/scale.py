"""Where a row's error will lie, and how large it will be.

The *base* is a fading mean of the sizes of earlier errors at the row's series and horizon. While
those are few it leans on the series' other horizons, and at first on the forecasters' spread.

The *scale* is the base times exp⟨w, x⟩. The features x are logarithms of ratios, so nothing depends
on the unit. They say how the latest errors, the spread and the forecast itself compare with what is
usual. The coefficients w are a Gaussian posterior's mean, for a gamma regression of the errors'
sizes that is linearised at each row. The *location* is a second regression, of the error on fading
means of earlier errors: it finds the bias of a rule that does not correct its own. A pool shares
both regressions.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ...core.arrays import Floats
from ...core.jit import inline, outline
from ...core.jit.lanes import lanes
from ...core.kernels import Scalars, Stack
from ...core.numerics import log
from ...core.vectors import dot, fill
from ..rules.auto.regression import Prior, Regression
from ..rules.protocol import Row
from .spread import POINT, SPREAD

FEATURES, WIDTH = 10, 16
BIAS, RECENT_BIAS, LOCATION, SCALE, BASE, SERIES_SIZE, MATURITY, SCALE_MEMO = range(
    WIDTH, WIDTH + 8
)
"""A memo has the scale's features, padded with zeros, and then these. The last is its length."""

TINY = 1e-110
"""A scale below this counts as none."""

# What each fading mean keeps of its past, at each outcome.
RECENT, USUAL, LASTING = 0.45, 0.96, 0.998
RETENTION = 0.9995  # Of the regressions, at each batch.

_SCALE_PRIOR = np.pad([0.0, 0.2, 0.3, 0.25, 0.2, 0.1, 0.2, 0.0, 0.0, 0.05], (0, WIDTH - FEATURES))
_SCALE_PRIOR_ROWS = np.array([200.0, *[30.0] * (WIDTH - 1)])
_LOCATION_PRIOR_ROWS = 100.0

HORIZON_PRIOR_ROWS, UNSEEN_HORIZON = 5.0, 1.2
"""A horizon without errors lies beyond the others, so its factor is their largest times this."""


class _Track(Scalars):
    """Fading means for one series at one horizon."""

    rows: float = 0.0
    size: float = 0.0  # Of the errors about their location.
    bias: float = 0.0
    spread: float = 0.0
    level: float = 0.0  # Of the point forecast.
    magnitude: float = 0.0  # Of its absolute value.
    swing: float = 0.0  # Of its distance from the level.
    jump: float = 0.0  # Of its distance from the last outcome.
    step: float = 0.0  # Of its distance from the last row's.
    last_point: float = 0.0
    recent_rows: float = 0.0
    recent_size: float = 0.0
    recent_bias: float = 0.0


class _SeriesTotals(Scalars):
    rows: float = 0.0
    size: float = 0.0  # A lasting mean, over all horizons.
    last_outcome: float = 0.0


class _SeriesErrors(NamedTuple):
    totals: _SeriesTotals
    tracks: Stack[_Track]


class _Horizon(Scalars):
    """The sum, over a pool, of this horizon's errors in units of their series' size."""

    rows: float = 0.0
    ratios: float = 0.0  # With the prior's share, which is fixed when the first error comes.
    factor: float = 1.0  # Their mean.


class _Scratch(NamedTuple):
    scale_prior: Prior
    location_prior: Prior
    biases: Floats


class ErrorScale(NamedTuple):
    series: Stack[_SeriesErrors]
    horizons: Stack[_Horizon]
    scale: Regression
    location: Regression
    scratch: _Scratch

    @classmethod
    def of(cls, series: int, horizons: int) -> Self:
        one = _SeriesErrors(_SeriesTotals(), Stack.of(_Track(), horizons))
        scale = Prior(_SCALE_PRIOR.copy(), 1.0 / _SCALE_PRIOR_ROWS)
        location = Prior(np.zeros(8), np.full(8, 1.0 / _LOCATION_PRIOR_ROWS))
        return cls(
            Stack.of(one, series),
            Stack.of(_Horizon(), horizons),
            Regression.of(scale.means),
            Regression.of(location.means),
            _Scratch(scale, location, np.zeros(8)),
        )

    @outline
    def forecast(self, row: Row, memo: Floats) -> None:
        """Write the row's `LOCATION` and `SCALE` into the memo, with all that learning will need."""
        point, spread = row.values[0, POINT], row.values[0, SPREAD]
        series, horizon = self.series[row.series], self.horizons[row.horizon]
        totals, track = series.totals, series.tracks[row.horizon]
        share, young = 1.0 / (track.rows + 1.0), 1.0 / (totals.rows + 1.0)
        usual_spread = _moved(track.spread, _capped(spread, track.spread), share)

        guess, guess_rows = _capped(usual_spread, 30.0 * totals.size), 5.0 * young
        if usual_spread == 0.0:  # A lone forecaster: any real error is a better guide than a guess.
            guess, guess_rows = 0.1 * abs(point), 0.0 if totals.size > 0.0 else guess_rows
        lasting = _shrunk(totals.size * horizon.factor, totals.rows, guess, guess_rows)
        base = _shrunk(track.size, track.rows, lasting, 3.0)

        away = point - track.level if track.rows > 0.0 else 0.0
        jump = abs(point - totals.last_outcome) if track.rows > 0.0 else 0.0
        step = abs(point - track.last_point) if track.rows > 0.0 else 0.0
        swing = _moved(track.swing, abs(away), share)
        fill(memo[:WIDTH], 1.0)
        memo[1] = _ratio(_shrunk(track.recent_size, track.recent_rows, base, 0.2), base)
        memo[2] = _ratio(lasting, base)
        memo[3] = _ratio(spread, usual_spread)
        memo[4] = _ratio(usual_spread, base) if usual_spread > 0.0 else 1.0
        memo[5] = _ratio(jump, _moved(track.jump, jump, share))
        memo[6] = _ratio(abs(point), _moved(track.magnitude, abs(point), share))
        memo[7] = _ratio(abs(away), swing)
        memo[8] = _ratio(step, _moved(track.step, step, share))
        for k in lanes(WIDTH):
            memo[k] = log(memo[k])
        memo[0] = 1.0
        memo[9] = 2.5 * away / (3.0 * swing + abs(away) + TINY)

        base *= 1.0 + 0.5 * young  # A size that is judged from few errors is itself uncertain.
        bias, recent_bias = _shrunk(track.bias, track.rows, 0.0, 8.0), 0.8 * track.recent_bias
        memo[BIAS], memo[RECENT_BIAS] = bias / (base + TINY), recent_bias / (base + TINY)
        slopes = self.location.coefficients
        memo[LOCATION] = slopes[0] * bias + slopes[1] * recent_bias
        memo[BASE], memo[SERIES_SIZE] = base, totals.size
        # A base that is mostly a guess would teach the pool to distrust all bases.
        memo[MATURITY] = (track.rows / (track.rows + 2.0)) ** 2
        memo[SCALE] = base * math.exp(self._log_factor(memo))

    @outline
    def observe(self, row: Row, outcome: float, memo: Floats, weight: float) -> None:
        point, spread = row.values[0, POINT], row.values[0, SPREAD]
        series, horizon = self.series[row.series], self.horizons[row.horizon]
        totals, track, scale = series.totals, series.tracks[row.horizon], memo[SCALE]
        error = outcome - point
        size = abs(error - memo[LOCATION])
        if scale > TINY:  # The limits keep one absurd outcome from being remembered for long.
            error = memo[LOCATION] + min(max(error - memo[LOCATION], -2.0 * scale), 2.0 * scale)
            self._regress(error, size, memo, weight * memo[MATURITY])
            size = min(size, 30.0 * max(scale, memo[BASE]))
        if memo[SERIES_SIZE] > 0.0:
            horizon.rows += 1.0
            horizon.ratios += min(size / memo[SERIES_SIZE], 5.0)
        totals.rows = LASTING * totals.rows + 1.0
        totals.size = _moved(totals.size, size, 1.0 / totals.rows)

        track.recent_rows = RECENT * track.recent_rows + 1.0
        track.recent_size = _moved(track.recent_size, size, 1.0 / track.recent_rows)
        track.recent_bias = _moved(track.recent_bias, error, 1.0 / track.recent_rows)
        share = 1.0 / (USUAL * track.rows + 1.0)
        if track.rows > 0.0:
            jump, swing = abs(point - totals.last_outcome), abs(point - track.level)
            track.jump = _moved(track.jump, _capped(jump, track.jump), share)
            track.swing = _moved(track.swing, swing, share)
            track.step = _moved(track.step, abs(point - track.last_point), share)
        track.rows = USUAL * track.rows + 1.0
        track.size, track.bias = _moved(track.size, size, share), _moved(track.bias, error, share)
        track.spread = _moved(track.spread, _capped(spread, track.spread), share)
        track.level = _moved(track.level, point, share)
        track.magnitude = _moved(track.magnitude, abs(point), share)
        track.last_point, totals.last_outcome = point, outcome

    def find_horizon_factors(self) -> None:
        """Horizons are indexed by label or by arrival, so nothing here depends on their order."""
        seen, largest = 0, 0.0
        for at in range(len(self.horizons)):
            horizon = self.horizons[at]
            if horizon.rows > 0.0:
                horizon.factor = horizon.ratios / (horizon.rows + HORIZON_PRIOR_ROWS)
                seen, largest = seen + 1, max(largest, horizon.factor)
        for at in range(len(self.horizons)):
            horizon = self.horizons[at]
            if horizon.rows == 0.0:
                horizon.ratios = HORIZON_PRIOR_ROWS * (largest if seen else 1.0)
                horizon.factor = UNSEEN_HORIZON * largest if seen else 1.0
            elif seen == 1:  # The series' size is then this horizon's own.
                horizon.factor = 1.0

    def commit(self) -> None:
        if self.scale.forget(RETENTION):
            self.scale.solve(self.scratch.scale_prior, FEATURES, 0.0)
        if self.location.forget(RETENTION):
            self.location.solve(self.scratch.location_prior, 2, 0.0)

    def _regress(self, error: float, size: float, memo: Floats, weight: float) -> None:
        log_factor, base, biases = self._log_factor(memo), memo[BASE], self.scratch.biases
        ratio = min(size / (base * math.exp(log_factor)), 6.0)
        self.scale.observe(memo, FEATURES, log_factor + ratio - 1.0, weight)
        biases[0], biases[1] = memo[BIAS], memo[RECENT_BIAS]
        self.location.observe(biases, 2, error / base, weight * (base / memo[SCALE]) ** 2)
        self.scale.evidence.new += weight
        self.location.evidence.new += weight

    def _log_factor(self, memo: Floats) -> float:
        return min(max(dot(self.scale.coefficients, memo), -5.0), 5.0)


@inline
def _moved(mean: float, value: float, share: float) -> float:
    return mean + share * (value - mean)


@inline
def _shrunk(mean: float, rows: float, prior: float, prior_rows: float) -> float:
    return (rows * mean + prior_rows * prior) / (rows + prior_rows)


@inline
def _capped(value: float, usual: float) -> float:
    return min(value, 30.0 * usual) if usual > 0.0 else value


@inline
def _ratio(value: float, usual: float) -> float:
    """Return a ratio that is 1 for the usual value, and whose logarithm is bounded."""
    return (min((value + TINY) / (usual + TINY), 30.0) + 0.3) / 1.3
