"""The wrapper that turns any expert algorithm into a forecast rule.

The forecast p is the weighted mean of those awake. Under a convex loss with slope g at p, forecaster
k beat us by at most r_k = g·(p - x_k), and these regrets average to 0 under the weights, which is all
that an expert algorithm needs (the *gradient trick*). A sleeper's regret is 0, and a batch of rows
is one round, with its regrets summed.

A late outcome is learned against the forecast that today's weights would give, since older regrets
would not average to 0. The loss of the forecast really issued, less that one's, is measured and added
to the certificate as *drift*. So is the cost of rounding the forecast, wherever a loss is steep or
small enough to feel it.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from ...core.arrays import Floats
from ...core.jit import inline, outline
from ...core.jit.lanes import (
    Lanes,
    lanes,
    largest,
    maximum,
    minimum,
    muladd,
    smallest,
    total,
    where,
)
from ...core.kernels import Scalars
from ...experts.base import CLOSE, Weigher, close_difference, difference
from ..losses import Loss
from .protocol import Feedback, Row, SeenSet

_NO_MASS, TRACE = 1e-150, 1e-100


@inline
def weighted_mean(weights: Floats, row: Row, output: int) -> float:
    """Return the mean of an output's forecasts, or NaN if those awake have no weight."""
    mass: Lanes = 0.0
    mixed, low, high = 0.0, math.inf, -math.inf
    for k in lanes(row.width(weights)):
        values, presence = row.read(output, k)
        weight = weights[row.at(k)]
        mass, mixed = muladd(weight, presence, mass), muladd(weight, presence * values, mixed)
        low = minimum(where(presence > 0.0, values, math.inf), low)
        high = maximum(where(presence > 0.0, values, -math.inf), high)
    whole = total(mass)
    # Rounding may not leave the forecasts' range: if all say 10, so do we.
    mean: float = minimum(maximum(total(mixed) / whole, smallest(low)), largest(high))
    return mean if whole > _NO_MASS else math.nan


@inline
def awake_shares(weights: Floats, row: Row, output: int, shares: Floats) -> bool:
    """Write the shares behind `weighted_mean`, and tell whether there are any."""
    mass: Lanes = 0.0
    for k in lanes(row.width(weights)):
        shares[k] = weights[row.at(k)] * row.read(output, k)[1]
        mass += shares[k]
    whole = total(mass)
    for k in lanes(row.width(weights)):
        shares[k] = where(whole > _NO_MASS, shares[k] / whole, 0.0)
    return whole > _NO_MASS


def fallback_weights(prior: Floats) -> Floats:
    """Return the prior, with a trace of weight for those whom it rules out, should they be alone."""
    return np.maximum(prior, TRACE)


@outline
def _fallback_mean(weights: Floats, row: Row, output: int) -> float:
    return weighted_mean(weights, row, output)


@outline
def _deviations(weights: Floats, row: Row, output: int, mean: float) -> tuple[float, float]:
    """Return the weighted means of x - mean and of |x - mean|, or NaN where `weighted_mean` does."""
    mass: Lanes = 0.0
    signed, absolute = 0.0, 0.0
    for k in lanes(weights.size):
        values, presence = row.read(output, k)
        deviations = weights[k] * presence * (values - mean)
        mass = muladd(weights[k], presence, mass)
        signed, absolute = signed + deviations, absolute + abs(deviations)
    whole = total(mass) if total(mass) > _NO_MASS else math.nan
    return total(signed) / whole, total(absolute) / whole


_LEARNED = -2.0
"""The size of a batch that has been learned before its end."""


class _Batch(Scalars):
    size: float = -1.0  # The largest summed regret; negative while the batch is empty.


