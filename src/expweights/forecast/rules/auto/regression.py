"""Gaussian Exponential Weights on a fading square loss, with a heavy-tailed prior.

The posterior has the precision A + diag(1/v) and the mean that solves the normal equations, where A
sums the rows' weighted outer products. Each prior variance v grows with the squared distance of its
coefficient from the prior mean. That is one EM step under a Student prior: a coefficient stays
near its prior mean until there is evidence, and is then hardly shrunk at all.

`core.weights.gaussian` updates the covariance row by row, which needs a prior that stays as it is.
Sums also make the result independent of the order of a batch's rows.
"""

from typing import NamedTuple, Self

import numpy as np

from ....core.arrays import Floats
from ....core.jit import inline, outline
from ....core.jit.lanes import lanes_between, muladd
from ....core.kernels import aligned
from ..evidence import Evidence, fade, start_fit


@inline
def padded(length: int) -> int:
    """Round up to whole vectors: a masked store would stall the load that follows it."""
    return (length + 7) & -8


class Prior(NamedTuple):
    means: Floats
    variances: Floats


class Regression(NamedTuple):
    """Vectors are padded with zeros. Only the first `size` features count, and `size` may grow."""

    coefficients: Floats
    products: Floats  # A, from the start of the vector that holds each row's diagonal.
    moments: Floats  # The weighted sum of features times targets.
    evidence: Evidence
    scratch: Floats  # The system being solved, with its right side as the last row.

    @classmethod
    def of(cls, means: Floats) -> Self:
        width = len(means)
        sums = np.zeros((width, width)), np.zeros(width)
        return cls(means.copy(), *sums, Evidence(), aligned(np.zeros((width + 1, width))))

    def observe(self, features: Floats, size: int, target: float, weight: float) -> None:
        width = padded(size)
        for k in lanes_between(0, width):
            self.moments[k] = muladd(weight * target, features[k], self.moments[k])
        for i in range(size):
            row, factor = self.products[i], weight * features[i]
            for k in lanes_between(i & -8, width):
                row[k] = muladd(factor, features[k], row[k])

    def forget(self, retention: float) -> bool:
        """Let the past fade, and tell whether it is time to `solve`."""
        return fade(self.evidence, retention)

    @outline
    def solve(self, prior: Prior, size: int, tail: float) -> None:
        system, width = self.scratch, padded(size)
        right, retention = system[len(system) - 1], start_fit(self.evidence)
        for i in range(size):
            row, copy = self.products[i], system[i]
            for k in lanes_between(i & -8, width):
                row[k] = copy[k] = retention * row[k]
            distance = self.coefficients[i] - prior.means[i]
            precision = 1.0 / (prior.variances[i] + tail * distance * distance)
            self.moments[i] *= retention
            system[i, i] += precision
            right[i] = self.moments[i] + precision * prior.means[i]
        _eliminate(system, right, size)
        for k in lanes_between(0, width):
            self.coefficients[k] = 0.0
        for i in range(size - 1, -1, -1):
            known, row = right[i], system[i]
            for j in range(size - 1, i, -1):
                known -= row[_index(j)] * self.coefficients[_index(j)]
            self.coefficients[i] = known * (1.0 / row[i])


@inline
def _index(i: int) -> int:
    """An index that the compiler need not check for being negative."""
    return i & 0xFFFF


@inline
def _eliminate(system: Floats, right: Floats, size: int) -> None:
    """Make a positive definite system triangular. It is symmetric, so half of it is enough."""
    width = padded(size)
    for j in range(size - 1):
        pivot_row, inverse, known = system[j], 1.0 / system[j, j], right[j]
        for below in range(j + 1, size):
            i = _index(below)
            row, factor = system[i], -pivot_row[i] * inverse
            for k in lanes_between(i & -8, width):
                row[k] = muladd(factor, pivot_row[k], row[k])
            right[i] = muladd(factor, known, right[i])
