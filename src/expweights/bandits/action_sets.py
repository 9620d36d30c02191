"""Sets of actions, each with coordinates of its own in which it is well scaled and has full rank.

The algorithms see only *points* in those coordinates. Users see only *actions*.
"""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Floats, Ints, as_count, as_finite
from ..core.domains import Ball, Box, Domain, L1Ball, Polytope, Simplex
from ..core.domains.nnls import nearest_mixture
from ..core.errors import InputError
from ..core.vectors import add_multiple, assign
from .design import optimal_design, span_of
from .vertices import spanning_vertices

MOST_LISTED_DIMENSIONS = 2_000
MOST_POLYTOPE_DIMENSIONS = 100


class Placement(Protocol):
    def place(self, point: Floats, index: int, action: Floats) -> None:
        """Write the action that a point stands for. It is a kernel."""


class ActionSet:
    """What a bandit needs to know of its actions, whichever algorithm it runs."""

    placement: Placement
    dimension: int
    """The length of an action."""
    rank: int
    """The length of a point."""

    def as_member(self, action: ArrayLike, name: str) -> Floats:
        """Return an action as an array, refusing one outside the set's convex hull."""
        raise NotImplementedError

    def minimiser(self, loss_vector: Floats) -> Floats:
        raise NotImplementedError

    def point_of(self, action: Floats) -> Floats:
        raise NotImplementedError

    def action_at(self, point: Floats) -> Floats:
        action = np.zeros(self.dimension)
        self.placement.place(point, -1, action)
        return action

    def loss_vector(self, inner: Floats) -> Floats:
        """Convert a loss vector on points to one on actions, up to a constant."""
        raise NotImplementedError

    def extremes(self, rows: Floats) -> tuple[Floats, Floats]:
        """Return the least and the greatest loss of any action, for each loss vector."""
        raise NotImplementedError


class _Body(ActionSet):
    domain: Domain

    def as_member(self, action: ArrayLike, name: str) -> Floats:
        return self.domain.as_member(action, name)

    def minimiser(self, loss_vector: Floats) -> Floats:
        return self.domain.minimiser(loss_vector)


