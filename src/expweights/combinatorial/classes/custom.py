"""Users' own classes, from a list of concepts or from linear constraints."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Floats, as_count, as_finite
from ...core.domains.nnls import nearest_mixture
from ...core.domains.polytope import linear_programme
from ...core.errors import ConvergenceError, InputError
from ..hulls.cones import ConeHull, Dual
from .base import LEAST_WEIGHT, TOLERANCE, Concepts, Mixture, as_names

MOST_COMPONENTS = 2000
MOST_CONSTRAINTS = 2000
MOST_LISTED = 100_000
MOST_ENUMERATED = 5000

_EMPTY = "No 0/1 vector meets all the constraints; relax one."


class ConceptList(Concepts):
    """Any concepts, as the rows of a 0/1 matrix. `components` may name its columns.

    >>> meals = ConceptList([[1, 1, 0], [0, 1, 1], [0, 0, 1]], ["soup", "fish", "cake"])
    >>> meals.decode(meals.best([0.1, 0.5, 0.3]))
    {'cake'}
    """

    def __init__(self, concepts: ArrayLike, components: Iterable[Hashable] | None = None) -> None:
        rows = as_finite(concepts, "concepts", (None, None))
        as_count(len(rows), "The number of concepts", most=MOST_LISTED)
        self.components = _as_components(components, rows.shape[1])
        for i, k in np.argwhere((rows != 0.0) & (rows != 1.0))[:1]:
            raise InputError(f"concepts[{i}, {k}] is {rows[i, k]:g}; a concept holds only 0 and 1.")
        self.concepts = np.unique(rows, axis=0)
        super().__init__(np.flatnonzero(np.ptp(rows, axis=0)), rows.min(axis=0))

    def hull(self, binary: bool) -> ConeHull:
        return ConeHull.of(Dual.of_corners(self.concepts[:, self.free]), binary)

    def _best(self, losses: Floats) -> Floats:
        return np.array(self.concepts[np.argmin(self.concepts @ losses)])

    def _holds(self, usage: Floats) -> bool:
        nearest = nearest_mixture(self.concepts, usage) @ self.concepts
        return bool(np.abs(nearest - usage).max() <= TOLERANCE)

    def _peel(self, usage: Floats) -> Mixture:
        weights = nearest_mixture(self.concepts, usage)
        return zip(
            weights[weights > LEAST_WEIGHT], self.concepts[weights > LEAST_WEIGHT], strict=True
        )

    def __repr__(self) -> str:
        return f"ConceptList({len(self.concepts)} concepts of {self.dimension} components)"


def constrained(
    A_ub: ArrayLike | None = None,
    b_ub: ArrayLike | None = None,
    A_eq: ArrayLike | None = None,
    b_eq: ArrayLike | None = None,
    components: Iterable[Hashable] | None = None,
) -> Concepts:
    """Return the class of 0/1 vectors c with `A_ub @ c <= b_ub` and `A_eq @ c == b_eq`.

    If a search finds at most 5000 of them, any constraints will do. A larger class is never listed,
    so its constraints must describe its hull: within the unit cube, they may have no fractional
    corner. Quotas on nested groups, bipartite matchings and flows are like that.

    >>> knapsacks = constrained(A_ub=[[3, 2, 2]], b_ub=[4])
    >>> knapsacks.best([-0.9, -0.5, -0.5])
    array([0., 1., 1.])
    """
    given = (A_eq, b_eq, "eq"), (A_ub, b_ub, "ub")
    blocks = [_as_block(*block) for block in given if block[0] is not None or block[1] is not None]
    if len({block.shape[1] for block in blocks}) != 1:
        raise InputError("Give A_ub, A_eq or both, each with one column for every component.")
    stacked = np.vstack(blocks)
    rows, limits = stacked[:, :-1], stacked[:, -1]
    as_count(len(rows), "The number of constraints", least=0, most=MOST_CONSTRAINTS)
    names = _as_components(components, rows.shape[1])
    equations = 0 if A_eq is None else len(blocks[0])
    found = _enumerate(np.vstack([rows, -rows[:equations]]), np.append(limits, -limits[:equations]))
    if found is None:
        return _Constrained(rows, limits, equations, names)
    if not len(found):
        raise InputError(_EMPTY)
    return ConceptList(found, components if components is None else names)


class _Constrained(Concepts):
    """The corners of `rows·u ≤ limits` within the unit cube. The first rows are equations."""

    def __init__(
        self, rows: Floats, limits: Floats, equations: int, components: Sequence[Hashable]
    ) -> None:
        self._rows, self._limits, self._equations = rows, limits, equations
        self.components, size = components, len(components)
        # Random corners reveal most free components, and most fractional polytopes. `_best` refuses
        # any other fractional corner when it meets one.
        corners = [
            self._best(losses) for losses in np.random.default_rng(0).normal(size=(100, size))
        ]
        for k in range(size):
            if all(corner[k] == corners[0][k] for corner in corners):
                corners.append(self._best((np.arange(size) == k) * (2.0 * corners[0] - 1.0)))
        super().__init__(np.flatnonzero(np.ptp(corners, axis=0)), np.min(corners, axis=0))

    def hull(self, binary: bool) -> ConeHull:
        rows, limits = self._rows[:, self.free], self._limits - self._rows @ self.constants
        if not binary:  # Only the binary entropy keeps usages below 1 by itself.
            size = len(self.free)
            rows, limits = np.vstack([rows, np.eye(size)]), np.append(limits, np.ones(size))
        return ConeHull.of(Dual.of_constraints(rows, limits, self._equations), binary)

    def _best(self, losses: Floats) -> Floats:
        (equal, upper), (sums, limits) = (
            np.split(part, [self._equations]) for part in (self._rows, self._limits)
        )
        costs = losses / (np.abs(losses).max() or 1.0)
        found = linear_programme(
            costs, A_ub=upper, b_ub=limits, A_eq=equal, b_eq=sums, bounds=(0, 1), method="highs-ds"
        )
        if not found.success:
            raise InputError(_EMPTY)
        corner: Floats = np.abs(found.x.round())
        for k in np.flatnonzero(np.abs(found.x - corner) > TOLERANCE)[:1]:
            raise InputError(
                f"The constraints have a corner where component {self.components[k]!r} is "
                f"{found.x[k]:g}, so they allow more than mixtures of concepts, and the class is "
                "too large to list. Add constraints that cut such corners off."
            )
        return corner

    def _holds(self, usage: Floats) -> bool:
        excess = self._rows @ usage - self._limits
        return bool(np.append(excess, -excess[: self._equations]).max(initial=0.0) <= TOLERANCE)

    def _peel(self, usage: Floats) -> Mixture:
        """Wolfe's method: keep adding the corner that most shortens the way to the usage."""
        corners, distance = self._best(0.5 - usage)[None], np.inf
        while True:
            weights = nearest_mixture(corners, usage)
            corners, weights = corners[weights > LEAST_WEIGHT], weights[weights > LEAST_WEIGHT]
            miss = weights @ corners - usage
            before, distance = distance, float(np.linalg.norm(miss))
            if distance <= 1e-9 or distance >= before:
                break
            corners = np.vstack([corners, self._best(miss)])
        if distance > 100 * TOLERANCE:
            raise ConvergenceError("No mixture of concepts was found for the usage vector.")
        return zip(weights, corners, strict=True)

    def __repr__(self) -> str:
        return f"constrained({len(self._rows)} constraints on {self.dimension} components)"


