"""The domains that have closed forms, and what every domain tells of itself."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats, as_count, as_finite, as_positive
from ..errors import InputError

MOST_DIMENSIONS = 100_000_000
TOLERANCE = 1e-8
"""A point may lie outside a domain by this fraction of the domain's size, for rounding."""


class Domain:
    """A closed convex set."""

    dimension: int
    centre: Floats
    diameter: float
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

    def _holds(self, point: Floats) -> bool | np.bool:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.dimension})"


class Reals(Domain):
    """All of d-dimensional space. Its centre is 0."""

    diameter = math.inf

    def _holds(self, point: Floats) -> bool:
        return True


class Orthant(Domain):
    """The points with no negative entry. Its centre is taken to be all ones."""

    diameter = math.inf

    def __init__(self, d: int) -> None:
        super().__init__(d)
        self.centre += 1.0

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


class L1Ball(_NormBall):
    """The points whose absolute entries sum to at most `radius`."""

    order = 1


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

    def _holds(self, point: Floats) -> bool | np.bool:
        slack = TOLERANCE * (self.high - self.low) + 1e-15 * np.abs(self.centre)
        return bool(((self.low - slack <= point) & (point <= self.high + slack)).all())

    def __repr__(self) -> str:
        limits = (np.array2string(limit, threshold=6) for limit in (self.low, self.high))
        return "Box({}, {})".format(*limits)
