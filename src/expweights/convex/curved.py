"""The Gaussian posterior on quadratic surrogates, with its mean projected into a domain.

With A the precision over the rate, the surrogate ⟨u - w, g⟩ + ½·(u - w)ᵀM(u - w) gives

    A ← A + M        w̃ ← w̃ - A⁻¹(g + M(w̃ - w))        w ← the projection of w̃ in the metric A

and a greedy learner then sets w̃ = w. A lazy one needs the term M(w̃ - w), since its surrogate is
centred on the projected point. Each round costs the certificate a *price* of ½·gᵀA⁻¹g.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ..core.arrays import Floats
from ..core.domains.euclidean import Projection
from ..core.domains.mahalanobis import Metric, MetricProjection
from ..core.jit.lanes import lanes, muladd, total
from ..core.kernels import Scalars
from ..core.sources import Examples
from ..core.vectors import add_multiple, assign, dot, fill, lead, squared_distance
from ..core.weights.gaussian import GaussianPosterior
from ..core.weights.rates import RadiusEstimate
from .charges import Charges
from .preconditioned import as_metric


class CurvedTotals(Scalars):
    rounds: float = 0.0
    prices: float = 0.0
    last_price: float = 0.0
    growth: float = 0.0  # Of ln det A.
    last_growth: float = 0.0
    pending_growth: float = 0.0
    longest: float = 0.0
    moves: float = 0.0  # The most that raising the prior's precision can have cost.
    squares: float = 0.0  # Σ‖w_t - w_1‖² if isotropic, and otherwise Σ‖g‖² over the flat rounds.


class IsotropicPosterior(NamedTuple):
    """The closed form for M = α·I, where A is a number and a round costs O(d)."""

    mean: Floats
    start: Floats
    moved: Floats  # Σ (w_t - w_1)
    totals: CurvedTotals
    region: Projection
    ridge: float
    alpha: float
    lazy: bool

    @classmethod
    def of(cls, start: Floats, ridge: float, alpha: float, region: Projection, lazy: bool) -> Self:
        state = start.copy(), start.copy(), np.zeros_like(start), CurvedTotals()
        return cls(*state, region, ridge, alpha, lazy)

    def precision(self, rounds_ahead: float) -> float:
        return self.ridge + self.alpha * (self.totals.rounds + rounds_ahead)

    def act(self, action: Floats) -> None:
        assign(action, self.mean)
        self.region.project(action)

    def learn(self, action: Floats, gradient: Floats) -> None:
        step, square = 1.0 / self.precision(1.0), 0.0
        for k in lanes(action.size):
            mean, moved = self.mean[k] if self.lazy else action[k], action[k] - self.start[k]
            self.mean[k] = mean - step * muladd(self.alpha, mean - action[k], gradient[k])
            self.moved[k] += moved
            square = muladd(moved, moved, square)
        totals = self.totals
        totals.rounds += 1.0
        totals.squares += total(square)
        totals.last_price = 0.5 * step * dot(gradient, gradient)
        totals.prices += totals.last_price

    def curvature(self, comparator: Floats) -> float:
        """Return ½·α·Σ‖u - w_t‖². This is never compiled."""
        shift, totals = comparator - self.start, self.totals
        squares = shift @ (totals.rounds * shift - 2.0 * self.moved) + totals.squares
        return 0.5 * self.alpha * max(float(squares), 0.0)


class _Constant(Scalars):
    value: float = 0.0


class SumOfSquares(NamedTuple):
    """The function u ↦ Σ weight·⟨direction, u - action⟩², expanded around a fixed origin."""

    origin: Floats
    triangle: Floats
    vector: Floats
    constant: _Constant

    @classmethod
    def around(cls, origin: Floats) -> Self:
        return cls(origin.copy(), np.zeros((len(origin),) * 2), np.zeros_like(origin), _Constant())

    def add(self, weight: float, direction: Floats, action: Floats) -> None:
        played = lead(direction, action, self.origin)
        for i in range(direction.size):
            # Whole vectors are quicker than a triangle's ragged edge, and `at` ignores the rest.
            add_multiple(self.triangle[i][: (i | 7) + 1], weight * direction[i], direction)
        add_multiple(self.vector, weight * played, direction)
        self.constant.value += weight * played * played

    def clear(self, origin: Floats) -> None:
        assign(self.origin, origin)
        for i in range(self.vector.size):
            fill(self.triangle[i], 0.0)
        fill(self.vector, 0.0)
        self.constant.value = 0.0

    def at(self, point: Floats) -> float:
        """Return the sum at a point. This is never compiled."""
        shift, matrix = point - self.origin, np.tril(self.triangle) + np.tril(self.triangle, -1).T
        return max(float(shift @ (matrix @ shift - 2.0 * self.vector) + self.constant.value), 0.0)


class NewtonTuning(NamedTuple):
    """How the curvature M = β·ggᵀ and the prior's step are chosen."""

    beta: float
    tunes_beta: bool  # β = 1/(2·G·diameter), with G the longest gradient so far.
    tunes_step: bool  # The prior's step follows β·radius² to within a factor of 2.
    extent: RadiusEstimate
    curves_flat_rounds: bool  # With no curvature, β = 1/(diameter·√Σ‖g‖²), so that steps fall.


class _CurvatureTotals(Scalars):
    given: float = 0.0
    slope: float = 0.0
    curvature: float = 0.0


