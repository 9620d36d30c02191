"""Projections in the metric of a precision matrix A, as kernels.

A point that needs no projection costs at most O(d²). Each kernel starts from its last solution.
"""

import math
from typing import NamedTuple, Protocol, Self

import numpy as np

from ..arrays import Floats
from ..errors import ConvergenceError
from ..jit import outline
from ..jit.lanes import Lanes, lanes, total
from ..kernels import Scalars
from ..vectors import add_multiple, assign, dot, fill, scale
from .euclidean import OntoBall, Projection
from .nnls import Nnls


class Metric(NamedTuple):
    """The covariance A⁻¹ = Σ_j variance_j·row_j·row_jᵀ, with unit lower-triangular rows."""

    rows: Floats
    variances: Floats

    @classmethod
    def identity(cls, d: int) -> Self:
        return cls(np.eye(d), np.ones(d))

    @classmethod
    def of(cls, precision: Floats) -> Self:
        """Factor a precision matrix. NumPy raises if it is not positive definite."""
        from scipy.linalg import solve_triangular

        root = solve_triangular(np.linalg.cholesky(precision), np.eye(len(precision)), lower=True)
        return cls(np.ascontiguousarray(root / root.diagonal()[:, None]), root.diagonal() ** 2)

    @outline
    def factor(self) -> None:
        """Factor the covariance that lies in the rows' lower triangle, lifting it if singular."""
        rows, variances = self.rows, self.variances
        for j in range(variances.size):
            variances[j] = 1e-13 * rows[j, j]
        for j in range(variances.size - 1, -1, -1):
            variances[j] = max(rows[j, j], variances[j])
            inverse = 1.0 / variances[j]
            for i in range(j):
                if rows[j, i] != 0.0:
                    add_multiple(rows[i][: i + 1], -rows[j, i] * inverse, rows[j])
            assign(rows[j][:j], rows[j], inverse)
            rows[j, j] = 1.0

    @outline
    def spread(self, target: Floats, factor: float, vector: Floats) -> None:
        """Add factor·A⁻¹·vector to the target."""
        for j in range(vector.size):
            row = self.rows[j][: j + 1]
            add_multiple(target[: j + 1], factor * self.variances[j] * dot(row, vector), row)

    @outline
    def whiten(self, vector: Floats) -> None:
        """Change to coordinates in which the metric is Euclidean."""
        for j in range(vector.size - 1, -1, -1):
            if vector[j] != 0.0:
                add_multiple(vector[:j], -vector[j], self.rows[j])
                vector[j] /= math.sqrt(self.variances[j])

    @outline
    def sharpen(self, vector: Floats) -> None:
        """Multiply by A."""
        self.whiten(vector)
        for j in range(vector.size):
            vector[j] = vector[j] / math.sqrt(self.variances[j]) - dot(vector[:j], self.rows[j])


class MetricProjection(Protocol):
    def project(self, metric: Metric, point: Floats, push: Floats) -> None:
        """Move a point y to the w in a convex set with least (w - y)ᵀA(w - y). Write A(w - y)."""


class Unconstrained(NamedTuple):
    def project(self, metric: Metric, point: Floats, push: Floats) -> None:
        fill(push, 0.0)


class Multiplier(Scalars):
    value: float = 0.0


class Sphere(NamedTuple):
    """Onto a ball: w = (I + ν·A⁻¹)⁻¹y, by Newton's method on 1/‖w‖, which is concave in ν."""

    ball: OntoBall
    multiplier: Multiplier
    scratch: tuple[Floats, Metric, Floats, Floats]

    @classmethod
    def of(cls, d: int, radius: float) -> Self:
        scratch = np.zeros((d, d)), Metric.identity(d), np.zeros(d), np.zeros(d)
        return cls(OntoBall(radius), Multiplier(), scratch)

    def project(self, metric: Metric, point: Floats, push: Floats) -> None:
        fill(push, 0.0)
        if dot(point, point) > self.ball.radius**2:
            self._search(metric, point)
            self.ball.project(point)
            assign(push, point, -self.multiplier.value)

    @outline
    def _search(self, metric: Metric, point: Floats) -> None:
        covariance, shifted, moved, drift = self.scratch
        for i in range(point.size):
            fill(covariance[i], 0.0)
            for j in range(i, point.size):
                weight = metric.variances[j] * metric.rows[j, i]
                add_multiple(covariance[i][: i + 1], weight, metric.rows[j])
        for attempt in range(100):
            for i in range(point.size):
                assign(shifted.rows[i], covariance[i], self.multiplier.value)
                shifted.rows[i, i] += 1.0
            shifted.factor()
            assign(moved, point)
            shifted.sharpen(moved)
            length = math.sqrt(dot(moved, moved))
            excess = length / self.ball.radius - 1.0
            # Rounding in a badly conditioned metric may put the first tolerance out of reach.
            if abs(excess) < (1e-12 if attempt < 20 else 1e-7):
                assign(point, moved)
                return
            scale(moved, 1.0 / length)
            fill(drift, 0.0)
            metric.spread(drift, 1.0, moved)
            shifted.sharpen(drift)
            self.multiplier.value = max(self.multiplier.value + excess / dot(moved, drift), 0.0)
        raise ConvergenceError("The projection onto the ball did not converge.")


