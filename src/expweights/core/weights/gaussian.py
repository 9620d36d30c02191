"""The Gaussian posterior: quadratic losses keep a Gaussian prior Gaussian.

At rate 1, the loss ⟨g, u⟩ + ½·uᵀMu adds M to the precision A and moves the mean. The covariance is
held as A⁻¹ = Σ_j variance_j·row_j·row_jᵀ, with unit lower-triangular rows. Bierman's update of that
form ("Factorization Methods for Discrete Sequential Estimation") takes one pass over the triangle
and never subtracts one variance from another, so it stays positive definite and needs no repair.
"""

from typing import NamedTuple, Self

import numpy as np

from ..arrays import Floats
from ..jit import inline, outline
from ..jit.lanes import lanes, muladd, total
from ..kernels import Scalars, aligned
from ..vectors import dot, fill


class GaussianTotals(Scalars):
    kept: float = 1.0  # The true precision is this multiple of the stored one.
    priors: float = 1.0  # How much of the prior has been put in, counting what was forgotten since.
    growth: float = 1.0  # The factor by which the last update multiplied det A.


@inline
def _padded(length: int) -> int:
    """Round up to whole vectors: a masked store would stall the load that follows it."""
    return (length + 7) & -8


class GaussianPosterior(NamedTuple):
    """A posterior N(mean, A⁻¹), from the prior N(start, diag(1/ridge)). An update costs O(d²).

    Online ridge regression with a fading memory is

    >>> posterior = GaussianPosterior.of(start=np.zeros(2), ridge=np.ones(2))
    >>> for x, y in [([1.0, 0.0], 3.0), ([0.0, 2.0], 5.0)]:
    ...     error = posterior.mean_along(np.array(x)) - y
    ...     _ = posterior.observe(np.array(x), slope=error, curvature=1.0)
    ...     posterior.forget(0.99, 0.2)
    >>> posterior.mean.round(2)
    array([1.5, 2. ])

    A feature that has always been 0 affects no other. So to add features at the end, build a longer
    posterior and `copy_state` this one into it: it goes on as if they had been there all along.
    """

    mean: Floats
    rows: Floats
    variances: Floats
    start: Floats
    ridge: Floats
    totals: GaussianTotals
    scratch: Floats  # Two rows: a direction, and the covariance times it.

    @classmethod
    def of(cls, start: Floats, ridge: Floats) -> Self:
        size, width = len(start), _padded(len(start))
        rows, scratch = aligned(np.eye(size, width)), aligned(np.zeros((2, width)))
        state = start.copy(), rows, 1.0 / ridge, start.copy(), ridge.copy()
        return cls(*state, GaussianTotals(), scratch)

    def mean_along(self, direction: Floats) -> float:
        """Return ⟨direction, mean⟩."""
        return dot(self.mean, direction)

    def variance_along(self, direction: Floats) -> float:
        """Return the variance of ⟨direction, u⟩."""
        padded, variance = self.scratch[0], 0.0
        for k in lanes(self.mean.size):
            padded[k] = direction[k]
        for j in range(self.mean.size):
            along = dot(self.rows[j][: _padded(j + 1)], padded)
            variance = muladd(self.variances[j] * along, along, variance)
        return variance / self.totals.kept

    def observe(self, direction: Floats, slope: float, curvature: float) -> float:
        """Weight by exp(-slope·z - ½·curvature·z²), where z = ⟨direction, u - mean⟩.

        Return the variance of z afterwards. The curvature may be 0, and one of higher rank is a
        sum of such calls.
        """
        for k in lanes(self.mean.size):
            self.scratch[0][k] = direction[k]
        return self._absorb(0, slope, curvature)

    def forget(self, retention: float, slack: float) -> None:
        """Multiply the weight of all past losses by `retention`, in (0, 1].

        The prior fades with them, and is restored to full weight once it has lost the fraction `slack`.
        So no variance ever exceeds the prior's over 1 - slack, however long its direction goes
        unseen. That costs d/2 updates every slack/(1 - retention) rounds, whatever the features.
        """
        totals = self.totals
        totals.kept *= retention
        if totals.kept < 1.0 - slack:
            lost = 1.0 - totals.kept
            for k in lanes(self.mean.size):
                self.variances[k] /= totals.kept
            totals.kept = 1.0
            self.add_prior(lost)

    @outline
    def add_prior(self, amount: float) -> None:
        """Weight by the prior's density to the power `amount`, in O(d³)."""
        direction = self.scratch[0]
        for i in range(self.mean.size):
            fill(direction, 0.0)
            direction[i], curvature = 1.0, amount * self.ridge[i]
            self._absorb(i, curvature * (self.mean[i] - self.start[i]), curvature)
        self.totals.priors += amount

    def restart(self, ridge: float) -> None:
        """Become the prior N(start, I/ridge)."""
        for j in range(self.mean.size):
            for k in lanes(j):
                self.rows[j][k] = 0.0
            self.mean[j], self.ridge[j], self.variances[j] = self.start[j], ridge, 1.0 / ridge
        self.totals.kept = self.totals.priors = 1.0

    def _absorb(self, first: int, slope: float, curvature: float) -> float:
        """Observe the direction in the scratch, whose entries before `first` are 0."""
        direction, gain, size = self.scratch[0], self.scratch[1], self.mean.size
        fill(gain, 0.0)
        inflation = 1.0 / self.totals.kept
        curvature *= inflation
        variance, growth, shrinkage = 0.0, 1.0, 1.0
        for j in range(first, size):
            row, product = self.rows[j], 0.0
            for k in lanes(_padded(j + 1)):
                product = muladd(row[k], direction[k], product)
            along = total(product)
            weighted, turn = self.variances[j] * along, -curvature * along * shrinkage
            for k in lanes(_padded(j + 1)):
                old, gained = row[k], gain[k]
                row[k], gain[k] = muladd(turn, gained, old), muladd(weighted, old, gained)
            variance = muladd(weighted, along, variance)
            before, growth = growth, muladd(curvature, variance, 1.0)
            shrinkage = 1.0 / growth
            self.variances[j] *= before * shrinkage
        self.totals.growth = growth
        shrinkage *= inflation
        for k in lanes(size):
            self.mean[k] = muladd(-slope * shrinkage, gain[k], self.mean[k])
        return variance * shrinkage

    def root(self) -> Floats:
        """Return the triangular S with SᵀS = A⁻¹. This is never compiled."""
        deviations = np.sqrt(self.variances / self.totals.kept)
        root: Floats = deviations[:, None] * self.rows[:, : len(self.mean)]
        return root
