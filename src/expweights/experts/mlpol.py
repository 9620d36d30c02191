"""ML-Poly (Gaillard, Stoltz and van Erven, "A second-order bound with excess losses").

It is not Exponential Weights: a polynomial potential takes the place of the exponential.
This is the variant that the R package opera runs: with R and V the sums of an expert's regrets and
of their squares, and B the largest squared regret so far, w ∝ max(R, 0)/(V + B).

Its certificate follows from the potential Φ = Σ π·max(R, 0)²/D, with D = V + B. The weights cancel
the term linear in r, so a round adds at most Σ π·r²/D. Each r²/D is at most log₂(1 + r²/D), which
telescopes, plus the growth of B in the rounds that raise it. Then R ≤ √(D·Φ/π).
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Floats
from ..core.jit.lanes import Lanes, lanes, maximum, muladd
from ..core.kernels import Scalars
from ..core.vectors import scale
from .base import Comparators, ExpertLearner, as_prior, per_comparator
from .scaling import UnitFree


class _Growth(Scalars):
    jumps: float = 0.0  # Σ (B_t/B_{t-1} - 1)
    doublings: float = 0.0  # log₂(B_t/B₁)


class PolyWeigher(NamedTuple):
    """ML-Poly in units of the largest regret so far, where B = 1. It runs inside `UnitFree`."""

    prior: Floats
    regrets: Floats
    variances: Floats
    growth: _Growth

    @classmethod
    def of(cls, prior: Floats) -> Self:
        return cls(prior.copy(), np.zeros_like(prior), np.zeros_like(prior), _Growth())

    def weigh(self, weights: Floats) -> None:
        for k in lanes(weights.size):
            weights[k] = self._weight(k, self.regrets[k], self.variances[k])

    def absorb(self, regrets: Floats, factor: float, size: float) -> None:
        for k in lanes(regrets.size):
            self._add(k, factor * regrets[k])

    def absorb_and_weigh(self, k: slice, regrets: Lanes) -> Lanes:
        regret, variance = self._add(k, regrets)
        return self._weight(k, regret, variance)

    def _add(self, k: slice, regret: Lanes) -> tuple[Lanes, Lanes]:
        sums = self.regrets[k] + regret, muladd(regret, regret, self.variances[k])
        self.regrets[k], self.variances[k] = sums
        return sums

    def _weight(self, k: slice, regret: Lanes, variance: Lanes) -> Lanes:
        return self.prior[k] * maximum(regret, 0.0) / (variance + 1.0)

    def admit(self, seen: Floats) -> None:
        pass

    def rescale(self, factor: float) -> None:
        scale(self.regrets, factor)
        scale(self.variances, factor * factor)
        squared = max(factor * factor, 1e-300)
        self.growth.jumps += 1.0 / squared - 1.0
        self.growth.doublings -= math.log2(squared)

    def bound(self, comparators: Comparators) -> Floats:
        spread = self.variances + 1.0
        potential = (comparators.prior * np.log2(spread)).sum(axis=-1, keepdims=True)
        potential += per_comparator(0.5 + self.growth.jumps + self.growth.doublings)
        with np.errstate(divide="ignore", over="ignore"):
            return comparators.average(np.sqrt(spread * potential / comparators.prior))


class MLPol(ExpertLearner):
    """Polynomial weights with a rate for each expert, for losses of any size.

    The certificate grows with √k, so it is looser than Squint's when there are many experts.

    >>> learner = MLPol(3)
    >>> learner.update([0.0, 20.0, 100.0])
    >>> learner.predict().round(4)
    array([0.6061, 0.3939, 0.    ])
    """

    def __init__(self, k: int, prior: ArrayLike | None = None) -> None:
        prior = as_prior(k, prior)
        super().__init__(UnitFree.of(PolyWeigher.of(prior)), prior)
