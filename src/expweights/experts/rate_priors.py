"""Priors γ on the learning rate η in (0, ½], and Squint's integral over each.

With an expert's total regret R and total squared regret V, the integral is

    I(R, V) = ∫ η·exp(ηR - η²V) dγ(η)

Squint's own guarantee keeps the exponent below ln(1/prior) plus a few, so no logarithms are needed
in a run. `shift` divides the result by exp(shift), for pairs that no run can reach.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ..core.arrays import Floats, as_floats, require_within
from ..core.errors import InputError
from ..core.jit import inline
from ..core.jit.lanes import (
    Lanes,
    anywhere,
    lanes,
    maximum,
    minimum,
    muladd,
    sqrt,
    total,
    where,
)
from ..core.numerics import erfcx, exp, log
from ..core.weights.mixture import RateGrid
from .base import last_within


class Cells(NamedTuple):
    """A prior cut into intervals of rates, each with at least the stated mass."""

    low: Floats
    high: Floats
    log_masses: Floats


class RatePrior(Protocol):
    def integrate(self, regrets: Floats, variances: Floats, out: Floats, shift: float) -> None:
        """Write I(R, V)/exp(shift) for each expert, up to a factor that depends only on γ."""

    def bound(self, variance: Floats, divergence: Floats, log_span: Floats) -> Floats:
        """Return the closed-form bound on regret. `log_span` is ln(T + 1), for the improper γ."""

    def cells(self, rounds: int) -> Cells: ...


@inline
def peak(regret: Lanes, variance: Lanes) -> Lanes:
    """Return the largest value of ηR - η²V for η in [0, ½]."""
    rate = minimum(maximum(regret, 0.0) / maximum(2.0 * variance, 1e-300), 0.5)
    return rate * (regret - rate * variance)


@inline
def _inverse_width(variance: Lanes) -> Lanes:
    return 0.5 / sqrt(maximum(variance, 1e-200))


@inline
def _improper_integral(regret: Lanes, variance: Lanes, inverse: Lanes, shift: float) -> Lanes:
    """Return J(R, V)/exp(shift), where J is the integral of exp(ηR - η²V) over η in [0, ½].

    With q = 2√V, a = -R/q and b = (V - R)/q it is (√π/q)·exp(a²)·(erfc(a) - erfc(b)), written here
    in erfcx of non-negative numbers so that nothing overflows or cancels. `inverse` is 1/q.
    """
    a, b = -regret * inverse, (variance - regret) * inverse
    at_zero = erfcx(abs(a)) * (exp(-shift) if shift else 1.0)
    at_half = erfcx(abs(b)) * exp(0.5 * regret - 0.25 * variance - shift)
    ends = where(a >= 0.0, at_zero, -at_zero) - where(b >= 0.0, at_half, -at_half)
    at_peak = where((a < 0.0) & (b >= 0.0), 2.0 * exp(a * a - shift), 0.0)
    integral = math.sqrt(math.pi) * inverse * (ends + at_peak)

    # Near the origin the two ends cancel, and the Taylor series of the integrand is short.
    size, near = abs(regret) + variance, 0.5
    if anywhere((size > 0.0) & (size < 0.0625)):
        earlier, term = 0.0, 0.5
        for n in range(1, 15):
            earlier, term = term, (regret * term - variance * earlier) * (0.5 / n)
            near = muladd(term, 1.0 / (n + 1), near)
    return where(size < 0.0625, near * (exp(-shift) if shift else 1.0), integral)


def log_improper_integral(regret: float, variance: float) -> float:
    """Return ln J(R, V) for any R and V ≥ 0."""
    with np.errstate(all="ignore"):
        shift = float(peak(regret, variance))
        inverse = _inverse_width(variance)
        return shift + math.log(_improper_integral(np.float64(regret), variance, inverse, shift))


def _edges(lowest: float) -> tuple[Floats, Floats]:
    edges = 0.5 * np.exp(np.linspace(math.log(2.0 * lowest), 0.0, 4001))
    return edges[:-1], edges[1:]


class Improper(NamedTuple):
    """The density 1/η. It has no finite mass, yet pays only ln ln T for the choice of rate."""

    def integrate(self, regrets: Floats, variances: Floats, out: Floats, shift: float) -> None:
        # With many experts, a separate pass keeps the slow root and division from stalling the rest.
        is_long = out.size > 32
        for k in lanes(out.size if is_long else 0):
            out[k] = _inverse_width(variances[k])
        for k in lanes(out.size):
            inverse = out[k] if is_long else _inverse_width(variances[k])
            out[k] = _improper_integral(regrets[k], variances[k], inverse, shift)

    def bound(self, variance: Floats, divergence: Floats, log_span: Floats) -> Floats:
        price = divergence + np.log(0.5 + log_span)
        second_order = np.sqrt(2 * variance) * (1 + np.sqrt(2 * np.maximum(price, 0.0)))
        bound: Floats = second_order + 5 * np.logaddexp(0.0, price + math.log(2.0))
        return bound

    def log_density(self, rates: Floats) -> Floats:
        logs: Floats = -np.log(rates)
        return logs

    def cells(self, rounds: int) -> Cells:
        low, high = _edges(min(1 / (2 * rounds + 2), 0.25))
        return Cells(low, high, np.log(np.log(high / low) / (0.5 + math.log(rounds + 1))))


# The tanh-sinh rule on [0, 1], with each node's distance from both ends.
_STEPS = np.arange(-52, 53) / 16
_FROM_START = 1 / (1 + np.exp(-np.pi * np.sinh(_STEPS)))
_FROM_END = _FROM_START[::-1].copy()
_NODE_WEIGHTS = np.pi / 16 * np.cosh(_STEPS) * _FROM_START * _FROM_END


class _Density(Protocol):
    def times_rate(self, rate: Lanes) -> Lanes: ...


@inline
def _quadrature(density: _Density, regret: float, variance: float, shift: float) -> float:
    """Integrate on either side of the exponent's peak, as far as it takes to fall by 45."""
    centre = min(max(regret, 0.0) / max(2.0 * variance, 1e-300), 0.5)
    slope = max(-regret, regret - variance, 0.0)
    reach = 90.0 / max(slope + math.sqrt(slope * slope + 180.0 * variance), 1e-300)
    area = 0.0
    for left in (True, False):
        length = min(centre if left else 0.5 - centre, reach)
        start = centre - length if left else centre
        for j in lanes(_NODE_WEIGHTS.size if length > 0.0 else 0):
            along = length * _FROM_START[j]
            offset = where(left, length * _FROM_END[j], along)
            height = density.times_rate(start + along) * exp(-offset * (slope + variance * offset))
            area += total(length * _NODE_WEIGHTS[j] * height)
    return float(area * exp(peak(regret, variance) - shift))


