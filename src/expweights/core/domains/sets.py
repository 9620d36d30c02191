"""The domains that have closed forms, and the base class of all domains."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats, as_count, as_finite, as_positive, require_within
from ..callbacks import VectorCallback
from ..errors import InputError
from ..jit import bind
from .entropic import Lambert, Rescale
from .euclidean import (
    CalledProjection,
    NoProjection,
    OntoBall,
    OntoBox,
    OntoSimplex,
    Projection,
    SoftThreshold,
)
from .mahalanobis import (
    Corners,
    Faces,
    Metric,
    MetricProjection,
    Multiplier,
    Sphere,
    Unconstrained,
)

MOST_DIMENSIONS = 100_000_000
MOST_DIMENSIONS_SQUARED = 10_000
"""The limit for anything that holds a d x d matrix."""
TOLERANCE = 1e-8
"""A point may lie outside a domain by this fraction of the domain's size, for rounding."""


def project_with(region: Projection, point: Floats) -> None:
    region.project(point)


def _project_in(region: MetricProjection, metric: Metric, point: Floats, push: Floats) -> None:
    region.project(metric, point, push)


class Domain:
    """A closed convex set, with its projections.

    For a set of your own, subclass this and write `project` in plain Python, or have `euclidean`
    return a kernel. Either serves gradient descent. Exponentiated gradient needs `entropic`, and
    the second-order learners need `mahalanobis`.

    >>> Simplex(3).project([1.0, 0.5, -2.0])
    array([0.75, 0.25, 0.  ])
    """

    dimension: int
    centre: Floats
    diameter: float = math.inf
    """At least the largest distance between two points. It is infinite for an unbounded set."""

    def __init__(self, d: int) -> None:
        self.dimension = as_count(d, "The dimension", most=MOST_DIMENSIONS)
        self.centre = np.zeros(self.dimension)

    def contains(self, point: ArrayLike) -> bool:
        """Tell whether a point lies in the set, to within rounding."""
        return bool(self._holds(as_finite(point, "the point", (self.dimension,))))

    __contains__ = contains

    def as_member(self, point: ArrayLike, name: str) -> Floats:
        """Return a point as an array, refusing one outside the set."""
        member = as_finite(point, name, (self.dimension,))
        if not self._holds(member):
            raise InputError(
                f"{name} lies outside the domain {self!r}; domain.project(point) gives the "
                "nearest point inside."
            )
        return member

    def reach(self, point: Floats) -> float:
        """Return at least the largest distance from a point of the set to another."""
        return self.diameter

    def project(self, point: ArrayLike, metric: ArrayLike | None = None) -> Floats:
        """Return the w in the set with least (w - point)ᵀ·metric·(w - point), by default ‖·‖²."""
        moved = as_finite(point, "the point", (self.dimension,)).copy()
        if metric is None:
            bind(project_with, self.euclidean(), moved)()
            return moved
        matrix = as_finite(metric, "metric", (self.dimension, self.dimension))
        try:
            factors = Metric.of((matrix + matrix.T) / 2.0)
        except np.linalg.LinAlgError:
            raise InputError("metric must be a positive definite matrix.") from None
        bind(_project_in, self.mahalanobis(), factors, moved, np.zeros_like(moved))()
        return moved

    def project_entropy(self, point: ArrayLike) -> Floats:
        """Return the w ≥ 0 in the set with least Σ w·ln(w/point) - w, for a positive point."""
        given = as_finite(point, "the point", (self.dimension,))
        require_within(given, "the point", 5e-324, math.inf, "Every entry must be positive.")
        logs = np.log(given)
        bind(project_with, self.entropic(), logs)()
        return np.exp(logs)

    def minimiser(self, direction: ArrayLike) -> Floats:
        """Return a point of the set with the least ⟨w, direction⟩."""
        costs = as_finite(direction, "direction", (self.dimension,))
        point = self._lowest(costs) if costs.any() else self.centre.copy()
        if point is None:
            raise InputError(
                f"No point of {self!r} is best: a linear loss falls without end on it. "
                "Compare with the points of a bounded domain."
            )
        return point

    def euclidean(self) -> Projection:
        """Return a new kernel for the Euclidean projection."""
        if type(self).project is Domain.project:
            raise InputError(f"{self!r} has no projection; give it a `project` method.")
        d = self.dimension
        return CalledProjection(VectorCallback.of(self.project, "the projected point", d, d))

    def entropic(self) -> Projection:
        """Return a new kernel for the projection of logarithms in relative entropy."""
        raise InputError(f"{self!r} has no relative-entropy projection; use ew.GradientDescent.")

    def mahalanobis(self) -> MetricProjection:
        """Return a new kernel for the projection in a given metric."""
        raise InputError(f"{self!r} has no Mahalanobis projection; use ew.GradientDescent.")

    def matrix_size(self) -> int:
        """Return the dimension, refusing one too large for a d x d matrix."""
        name = "The dimension, for a method that keeps a d x d matrix,"
        return as_count(self.dimension, name, most=MOST_DIMENSIONS_SQUARED)

    def _holds(self, point: Floats) -> bool | np.bool:
        distance = np.linalg.norm(self.project(point) - point)
        return bool(distance <= TOLERANCE * (np.linalg.norm(point) + np.linalg.norm(self.centre)))

    def _lowest(self, costs: Floats) -> Floats | None:
        if math.isinf(self.diameter):
            return None
        return self.project(self.centre - 1e8 * self.diameter * costs / np.linalg.norm(costs))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.dimension})"