class RowCurvature(NamedTuple):
    """A `CurvatureSink` for a loss of ⟨w, row⟩: g = slope·row and M = curvature·row·rowᵀ."""

    row: Floats
    totals: _CurvatureTotals

    def record(self, examples: Examples, t: int, slope: float) -> None:
        examples.design.write(t, 1.0, self.row)
        self.totals.given, self.totals.slope = 1.0, slope
        prediction, target = examples.predictions[t], examples.targets[t]
        self.totals.curvature = examples.loss.curvature(prediction, target)


class Newton(NamedTuple):
    """The posterior for any M, taken one rank at a time at O(d²) each."""

    posterior: GaussianPosterior
    region: MetricProjection
    squares: SumOfSquares
    charges: Charges  # For the epochs that ended when a guessed radius doubled.
    row_curvature: RowCurvature
    totals: CurvedTotals
    tuning: NewtonTuning
    retention: float
    lazy: bool
    scratch: Floats

    @classmethod
    def of(
        cls,
        start: Floats,
        steps: Floats,
        region: MetricProjection,
        tuning: NewtonTuning,
        retention: float,
        lazy: bool,
    ) -> Self:
        """Start from A⁻¹ = `steps`: a number, a diagonal or a matrix."""
        d = len(start)
        posterior = GaussianPosterior.of(start, np.ones(d) / (steps if steps.ndim < 2 else 1.0))
        if steps.ndim == 2:
            posterior.rows[:, :d], posterior.variances[:] = as_metric(steps)
        sums = SumOfSquares.around(start), Charges.around(start)
        sink = RowCurvature(np.zeros(d), _CurvatureTotals())
        return cls(
            posterior, region, *sums, sink, CurvedTotals(), tuning, retention, lazy, np.zeros(d)
        )

    def act(self, action: Floats) -> None:
        posterior = self.posterior
        assign(action, posterior.mean)
        self.region.project(Metric(posterior.rows, posterior.variances), action, self.scratch)
        if not self.lazy:
            assign(posterior.mean, action)

    def learn(self, action: Floats, gradient: Floats) -> None:
        recorded, totals = self.row_curvature.totals, self.totals
        direction, slope, curvature = self.row_curvature.row, recorded.slope, recorded.curvature
        if not recorded.given:
            direction, slope, curvature = gradient, 1.0, self._tune(action, gradient)
        if self.tuning.curves_flat_rounds and curvature == 0.0 and totals.pending_growth == 0.0:
            totals.squares += dot(gradient, gradient)
            if totals.squares > 0.0:
                diameter = self.tuning.extent.sizes.diameter
                curvature = slope * slope / (diameter * math.sqrt(totals.squares))
        totals.last_price = 0.5 * slope * slope * self.observe(action, direction, slope, curvature)
        totals.prices += totals.last_price
        totals.growth += totals.pending_growth
        totals.last_growth, totals.pending_growth, recorded.given = totals.pending_growth, 0.0, 0.0
        if self.retention < 1.0:
            # Restoring the prior every d/4 rounds keeps the average cost at O(d²).
            slack = min(0.25 * action.size * (1.0 - self.retention), 0.5)
            self.posterior.forget(self.retention, slack)

    def observe(self, action: Floats, direction: Floats, slope: float, curvature: float) -> float:
        """Update on slope·z + ½·curvature·z², for z = ⟨direction, u - action⟩. Return z's variance."""
        posterior = self.posterior
        slope += curvature * lead(direction, posterior.mean, action)
        variance = posterior.observe(direction, slope, curvature)
        self.squares.add(curvature, direction, action)
        self.totals.pending_growth += math.log(posterior.totals.growth)
        return variance

    def add_curvature(self, action: Floats, directions: Floats, curvatures: Floats) -> None:
        """Add Σ curvature·direction·directionᵀ to the curvature of the round about to be learned."""
        for n in range(curvatures.size):
            self.observe(action, directions[n], 0.0, curvatures[n])

    def _tune(self, action: Floats, gradient: Floats) -> float:
        """Return this round's β, and raise the prior's precision if β has fallen."""
        beta, tunes_beta, tunes_step, extent, _ = self.tuning
        length = math.sqrt(dot(gradient, gradient))
        if length == 0.0:
            return 0.0
        if extent.doubles_at(action):
            self._restart(action)
        posterior, before = self.posterior, self.totals.longest
        self.totals.longest = longest = max(before, length)
        if tunes_beta:
            beta = 0.5 / (longest * extent.sizes.diameter)
        if tunes_step:
            wanted = 1.0 / (beta * extent.sizes.radius * extent.sizes.radius)
            if before == 0.0:
                posterior.restart(wanted)
            elif wanted > 2.0 * posterior.ridge[0] * posterior.totals.priors:
                posterior.add_prior(wanted / posterior.ridge[0] - posterior.totals.priors)
                # That drew the mean from the action, by no more than its distance from the start.
                self.totals.moves += longest * math.sqrt(squared_distance(action, posterior.start))
        return beta

    def _restart(self, action: Floats) -> None:
        """Close the epoch, and centre the next prior on the action. The curvature term runs on."""
        posterior, totals = self.posterior, self.totals
        precision = posterior.ridge[0] * posterior.totals.priors
        self.charges.add_epoch(totals.prices + totals.moves, 0.5 * precision, posterior.start)
        assign(posterior.start, action)
        totals.longest = totals.prices = totals.growth = totals.moves = 0.0


class CurvedNewton(NamedTuple):
    """`Newton`, with one fixed matrix added to each round's curvature, at O(d²) for each rank."""

    newton: Newton
    directions: Floats
    bends: Floats  # The curvature along each direction.

    def act(self, action: Floats) -> None:
        self.newton.act(action)

    def learn(self, action: Floats, gradient: Floats) -> None:
        self.newton.add_curvature(action, self.directions, self.bends)
        self.newton.learn(action, gradient)
