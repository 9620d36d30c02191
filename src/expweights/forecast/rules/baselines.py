"""The rules that learn nothing: the mean and the median, weighted by prior and confidence."""

import math
from typing import NamedTuple

import numpy as np

from ...core.arrays import Floats
from ...core.jit import inline
from ...core.jit.lanes import Lanes, lanes, largest, maximum, minimum, smallest, total, where
from ...core.vectors import assign, fill
from ...experts.base import Comparators
from ..losses import Loss
from .protocol import Feedback, Row


class PriorWeigher(NamedTuple):
    """Inside a `Blend`, this is the mean."""

    prior: Floats

    def weigh(self, weights: Floats) -> None:
        assign(weights, self.prior)

    def absorb(self, regrets: Floats, factor: float, size: float) -> None:
        pass

    def admit(self, seen: Floats) -> None:
        pass

    def bound(self, comparators: Comparators) -> Floats:
        return np.full_like(comparators.divergence(), np.inf)


@inline
def _split(weights: Floats, row: Row, output: int, pivot: float) -> tuple[float, float, float]:
    """Return the weight at or below the pivot less that above it, and the nearest value each side."""
    lead: Lanes = 0.0
    below, above = -math.inf, math.inf
    for k in lanes(row.width(weights)):
        values, presence = row.read(output, k)
        mass = weights[row.at(k)] * presence
        lead += where(values <= pivot, mass, -mass)
        below = maximum(where((mass > 0.0) & (values <= pivot), values, -math.inf), below)
        above = minimum(where((mass > 0.0) & (values > pivot), values, math.inf), above)
    return total(lead), largest(below), smallest(above)


@inline
def _middle_of_few(weights: Floats, row: Row, output: int) -> tuple[float, float]:
    """Find the medians as the values with at most half the weight on each side."""
    mass: Lanes = 0.0
    for k in lanes(row.width(weights)):
        mass += weights[row.at(k)] * row.read(output, k)[1]
    half, low, high = (0.5 + 0.5e-12) * total(mass), math.inf, -math.inf
    for k in lanes(row.width(weights)):
        values, presence = row.read(output, k)
        under, over = 0.0, 0.0
        for other in range(row.width(weights)):
            value = row.values[output, other]
            weight = weights[row.place(other)]
            weight *= row.confidence[other] if row.confidence.size else 1.0
            under += where(value < values, weight, 0.0)
            over += where(value > values, weight, 0.0)
        is_middle = (weights[row.at(k)] * presence > 0.0) & (maximum(under, over) <= half)
        low = minimum(where(is_middle, values, math.inf), low)
        high = maximum(where(is_middle, values, -math.inf), high)
    return (smallest(low), largest(high)) if half > 0.0 else (math.nan, math.nan)


@inline
def middle_values(weights: Floats, row: Row, output: int) -> tuple[float, float]:
    """Return the lower and upper weighted medians, or NaN if nobody is awake.

    Among many it bisects on values: a few passes without branches, and no sorting.
    """
    if row.width(weights) <= 24:
        return _middle_of_few(weights, row, output)
    mass, high, _ = _split(weights, row, output, math.inf)
    low = _split(weights, row, output, -math.inf)[2]
    while low < high:
        pivot = 0.5 * (low + high)
        lead, below, above = _split(weights, row, output, pivot if pivot < high else low)
        if abs(lead) <= 1e-12 * mass:
            return below, above
        low, high = (low, below) if lead > 0.0 else (above, high)
    return (low, low) if mass > 0.0 else (math.nan, math.nan)


@inline
def median_shares(weights: Floats, row: Row, output: int, shares: Floats) -> None:
    """Write the shares behind the median. Forecasters who tie for the middle split it."""
    fill(shares, 0.0)
    for middle in middle_values(weights, row, output):
        tied: Lanes = 0.0
        for k in lanes(shares.size):
            values, presence = row.read(output, k)
            tied += where(values == middle, weights[k] * presence, 0.0)
        whole = max(2.0 * total(tied), 1e-300)
        for k in lanes(shares.size):
            values, presence = row.read(output, k)
            shares[k] += where(values == middle, weights[k] * presence / whole, 0.0)


class Median(NamedTuple):
    prior: Floats
    fallback: Floats

    def uses_prior(self, row: Row, output: int) -> bool:
        return _split(self.prior, row, output, math.inf)[0] > 0.0

    def forecast(self, row: Row, loss: Loss, out: Floats, memo: Floats) -> None:
        for output in range(out.size):
            weights = self.prior if self.uses_prior(row, output) else self.fallback
            low, high = middle_values(weights, row, output)
            out[output] = 0.5 * (low + high)

    def explain(self, row: Row, loss: Loss, weights: Floats) -> None:
        for output in range(len(weights)):
            prior = self.prior if self.uses_prior(row, output) else self.fallback
            median_shares(prior, row, output, weights[output])

    def observe(self, row: Row, loss: Loss, feedback: Feedback) -> None:
        pass

    def commit(self) -> None:
        pass

    def memo_width(self) -> int:
        return 0

    def bound(self, mixture: Floats | None) -> Floats:
        return Comparators(self.prior, mixture).average(np.full_like(self.prior, np.inf))
