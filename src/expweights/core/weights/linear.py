"""The linear update: Exponential Weights in natural parameters.

Weighting a member of an exponential family by exp(-η·⟨w, g⟩) moves its natural parameter θ by -η·g.
So, whatever the prior, an update is

    lazy:    θ = θ₁ - η_t·(g₁ + ... + g_t)        greedy:  θ = θ - η_t·g_t

and the prior only has to say what θ means: its mean, its projection and its mixability gap δ.
A lazy rate never rises, and a greedy one may. For any comparator Q, regret is at most

    lazy:    KL(Q‖P₁)/η_T + Σ δ_t(η_{t-1})
    greedy:  Σ (1/η_t - 1/η_{t-1})·KL(Q‖P_t) + Σ δ_t(η_t),  with 1/η₀ = 0

(van der Hoeven, van Erven and Kotłowski, "The many faces of Exponential Weights in Online
Learning"). KL(Q‖P_t) = F*(u) - ⟨θ_t, u⟩ + F(θ_t) for the cumulant F and Q's mean u, so two running
sums give the greedy bound for every comparator at once.

The posterior stays in its family, and the KL divergence between two members is the Bregman
divergence of F* between their means. So the mean follows mirror descent, which `Mirror` plays.
"""

from typing import NamedTuple, Protocol, Self

import numpy as np

from ..arrays import Floats
from ..jit.lanes import lanes, muladd
from ..kernels import Scalars
from ..vectors import assign, dot, scale

LARGEST_RATE = 1e200
"""Stands for an infinite rate. Its product with any accepted loss is finite."""


class LinearTotals(Scalars):
    rounds: float = 0.0
    rate: float = LARGEST_RATE
    gaps: float = 0.0
    last_gap: float = 0.0
    cumulants: float = 0.0  # Greedy: Σ (1/η_t - 1/η_{t-1})·F(θ_t)


class LinearUpdate(NamedTuple):
    """The natural parameter of the posterior, and the running sums that the certificate needs."""

    start: Floats
    natural: Floats
    history: Floats  # Lazy: Σ g_t. Greedy: Σ (1/η_t - 1/η_{t-1})·θ_t.
    totals: LinearTotals
    lazy: bool

    @classmethod
    def at(cls, start: Floats, lazy: bool) -> Self:
        return cls(start.copy(), start.copy(), np.zeros_like(start), LinearTotals(), bool(lazy))

    def gap_rate(self, rate: float) -> float:
        """Return the rate at which to measure this round's gap, given the rate of its update."""
        if self.lazy and self.totals.rounds > 0.0:
            return self.totals.rate
        return rate

    def step(
        self,
        losses: Floats,
        factor: float,
        rate: float,
        gap: float,
        cumulant: float,
        origin: float = 0.0,
    ) -> None:
        """Update on the losses `factor * losses`.

        Only greedy updates use `cumulant`, which is F(θ_t), and measure `losses` from `origin`.
        """
        if self.lazy:
            rate = min(rate, self.totals.rate)
        widening = self.record_round(rate, gap)
        if self.lazy:
            for k in lanes(losses.size):
                summed = muladd(factor, losses[k], self.history[k])
                self.history[k] = summed
                self.natural[k] = muladd(-rate, summed, self.start[k])
        else:
            self.totals.cumulants += widening * cumulant
            for k in lanes(losses.size):
                self.history[k] = muladd(widening, self.natural[k], self.history[k])
                self.natural[k] = muladd(-rate * factor, losses[k] - origin, self.natural[k])

    def rebuild(self, origin: float) -> None:
        """Compute a lazy θ afresh, with the summed losses measured from `origin`."""
        for k in range(self.natural.size):
            self.natural[k] = self.start[k] - self.totals.rate * (self.history[k] - origin)

    def record_round(self, rate: float, gap: float) -> float:
        """Record a round's rate and gap, and return 1/η_t - 1/η_{t-1}."""
        totals = self.totals
        widening = 0.0 if rate == totals.rate else 1.0 / rate - 1.0 / totals.rate
        totals.rate = rate
        totals.last_gap = gap
        totals.gaps += gap
        totals.rounds += 1.0
        return widening

    def rescale(self, factor: float) -> None:
        """Change units, as if every past loss had been `factor` times as large."""
        scale(self.history, factor)
        self.totals.rate = min(self.totals.rate / factor, LARGEST_RATE)
        self.totals.gaps *= factor
        self.totals.cumulants *= factor
        if self.lazy and self.totals.rate == LARGEST_RATE:  # The rate could not rise to match.
            self.rebuild(0.0)


