"""Learning rates for the linear update: schedules fixed in advance, and rules that tune themselves.

Under a rule that looks at the gradients, multiplying all losses by a constant changes no action.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

import numpy as np

from ..arrays import Floats, as_count, as_positive
from ..domains import Domain
from ..errors import InputError
from ..jit import Callback, call_back, inline
from ..jit.lanes import Lanes, inside, lanes, minimum, smallest, where
from ..kernels import Scalars
from ..vectors import dot, magnitude, squared_distance
from .linear import LARGEST_RATE, LinearUpdate, RateRule


class Schedule(Protocol):
    """A rate that is chosen in advance. It is a kernel."""

    def at(self, t: float) -> float:
        """Return the rate of the update that ends round t = 1, 2, ..."""


class InverseRoot(NamedTuple):
    """The rate `scale / √(1 + slope·t)`: constant for slope 0."""

    scale: float
    slope: float

    def at(self, t: float) -> float:
        return self.scale / math.sqrt(1.0 + self.slope * t) if self.slope else self.scale


def falling(scale: float) -> InverseRoot:
    """Return the schedule `scale / √(t + 1)`, for a learner's `rate` or `step`."""
    return InverseRoot(as_positive(scale, "The scale of a falling rate"), 1.0)


class _CalledSchedule(NamedTuple):
    rate: Callback

    def at(self, t: float) -> float:
        return call_back(self.rate, t, 0.0)


class _CheckedSchedule:
    def __init__(self, function: Callable[[int], float], name: str) -> None:
        self.function, self.name = function, name

    def __call__(self, t: float, _: float) -> float:
        rate = as_positive(self.function(int(t)), f"{self.name}({int(t)})")
        if t > 1 and rate > self.function(int(t) - 1):
            raise InputError(f"{self.name} rises at round {int(t)}; a rate may only stay or fall.")
        return rate


Rate = float | InverseRoot | Callable[[int], float]
"""A number, `falling(scale)`, or a function of the round t = 1, 2, ... that never rises."""


def as_schedule(rate: Rate, name: str = "rate") -> Schedule:
    if isinstance(rate, InverseRoot):
        return rate
    if callable(rate):
        return _CalledSchedule(Callback(_CheckedSchedule(rate, name)))
    return InverseRoot(as_positive(rate, name), 0.0)


def as_horizon(horizon: object, most: int = 2**62) -> int:
    """Return a number of rounds, which may be written as a whole float such as 1e6."""
    whole = int(horizon) if isinstance(horizon, float) and horizon.is_integer() else horizon
    return as_count(whole, "horizon", most=most)


class Scheduled(NamedTuple):
    """A schedule as a `RateRule`. A Gaussian prior's variance is the `factor`, which gives steps."""

    schedule: Schedule
    factor: float = 1.0

    def rate(self, linear: LinearUpdate, gradient: Floats) -> float:
        return self.after(linear, 0.0, 0.0)

    def after(self, linear: LinearUpdate, square: float, distance_square: float) -> float:
        """Return the rate, given the squared lengths of the gradient and of the natural parameter."""
        return self.factor * self.schedule.at(linear.totals.rounds + 1.0)


@inline
def worst_case_rate(log_experts: float, t: float) -> float:
    """Return √(4 ln K/(t + 1)), which keeps Hedge's regret below √(T ln K) for losses in [0, 1]."""
    return math.sqrt(4.0 * log_experts / (t + 1.0))


@inline
def adahedge_rate(divergence: float, gaps: float) -> float:
    """Return the η that makes the two terms of the certificate, divergence/η + Σδ, equal."""
    return divergence / max(gaps, 1.0 / LARGEST_RATE)


_OUTGROWN_AT = 4.0
"""The distance from the start, in radii, at which a guess doubles. Noise seldom goes that far."""


class _Sizes(Scalars):
    radius: float = 1.0  # The farthest distance from the start.
    diameter: float = 2.0
    rounds: float = 0.0


