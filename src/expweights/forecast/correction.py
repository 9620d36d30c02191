"""Correct a forecast by a linear function of some features, learned by Gaussian Exponential Weights.

Under square loss this is ridge regression on the forecast's errors, with each row weighted by the
inverse of the recent noise. Any other loss enters through its slope, which is turned into an error
of the usual size: that is Newton's step for a loss whose curvature is known only on average.
"""

import math
from typing import NamedTuple, Self

from ..core.arrays import Floats
from ..core.kernels import Scalars, Stack
from ..core.priors.gaussian import Gaussian
from .losses import Loss
from .rule import Setting

UNIT_ROWS, NOISE_MEMORY, OFFSET_MEMORY = 20.0, 100.0, 200.0
RECENT_RATE = 0.1

OUTLYING = 4.0
"""Beyond so many standard deviations an error counts only in proportion, as in Huber's loss."""

MARGIN = 0.01
"""The share of its distance from 0 or 1 that a corrected forecast keeps: losses may end there."""


class Track(Scalars):
    """The errors so far at one series, horizon and output."""

    rows: float = 0.0
    settled: float = 0.0  # The rows behind the next two averages.
    noise: float = 0.0  # The mean squared error of the rule's own forecasts.
    steepness: float = 0.0  # The mean squared slope of the loss at them.
    unit: float = 0.0  # The size of its first errors.
    last: float = 0.0  # The uncorrected forecast's last error,
    recent: float = 0.0  # its errors of late,
    offset: float = 0.0  # and the constant that best corrects it.


class Range(Scalars):
    has_negative: float = 0.0
    has_one: float = 0.0
    has_other: float = 0.0  # An outcome other than 0 and 1.


class Reading(NamedTuple):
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
    range: Range
    probabilities: bool
    classes: bool
    overlap: float  # A row's outputs share one outcome, so each counts for this many times less.

    @classmethod
    def of(cls, setting: Setting) -> Self:
        task = setting.task
        tracks = Stack.of(Stack.of(Track(), task.outputs), setting.horizons)
        return cls(tracks, Range(), task.probabilities, task.classes, math.sqrt(task.outputs))

    def target(self, outcome: float, output: int) -> float:
        if self.classes:
            return 1.0 if outcome == output else 0.0
        return outcome

    def is_event(self, outcome: float, forecast: float) -> bool:
        """Tell whether this is one more 0 or 1 of a series that has both, forecast as a chance."""
        is_binary = outcome == 1.0 or (outcome == 0.0 and self.range.has_one > 0.0)
        is_binary &= not self.range.has_other
        return self.probabilities or (is_binary and 0.0 <= forecast <= 1.0)

    def note(self, outcome: float) -> None:
        if outcome < 0.0:
            self.range.has_negative = 1.0
        if outcome == 1.0:
            self.range.has_one = 1.0
        elif outcome != 0.0 and not self.probabilities:
            self.range.has_other = 1.0

    def shifted(self, centre: float, shift: float) -> float:
        """Return centre + shift, without crossing a 0 or a 1 that no outcome has crossed."""
        forecast = centre + shift
        if centre >= 0.0 and not self.range.has_negative:
            forecast = max(forecast, MARGIN * centre)
        if centre <= 1.0 and not self.range.has_other:
            forecast = min(forecast, 1.0 - MARGIN * (1.0 - centre))
        return forecast

    def slope(self, loss: Loss, forecast: float, outcome: float, output: int) -> float:
        # Every proper score has the same best forecast, and Brier's slope is bounded.
        if self.probabilities:
            return forecast - self.target(outcome, output)
        return loss.slope(forecast, outcome, output)

    def read(
        self, track: Track, loss: Loss, output: int, outcome: float, played: float, spread: float
    ) -> Reading:
        """Update a track's noise by the forecast played, and say how to learn from its outcome."""
        target = self.target(outcome, output)
        error, slope = target - played, self.slope(loss, played, outcome, output)
        bend, trust = OUTLYING**2 * track.noise, 1.0
        if error * error > bend > 0.0 and track.settled > 2.0 and not self.probabilities:
            trust = math.sqrt(bend) / abs(error)
        track.settled += 1.0
        # A rare event must count as much as the calm before it, so there nothing fades or bends.
        rate = 1.0 / min(track.settled, math.inf if self.probabilities else NOISE_MEMORY)
        track.noise += rate * (trust * error * error - track.noise)
        track.steepness += rate * (trust * slope * slope - track.steepness)
        if track.settled <= UNIT_ROWS:
            track.unit = math.sqrt(track.noise)
        # A first few errors may be small by luck: allow for one event, or for the disagreement.
        doubt = 0.5 / track.settled if self.probabilities else (spread / track.settled) ** 2
        variance = (track.noise + doubt) * self.overlap
        is_informative = variance > 1e-280 and track.steepness > 1e-280
        ratio = math.sqrt(track.noise / track.steepness) if is_informative else 0.0
        precision = trust / variance if is_informative else 0.0
        return Reading(output, outcome, target, ratio, precision, abs(slope * error))

    def error(self, loss: Loss, reading: Reading, centre: float, shift: float) -> float:
        """Return the outcome less a corrected forecast, as the loss sees it."""
        forecast = self.shifted(centre, shift)
        return -reading.error_per_slope * self.slope(
            loss, forecast, reading.outcome, reading.output
        )

    def follow(self, track: Track, loss: Loss, reading: Reading, centre: float) -> None:
        """Update a track by the error of the uncorrected forecast."""
        track.rows += 1.0
        track.last = reading.target - centre
        track.recent += RECENT_RATE * (track.last - track.recent)
        error = self.error(loss, reading, centre, track.offset)
        track.offset += error / min(track.rows + 1.0, OFFSET_MEMORY)

    def teach(
        self, posterior: Gaussian, features: Floats, loss: Loss, reading: Reading, centre: float
    ) -> None:
        error = self.error(loss, reading, centre, posterior.mean_along(features))
        posterior.observe(features, -reading.precision * error, reading.precision)

    def unsettle(self) -> None:
        """Measure the noise afresh, as after a change of scale."""
        for horizon in range(len(self.tracks)):
            for output in range(len(self.tracks[0])):
                self.tracks[horizon][output].settled = 0.0
