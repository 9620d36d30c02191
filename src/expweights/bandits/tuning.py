"""Rates for bounds of the form Λ/η + cost·Σ η_t, where Λ measures the size of the action set."""

import math
from typing import NamedTuple

from ..core.errors import InputError
from ..core.weights.rates import Rate, Schedule, as_horizon, as_schedule


class Size(NamedTuple):
    """Λ = choices + volume·ln(1/ε), against a comparator pulled ε of the way into the set."""

    choices: float = 0.0  # ln N
    volume: float = 0.0  # A body's dimension, or its barrier's ν.

    def divergence_term(self, rate: float, rounds: int) -> float:
        """Return Λ/η plus the 2ε a round that the pull may cost, at the best ε."""
        if self.volume == 0.0:
            return self.choices / rate
        pull = min(self.volume / (2.0 * rate * rounds), 1.0)
        return -self.volume * math.log(pull) / rate + 2.0 * pull * rounds


class Balanced(NamedTuple):
    """η = √(Λ/(cost·n)) with ε = 1/n.

    n is the horizon until that has passed, and then grows by 2 a round: a rate that falls as 1/√t
    costs twice what its last value would have. Unlike restarts, this forgets nothing.
    """

    size: Size
    cost: float
    horizon: float
    largest: float

    def at(self, t: float) -> float:
        n = max(self.horizon, 2.0 * t - self.horizon, 3.0)
        complexity = self.size.choices + self.size.volume * math.log(n)
        return min(math.sqrt(complexity / (self.cost * n)), self.largest)


class _Scaled(NamedTuple):
    schedule: Schedule
    factor: float

    def at(self, t: float) -> float:
        return max(self.factor * self.schedule.at(t), 1e-100)


def planned_rounds(horizon: int | None, rate: Rate | None) -> float:
    """Return the horizon, or 0 for none."""
    if horizon is not None and rate is not None:
        raise InputError("The horizon serves only to choose the rate; give one or the other.")
    return 0.0 if horizon is None else float(as_horizon(horizon))


def given_schedule(rate: Rate, unit: float, limit: float) -> Schedule:
    """Convert a user's rate to one for losses divided by `unit`, where it may reach `limit`."""
    schedule = _Scaled(as_schedule(rate), unit)
    if schedule.at(1.0) > limit:
        raise InputError(f"rate can be at most {limit / unit:g} here, or learning is unstable.")
    return schedule