class Reals(Domain):
    """All of d-dimensional space. Its centre is 0."""

    def euclidean(self) -> Projection:
        return NoProjection()

    entropic = euclidean

    def mahalanobis(self) -> MetricProjection:
        return Unconstrained()

    def _holds(self, point: Floats) -> bool:
        return True


class Orthant(Domain):
    """The points with no negative entry. Its centre is taken to be all ones."""

    def __init__(self, d: int) -> None:
        super().__init__(d)
        self.centre += 1.0

    def euclidean(self) -> Projection:
        return OntoBox(np.zeros(self.dimension), np.full(self.dimension, math.inf))

    def entropic(self) -> Projection:
        return NoProjection()

    def mahalanobis(self) -> MetricProjection:
        return Faces.of(-np.eye(self.matrix_size()), np.zeros(self.dimension), self.euclidean())

    def _lowest(self, costs: Floats) -> Floats | None:
        return np.zeros(self.dimension) if costs.min() >= 0.0 else None

    def _holds(self, point: Floats) -> bool | np.bool:
        return bool(point.min() >= -TOLERANCE * np.abs(point).max())


class Simplex(Domain):
    """The distributions over d things: non-negative entries that sum to 1."""

    diameter = math.sqrt(2.0)

    def __init__(self, d: int) -> None:
        super().__init__(d)
        self.centre += 1.0 / d

    def reach(self, point: Floats) -> float:
        return math.sqrt(max(1.0 + point @ point - 2.0 * point.min(), 0.0))

    def euclidean(self) -> Projection:
        return OntoSimplex()

    def entropic(self) -> Projection:
        return Rescale(0.0, at_most=False)

    def mahalanobis(self) -> MetricProjection:
        return Faces.of(*self.inequalities(), self.euclidean())

    def inequalities(self) -> tuple[Floats, Floats]:
        """Return the C and b for which this set is C·w ≤ b."""
        d = self.matrix_size()
        return np.vstack([-np.eye(d), np.ones(d), -np.ones(d)]), np.append(np.zeros(d), [1.0, -1.0])

    def _lowest(self, costs: Floats) -> Floats:
        return np.eye(1, self.dimension, int(costs.argmin())).ravel()

    def _holds(self, point: Floats) -> bool | np.bool:
        return bool(point.min() >= -TOLERANCE and abs(point.sum() - 1.0) <= 100 * TOLERANCE)


