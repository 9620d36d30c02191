"""John's exploration: the distribution on actions that leaves no direction poorly measured."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats

TOLERANCE = 1.01


class Design(NamedTuple):
    """A distribution μ on some points, with the largest leverage wᵀ(E_μ wwᵀ)⁻¹w among them."""

    masses: Floats
    leverage: float
    whitening: Floats
    """The matrix A for which the rows of `points @ A` have second moment I under μ."""


def optimal_design(points: Floats) -> Design:
    """Return a design within 1% of the least possible leverage, for N x d points that span.

    That least value is d (Kiefer and Wolfowitz, "The equivalence of two extremum problems"), and
    the design is dual to the smallest ellipsoid around ±points. Multiplying each mass by its
    leverage over d, as Silvey, Titterington and Torsney did, closes the gap like ln N/steps.

    >>> optimal_design(np.array([[1.0, 0.0], [0.0, 1.0], [0.1, 0.1]])).masses.round(1)
    array([0.5, 0.5, 0. ])
    """
    count, dimension = points.shape
    masses = np.full(count, 1.0 / count)
    whitening = np.eye(dimension)
    while True:
        # Whitening step by step keeps every factorisation well conditioned.
        correction = np.linalg.inv(np.linalg.cholesky((points.T * masses) @ points)).T
        points, whitening = points @ correction, whitening @ correction
        leverages = np.einsum("ij,ij->i", points, points)
        if leverages.max() <= TOLERANCE * dimension:
            return Design(masses, float(max(leverages.max(), dimension)), whitening)
        masses = np.maximum(masses * leverages, 1e-100)
        masses /= masses.sum()


def span_of(points: Floats) -> Floats:
    """Return a matrix A for which `points @ A` has orthonormal columns and loses nothing."""
    units = np.abs(points).max(axis=0)
    units[units < 1e-200] = np.inf
    _, sizes, directions = np.linalg.svd(points / units, full_matrices=False)
    kept = sizes > 1e-11 * sizes[0]
    basis: Floats = directions[kept].T / sizes[kept] / units[:, None]
    return basis