class Faces(NamedTuple):
    """Onto normals·w ≤ offsets: the dual is non-negative least squares, a column for each face."""

    normals: Floats
    offsets: Floats
    euclidean: Projection  # Removes rounding errors, where that is cheap.
    solver: Nnls
    scratch: tuple[Floats, Floats, Floats, Floats]

    @classmethod
    def of(cls, normals: Floats, offsets: Floats, euclidean: Projection) -> Self:
        count, d = normals.shape
        scratch = np.zeros(count), np.zeros((d, d)), np.zeros((count, d + 1)), np.zeros(d)
        return cls(normals.copy(), offsets.copy(), euclidean, Nnls.of(count, d + 1), scratch)

    def project(self, metric: Metric, point: Floats, push: Floats) -> None:
        excesses, _, _, extra = self.scratch
        fill(push, 0.0)
        for attempt in range(30):  # A long way, or a badly conditioned metric, leaves a remainder.
            worst, rounding = 0.0, 1e-12 * math.sqrt(dot(point, point))
            for n in range(excesses.size):
                excesses[n] = dot(point, self.normals[n]) - self.offsets[n]
                worst = max(worst, excesses[n])
            if worst <= (rounding if attempt else 0.0):
                return
            if not self._solve_dual(metric, extra):
                # Rounding has made the inequalities inconsistent, so relax them by that much.
                if worst <= rounding:
                    return
                for n in range(excesses.size):
                    excesses[n] -= 0.5 * rounding
                if not self._solve_dual(metric, extra):
                    raise ConvergenceError("The projection onto the polytope did not converge.")
            metric.spread(point, 1.0, extra)
            add_multiple(push, 1.0, extra)
            self.euclidean.project(point)

    @outline
    def _solve_dual(self, metric: Metric, push: Floats) -> bool:
        """Write A(w - y), given each face's excess at y. Tell whether any w meets all the faces."""
        excesses, axes, columns, _ = self.scratch
        fill(push, 0.0)
        d, distance = push.size, 0.0
        for j in range(d):
            deviation = math.sqrt(metric.variances[j])
            for i in range(j + 1):
                axes[i, j] = deviation * metric.rows[j, i]
        for n in range(excesses.size):
            column = columns[n][:d]
            fill(column, 0.0)
            for i in range(d):
                if self.normals[n, i] != 0.0:
                    add_multiple(column, -self.normals[n, i], axes[i])
            distance = max(distance, excesses[n] / math.sqrt(dot(column, column)))
        # The solution is accurate when measured in units near the distance that the point moves.
        for _ in range(4):
            for n in range(excesses.size):
                columns[n, d] = excesses[n] / distance
            self.solver.solve(columns)
            misfit = self.solver.misfit()
            if misfit > 1e-2:
                for n in range(excesses.size):
                    if self.solver.weights[n] > 0.0:
                        force = self.solver.weights[n] * distance / (misfit * misfit)
                        add_multiple(push, -force, self.normals[n])
                return True
            if misfit < 1e-14:
                break
            distance /= misfit
        return False


class Corners(NamedTuple):
    """Onto an L1 ball: non-negative least squares, a column for each of its 2d vertices."""

    radius: float
    solver: Nnls
    scratch: Floats

    @classmethod
    def of(cls, d: int, radius: float) -> Self:
        return cls(radius, Nnls.of(2 * d, d + 1), np.zeros((2 * d, d + 1)))

    def project(self, metric: Metric, point: Floats, push: Floats) -> None:
        length: Lanes = 0.0
        for k in lanes(point.size):
            length += abs(point[k])
        fill(push, 0.0)
        if total(length) > self.radius:
            self._mix(metric, point, push)

    @outline
    def _mix(self, metric: Metric, point: Floats, push: Floats) -> None:
        columns, weights, d, nearest = self.scratch, self.solver.weights, point.size, math.inf
        for n in range(2 * d):
            column = columns[n][:d]
            assign(column, point, -1.0)
            column[n % d] += self.radius if n < d else -self.radius
            metric.whiten(column)
            nearest = min(nearest, math.sqrt(dot(column, column)))
        mass = 0.0
        for n in range(2 * d):
            columns[n, d] = nearest
        self.solver.solve(columns)
        for n in range(2 * d):
            mass += weights[n]
        for i in range(d):
            moved = self.radius * (weights[i] - weights[d + i]) / mass
            push[i], point[i] = moved - point[i], moved
        metric.sharpen(push)


class EuclideanMetric(NamedTuple):
    """A Euclidean projection, by a kernel that serves any metric."""

    region: MetricProjection
    scratch: tuple[Metric, Floats]

    @classmethod
    def of(cls, region: MetricProjection, d: int) -> Self:
        return cls(region, (Metric.identity(d), np.zeros(d)))

    def project(self, point: Floats) -> None:
        self.region.project(self.scratch[0], point, self.scratch[1])
