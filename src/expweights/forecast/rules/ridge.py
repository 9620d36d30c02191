"""Online ridge regression on the forecasts: free-signed weights and an offset.

The prior is centred on the plain mean, so that is the first forecast, and a sleeper counts as agreeing
with the mean of the rest. Rows are weighted by the inverse of the recent noise, which leaves no
penalty to tune. That weighting has no theorem, so there is no certificate.
"""

from typing import NamedTuple, Self

import numpy as np

from ...core.arrays import Floats, as_count
from ...core.jit.lanes import Lanes, lanes, total, where
from ...core.kernels import Stack
from ...core.weights.gaussian import GaussianPosterior
from ...experts.base import Comparators
from ..losses import Loss
from .blend import TRACE, awake_shares
from .correction import History
from .outcomes import is_event, shifted
from .outliers import MEAN, MEAN_DISTANCE, MEDIAN, NOTES, OutlierFilter
from .protocol import Feedback, Row, RuleConfig

MOST_FORECASTERS = 2000
"""A row costs the square of their number."""

CONSTANT, OFFSET, CENTRE, FIRST_DEVIATION = range(4)
"""The features. The centre is the mean, and the rest are the forecasters' distances from it."""

VARIANCE, MEAN_VARIANCE = 0.05, 1e-3
"""Of a coefficient under the prior. The mean's is small, since weights mostly do sum to 1."""


class Ridge(NamedTuple):
    outliers: OutlierFilter
    histories: Stack[History]
    posterior: GaussianPosterior
    scratch: Floats

    @classmethod
    def of(cls, config: RuleConfig) -> Self:
        name = "The number of forecasters under ridge (auto takes any number)"
        size = FIRST_DEVIATION + as_count(len(config.prior), name, most=MOST_FORECASTERS)
        variances = np.where(np.arange(size) == CENTRE, MEAN_VARIANCE, VARIANCE)
        posterior = GaussianPosterior.of(np.zeros(size), 1.0 / variances)
        histories = Stack.of(History.of(config), config.series)
        return cls(OutlierFilter.of(config), histories, posterior, np.zeros(size))

    def memo_width(self) -> int:
        """After the outlier filter's notes come the first features of each output."""
        return (NOTES + FIRST_DEVIATION) * len(self.outliers.scratch.values)

    def _gather(self, row: Row, output: int, notes: Floats) -> None:
        deviations = self.scratch[FIRST_DEVIATION:]
        for i in range(FIRST_DEVIATION):
            self.scratch[i] = notes[i]
        for k in lanes(deviations.size):
            values, presence = row.read(output, k)
            deviations[k] = where(
                self.outliers.weights[k] > TRACE, presence * (values - notes[CENTRE]), 0.0
            )

    def forecast(self, row: Row, loss: Loss, out: Floats, memo: Floats) -> None:
        kept, history = self.outliers.screen(row, memo), self.histories[row.series]
        for output in range(out.size):
            notes = memo[NOTES * out.size + FIRST_DEVIATION * output :]
            track = history.tracks[row.horizon][output]
            notes[CONSTANT], notes[OFFSET] = track.unit, track.offset
            notes[CENTRE] = memo[NOTES * output + MEAN]
            self._gather(kept, output, notes)
            out[output] = shifted(
                history.range, notes[CENTRE], self.posterior.mean_along(self.scratch)
            )

    def explain(self, row: Row, loss: Loss, weights: Floats) -> None:
        kept, coefficients = self.outliers.latest(row), self.posterior.mean[FIRST_DEVIATION:]
        for output in range(len(weights)):
            shares = weights[output]
            awake_shares(self.outliers.weights, kept, output, shares)
            moved: Lanes = 0.0
            for k in lanes(shares.size):
                moved += coefficients[k] * kept.read(output, k)[1]
            rest = 1.0 + self.posterior.mean[CENTRE] - total(moved)
            for k in lanes(shares.size):
                shares[k] = rest * shares[k] + coefficients[k] * kept.read(output, k)[1]

    def observe(self, row: Row, loss: Loss, feedback: Feedback) -> None:
        memo, outcome, history = feedback.memo, feedback.outcome, self.histories[row.series]
        kept = self.outliers.recall(row, memo)
        is_inlier = self.outliers.record_outcome(kept, memo, outcome, history.range)
        size = 0.0
        for output in range(feedback.played.size if is_inlier else 0):
            played = feedback.played[output]
            if played == played:
                notes = memo[NOTES * feedback.played.size + FIRST_DEVIATION * output :]
                track = history.tracks[row.horizon][output]
                spread = memo[NOTES * output + MEAN_DISTANCE]
                observation = history.update_noise(track, loss, output, outcome, played, spread)
                history.update_offset(track, loss, observation, notes[CENTRE])
                self._gather(kept, output, notes)
                history.update_posterior(
                    self.posterior, self.scratch, loss, observation, notes[CENTRE]
                )
                size += observation.size
        if not (history.targets.probabilities or is_event(history.range, outcome, memo[MEDIAN])):
            history.track_scale(size)

    def commit(self) -> None:
        pass

    def bound(self, mixture: Floats | None) -> Floats:
        prior = self.outliers.weights
        return Comparators(prior, mixture).average(np.full_like(prior, np.inf))
