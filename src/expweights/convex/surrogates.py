"""Surrogate losses, which stand in for a true loss of which only a gradient is seen."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Floats, as_finite, as_weight
from ..core.errors import InputError
from ..core.jit.lanes import lanes, muladd, total


class Quadratic(NamedTuple):
    """The surrogate ⟨u - w, g⟩ + ½·(u - w)ᵀM(u - w) around the action w, with M = α·I + β·ggᵀ.

    It lies below every convex loss with the defaults, below α-strongly convex losses, and for small
    β below exp-concave ones. With a Gaussian prior, `beta=None` is tuned from the gradients, and
    `alpha` may also be a number for each axis, or any positive semidefinite matrix in place of α·I.
    """

    alpha: Any = 0.0
    beta: float | None = 0.0

    def is_linear(self) -> bool:
        return not np.any(self.alpha) and self.beta == 0.0

    def loss(self, u: Floats, w: Floats, gradient: Floats) -> float:
        along, square = 0.0, 0.0
        for k in lanes(u.size):
            along = muladd(u[k] - w[k], gradient[k], along)
            square = muladd(u[k] - w[k], u[k] - w[k], square)
        rise = total(along)
        return rise + 0.5 * (self.alpha * total(square) + self.beta * rise * rise)  # type: ignore[operator, no-any-return]


class GivenCurvature(NamedTuple):
    """The quadratic surrogate whose M comes with each gradient. See `OnlineRidge`."""

    forgetting: float = 0.0


def as_quadratic(surrogate: object) -> Quadratic | None:
    """Return a surrogate as a checked `Quadratic`, or None if it is something else."""
    if surrogate is None or (isinstance(surrogate, str) and surrogate == "linear"):
        return Quadratic()
    if not isinstance(surrogate, Quadratic):
        return None
    alpha, beta = surrogate
    alpha = as_finite(alpha, "alpha").copy() if np.ndim(alpha) else as_weight(alpha, "alpha")
    return Quadratic(alpha, None if beta is None else as_weight(beta, "beta"))


def is_linear(surrogate: object) -> bool:
    quadratic = as_quadratic(surrogate)
    return quadratic is not None and quadratic.is_linear()


def ranks_of(curvature: ArrayLike, name: str, d: int) -> tuple[Floats, Floats]:
    """Write a curvature as Σ h·direction·directionᵀ. Return each h, and a direction a row.

    It is a positive semidefinite matrix, its diagonal, or a number times I.
    """
    matrix = as_finite(curvature, name)
    matrix = as_finite(matrix, name, (d,) * min(matrix.ndim, 2))
    matrix = matrix if matrix.ndim == 2 else matrix * np.eye(d)
    # At a unit diagonal, rounding does not favour the features that have large units.
    scales = np.sqrt(
        np.where(matrix.diagonal() > 0.0, matrix.diagonal(), np.abs(matrix).max() or 1)
    )
    curvatures, directions = np.linalg.eigh((matrix + matrix.T) / 2.0 / np.outer(scales, scales))
    if curvatures[0] < -1e-7 * curvatures[-1]:
        raise InputError(f"{name} has a negative eigenvalue; it must be positive semidefinite.")
    kept = curvatures > 1e-14 * curvatures[-1]
    return curvatures[kept], np.ascontiguousarray(directions.T[kept] * scales)


def require_linear(surrogate: object, prior: str) -> None:
    if not is_linear(surrogate):
        raise InputError(
            f"{prior} stays in its family only under the linear surrogate. For {surrogate!r}, use "
            "ew.Finite on a grid or a sample of points."
        )
