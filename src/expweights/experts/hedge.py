"""Hedge and AdaHedge: the linear update with a finite prior."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Floats
from ..core.jit.lanes import Lanes, lanes, total, where
from ..core.kernels import Scalars
from ..core.softmax import ABSENT, cumulant, log_prior, relative_weights
from ..core.weights.linear import LinearUpdate
from ..core.weights.rates import Rate, Schedule, adahedge_rate, as_schedule, worst_case_rate
from .base import Comparators, ExpertLearner, Weigher, as_prior, per_comparator

SCHEDULED, WORST_CASE, FROM_GAPS = range(3)
"""How Hedge sets its rate. These are one type, so that Hedge compiles once for all of them."""

_STEEP = 1e4
"""A step in the log-weights beyond this would round digits off the prior of experts who tie."""


class HedgeTotals(Scalars):
    log_experts: float = math.log(2.0)  # Of those seen so far, and at least two.
    largest: float = 1.0  # The largest regret so far, if that exceeds 1.


class HedgeWeigher(NamedTuple):
    linear: LinearUpdate
    seen: Floats
    totals: HedgeTotals
    tuning: int
    schedule: Schedule
    exact_gaps: bool  # Otherwise Hoeffding's bound on the gap, which is free.

    @classmethod
    def of(
        cls,
        prior: Floats,
        tuning: int,
        lazy: bool = True,
        exact_gaps: bool = True,
        rate: Rate | None = None,
    ) -> Self:
        """A `rate` that is given takes the place of the `tuning`."""
        tuning, rate = (tuning, 1.0) if rate is None else (SCHEDULED, rate)
        linear = LinearUpdate.at(log_prior(prior), lazy)
        return cls(
            linear, np.zeros_like(prior), HedgeTotals(), tuning, as_schedule(rate), exact_gaps
        )

    def rate(self, t: float, gaps: float) -> float:
        """Return the rate of the update that ends round t, whose gap `gaps` may include."""
        if self.tuning == WORST_CASE:
            return worst_case_rate(self.totals.log_experts, t) / self.totals.largest
        if self.tuning == FROM_GAPS:
            return adahedge_rate(self.totals.log_experts, gaps)
        return self.schedule.at(t)

    def weigh(self, weights: Floats) -> None:
        relative_weights(self.linear.natural, weights)

    def absorb(self, regrets: Floats, factor: float, size: float) -> None:
        linear, totals = self.linear, self.totals
        totals.largest = max(totals.largest, size)
        rounds, gaps = linear.totals.rounds + 1.0, linear.totals.gaps
        measured_at = linear.gap_rate(min(self.rate(rounds, gaps), linear.totals.rate))
        before, gap = 0.0, min(size, 0.5 * measured_at * size * size)
        if self.exact_gaps:
            before = cumulant(linear.natural, 0.0, regrets, self.seen)
            after = cumulant(linear.natural, measured_at * factor, regrets, self.seen)
            gap = min(gap, max((after - before) / measured_at, 0.0))
        # A lazy update may use this round's gap: the gap was measured at the previous rate.
        rate = self.rate(rounds, gaps + gap) if linear.lazy else measured_at
        origin = 0.0
        if not linear.lazy and rate * size > _STEEP:
            origin = regrets[self.leader(linear.natural, rate * factor, regrets)]
        linear.step(regrets, -factor, rate, gap, before, origin)
        # No expert's lead is much more than the sum of the gaps.
        if linear.lazy and linear.totals.rate * linear.totals.gaps > _STEEP:
            linear.rebuild(linear.history[self.leader(linear.start, -rate, linear.history)])

    def leader(self, log_weights: Floats, tilt: float, direction: Floats) -> int:
        """Return the expert, of those seen, with the largest log_weights + tilt·direction."""
        leader, top = 0, -math.inf
        for k in range(log_weights.size):
            if self.seen[k] > 0.0 and log_weights[k] + tilt * direction[k] > top:
                leader, top = k, log_weights[k] + tilt * direction[k]
        return leader

    def admit(self, seen: Floats) -> None:
        count: Lanes = 0.0
        for k in lanes(seen.size):
            self.seen[k] = where(self.linear.start[k] > ABSENT, seen[k], 0.0)
            count += self.seen[k]
        self.totals.log_experts = math.log(max(total(count), 2.0))

    def rescale(self, factor: float) -> None:
        self.linear.rescale(factor)

    def bound(self, comparators: Comparators) -> Floats:
        totals = self.linear.totals
        rate = per_comparator(totals.rate)
        if self.linear.lazy:
            return comparators.divergence() / rate + per_comparator(totals.gaps)
        divergences = comparators.negative_entropy() / rate - comparators.average(
            self.linear.history
        )
        return np.maximum(divergences + per_comparator(totals.cumulants), 0.0) + per_comparator(
            totals.gaps
        )


class GapLearner(ExpertLearner):
    """An expert learner on the linear update, whose certificate rests on its mixability gaps."""

    def __init__(self, weigher: Weigher, prior: Floats, linear: LinearUpdate) -> None:
        super().__init__(weigher, prior)
        self._linear = linear

    @property
    def gap(self) -> float:
        """The last round's mixability gap, ⟨w, ℓ⟩ + ln⟨w, exp(-ηℓ)⟩/η."""
        return float(self._linear.totals.last_gap)

    @property
    def total_gap(self) -> float:
        """The sum of all rounds' mixability gaps."""
        return float(self._linear.totals.gaps)

    def _certify(self, comparators: Comparators) -> float:
        # A gap is a difference of logarithms over the rate, so one of tiny losses may round to 0.
        return super()._certify(comparators) + 1e-15 * self.rounds / float(self._linear.totals.rate)


class Hedge(GapLearner):
    """Weights proportional to prior·exp(-rate·total loss), for losses of any size.

    `rate` is a number, `ew.falling(scale)` or a function of the round. By default it is
    √(4 ln k/(t + 1)), divided by the largest regret if that exceeds 1. With a falling rate, `lazy`
    applies today's rate to all past losses, and greedy keeps each loss at the rate of its day.

    The certificate is KL(u‖prior)/rate plus the sum of the mixability gaps. With the defaults and
    losses in [0, 1] it is at most √(T ln k) (Freund and Schapire, "A decision-theoretic
    generalization of on-line learning and an application to boosting").

    >>> learner = Hedge(2, rate=1.0)
    >>> learner.update([0.0, 1.0])
    >>> learner.predict().round(4)
    array([0.7311, 0.2689])
    """

    def __init__(
        self, k: int, rate: Rate | None = None, prior: ArrayLike | None = None, lazy: bool = True
    ) -> None:
        prior = as_prior(k, prior)
        hedge = HedgeWeigher.of(prior, WORST_CASE, lazy, rate=rate)
        super().__init__(hedge, prior, hedge.linear)


class AdaHedge(GapLearner):
    """Lazy Hedge whose rate is ln k over the sum of its mixability gaps, for losses of any size.

    It follows the leader while that works and slows down when it does not. Against any one expert
    under a uniform prior the certificate is twice the sum of the gaps (de Rooij, van Erven,
    Grünwald and Koolen, "Follow the leader if you can, hedge if you must").

    >>> learner = AdaHedge(2)
    >>> learner.update([0.0, 30.0])
    >>> learner.predict().round(4), round(learner.bound([1, 0]), 6)
    (array([0.8, 0.2]), 30.0)
    """

    def __init__(self, k: int, prior: ArrayLike | None = None) -> None:
        prior = as_prior(k, prior)
        hedge = HedgeWeigher.of(prior, FROM_GAPS)
        super().__init__(hedge, prior, hedge.linear)
