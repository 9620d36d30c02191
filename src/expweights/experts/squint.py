"""Squint: a closed form of the mixture over rates, on the surrogate η²r² - ηr.

`experts.reduction` keeps the whole table of pairs. This surrogate sums to η²V - ηR, so two numbers
per expert stand for all its pairs, and the sum over rates has a closed form.

Koolen and van Erven, "Second-order Quantile Methods for Experts and Combinatorial Games".
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Floats
from ..core.jit.lanes import lanes, muladd
from ..core.kernels import Scalars
from ..core.vectors import fill, scale
from .base import Comparators, PairPosterior, UnitLossLearner, as_prior, per_comparator
from .rate_priors import (
    Improper,
    RatePrior,
    RatePriorChoice,
    as_rate_prior,
    nodes_of,
    second_order_bound,
)


class SquintTotals(Scalars):
    rounds: float = 0.0
    log_growth: float = 0.0  # How far the unit of regret has grown through `rescale`.


class SquintWeigher(NamedTuple):
    prior: Floats
    regrets: Floats
    variances: Floats
    totals: SquintTotals
    rate_prior: RatePrior
    improper: bool

    @classmethod
    def of(cls, prior: Floats, rate_prior: RatePrior | None = None) -> Self:
        rate_prior = Improper() if rate_prior is None else rate_prior
        regrets, variances = np.zeros_like(prior), np.zeros_like(prior)
        improper = isinstance(rate_prior, Improper)
        return cls(prior.copy(), regrets, variances, SquintTotals(), rate_prior, improper)

    def weigh(self, weights: Floats) -> None:
        self.rate_prior.integrate(self.regrets, self.variances, weights, 0.0)
        for k in lanes(weights.size):
            weights[k] *= self.prior[k]

    def absorb(self, regrets: Floats, factor: float, size: float) -> None:
        for k in lanes(regrets.size):
            regret = factor * regrets[k]
            self.regrets[k] += regret
            self.variances[k] = muladd(regret, regret, self.variances[k])
        self.totals.rounds += 1.0

    def admit(self, seen: Floats) -> None:
        pass

    def rescale(self, factor: float) -> None:
        # The improper prior looks the same at every scale. For a proper one, raising each pair's
        # weight to the power `factor` keeps the potential below 1, by Jensen's inequality.
        scale(self.regrets, factor)
        scale(self.variances, factor * factor if self.improper else factor)
        self.totals.log_growth -= math.log(max(factor, 1e-300))

    def restart(self) -> float:
        fill(self.regrets, 0.0)
        fill(self.variances, 0.0)
        self.totals.rounds = self.totals.log_growth = 0.0
        return 0.0

    def worst_case(self, comparators: Comparators, rounds: Floats, log_span: Floats) -> Floats:
        return self.rate_prior.bound(rounds, comparators.divergence(), log_span)

    def bound(self, comparators: Comparators) -> Floats:
        log_span = per_comparator(np.log(self.totals.rounds + 2.0) + self.totals.log_growth)
        return self.rate_prior.bound(
            comparators.average(self.variances), comparators.divergence(), log_span
        )


class Squint(UnitLossLearner):
    """Weights that need no learning rate, and do well when the data is easy.

    With R and V the sums of an expert's regrets and of their squares, its weight is proportional to
    prior·∫ η·exp(ηR - η²V) dγ(η). Losses must lie in [0, 1]. `rate_prior` is γ: `"improper"`,
    `"uniform"`, `"cv"`, `"grid"`, a conjugate prior's `(a, b)`, or an `ew.RateGrid`.

    Regret against any distribution u is of order √(V_u·(KL(u‖prior) + ln ln T)), where V_u is the
    average of V under u. That is far below √T when a good expert stands out, and it does not grow
    with k when a fixed share of the experts is good: see `best`.

    >>> learner = Squint(2)
    >>> learner.update([0.0, 1.0])
    >>> learner.predict().round(8)
    array([0.56153879, 0.43846121])
    """

    def __init__(
        self, k: int, prior: ArrayLike | None = None, rate_prior: RatePriorChoice = "improper"
    ) -> None:
        prior = as_prior(k, prior)
        self._rate_prior = as_rate_prior(rate_prior)
        self._squint = SquintWeigher.of(prior, self._rate_prior)
        super().__init__(self._squint, prior)

    @property
    def variances(self) -> Floats:
        """V: the sum of each expert's squared regrets. It stays 0 where the prior is 0."""
        return self._squint.variances.copy()

    @property
    def potential(self) -> float:
        """Σ prior·∫ exp(ηR - η²V) dγ(η), which starts at 1 and never rises.

        The improper γ has infinite mass, so there the integrand is less 1, and the start is 0.
        """
        nodes = nodes_of(self._rate_prior)
        change = np.exp(nodes.log_masses) @ np.expm1(self._gains(nodes.rates)) @ self.prior
        return float(change) + (0.0 if self._squint.improper else 1.0)

    @property
    def posterior(self) -> PairPosterior:
        """The weights played next, and their split over the rates."""
        rates, log_masses = nodes_of(self._rate_prior)
        with self.lock:
            return PairPosterior(self.predict(), rates, self._gains(rates) + log_masses[:, None])

    def _gains(self, rates: Floats) -> Floats:
        squint = self._squint
        return np.outer(rates, squint.regrets) - np.outer(rates * rates, squint.variances)

    def _certify(self, comparators: Comparators) -> float:
        variance = comparators.average(self._squint.variances)
        rate_prior = self._squint.rate_prior
        return second_order_bound(rate_prior, variance, comparators.divergence(), self.rounds)