class RadiusEstimate(NamedTuple):
    """The size of a domain: known if it is bounded, and otherwise a guess that starts at 1.

    The guess doubles when outgrown, but only while it is below the number of rounds.
    Otherwise a loss that falls without end would send the actions away exponentially fast.
    """

    start: Floats
    sizes: _Sizes
    guessed: bool

    @classmethod
    def of(cls, domain: Domain, start: Floats, may_double: bool = True) -> Self:
        sizes = _Sizes()
        if domain.diameter < np.inf and (radius := domain.reach(start)) > 0.0:
            sizes.radius, sizes.diameter = radius, domain.diameter
        return cls(start.copy(), sizes, bool(may_double and domain.diameter == np.inf))

    def doubles_at(self, action: Floats) -> bool:
        """Count a round, double the guess if the action has outgrown it, and tell whether it had."""
        return self.guessed and self.doubles_beyond(squared_distance(action, self.start))

    def doubles_beyond(self, square: float) -> bool:
        """Like `doubles_at`, given the action's squared distance from the start."""
        sizes = self.sizes
        sizes.rounds += 1.0
        if square <= (_OUTGROWN_AT * sizes.radius) ** 2 or sizes.radius >= sizes.rounds:
            return False
        sizes.radius *= 2.0
        sizes.diameter *= 2.0
        return True


class Squares(Scalars):
    summed: float = 1e-200


class FromLengths(NamedTuple):
    """scale/√Σ‖g‖², with this round's gradient included."""

    scale: float
    squares: Squares

    def after(self, square: float) -> float:
        self.squares.summed += square
        # The root and the quotient run side by side, and the next prediction waits for both.
        return math.sqrt(self.squares.summed) * (self.scale / self.squares.summed)


class FromRadius(NamedTuple):
    """`FromLengths` times the domain's radius, so the rate doubles when a guessed radius does."""

    lengths: FromLengths
    extent: RadiusEstimate

    def rate(self, linear: LinearUpdate, gradient: Floats) -> float:
        distance_square = dot(linear.natural, linear.natural) if self.extent.guessed else 0.0
        return self.after(linear, dot(gradient, gradient), distance_square)

    def after(self, linear: LinearUpdate, square: float, distance_square: float) -> float:
        if self.extent.guessed:
            self.extent.doubles_beyond(distance_square)
        return self.extent.sizes.radius * self.lengths.after(square)


class FromPeaks(NamedTuple):
    """`FromLengths` on each gradient's largest entry, so no parameter leaps by over `scale`."""

    lengths: FromLengths

    def rate(self, linear: LinearUpdate, gradient: Floats) -> float:
        return self.lengths.after(magnitude(gradient) ** 2)


class FromLeads(NamedTuple):
    """AdaHedge's ln n/Σδ, on losses measured from the learner's own.

    This round's gap is not yet known, so the best point's lead, which exceeds it, stands in.
    """

    log_points: float

    def rate(self, linear: LinearUpdate, losses: Floats) -> float:
        low: Lanes = math.inf
        for k in lanes(losses.size):
            low = minimum(where(inside(k), losses[k], math.inf), low)
        gaps = max(linear.totals.gaps, 0.0) + abs(smallest(low))
        return min(adahedge_rate(self.log_points, gaps), linear.totals.rate)


class FromGaps(NamedTuple):
    """D/(D + Σδ) for a bound D on the divergence, so it starts at 1. D = 0 takes the `fallback`.

    Both cases are one type, so that a learner compiles once for them.
    """

    divergence: float
    fallback: Scheduled

    def rate(self, linear: LinearUpdate, gradient: Floats) -> float:
        if self.divergence > 0.0:
            return adahedge_rate(self.divergence, self.divergence + linear.totals.gaps)
        return self.fallback.rate(linear, gradient)


def as_rate_rule(rate: Rate | None, default: RateRule | None = None) -> RateRule:
    if rate is not None:
        return Scheduled(as_schedule(rate))
    return FromPeaks(FromLengths(1.0, Squares())) if default is None else default
