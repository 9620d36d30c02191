"""Projection onto the usages in [0, 1] with a given sum, which shifts all logits alike."""

import math
from typing import NamedTuple

from ...core.arrays import Floats
from ...core.errors import ConvergenceError
from ...core.jit import inline, outline
from ...core.jit.lanes import (
    Lanes,
    inside,
    lanes,
    largest,
    maximum,
    minimum,
    smallest,
    total,
    where,
)
from ...core.numerics import exp
from .entropy import usage_and_slope

FAR = 1e300


class SumHull(NamedTuple):
    """The hull of the subsets with `size` members, where 0 < size < the number of components."""

    size: int
    binary: bool

    def project(self, logits: Floats, usage: Floats) -> float:
        return project_sum(logits, usage, self.size, self.binary, -FAR, FAR)[1]


@outline
def project_sum(
    logits: Floats, usage: Floats, size: int, binary: bool, low: float, high: float
) -> tuple[float, float]:
    """Project, holding the shift to [low, high]. Return the shift and the slack."""
    shift = _binary_shift(logits, size) if binary else _capped_shift(logits, size)
    shift = min(max(shift, low), high)
    mass: Lanes = 0.0
    for k in lanes(logits.size):
        logits[k] = minimum(logits[k] - shift, FAR if binary else 0.0)
        usage[k] = usage_and_slope(logits[k], binary)[0]
        mass += usage[k]
    return shift, abs(shift * (total(mass) - size))


@inline
def _shift_ceiling(logits: Floats, size: int) -> float:
    """Return a level above the capped shift, by bisection, which needs no exponentials.

    If fewer than `size` logits lie above some level, the shift is at most that level plus ln K.
    """
    low, high = _neighbours(logits, -FAR)[1], _neighbours(logits, FAR)[0]
    while high - low > 4.0 + 1e-15 * abs(high):
        middle, count = 0.5 * (low + high), 0.0
        for k in lanes(logits.size):
            count += where(inside(k) & (logits[k] > middle), 1.0, 0.0)
        low, high = (low, middle) if total(count) < size else (middle, high)
    return high + math.log(logits.size)


@inline
def _capped_shift(logits: Floats, size: int) -> float:
    """Solve Σ min(1, exp(θ - λ)) = size. Each pass caps those above 1 and rescales the rest."""
    shift, last_capped = _shift_ceiling(logits, size), -1.0
    while True:
        top, count = -FAR, 0.0
        for k in lanes(logits.size):
            top = maximum(where(inside(k) & (logits[k] <= shift), logits[k], -FAR), top)
            count += where(inside(k) & (logits[k] > shift), 1.0, 0.0)
        peak, capped, mass = largest(top), total(count), 0.0
        if capped <= last_capped or capped >= size:
            return shift
        for k in lanes(logits.size):
            mass += where(inside(k) & (logits[k] <= shift), exp(logits[k] - peak), 0.0)
        shift, last_capped = peak + math.log(total(mass) / (size - capped)), capped


@inline
def _binary_shift(logits: Floats, size: int) -> float:
    """Solve Σ σ(θ - λ) = size by Newton's method within a bracket."""
    reach = abs(math.log(size / max(logits.size - size, 0.5))) + 1.0
    low = _neighbours(logits, -FAR)[1] - reach
    high = _neighbours(logits, FAR)[0] + reach
    shift = min(max(0.0, low), high)
    for _ in range(2000):
        imbalance, slope = _imbalance(logits, size, shift)
        low, high = (shift, high) if imbalance > 0.0 else (low, shift)
        step = imbalance / slope
        if abs(step) <= 1e-8 + 1e-15 * abs(shift):  # The error after this step is its square.
            return shift + step
        shift = shift + step if low < shift + step < high else 0.5 * (low + high)
        if high - low <= 1e-15 * abs(shift):
            return shift
    raise ConvergenceError("The projection onto a sum did not converge.")


@outline
def _neighbours(logits: Floats, level: float) -> tuple[float, float]:
    """Return the largest logit up to `level` and the smallest above it."""
    below, above = -FAR, FAR
    for k in lanes(logits.size):
        below = maximum(where(inside(k) & (logits[k] <= level), logits[k], -FAR), below)
        above = minimum(where(inside(k) & (logits[k] > level), logits[k], FAR), above)
    return largest(below), smallest(above)


@inline
def _imbalance(logits: Floats, size: int, shift: float) -> tuple[float, float]:
    """Return ln(surplus/deficit), which is 0 at the right shift, and how fast it falls.

    Round each usage to 0 or 1. The surplus is what was rounded down and the deficit what was
    rounded up; ones beyond `size`, or short of it, count too. Unlike the plain sum, their ratio
    still fixes the shift when every usage is within 1e-16 of 0 or 1.
    """
    below, above = _neighbours(logits, shift)
    lost = lost_slope = gained = gained_slope = ones = 0.0
    lost_unit, gained_unit = exp(below - shift), exp(shift - above)
    for k in lanes(logits.size):
        up = logits[k] > shift
        scaled = where(inside(k), exp(where(up, above - logits[k], logits[k] - below)), 0.0)
        large = 1.0 / (1.0 + scaled * where(up, gained_unit, lost_unit))
        down_by, up_by = where(up, 0.0, scaled * large), where(up, scaled * large, 0.0)
        lost, lost_slope = lost + down_by, lost_slope + down_by * large
        gained, gained_slope = gained + up_by, gained_slope + up_by * large
        ones += where(inside(k) & up, 1.0, 0.0)
    extra = total(ones) - size
    surplus, falling = _side(below - shift, total(lost), total(lost_slope), extra)
    deficit, rising = _side(shift - above, total(gained), total(gained_slope), -extra)
    return surplus - deficit, falling + rising


@inline
def _side(log_unit: float, mass: float, slope: float, whole: float) -> tuple[float, float]:
    """Return ln(unit·mass + whole₊), and its derivative given that of the mass."""
    if whole <= 0.0:
        return log_unit + math.log(mass), slope / mass
    unit = math.exp(log_unit)
    return math.log(unit * mass + whole), unit * slope / (unit * mass + whole)
