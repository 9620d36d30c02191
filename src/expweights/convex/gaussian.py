"""The Gaussian prior: the linear update on linear losses, and a Gaussian posterior otherwise."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import LARGEST_VALUE, Floats, as_finite, as_positive, as_weight, require_within
from ..core.errors import InputError
from ..core.learner import FeedbackSource, Game
from ..core.weights.families import GaussianFamily
from ..core.weights.linear import Mirror, RateRule
from ..core.weights.rates import (
    FromLengths,
    FromRadius,
    InverseRoot,
    RadiusEstimate,
    Scheduled,
    Squares,
    as_schedule,
)
from .base import Algorithm, Choices, MirrorAlgorithm, Prior, as_start
from .curved import CurvedNewton, IsotropicPosterior, Newton, NewtonTuning
from .linear_descent import descend
from .preconditioned import CorrelatedFamily, FromWhitened, as_metric, whitened_extent
from .surrogates import GivenCurvature, Quadratic, as_quadratic, ranks_of


class Gaussian(Prior):
    """A normal distribution. `variance` is a number, one for each axis, or a covariance matrix.

    As a prior, its mean is by default the domain's centre. Actions depend on the rate and the
    variance only through their product, the step.
    """

    def __init__(self, mean: ArrayLike | None = None, variance: ArrayLike = 1.0) -> None:
        self.mean = None if mean is None else as_finite(mean, "start", (None,)).copy()
        self.variance = as_finite(variance, "variance").copy()
        if self.variance.ndim < 2:
            require_within(
                self.variance, "variance", 1 / LARGEST_VALUE, math.inf, "It is positive."
            )
        elif not _is_positive_definite(self.variance):
            raise InputError("A matrix of variances must be symmetric and positive definite.")

    @property
    def covariance(self) -> Floats:
        return self.variance if self.variance.ndim == 2 else self.variance * np.eye(len(self.mean))

    def _sample(self, rng: np.random.Generator, count: int) -> Floats:
        if self.variance.ndim == 2:
            return rng.multivariate_normal(self.mean, self.variance, count, method="eigh")
        return rng.normal(self.mean, np.sqrt(self.variance), (count, len(self.mean)))

    def kl(self, other: "Gaussian") -> float:
        self._require_like(other)
        shift = self.mean - other.mean
        if max(self.variance.ndim, other.variance.ndim) < 2:
            ratios, whitened = self.variance / other.variance, shift / np.sqrt(other.variance)
        else:
            whiten = np.linalg.inv(np.linalg.cholesky(other.covariance))
            ratios = np.linalg.eigvalsh(whiten @ self.covariance @ whiten.T).astype(np.float64)
            whitened = whiten @ shift
        with np.errstate(divide="ignore"):
            return float(np.sum(ratios - 1.0 - np.log(np.maximum(ratios, 0.0)) + whitened**2) / 2.0)

    def algorithm(self, choices: Choices) -> Algorithm:
        prior = self.moved(as_start(choices.domain, self.mean), self.variance)
        if self.variance.shape != (len(prior.mean),) * self.variance.ndim:
            raise InputError(
                f"variance has shape {self.variance.shape}, unlike {choices.domain!r}."
            )
        if isinstance(choices.surrogate, GivenCurvature):
            return _NewtonAlgorithm(prior, choices, Quadratic())
        if (surrogate := as_quadratic(choices.surrogate)) is None:
            raise InputError(
                "A Gaussian prior takes the linear surrogate or ew.Quadratic. "
                f"For {choices.surrogate!r}, use ew.Finite on a grid or a sample of points."
            )
        is_isotropic = self.variance.ndim == 0
        if surrogate.is_linear() and (is_isotropic or not choices.has_constant_rate()):
            return _DescentAlgorithm(prior, choices)
        if is_isotropic and surrogate.beta == 0.0 and np.ndim(surrogate.alpha) == 0:
            return _StronglyConvexAlgorithm(prior, choices, surrogate.alpha)
        return _NewtonAlgorithm(prior, choices, surrogate)

    @staticmethod
    def moved(mean: Floats, variance: Any) -> "Gaussian":
        """Return a posterior, whose variance may be 0."""
        gaussian = Gaussian()
        gaussian.mean, gaussian.variance = mean.copy(), np.asarray(variance, dtype=np.float64)
        return gaussian


def _is_positive_definite(matrix: Floats) -> bool:
    square = matrix.shape == (len(matrix),) * 2
    symmetric = square and np.abs(matrix - matrix.T).max() <= 1e-9 * np.abs(matrix).max()
    return bool(symmetric and np.linalg.eigvalsh(matrix)[0] > 0.0)


class _DescentAlgorithm(MirrorAlgorithm):
    prior: Gaussian

    def __init__(self, prior: Gaussian, choices: Choices) -> None:
        domain, lazy, tuned = choices.domain, choices.is_lazy(False), choices.rate is None
        start, variance, family = prior.mean.copy(), prior.variance, None
        rate_rule: RateRule
        if variance.ndim:
            domain.matrix_size()
            family = CorrelatedFamily(start, as_metric(variance), domain.mahalanobis(), 0.0 * start)
        if choices.rate is not None:
            factor = 1.0 if variance.ndim else float(variance)
            rate_rule = Scheduled(as_schedule(choices.rate, "step"), factor)
        elif variance.ndim:
            extent = whitened_extent(domain, start, variance, lazy)
            rate_rule = FromWhitened(_tuned_step(extent, lazy), as_metric(variance))
        else:
            rate_rule = _tuned_step(RadiusEstimate.of(domain, start, may_double=not lazy), lazy)
        self.kernel = self.mirror = Mirror.of(
            family or GaussianFamily(start, domain.euclidean()),
            np.zeros(domain.dimension),
            rate_rule,
            lazy,
            tuned,
        )
        self.prior = prior

    def posterior(self, action: Floats) -> Gaussian:
        return Gaussian.moved(action, self.prior.variance)

    def bound(self, comparator: Floats, game: Game) -> float:
        return self.mirror.bound(comparator - self.prior.mean)

    def shortcut(self, game: Game, source: FeedbackSource, actions: Floats) -> bool:
        return self.prior.variance.ndim == 0 and descend(game, source, actions)


def _tuned_step(extent: RadiusEstimate, lazy: bool) -> FromRadius:
    span = 1.0 if lazy else float(extent.sizes.diameter / extent.sizes.radius)
    return FromRadius(FromLengths(span / math.sqrt(2.0), Squares()), extent)


def _constant(rate: object) -> float:
    if isinstance(rate, InverseRoot) or callable(rate):
        raise InputError(
            "With curvature, the step or rate must be a constant: curvature makes the steps fall."
        )
    return math.inf if rate == math.inf else as_positive(rate, "step")


class _StronglyConvexAlgorithm(Algorithm):
    prior: Gaussian
    kernel: IsotropicPosterior

    def __init__(self, prior: Gaussian, choices: Choices, alpha: float) -> None:
        self.prior, self.rate = prior, math.inf if choices.rate is None else _constant(choices.rate)
        ridge, region = 1.0 / (self.rate * float(prior.variance)), choices.domain.euclidean()
        self.kernel = IsotropicPosterior.of(
            prior.mean, ridge, alpha, region, choices.is_lazy(False)
        )

    def posterior(self, action: Floats) -> Gaussian:
        if not self.kernel.totals.rounds:
            return self.prior
        return Gaussian.moved(action, 1.0 / (self.rate * self.kernel.precision(0.0)))

    def gaps(self) -> tuple[float, float]:
        kernel, totals = self.kernel, self.kernel.totals
        if not totals.rounds or math.isinf(self.rate):
            return float(totals.last_price), float(totals.prices)
        growths = kernel.precision(0.0) / np.array([kernel.precision(-1.0), kernel.ridge])
        last, whole = len(kernel.start) * np.log(growths) / (2.0 * self.rate)
        return float(totals.last_price - last), float(totals.prices - whole)

    def bound(self, comparator: Floats, game: Game) -> float:
        shift = comparator - self.prior.mean
        return float(0.5 * self.kernel.ridge * shift @ shift + self.kernel.totals.prices)

    def curvature(self, comparator: Floats, game: Game) -> float:
        return self.kernel.curvature(comparator)


class _NewtonAlgorithm(Algorithm):
    prior: Gaussian
    kernel: Newton | CurvedNewton

    def __init__(self, prior: Gaussian, choices: Choices, surrogate: Quadratic) -> None:
        domain, retention, (alpha, beta) = choices.domain, 1.0, surrogate
        d, has_alpha, is_tuned = domain.matrix_size(), bool(np.any(alpha)), choices.rate is None
        rate = 1.0 if choices.rate is None else _constant(choices.rate)
        tunes_step = is_tuned and beta != 0.0 and prior.variance.ndim == 0 and not has_alpha
        if is_given := isinstance(choices.surrogate, GivenCurvature):
            retention -= as_weight(choices.surrogate.forgetting, "forgetting", below=1.0)
        extent = RadiusEstimate.of(domain, prior.mean, may_double=tunes_step)
        tuning = NewtonTuning(beta or 0.0, beta is None, tunes_step, extent, is_given and is_tuned)
        self.prior, self.rate = prior, as_positive(rate, "step")
        steps, lazy = self.rate * prior.variance, choices.is_lazy(False)
        self.kernel = Newton.of(prior.mean, steps, domain.mahalanobis(), tuning, retention, lazy)
        if is_given:
            self.curvature_sink = self.kernel.row_curvature
        if has_alpha:
            curvatures, directions = ranks_of(alpha, "alpha", d)
            self.kernel = CurvedNewton(self.kernel, directions, curvatures)

    @property
    def newton(self) -> Newton:
        return self.kernel if isinstance(self.kernel, Newton) else self.kernel.newton

    def current_rate(self) -> float:
        state, variance = self.newton.posterior, self.prior.variance
        if not self.newton.tuning.tunes_step:
            return self.rate
        return float(1.0 / (state.ridge[0] * state.totals.priors * variance))

    def posterior(self, action: Floats) -> Gaussian:
        root = self.newton.posterior.root()
        return Gaussian.moved(action, root.T @ root / self.current_rate())

    def gaps(self) -> tuple[float, float]:
        totals, half = self.newton.totals, 0.5 / self.current_rate()
        last = totals.last_price - half * totals.last_growth
        return float(last), float(totals.prices - half * totals.growth)

    def bound(self, comparator: Floats, game: Game) -> float:
        kernel, variance = self.newton, self.prior.variance
        shift = comparator - kernel.posterior.start
        pull = np.linalg.solve(variance, shift) if variance.ndim == 2 else shift / variance
        priors = 1.0 if kernel.tuning.tunes_step else kernel.posterior.totals.priors
        prices = kernel.totals.prices + kernel.totals.moves + kernel.charges.at(comparator)
        return float(0.5 * priors * shift @ pull / self.current_rate() + prices)

    def curvature(self, comparator: Floats, game: Game) -> float:
        return 0.5 * self.newton.squares.at(comparator)