def _extremes_over(actions: Floats, rows: Floats) -> tuple[Floats, Floats]:
    parts = np.array_split(rows, 1 + min(len(rows), len(rows) * len(actions) // 2**16))
    found = [(losses.min(axis=0), losses.max(axis=0)) for losses in (actions @ p.T for p in parts)]
    least, greatest = np.concatenate(found, axis=1)
    return least, greatest


class _ActionTable(NamedTuple):
    actions: Floats

    def place(self, point: Floats, index: int, action: Floats) -> None:
        assign(action, self.actions[index])


class FiniteSet(ActionSet):
    """The rows of a table. Its points have second moment I under the optimal design."""

    def __init__(self, actions: Floats, intercept: bool) -> None:
        self.actions, self.placement = actions, _ActionTable(actions)
        self.dimension = actions.shape[1]
        as_count(min(actions.shape), "The smaller side of actions", most=MOST_LISTED_DIMENSIONS)
        # If every action is 0, the constant feature keeps the rank above 0.
        features = np.column_stack([actions, np.full(len(actions), intercept or not actions.any())])
        basis = span_of(features)
        self.design = optimal_design(features @ basis)
        self._to_points = basis @ self.design.whitening
        self.points = features @ self._to_points
        self.rank = self.points.shape[1]
        constant = self.points @ (self.design.masses @ self.points)
        self.spans_constants = bool(np.abs(constant - 1.0).max() < 1e-9)

    def as_member(self, action: ArrayLike, name: str) -> Floats:
        member = as_finite(action, name, (self.dimension,))
        if not (self.actions == member).all(axis=1).any():
            units = np.maximum(np.abs(self.actions).max(axis=0), 1e-12 * np.abs(self.actions).max())
            # Clipping keeps a distant action outside the hull, and its square finite.
            points, target = (np.clip(x / (units + 1e-200), -2, 2) for x in (self.actions, member))
            if not np.linalg.norm(nearest_mixture(points, target) @ points - target) <= 1e-6:
                raise InputError(f"{name} must be one of the actions, or an average of some.")
        return member

    def minimiser(self, loss_vector: Floats) -> Floats:
        return np.array(self.actions[np.argmin(self.actions @ loss_vector)])

    def point_of(self, action: Floats) -> Floats:
        return np.asarray(np.append(action, 1.0) @ self._to_points)

    def action_at(self, point: Floats) -> Floats:
        return np.asarray((self.design.masses * (self.points @ point)) @ self.actions)

    def loss_vector(self, inner: Floats) -> Floats:
        return self._to_points[:-1] @ inner

    def extremes(self, rows: Floats) -> tuple[Floats, Floats]:
        return _extremes_over(self.actions, rows)


class _Stretch(NamedTuple):
    origin: Floats
    widths: Floats
    low: Floats
    high: Floats
    free: Ints

    def place(self, point: Floats, index: int, action: Floats) -> None:
        if point.size < action.size:
            assign(action, self.origin)
        for j in range(point.size):
            i = self.free[j]
            action[i] = min(
                max(self.origin[i] + self.widths[j] * point[j], self.low[i]), self.high[i]
            )


class StretchedSet(_Body):
    """A unit ball, cube or simplex, stretched along its axes and moved."""

    domain: Ball | L1Ball | Box | Simplex

    def __init__(self, domain: Ball | L1Ball | Box | Simplex) -> None:
        self.domain, self.dimension = domain, domain.dimension
        ones = np.ones(domain.dimension)
        if isinstance(domain, Box):
            low, high, self.origin = domain.low.copy(), domain.high.copy(), domain.centre.copy()
        elif isinstance(domain, Simplex):
            low, high, self.origin = 0.0 * ones, ones, 0.0 * ones
        else:
            low, high, self.origin = -domain.radius * ones, domain.radius * ones, 0.0 * ones
        self._free = np.flatnonzero(high > self.origin)
        self._widths, self.rank = (high - self.origin)[self._free], _as_rank(len(self._free))
        self.placement = _Stretch(self.origin, self._widths, low, high, self._free)

    def point_of(self, action: Floats) -> Floats:
        return np.asarray((action - self.origin)[self._free] / self._widths)

    def loss_vector(self, inner: Floats) -> Floats:
        vector = np.zeros(self.dimension)
        vector[self._free] = inner / self._widths
        return vector

    def extremes(self, rows: Floats) -> tuple[Floats, Floats]:
        if isinstance(self.domain, Simplex):
            return rows.min(axis=1), rows.max(axis=1)
        if isinstance(self.domain, Box):
            reach = np.abs(rows) @ (self.domain.high - self.origin)
        elif isinstance(self.domain, Ball):
            reach = self.domain.radius * np.sqrt(np.einsum("ij,ij->i", rows, rows))
        else:
            reach = self.domain.radius * np.abs(rows).max(axis=1)
        middle = rows @ self.origin
        return middle - reach, middle + reach


class _Frame(NamedTuple):
    origin: Floats
    axes: Floats

    def place(self, point: Floats, index: int, action: Floats) -> None:
        assign(action, self.origin)
        for j in range(point.size):
            add_multiple(action, point[j], self.axes[j])


class PolytopeSet(_Body):
    """A polytope as {z: Cz ≤ 1} within its affine hull, with CᵀC = I and its centre at 0."""

    def __init__(self, domain: Polytope) -> None:
        from scipy.linalg import null_space

        self.domain, self.dimension = domain, domain.dimension
        free, faces = null_space(domain.normals[~domain.loose]), domain.normals[domain.loose]
        self.rank = _as_rank(free.shape[1])
        as_count(self.rank, "A bandit's polytope's dimension", most=MOST_POLYTOPE_DIMENSIONS)
        slacks = domain.offsets[domain.loose] - faces @ domain.centre
        normals, root = np.linalg.qr(faces @ free / slacks[:, None])
        self.normals = normals * (1.0 + 1e-12)  # Rounding then leaves every action inside.
        self._to_points: Floats = free @ root.T
        self._frame = _Frame(domain.centre.copy(), np.linalg.solve(root.T, free.T).copy())
        self.placement = self._frame
        self.vertices = spanning_vertices(self.normals)

    def point_of(self, action: Floats) -> Floats:
        return (action - self._frame.origin) @ self._to_points

    def loss_vector(self, inner: Floats) -> Floats:
        return self._to_points @ inner

    def extremes(self, rows: Floats) -> tuple[Floats, Floats]:
        """Cover only the vertices that are known: the rest would cost an LP for each row."""
        return _extremes_over(self._frame.origin + self.vertices @ self._frame.axes, rows)


def _as_rank(free_directions: int) -> int:
    if free_directions == 0:
        raise InputError("The domain is a single point, so there is nothing to choose; widen it.")
    return free_directions


def as_body(domain: Domain) -> StretchedSet | PolytopeSet:
    if isinstance(domain, Ball | L1Ball | Box | Simplex):
        return StretchedSet(domain)
    if isinstance(domain, Polytope) and domain.bounded:
        return PolytopeSet(domain)
    raise InputError(
        f"A bandit needs a bounded domain, which {domain!r} is not. Use ew.Ball or ew.Box, or add "
        "inequalities."
    )
