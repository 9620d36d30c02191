"""Non-negative least squares: a kernel that starts from its last solution, and two calls to it."""

import math
from typing import NamedTuple, Self

import numpy as np

from ..arrays import Floats, Ints
from ..errors import ConvergenceError
from ..jit import bind, outline
from ..vectors import add_multiple, assign, dot, fill

_INDEPENDENT = 1e-13
"""A column must leave the span of those in use by this fraction of its length."""


class _Factors(NamedTuple):
    """The columns in use, as `triangle[i]`-weighted sums of the orthonormal `basis[:i + 1]`."""

    used: Ints
    basis: Floats
    triangle: Floats
    trial: Floats
    residual: Floats
    lengths: Floats  # Of every column. Negative marks one that may not enter.


class Nnls(NamedTuple):
    """Minimises ‖Σ_j weights_j·columns_j - target‖ over weights ≥ 0, for a target (0, ..., 0, 1).

    This is the active-set method of Lawson and Hanson, "Solving Least Squares Problems". Projection
    onto a polytope, given by its faces or by its vertices, has this form. A solve starts from the
    columns that had weight last time; at most `height` of them have weight afterwards.

    >>> solver = Nnls.of(count=3, height=2)
    >>> solver.solve(np.array([[-1.0, 1.0], [3.0, 1.0], [1.0, -1.0]]))
    >>> solver.weights.round(6)
    array([0.75, 0.25, 0.  ])
    """

    weights: Floats
    scratch: _Factors

    @classmethod
    def of(cls, count: int, height: int) -> Self:
        """Make room for `count` columns of length `height`."""
        rank = min(count, height) + 1
        matrices = np.zeros((rank, height)), np.zeros((rank, rank))
        vectors = np.zeros(rank), np.zeros(height), np.zeros(count)
        return cls(np.zeros(count), _Factors(np.zeros(rank, np.int64), *matrices, *vectors))

    @outline
    def solve(self, columns: Floats) -> None:
        """Solve for the first `len(columns)` weights. Each row of `columns` is one column."""
        work, rank = self.scratch, 0
        for j in range(len(columns)):
            work.lengths[j] = math.sqrt(dot(columns[j], columns[j]))
            if self.weights[j] > 0.0 and self._append(columns, j, rank):
                rank += 1
            else:
                self.weights[j] = 0.0
        for _ in range(100 + 10 * len(columns)):
            rank = self._descend(rank)
            entering = self._steepest(columns, rank)
            if entering < 0:
                return
            if self._append(columns, entering, rank) and work.basis[rank, -1] > 0.0:
                rank += 1
            else:
                work.lengths[entering] = -1.0  # Only rounding made it look useful.
        raise ConvergenceError("Non-negative least squares did not converge.")

    def misfit(self) -> float:
        """Return the norm that the last solve reached."""
        return math.sqrt(dot(self.scratch.residual, self.scratch.residual))

    @outline
    def _append(self, columns: Floats, j: int, rank: int) -> bool:
        """Factor in column j as number `rank`, and tell whether it is independent."""
        work = self.scratch
        fresh, parts = work.basis[rank], work.triangle[rank]
        assign(fresh, columns[j])
        for i in range(rank):
            parts[i] = 0.0
        length = work.lengths[j]
        for _ in range(2):  # After heavy cancellation, a second pass restores orthogonality.
            for i in range(rank):
                part = dot(work.basis[i], fresh)
                parts[i] += part
                add_multiple(fresh, -part, work.basis[i])
            before, length = length, math.sqrt(dot(fresh, fresh))
            if length > 0.5 * before:
                break
        if rank == fresh.size or not length > _INDEPENDENT * work.lengths[j]:
            return False
        for i in range(fresh.size):
            fresh[i] /= length
        parts[rank], work.used[rank] = length, j
        return True

    def _descend(self, rank: int) -> int:
        """Move to the least-squares weights on the columns in use, dropping those that hit 0."""
        work, weights = self.scratch, self.weights
        while True:
            for i in range(rank):
                work.trial[i] = work.basis[i, -1]
            reach, blocking = 1.0, -1
            for i in range(rank - 1, -1, -1):
                work.trial[i] /= work.triangle[i, i]
                add_multiple(work.trial[:i], -work.trial[i], work.triangle[i])
                weight = weights[work.used[i]]
                if work.trial[i] <= 0.0 and weight <= reach * (weight - work.trial[i]):
                    reach, blocking = weight / max(weight - work.trial[i], 1e-300), i
            for i in range(rank):
                blend = (1.0 - reach) * weights[work.used[i]] + reach * work.trial[i]
                weights[work.used[i]] = 0.0 if i == blocking else max(blend, 0.0)
            if blocking < 0:
                return rank
            rank -= 1
            self._remove(blocking, rank)

    def _remove(self, position: int, rank: int) -> None:
        """Close the gap that a column leaves, and rotate the factor back into a triangle."""
        used, basis, triangle = self.scratch.used, self.scratch.basis, self.scratch.triangle
        for i in range(position, rank):
            used[i] = used[i + 1]
            assign(triangle[i], triangle[i + 1])
        for i in range(position, rank):
            length = math.hypot(triangle[i, i], triangle[i, i + 1])
            cos, sin = triangle[i, i] / length, triangle[i, i + 1] / length
            for n in range(i, rank):
                a, b = triangle[n, i], triangle[n, i + 1]
                triangle[n, i], triangle[n, i + 1] = cos * a + sin * b, cos * b - sin * a
            for n in range(basis.shape[1]):
                a, b = basis[i, n], basis[i + 1, n]
                basis[i, n], basis[i + 1, n] = cos * a + sin * b, cos * b - sin * a

    def _steepest(self, columns: Floats, rank: int) -> int:
        """Return the unused column that points most along the residual, or -1 if none does."""
        work, residual = self.scratch, self.scratch.residual
        fill(residual, 0.0)
        residual[-1] = 1.0
        for _ in range(2):
            for i in range(rank):
                add_multiple(residual, -dot(work.basis[i], residual), work.basis[i])
        misfit = self.misfit()
        best, steepest = -1, 1e-14 * misfit if misfit > 1e-14 else math.inf
        for j in range(len(columns)):
            if self.weights[j] == 0.0 and work.lengths[j] > 0.0:
                slope = dot(columns[j], residual) / work.lengths[j]
                if slope > steepest:
                    best, steepest = j, slope
        return best