class _NormBall(Domain):
    order: int

    def __init__(self, d: int, radius: float = 1.0) -> None:
        super().__init__(d)
        self.radius = as_positive(radius, "radius")
        self.diameter = 2.0 * self.radius

    def reach(self, point: Floats) -> float:
        return self.radius + float(np.linalg.norm(point))

    def _holds(self, point: Floats) -> bool | np.bool:
        return np.linalg.norm(point, self.order) <= self.radius * (1.0 + TOLERANCE)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.dimension}, radius={self.radius:g})"


class Ball(_NormBall):
    """The points within Euclidean distance `radius` of 0."""

    order = 2

    def euclidean(self) -> Projection:
        return OntoBall(self.radius)

    def entropic(self) -> Projection:
        return Lambert(self.radius, Multiplier(value=1.0), np.zeros(self.dimension))

    def mahalanobis(self) -> MetricProjection:
        return Sphere.of(self.matrix_size(), self.radius)

    def _lowest(self, costs: Floats) -> Floats:
        scaled: Floats = costs / np.abs(costs).max()
        return scaled * (-self.radius / float(np.linalg.norm(scaled)))


class L1Ball(_NormBall):
    """The points whose absolute entries sum to at most `radius`."""

    order = 1

    def euclidean(self) -> Projection:
        return SoftThreshold(self.radius, np.zeros(self.dimension))

    def entropic(self) -> Projection:
        return Rescale(math.log(self.radius), at_most=True)

    def mahalanobis(self) -> MetricProjection:
        return Corners.of(self.matrix_size(), self.radius)

    def _lowest(self, costs: Floats) -> Floats:
        i = int(np.abs(costs).argmax())
        return np.eye(1, self.dimension, i).ravel() * math.copysign(self.radius, -costs[i])


class Box(Domain):
    """The points with low ≤ w ≤ high in every entry. One of the two may be a single number."""

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        limits = np.atleast_1d(as_finite(low, "low"), as_finite(high, "high"))
        shapes = {limit.shape for limit in limits} - {(1,)}
        if len(shapes) > 1 or any(len(shape) > 1 for shape in shapes):
            raise InputError(
                "low and high must be vectors of one length, not of shapes "
                f"{limits[0].shape} and {limits[1].shape}."
            )
        self.low, self.high = (limit.copy() for limit in np.broadcast_arrays(*limits))
        super().__init__(len(self.low))
        if (self.low > self.high).any():
            i = np.argmax(self.low > self.high)
            raise InputError(
                f"The box is empty: low[{i}] is {self.low[i]:g}, above high[{i}], {self.high[i]:g}."
            )
        self.centre = (self.low + self.high) / 2.0
        self.diameter = float(np.linalg.norm(self.high - self.low))

    def reach(self, point: Floats) -> float:
        return float(np.linalg.norm(np.maximum(point - self.low, self.high - point)))

    def euclidean(self) -> Projection:
        return OntoBox(self.low.copy(), self.high.copy())

    def entropic(self) -> Projection:
        remedy = "Exponentiated gradient needs room for positive weights."
        require_within(self.high, "high", 5e-324, math.inf, remedy)
        with np.errstate(divide="ignore"):
            return OntoBox(np.log(np.maximum(self.low, 0.0)), np.log(self.high))

    def mahalanobis(self) -> MetricProjection:
        axes = np.eye(self.matrix_size())
        return Faces.of(np.vstack([axes, -axes]), np.append(self.high, -self.low), self.euclidean())

    def _lowest(self, costs: Floats) -> Floats:
        return np.where(costs > 0.0, self.low, self.high)

    def _holds(self, point: Floats) -> bool | np.bool:
        slack = TOLERANCE * (self.high - self.low) + 1e-15 * np.abs(self.centre)
        return bool(((self.low - slack <= point) & (point <= self.high + slack)).all())

    def __repr__(self) -> str:
        limits = (np.array2string(limit, threshold=6) for limit in (self.low, self.high))
        return "Box({}, {})".format(*limits)
