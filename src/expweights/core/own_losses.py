"""Losses that users write as plain functions of a forecast and an outcome."""

from collections.abc import Callable
from dataclasses import dataclass

from .arrays import LARGEST_VALUE
from .errors import InputError


@dataclass(frozen=True)
class ConvexLoss:
    """Your own loss, with your word that it is convex in the forecast. Certificates rest on that.

    Both functions take `(forecast, outcome)`; `slope` is the derivative in the forecast. A plain
    function works as a loss too: it is differentiated numerically, and earns no certificate.
    """

    value: Callable[[float, float], float]
    slope: Callable[[float, float], float]


@dataclass(frozen=True)
class Checked:
    function: Callable[[float, float], float]

    def __call__(self, forecast: float, outcome: float) -> float:
        value = float(self.function(forecast, outcome))
        if not abs(value) <= LARGEST_VALUE**2:
            raise InputError(
                f"Your loss gave {value} for the forecast {forecast:g} and the outcome {outcome:g}; "
                "it must be finite."
            )
        return value


@dataclass(frozen=True)
class Differenced:
    function: Checked
    least_at_outcome: bool = True

    def __call__(self, forecast: float, outcome: float) -> float:
        # The step stays on one side of the outcome, where losses bend, and of 0, where some end.
        error, size = abs(forecast - outcome), abs(forecast)
        if error <= 1e-12 * size:
            if self.least_at_outcome:
                return 0.0
            step = 1e-6 * (size or 1.0)
            low, high = (self.function(forecast + shift, outcome) for shift in (-step, step))
            return (high - low) / (2.0 * step)
        step = max(1e-4 * min(error, max(size, 1e-4 * error)), 1e-13 * size)
        low = forecast if 0 <= forecast < step else forecast - step
        high = forecast + step
        return (self.function(high, outcome) - self.function(low, outcome)) / (high - low)
