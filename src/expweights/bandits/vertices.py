"""Vertices of a bounded polytope {z: Cz ≤ 1}, found by linear programming."""

import numpy as np

from ..core.arrays import Floats
from ..core.domains.polytope import linear_programme
from .design import Design, optimal_design

_SEARCHES = 12
_CLIMBS = 3
_GOOD_ENOUGH = 1.05


def _with_constant(points: Floats) -> Floats:
    return np.column_stack([points, np.ones(len(points))])


def spanning_vertices(normals: Floats) -> Floats:
    """Return vertices that lie in no one hyperplane."""
    vertices, missing = np.empty((0, normals.shape[1])), np.eye(normals.shape[1])
    while len(missing):
        vertices = np.vstack([vertices, _furthest(normals, np.vstack([missing, -missing]))])
        # The polytope holds the unit ball, so each pass reaches at least one more direction.
        _, sizes, directions = np.linalg.svd(vertices - vertices[0], full_matrices=False)
        missing = directions[sizes < 0.1]
    return _distinct(vertices)


def exploring_vertices(normals: Floats, vertices: Floats) -> tuple[Floats, Design]:
    """Add vertices, in a few searches, until a design on them with an intercept is near John's.

    Leverage is convex, so it is largest at a vertex, but finding that vertex is NP-hard. Each search
    climbs from random directions. The design's `leverage` is the largest that any search has seen,
    including one made after the design was fixed.
    """
    rng, d = np.random.default_rng(0), normals.shape[1]
    known = found = vertices
    for _ in range(_SEARCHES):
        vertices = _distinct(np.vstack([vertices, found]))
        design = optimal_design(_with_constant(vertices))
        images = rng.normal(size=(2 * d + 16, d + 1))
        for _ in range(_CLIMBS):
            found = _furthest(normals, images @ design.whitening[:d].T)
            images = _with_constant(found) @ design.whitening
        known = _distinct(np.vstack([known, found]))
        leverages = np.square(_with_constant(known) @ design.whitening).sum(axis=1)
        if leverages.max() <= _GOOD_ENOUGH * (d + 1):
            break
        found = known[leverages > d + 1]
    return vertices, design._replace(leverage=float(max(leverages.max(), d + 1)))


def _furthest(normals: Floats, directions: Floats) -> Floats:
    """Return the vertex that lies furthest along each direction."""
    from scipy import sparse

    found = []
    # Small programmes are solved side by side as one, since a call costs more than a solve.
    calls = min(len(directions), 1 + len(directions) * normals.size // 20_000)
    for batch in np.array_split(directions, calls):
        rows = sparse.kron(sparse.eye_array(len(batch)), sparse.csr_array(normals), format="csr")
        limits = np.ones(rows.shape[0])
        solved = linear_programme(-batch.ravel(), A_ub=rows, b_ub=limits, bounds=(None, None))
        found.append(solved.x.reshape(batch.shape))
    vertices = np.vstack(found)
    # The solver may overstep a face by its tolerance.
    inside: Floats = vertices / np.maximum((vertices @ normals.T).max(axis=1), 1.0)[:, None]
    return inside


def _distinct(points: Floats) -> Floats:
    return points[np.sort(np.unique(points.round(7), axis=0, return_index=True)[1])]
