"""Correct a forecast by a linear function of some features, learned by Gaussian Exponential Weights.

Under square loss this is ridge regression on the forecast's errors, with each row weighted by the
inverse of the recent noise. Any other loss enters through its slope, which is turned into an error
of the usual size: that is Newton's step for a loss whose curvature is known only on average.
"""

import math
from typing import NamedTuple, Self

from ...core.arrays import Floats
from ...core.kernels import Scalars, Stack
from ...core.vectors import dot
from ...core.weights.gaussian import GaussianPosterior
from ..losses import Loss
from .outcomes import OutcomeRange, Targets, shifted
from .protocol import RuleConfig

UNIT_ROWS, NOISE_MEMORY, OFFSET_MEMORY = 20.0, 100.0, 200.0
RECENT_RATE = 0.1

OUTLYING = 4.0
"""Beyond so many standard deviations an error counts only in proportion, as in Huber's loss."""

WINDOW, FALL = 32.0, 30.0
"""If the largest loss in a window of rows is so many times below the record, the scale fell."""

STALE = 20.0
"""An offset so many times the recent errors is left over from a larger scale."""


class Track(Scalars):
    """The errors so far at one series, horizon and output."""

    rows: float = 0.0
    settled: float = 0.0  # The rows behind the next two averages.
    noise: float = 0.0  # The mean squared error of the rule's own forecasts.
    steepness: float = 0.0  # The mean squared slope of the loss at them.
    unit: float = 0.0  # The size of its first errors.
    last: float = 0.0  # The uncorrected forecast's last error.
    recent: float = 0.0  # Unused, but part of the saved format.
    typical: float = 0.0  # The size of the uncorrected forecast's recent errors.
    offset: float = 0.0  # The constant that best corrects that forecast.


class _Peaks(Scalars):
    record: float = 0.0
    window: float = 0.0
    rows: float = 0.0


class Observation(NamedTuple):
    """How one output's outcome is to be learned."""

    output: int
    outcome: float
    target: float  # What the forecast aims at: the outcome, or whether it is this class.
    error_per_slope: float
    precision: float
    size: float  # The error of the forecast played, times the slope there.


class History(NamedTuple):
    """What corrections need to know of one series' past."""

    tracks: Stack[Stack[Track]]  # By horizon and output.
    range: OutcomeRange
    peaks: _Peaks  # Of the losses.
    targets: Targets
    overlap: float  # A row's outputs share one outcome, so each counts for this many times less.

    @classmethod
    def of(cls, config: RuleConfig) -> Self:
        task = config.task
        tracks = Stack.of(Stack.of(Track(), task.outputs), config.horizons)
        past = tracks, OutcomeRange(one=float(task.probabilities)), _Peaks()
        return cls(*past, Targets.of(task), math.sqrt(task.outputs))

    def update_noise(
        self, track: Track, loss: Loss, output: int, outcome: float, played: float, spread: float
    ) -> Observation:
        """Update a track's noise by the forecast played, and say how to learn from its outcome."""
        target = self.targets.target(outcome, output)
        error, slope = target - played, self.targets.slope(loss, played, outcome, output)
        threshold, weight = OUTLYING**2 * track.noise, 1.0
        if (
            error * error > threshold > 0.0
            and track.settled > 2.0
            and not self.targets.probabilities
        ):
            weight = math.sqrt(threshold) / abs(error)
        track.settled += 1.0
        # A rare event must count in full, so under probabilities no row fades or is discounted.
        rate = 1.0 / min(track.settled, math.inf if self.targets.probabilities else NOISE_MEMORY)
        track.noise += rate * (weight * error * error - track.noise)
        track.steepness += rate * (weight * slope * slope - track.steepness)
        if track.settled <= UNIT_ROWS:
            track.unit = math.sqrt(track.noise)
        # A first few errors may be small by luck: allow for one event, or for the disagreement.
        doubt = 0.5 / track.settled if self.targets.probabilities else (spread / track.settled) ** 2
        variance = (track.noise + doubt) * self.overlap
        is_informative = variance > 1e-280 and track.steepness > 1e-280
        ratio = math.sqrt(track.noise / track.steepness) if is_informative else 0.0
        precision = weight / variance if is_informative else 0.0
        return Observation(output, outcome, target, ratio, precision, abs(slope * error))

    def error(self, loss: Loss, observation: Observation, centre: float, shift: float) -> float:
        """Return the outcome less a corrected forecast, as the loss sees it."""
        forecast = shifted(self.range, centre, shift)
        return -observation.error_per_slope * self.targets.slope(
            loss, forecast, observation.outcome, observation.output
        )

    def update_offset(
        self, track: Track, loss: Loss, observation: Observation, centre: float
    ) -> None:
        """Update a track by the error of the uncorrected forecast."""
        track.rows += 1.0
        track.last = observation.target - centre
        error = self.error(loss, observation, centre, track.offset)
        track.offset += error / min(track.rows + 1.0, OFFSET_MEMORY)
        track.typical += RECENT_RATE * (abs(track.last) - track.typical)
        most = STALE * track.typical
        track.offset, track.unit = min(max(track.offset, -most), most), min(track.unit, most)

    def update_posterior(
        self,
        posterior: GaussianPosterior,
        features: Floats,
        loss: Loss,
        observation: Observation,
        centre: float,
    ) -> None:
        error = self.error(loss, observation, centre, posterior.mean_along(features))
        # Features left over from a far larger scale would leave no digits in the posterior.
        if observation.precision * dot(features, features) < 1e26:
            posterior.observe(features, -observation.precision * error, observation.precision)

    def track_scale(self, loss: float) -> None:
        """Measure the noise afresh once the losses have fallen far below their record."""
        peaks = self.peaks
        peaks.record, peaks.window = max(peaks.record, loss), max(peaks.window, loss)
        peaks.rows += loss > 0.0
        if peaks.rows < WINDOW:
            return
        factor = min(FALL * peaks.window / peaks.record, 1.0)
        peaks.rows = peaks.window = 0.0
        peaks.record *= factor
        for horizon in range(len(self.tracks) if factor < 0.1 else 0):
            for output in range(len(self.tracks[0])):
                self.tracks[horizon][output].settled = 0.0