def _as_components(names: Iterable[Hashable] | None, count: int) -> Sequence[Hashable]:
    found = as_names(count if names is None else names, "The number of components", MOST_COMPONENTS)
    if len(found) != count:
        raise InputError(f"components has {len(found)} names, for {count} columns.")
    return found


def _as_block(matrix: Any, limits: Any, kind: str) -> Floats:
    """Return constraints with their limits as a last column, each scaled to entries up to 1."""
    if matrix is None or limits is None:
        raise InputError(f"A_{kind} and b_{kind} go together; give both.")
    rows = as_finite(matrix, f"A_{kind}", (None, None))
    sizes = np.abs(rows).max(axis=1, keepdims=True, initial=0.0)
    block = np.column_stack([rows, as_finite(limits, f"b_{kind}", (len(rows),))])
    return np.asarray(block / np.where(sizes > 0.0, sizes, 1.0))


def _enumerate(rows: Floats, limits: Floats) -> Floats | None:
    """List the 0/1 vectors with `rows·c ≤ limits`, an entry at a time, unless they are too many."""
    prefixes = np.zeros((1, 0))
    room = (limits - np.minimum(rows, 0.0).sum(axis=1))[None]  # If the later entries add the least.
    for column in rows.T:
        room = np.vstack([room + np.minimum(column, 0.0), room - np.maximum(column, 0.0)])
        prefixes = np.column_stack(
            [np.vstack([prefixes, prefixes]), np.repeat([0.0, 1.0], len(prefixes))]
        )
        viable = (room >= -1e-12).all(axis=1)
        prefixes, room = prefixes[viable], room[viable]
        if len(prefixes) > 4 * MOST_ENUMERATED:  # Some prefixes have no completion.
            return None
    return prefixes if len(prefixes) <= MOST_ENUMERATED else None