class Conjugate(NamedTuple):
    """The density ∝ exp(aη - bη²), as if every expert began with R = a and V = b."""

    a: float = 0.0
    b: float = 0.0

    def times_rate(self, rate: Lanes) -> Lanes:
        return 2.0 * rate

    def integrate(self, regrets: Floats, variances: Floats, out: Floats, shift: float) -> None:
        shift += peak(self.a, self.b)
        for k in range(out.size):
            out[k] = _quadrature(self, regrets[k] + self.a, variances[k] + self.b, shift)

    def bound(self, variance: Floats, divergence: Floats, log_span: Floats) -> Floats:
        price, spread = divergence + log_improper_integral(self.a, self.b), variance + self.b
        inner = np.maximum(0.5 + price + np.log(np.maximum(2 * spread, 1e-300)) / 2, 0.0)
        bound: Floats = 2 * np.sqrt(spread * inner) + 5 * (price + math.log(20.0) / 2) - self.a
        return bound

    def log_density(self, rates: Floats) -> Floats:
        return rates * (self.a - self.b * rates) - log_improper_integral(self.a, self.b)

    def cells(self, rounds: int) -> Cells:
        low, high = _edges(1e-9)
        least = np.minimum(self.log_density(low), self.log_density(high))
        return Cells(low, high, least + np.log(high - low))