class Blend(NamedTuple):
    learner: Weigher
    prior: Floats
    fallback: Floats
    weights: Floats
    regrets: Floats  # Of the open batch.
    drift: Floats
    roster: SeenSet
    batch: _Batch

    @classmethod
    def of(cls, learner: Weigher, prior: Floats) -> Self:
        weights, regrets, drift = (np.zeros_like(prior) for _ in range(3))
        fallback, roster = fallback_weights(prior), SeenSet.of(len(prior))
        return cls(learner, prior.copy(), fallback, weights, regrets, drift, roster, _Batch())

    def mean(self, row: Row, output: int) -> float:
        mean = weighted_mean(self.weights, row, output)
        return mean if mean == mean else _fallback_mean(self.fallback, row, output)

    def forecast(self, row: Row, loss: Loss, out: Floats, memo: Floats) -> None:
        for output in range(out.size):
            out[output] = self.mean(row, output)

    def explain(self, row: Row, loss: Loss, weights: Floats) -> None:
        for output in range(len(weights)):
            if not awake_shares(self.weights, row, output, weights[output]):
                awake_shares(self.fallback, row, output, weights[output])

    def observe(self, row: Row, loss: Loss, feedback: Feedback) -> None:
        if self.roster.note(row):
            self.learner.admit(self.roster.seen)
        for output, played in enumerate(feedback.played):
            mean = played if feedback.is_current else self.mean(row, output)
            if mean == mean:
                slope = feedback.weight * loss.slope(mean, feedback.outcome, output)
                # A loss may vanish at the outcome, and log loss has a pole at 1.
                if min(abs(mean - feedback.outcome), abs(mean - 1.0)) < CLOSE * abs(mean):
                    self.add_close_regrets(row, output, loss, feedback, mean, slope)
                else:
                    is_batch = feedback.is_current and feedback.batch_rows == 1
                    if not (is_batch and self.learn_at_once(row, mean, slope)):
                        self.add_regrets(row, output, mean, slope)
                if mean != played:
                    self.add_drift(row, output, loss, feedback, mean)

    def learn_at_once(self, row: Row, mean: float, slope: float) -> bool:
        """Learn a batch of one row and one output, if there is a shorter way, and tell if so."""
        return False

    def add_regrets(self, row: Row, output: int, mean: float, slope: float) -> None:
        is_open, size = self.batch.size >= 0.0, 0.0
        for k in lanes(self.regrets.size):
            values, presence = row.read(output, k)
            regrets = presence * slope * difference(mean, values)
            if is_open:
                # Regrets may cancel, as at the levels 0.1 and 0.9. A learner that is free of
                # units would take what rounding leaves of them for a full-sized regret.
                regrets += self.regrets[k]
                regrets = where(abs(regrets) > 1e-14 * abs(slope * values), regrets, 0.0)
            self.regrets[k] = regrets
            size = maximum(abs(regrets), size)
        self.batch.size = largest(size)

    @outline
    def add_close_regrets(
        self, row: Row, output: int, loss: Loss, feedback: Feedback, mean: float, slope: float
    ) -> None:
        """Like `add_regrets`, against the unrounded mean. What that leaves out is drift."""
        if slope == 0.0 and 0.0 < abs(mean - feedback.outcome) < CLOSE * abs(mean):
            self.add_kink(row, output, loss, feedback, mean)
        residue, spread = _deviations(self.weights, row, output, mean)
        if residue != residue:
            residue, spread = _deviations(self.fallback, row, output, mean)
        is_open, size = self.batch.size >= 0.0, 0.0
        for k in lanes(self.regrets.size):
            values, presence = row.read(output, k)
            earlier = where(is_open, self.regrets[k], 0.0)
            regrets = earlier + presence * slope * close_difference(mean, residue, spread, values)
            regrets = where(abs(regrets) > 1e-9 * abs(earlier), regrets, 0.0)  # They may cancel.
            self.drift[k] += presence * slope * (mean - values) - (regrets - earlier)
            self.regrets[k] = regrets
            size = maximum(abs(regrets), size)
        self.batch.size = largest(size)

    def add_kink(self, row: Row, output: int, loss: Loss, feedback: Feedback, mean: float) -> None:
        """Charge for a mean that the loss's slope took to be the outcome."""
        excess = loss.value(mean, feedback.outcome, output)
        excess -= loss.value(feedback.outcome, feedback.outcome, output)
        self.charge(row, output, feedback.weight * max(excess, 0.0))

    def add_drift(self, row: Row, output: int, loss: Loss, feedback: Feedback, mean: float) -> None:
        drift = loss.value(feedback.played[output], feedback.outcome, output)
        drift -= loss.value(mean, feedback.outcome, output)
        self.charge(row, output, feedback.weight * drift)

    def charge(self, row: Row, output: int, drift: float) -> None:
        for k in lanes(self.drift.size):
            self.drift[k] += drift * row.read(output, k)[1]

    def commit(self) -> None:
        if self.batch.size >= 0.0:
            self.learner.absorb(self.regrets, 1.0, self.batch.size)
            self.batch.size = -1.0
        self.learner.weigh(self.weights)

    def memo_width(self) -> int:
        return 0

    def bound(self, mixture: Floats | None) -> Floats:
        comparators = self.roster.comparators(self.prior, mixture)
        return self.learner.bound(comparators) + np.maximum(comparators.average(self.drift), 0.0)


class PolyBlend(Blend):
    """`Blend` around `UnitFree(PolyWeigher)`, which is quick enough to feel each pass over memory."""

    def learn_at_once(self, row: Row, mean: float, slope: float) -> bool:
        learner: Any = self.learner
        size: Lanes = 0.0
        for k in lanes(self.weights.size):
            values, presence = row.read(0, k)
            size = maximum(abs(presence * slope * difference(mean, values)), size)
        factor = learner.cover(largest(size))
        for k in lanes(self.weights.size):
            values, presence = row.read(0, k)
            regrets = presence * slope * difference(mean, values)
            self.weights[k] = learner.inner.absorb_and_weigh(k, factor * regrets)
        self.batch.size = _LEARNED
        return True

    def commit(self) -> None:
        learner: Any = self.learner
        if self.batch.size != _LEARNED:
            factor = learner.cover(self.batch.size) if self.batch.size >= 0.0 else 0.0
            for k in lanes(self.weights.size):
                self.weights[k] = learner.inner.absorb_and_weigh(k, factor * self.regrets[k])
        self.batch.size = -1.0
