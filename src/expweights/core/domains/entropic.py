"""Projections in unnormalised relative entropy, as kernels. They work on logarithms throughout."""

import math
from typing import NamedTuple

from ..arrays import Floats
from ..errors import ConvergenceError
from ..jit import inline, outline
from ..jit.lanes import Lanes, inside, lanes, largest, maximum, minimum, total, where
from ..numerics import exp, log
from ..softmax import StoredLogs, log_norm
from ..vectors import add_multiple, fill, magnitude
from .mahalanobis import Multiplier


class Rescale(NamedTuple):
    """Onto the vectors that sum to exp(log_mass), or to at most that."""

    log_mass: float
    at_most: bool

    def project(self, logs: Floats) -> None:
        peak, rest = log_norm(StoredLogs(logs), logs.size, 1.0)
        if not self.at_most or peak + rest > self.log_mass:
            for k in lanes(logs.size):
                logs[k] = (logs[k] - peak) + (self.log_mass - rest)


@inline
def _log_omega(x: Lanes) -> Lanes:
    """Return the v with v + eᵛ = x, by Newton's method from above."""
    v = minimum(x, log(maximum(x, 1.0)))
    for _ in range(6):
        power = exp(v)
        v = v - (v + power - x) / (1.0 + power)
    return v


class Lambert(NamedTuple):
    """Onto a ball: w = W(ν·y)/ν with Lambert's W, by Newton's method on the concave 1/‖w‖."""

    radius: float
    multiplier: Multiplier  # ν·radius
    scratch: Floats

    @outline
    def project(self, logs: Floats) -> None:
        moved, log_radius = self.scratch, math.log(self.radius)
        peak, rest = log_norm(StoredLogs(logs), logs.size, 2.0)
        if peak + rest <= log_radius:
            return
        for _ in range(200):
            multiplier, square, drift = self.multiplier.value, 0.0, 0.0
            shift = math.log(multiplier)
            for k in lanes(logs.size):
                moved[k] = _log_omega(logs[k] - log_radius + shift) - shift
                w = where(inside(k), exp(moved[k]), 0.0)
                square += w * w
                drift += w * w * w / (1.0 + multiplier * w)
            excess = math.sqrt(total(square)) - 1.0
            if abs(excess) < 1e-13 + 1e-15 * abs(shift):
                for k in lanes(logs.size):
                    logs[k] = moved[k] + log_radius
                return
            newton = multiplier + excess * total(square) / total(drift)
            self.multiplier.value = newton if newton > 0.0 else 0.1 * multiplier
        raise ConvergenceError("The projection onto the ball did not converge.")


class Counts(NamedTuple):
    """Independent Poisson counts, for a `Tilt` onto a polytope."""

    def mean(self, natural: Floats, tilt: Floats, mean: Floats) -> float:
        top: Lanes = 0.0
        for k in lanes(mean.size):
            mean[k] = exp(natural[k] + tilt[k])
            top = maximum(mean[k], top)
        return 1e-12 * largest(top)

    def covariance(self, mean: Floats, matrix: Floats) -> None:
        top = magnitude(mean)
        for i in range(mean.size):
            fill(matrix[i], 0.0)
            matrix[i, i] = max(mean[i], 1e-14 * top)

    def apply(self, natural: Floats, tilt: Floats) -> None:
        add_multiple(natural, 1.0, tilt)
