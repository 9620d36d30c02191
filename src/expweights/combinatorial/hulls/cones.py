"""Projection onto a hull that is given by a list of its corners, or by linear constraints.

Both have the same dual. With F the function whose gradient turns logits into usages,

    minimise F(θ + B·x) + ⟨g, x⟩ over the cone G·x ≥ 0,  and then z = θ + B·x.

Each damped Newton step is a projection onto the cone: a non-negative least-squares problem. The
matrices are dense, and the work is done in NumPy, which compiled learners call back into.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ...core.arrays import Floats
from ...core.callbacks import VectorCallback
from ...core.domains.nnls import nonnegative_fit
from ...core.errors import ConvergenceError
from ...core.vectors import assign

TOLERANCE = 1e-10
_LEAST_DAMPING = 1e-10


@dataclass(frozen=True, eq=False)
class Dual:
    """The matrices B and G, and the vector g."""

    tilts: Floats
    cone: Floats
    costs: Floats

    @classmethod
    def of_corners(cls, corners: Floats) -> Self:
        """x is the change in the logits, and then a floor under its sum over any corner."""
        count, size = corners.shape
        cone = np.hstack([corners, -np.ones((count, 1))])
        return cls(np.eye(size, size + 1), cone, np.append(np.zeros(size), -1.0))

    @classmethod
    def of_constraints(cls, rows: Floats, limits: Floats, equations: int) -> Self:
        """x has a multiplier for each row of `rows·u ≤ limits`. The first rows are equations."""
        return cls(-rows.T, np.eye(len(rows))[equations:], limits)

    def project(self, logits: Floats, usage: Floats, binary: bool) -> float:
        """Do what `Hull.project` does."""
        start, point, damping = logits.copy(), np.zeros(len(self.costs)), 1e-4
        multipliers = np.zeros(len(self.cone))
        for _ in range(2000):
            heights, usage[:], slopes = _link(logits, binary)
            gradient = self.tilts.T @ usage + self.costs
            hessian = (self.tilts.T * slopes) @ self.tilts + damping * np.eye(len(point))
            step, multipliers = self._newton(point, gradient, hessian, multipliers)
            margins = self.cone @ point
            misfit = np.abs(hessian @ step).max(initial=0.0)  # How far the usage is from the hull.
            duality_gap = multipliers @ np.abs(margins) - margins.min(initial=0.0)
            if misfit <= TOLERANCE and duality_gap <= TOLERANCE * (10.0 + np.abs(start).max()):
                return float(abs(gradient @ point) - len(logits) * margins.min(initial=0.0))
            change = self.tilts @ step
            remainder = (_link(logits + change, binary)[0] - heights - usage * change).sum()
            if np.abs(change).max() < 0.5 or remainder <= 0.8 * (step @ hessian @ step):
                point += step
                logits += change
                # Once only the margins are off, it is rounding, which more damping shrinks.
                damping = 1e-4 if misfit <= TOLERANCE else max(0.03 * damping, _LEAST_DAMPING)
            else:
                damping *= 10.0
        raise ConvergenceError("The projection onto the concepts' hull did not converge.")

    def _newton(
        self, point: Floats, gradient: Floats, hessian: Floats, guess: Floats
    ) -> tuple[Floats, Floats]:
        """Minimise the quadratic model within the cone. Return the step and its multipliers.

        `guess` is the last step's multipliers.
        """
        from scipy.linalg import lapack

        root = np.linalg.cholesky(hessian)
        inverse = lapack.dtrtri(root, lower=True)[0] if root.size else root
        normals, descent = inverse @ self.cone.T, -inverse @ gradient
        multipliers = nonnegative_fit(normals.T, -descent - point @ root, guess)
        step = (descent + normals @ multipliers) @ inverse
        # Flat directions magnify rounding, so land exactly on the faces that hold the step back.
        held = multipliers > 0.0
        misses = self.cone[held] @ (point + step)
        return step - np.linalg.lstsq(normals[:, held].T, misses)[0] @ inverse, multipliers


def _link(logits: Floats, binary: bool) -> tuple[Floats, Floats, Floats]:
    """Return F and its first two derivatives, as in `entropy.usage_and_slope`, entry by entry."""
    above, small = np.maximum(logits, 0.0), np.exp(np.minimum(logits, 0.0))
    if not binary:
        return small + above + 0.5 * above * above, small + above, small
    heights = np.logaddexp(0.0, logits)
    return heights, np.exp(logits - heights), np.exp(logits - 2.0 * heights)


def _projected(dual: Dual, binary: bool, logits: Floats) -> Floats:
    usage = np.zeros_like(logits)
    slack = dual.project(logits, usage, binary)
    return np.concatenate([logits, usage, [slack]])


class ConeHull(NamedTuple):
    callback: VectorCallback  # From logits to the projection's logits, its usages and the slack.

    @classmethod
    def of(cls, dual: Dual, binary: bool) -> Self:
        size, project = len(dual.tilts), partial(_projected, dual, binary)
        return cls(VectorCallback.of(project, "the projection", size, 2 * size + 1, finite=False))

    def project(self, logits: Floats, usage: Floats) -> float:
        assign(self.callback.given, logits)
        self.callback.call()
        assign(logits, self.callback.result)
        assign(usage, self.callback.result[logits.size :])
        return float(self.callback.result[-1])
