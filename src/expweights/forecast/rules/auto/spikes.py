"""Follow a forecaster whose extreme forecasts have come true.

An extreme forecast is usually a mistake, so it is trimmed. But one forecaster may alone foresee
rare events. After it has been right n times, a forecast of about that size is followed n/(n + 1) of
the way, so the loss from doubting it stays bounded however often the events recur.
"""

from typing import NamedTuple, Self

import numpy as np

from ....core.arrays import Floats
from ....core.jit import outline
from ..blend import TRACE
from ..protocol import Row
from .features import CENTRE, FORECAST, SPIKE_LIMIT

SLACK = 3.0
"""How many times its largest true forecast a forecaster is believed."""


class Spikes(NamedTuple):
    """Distances are from the centre, in units of the `limit` beyond which a forecast is extreme."""

    forecasts: Floats  # How many extreme ones each forecaster has made.
    agreement: Floats  # The sum over those of the share of the distance that the outcome went.
    reach: Floats  # The largest distance that came true.

    @classmethod
    def of(cls, forecasters: int) -> Self:
        return cls(*(np.zeros(forecasters) for _ in range(3)))

    @outline
    def observe(self, prior: Floats, row: Row, output: int, notes: Floats, target: float) -> bool:
        """Learn from the extreme forecasts, and tell whether one came true."""
        came_true = False
        centre, limit = notes[CENTRE], notes[SPIKE_LIMIT]
        for entry in range(row.width(self.reach)):
            k, distance = row.place(entry), row.values[output, entry] - centre
            if abs(distance) > limit and prior[k] > TRACE:
                presence = row.confidence[entry] if row.confidence.size else 1.0
                agreement = min(max((target - centre) / distance, -1.0), 1.0)
                self.forecasts[k] += presence
                self.agreement[k] += presence * agreement
                if presence * agreement > 0.5:
                    self.reach[k] = max(self.reach[k], min(abs(distance) / limit, 1e100))
                    came_true = True
        return came_true

    @outline
    def follow(self, row: Row, output: int, notes: Floats, shares: Floats) -> float:
        """Return the forecast, moved toward the credible extreme ones. Write each entry's share."""
        centre, limit, forecast = notes[CENTRE], notes[SPIKE_LIMIT], notes[FORECAST]
        whole = shift = 0.0
        for entry in range(shares.size):
            k, distance = row.place(entry), abs(row.values[output, entry] - centre)
            shares[entry] = 0.0
            if limit < distance < SLACK * limit * self.reach[k]:
                presence = row.confidence[entry] if row.confidence.size else 1.0
                shares[entry] = presence * max(self.agreement[k], 0.0) / (self.forecasts[k] + 1.0)
                whole += shares[entry]
        for k in range(shares.size if whole else 0):
            shares[k] /= max(whole, 1.0)
            shift += shares[k] * (row.values[output, k] - forecast) if shares[k] else 0.0
        return float(forecast + shift)