class Family(Protocol):
    """An exponential family with cumulant F, and a convex set for its mean. It is a kernel."""

    def settle(self, natural: Floats, mean: Floats) -> None:
        """Project θ in KL, in place, so that its mean ∇F(θ) lies in the set. Write that mean."""

    def cumulant(self, natural: Floats, mean: Floats) -> float:
        """Return F(θ)."""

    def gap(self, natural: Floats, mean: Floats, gradient: Floats, rate: float) -> float:
        """Return the mixability gap ⟨mean, g⟩ + (F(θ - rate·g) - F(θ))/rate."""

    def conjugate(self, mean: Floats) -> float:
        """Return F*(mean), the largest value of ⟨θ, mean⟩ - F(θ). This is never compiled."""


class RateRule(Protocol):
    """Chooses the rates, perhaps from the gradients. It is a kernel; `rates` has them all."""

    def rate(self, linear: LinearUpdate, gradient: Floats) -> float:
        """Return the rate of the update on this gradient. A lazy update never lets it rise."""


class MirrorTotals(Scalars):
    first_cumulant: float = 0.0
    own_loss: float = 0.0
    charged: float = 0.0  # Σ min(δ_t, ⟨g_t, w_t - w_{t+1}⟩)


class Mirror(NamedTuple):
    """A `Kernel` that plays the posterior's mean and learns from the gradient there.

    The prior's mean, given by the update's `start`, must lie in the family's set.

    A lazy gap is measured at the previous rate, which is far too high if that was tuned to much
    smaller gradients. What the update gained on its own round, ⟨g_t, w_t - w_{t+1}⟩, may stand in
    for any gap, and a `capped` certificate takes the smaller of the two.
    """

    linear: LinearUpdate
    family: Family
    rate_rule: RateRule
    projected: Floats  # Lazy only: `linear.natural` itself is never projected.
    last_gradient: Floats  # Capped only: the last gradient.
    totals: MirrorTotals

    @classmethod
    def of(
        cls, family: Family, start: Floats, rate_rule: RateRule, lazy: bool, capped: bool = False
    ) -> Self:
        """Start from the member whose natural parameter is `start`."""
        projected, last_gradient = (np.zeros(len(start) * kept) for kept in (lazy, lazy and capped))
        linear = LinearUpdate.at(start, lazy)
        return cls(linear, family, rate_rule, projected, last_gradient, MirrorTotals())

    def act(self, action: Floats) -> None:
        self.settle(action)
        if self.last_gradient.size:
            self.charge(dot(self.last_gradient, action))

    def settle(self, action: Floats) -> None:
        assign(self.projected, self.linear.natural)
        self.family.settle(self.projected if self.linear.lazy else self.linear.natural, action)

    def charge(self, next_loss: float) -> None:
        """Add the last round's cost to the certificate, given the new action's loss in that round."""
        gained = max(self.totals.own_loss - next_loss, 0.0)
        self.totals.charged += min(gained, self.linear.totals.last_gap)

    def learn(self, action: Floats, gradient: Floats) -> None:
        linear, cumulant = self.linear, 0.0
        natural = self.projected if linear.lazy else linear.natural
        if not linear.lazy or linear.totals.rounds == 0.0:
            cumulant = self.family.cumulant(natural, action)
        if linear.totals.rounds == 0.0:
            self.totals.first_cumulant = cumulant
        rate = self.rate_rule.rate(linear, gradient)
        gap = self.family.gap(natural, action, gradient, linear.gap_rate(rate))
        linear.step(gradient, 1.0, rate, gap, cumulant)
        if self.last_gradient.size:
            assign(self.last_gradient, gradient)
            self.totals.own_loss = dot(action, gradient)

    def bound(self, comparator: Floats) -> float:
        """Return the certificate against a point of the set. This is never compiled."""
        linear, totals = self.linear, self.linear.totals
        if totals.rounds == 0.0:
            return 0.0
        conjugate = self.family.conjugate(comparator)
        if linear.lazy:
            divergence = conjugate - linear.start @ comparator + self.totals.first_cumulant
            price = divergence / totals.rate
        else:
            price = conjugate / totals.rate - linear.history @ comparator + totals.cumulants
        gaps = self.totals.charged if self.last_gradient.size else totals.gaps
        return max(float(price), 0.0) + float(gaps)