class ChernovVovk(NamedTuple):
    """The density ln 2/(η·ln²η), which pays ln ln V for the choice of rate."""

    def times_rate(self, rate: Lanes) -> Lanes:
        log_rate = log(rate)
        return math.log(2.0) / (log_rate * log_rate)

    def integrate(self, regrets: Floats, variances: Floats, out: Floats, shift: float) -> None:
        for k in range(out.size):
            out[k] = _quadrature(self, regrets[k], variances[k], shift)

    def bound(self, variance: Floats, divergence: Floats, log_span: Floats) -> Floats:
        span = np.log(np.maximum(2 * np.sqrt(variance) / (2 - math.sqrt(2)), 1.0))
        price = np.maximum(divergence + np.log(np.maximum(span**2, 1e-300) / math.log(2.0)), 0.0)
        bound: Floats = np.sqrt(2 * variance) * (1 + np.sqrt(2 * price)) + 5 * divergence + 4
        return bound

    def log_density(self, rates: Floats) -> Floats:
        logs: Floats = np.log(math.log(2.0) / (rates * np.log(rates) ** 2))
        return logs

    def cells(self, rounds: int) -> Cells:
        low, high = _edges(1e-9)
        return Cells(low, high, np.log(math.log(2.0) * (1 / np.log(low) - 1 / np.log(high))))


class _SquintGains(NamedTuple):
    regrets: Floats
    variances: Floats

    def gain(self, i: int, rate: float, k: slice) -> Lanes:
        return rate * (self.regrets[k] - rate * self.variances[k])


class OnGrid(NamedTuple):
    grid: RateGrid

    def integrate(self, regrets: Floats, variances: Floats, out: Floats, shift: float) -> None:
        gains = _SquintGains(regrets, variances)
        for k in lanes(out.size):
            out[k] = self.grid.mix_pairs(gains, k, shift)[0]

    def bound(self, variance: Floats, divergence: Floats, log_span: Floats) -> Floats:
        return self.grid.bound(variance, divergence)

    def cells(self, rounds: int) -> Cells:
        return Cells(self.grid.rates, self.grid.rates, self.grid.log_masses)


RatePriorChoice = str | Sequence[float] | RateGrid
"""A name, a conjugate prior's parameters (a, b), or a grid of your own."""


def as_rate_prior(choice: RatePriorChoice) -> Improper | Conjugate | ChernovVovk | OnGrid:
    if isinstance(choice, RateGrid):
        return OnGrid(RateGrid.of(choice.rates, np.exp(choice.log_masses)))
    if not isinstance(choice, str):
        parameters = as_floats(choice, "rate_prior, as a conjugate prior's (a, b),", (2,))
        require_within(parameters, "rate_prior", 0.0, 1e6)
        return Conjugate(*map(float, parameters))
    named: dict[str, Improper | Conjugate | ChernovVovk | OnGrid] = {
        "improper": Improper(),
        "uniform": Conjugate(),
        "cv": ChernovVovk(),
        "grid": OnGrid(RateGrid.halving()),
    }
    if choice not in named:
        raise InputError(
            f"Unknown rate_prior {choice!r}. Choose from {', '.join(named)}, "
            "a conjugate prior's (a, b), or an ew.RateGrid."
        )
    return named[choice]


def nodes_of(prior: Improper | Conjugate | ChernovVovk | OnGrid) -> RateGrid:
    """Return Gauss-Legendre nodes on each of 40 octaves: the posterior is never much narrower.

    Each has the prior's own mass about it, so they need not sum to 1. A grid is its own nodes.
    """
    if isinstance(prior, OnGrid):
        return prior.grid
    nodes, weights = np.polynomial.legendre.leggauss(12)
    tops = 2.0 ** -np.arange(1.0, 41)[:, None]
    rates, widths = (tops * (3 + nodes) / 4).ravel(), (tops * weights / 4).ravel()
    return RateGrid(rates, prior.log_density(rates) + np.log(widths))


def second_order_bound(
    prior: RatePrior, variance: Floats, divergence: Floats, rounds: int
) -> float:
    """Return the largest R for which ∫ exp(ηR - η²V) dγ(η) ≤ exp(KL) can hold.

    That inequality is the guarantee of Squint and iProd. The exponent is concave in η, so its
    lesser value at a cell's two ends gives a lower estimate of the integral, and a safe bound.
    """
    low, high, log_masses = prior.cells(rounds)
    at_low, at_high = (log_masses - divergence - rate * rate * variance for rate in (low, high))

    def excess(regret: float) -> float:
        logs = np.minimum(low * regret + at_low, high * regret + at_high)
        top = float(logs.max())
        return top + math.log(np.exp(logs - top).sum())

    return last_within(excess, float(prior.bound(variance, divergence, np.log1p([rounds]))[0]))
