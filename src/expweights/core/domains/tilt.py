"""The KL projection of any distribution onto a constraint on its mean.

The answer is a tilt, dP ∝ exp⟨λ, w⟩·dP̃. Each Newton step for λ takes the distribution for a
Gaussian with the same mean and covariance, which makes the step a Mahalanobis projection.
"""

import math
from typing import NamedTuple, Protocol, Self

import numpy as np

from ..arrays import Floats
from ..errors import ConvergenceError
from ..jit import outline
from ..kernels import Scalars
from ..vectors import add_multiple, assign, dot, fill, magnitude, scale
from .mahalanobis import Metric, MetricProjection


class Tiltable(Protocol):
    """Says what a tilt does to the distribution with a given natural parameter."""

    def mean(self, natural: Floats, tilt: Floats, mean: Floats) -> float:
        """Write the tilted mean, and return how small an error in it is worth asking for."""

    def covariance(self, mean: Floats, matrix: Floats) -> None:
        """Write the lower triangle of the covariance that goes with the last `mean`."""

    def apply(self, natural: Floats, tilt: Floats) -> None:
        """Make the tilt part of the natural parameter."""


class TiltTotals(Scalars):
    support: float = 0.0  # At least the largest value of -⟨λ, w⟩ over the set.


class _Work(NamedTuple):
    metric: Metric
    mean: Floats
    goal: Floats
    step: Floats
    trial: Floats


class Tilt(NamedTuple):
    """Projects a natural parameter, starting from the tilt that served last time."""

    family: Tiltable
    region: MetricProjection
    tilt: Floats
    totals: TiltTotals
    scratch: _Work

    @classmethod
    def of(cls, family: Tiltable, region: MetricProjection, d: int) -> Self:
        work = _Work(Metric.identity(d), *(np.zeros(d) for _ in range(4)))
        return cls(family, region, np.zeros(d), TiltTotals(), work)

    def project(self, natural: Floats) -> None:
        if not self._solve(natural) and not self._anneal(natural):
            raise ConvergenceError(
                "No tilt was found that puts the mean in the domain. If rate times gradient is "
                "enormous, lower the rate or leave it at the default."
            )
        self.family.apply(natural, self.tilt)

    @outline
    def _anneal(self, natural: Floats) -> bool:
        """Solve for a flatter distribution first: squaring one about doubles its tilt."""
        halvings = math.ceil(math.log2(min(max(magnitude(natural), 1.0), 1e12)))
        scale(natural, 0.5**halvings)
        fill(self.tilt, 0.0)
        self.totals.support = 0.0
        for _ in range(halvings):
            self._solve(natural)
            scale(natural, 2.0)
            scale(self.tilt, 2.0)
            self.totals.support *= 2.0
        return self._solve(natural) or self._solve(natural)

    @outline
    def _solve(self, natural: Floats) -> bool:
        metric, mean, goal, step, trial = self.scratch
        tolerance = self.family.mean(natural, self.tilt, mean)
        if dot(self.tilt, self.tilt) == 0.0 and self._is_inside(tolerance):
            return True
        for attempt in range(100):
            self.family.covariance(mean, metric.rows)
            metric.factor()
            assign(goal, mean)
            metric.spread(goal, -1.0, self.tilt)
            self.region.project(metric, goal, trial)
            support = -dot(trial, goal)
            slack = max(self.totals.support + dot(self.tilt, goal), 0.0)
            assign(step, trial)
            add_multiple(step, -1.0, self.tilt)
            descent = self._slope() - slack

            # The new tilt is normal to the set at the goal, so it is right if it has that mean.
            tolerance = self.family.mean(natural, trial, mean)
            done, fraction = self._meets_goal(tolerance * (1.0 if attempt < 50 else 1e3)), 1.0
            while not (done or self._slope() - slack <= -0.1 * descent or fraction < 1e-40):
                fraction *= 0.5
                assign(trial, self.tilt)
                add_multiple(trial, fraction, step)
                self.family.mean(natural, trial, mean)
                descent = 0.0
            assign(self.tilt, trial)
            self.totals.support += fraction * (support - self.totals.support)
            if done:
                return True
        return False

    def _is_inside(self, tolerance: float) -> bool:
        metric, mean, goal, _, push = self.scratch
        for j in range(mean.size):
            fill(metric.rows[j], 0.0)
            metric.rows[j, j] = metric.variances[j] = 1.0
        assign(goal, mean)
        self.region.project(metric, goal, push)
        return self._meets_goal(tolerance)

    def _meets_goal(self, tolerance: float) -> bool:
        work, met = self.scratch, True
        for i in range(work.mean.size):
            met = met and abs(work.mean[i] - work.goal[i]) <= tolerance
        return met

    def _slope(self) -> float:
        work, slope = self.scratch, 0.0
        for i in range(work.mean.size):
            slope += (work.mean[i] - work.goal[i]) * work.step[i]
        return slope