def _solve(solver: Nnls, columns: Floats) -> None:
    solver.solve(columns)


def nonnegative_fit(vectors: Floats, target: Floats, guess: Floats | None = None) -> Floats:
    """Return the weights ≥ 0 for which `weights @ vectors` is nearest to the target.

    A `guess` at the weights only saves time.

    >>> nonnegative_fit(np.array([[2.0, 0.0], [0.0, 1.0]]), np.array([3.0, -1.0])).round(6)
    array([1.5, 0. ])
    """
    length = float(np.linalg.norm(target))
    if length == 0.0 or not len(vectors):
        return np.zeros(len(vectors))
    # A Householder reflection, and a change of sign, take the target to (0, ..., 0, length).
    sign, normal = math.copysign(1.0, target[-1]), target / length
    normal[-1] += sign
    columns = sign * (np.outer(vectors @ normal, normal / abs(normal[-1])) - vectors)
    solver = Nnls.of(*columns.shape)
    if guess is not None:
        solver.weights[:] = guess / length
    bind(_solve, solver, np.ascontiguousarray(columns))()
    return length * solver.weights


def nearest_mixture(points: Floats, target: Floats) -> Floats:
    """Return the weights of the average of some points that is nearest to the target."""
    columns = np.column_stack([points - target, np.ones(len(points))])
    solver = Nnls.of(*columns.shape)
    bind(_solve, solver, np.ascontiguousarray(columns))()
    return solver.weights / float(solver.weights.sum())
