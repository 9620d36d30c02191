"""A run's total loss as a function of one fixed point, and the point where that is least."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from .arrays import Floats
from .domains import Domain
from .errors import ConvergenceError, InputError
from .jit import bind
from .margins import ABSOLUTE, HINGE, LOG_WEALTH, LOGISTIC, SQUARE, MarginLoss, Named
from .sources import RowLoss

_LARGEST_NEWTON = 1000
"""Beyond this dimension a Hessian costs more than the steps that it saves."""

_PERIOD = 1009
"""A fingerprint sums the values that lie this far apart. It is prime, unlike most rows' lengths."""


class Fingerprint:
    """Detects a change to dense or sparse arrays that were not copied.

    It keeps a sample of their values. A full one also keeps sums over all of them, at the cost of a
    pass, which is little beside keeping a run's actions.
    """

    def __init__(self, name: str, arrays: list[Any], is_full: bool) -> None:
        self.name, self.arrays, self.is_full = name, arrays, is_full
        self._first = self._summary()

    def _summary(self) -> Floats:
        parts = []
        for array in self.arrays:
            values = array.reshape(-1) if isinstance(array, np.ndarray) else array.data
            parts.append(values[:: (values.size // 500) | 1])
            if self.is_full:
                periods, rest = np.split(values, [values.size - values.size % _PERIOD])
                with np.errstate(over="ignore", invalid="ignore"):
                    parts += periods.reshape(-1, _PERIOD).sum(axis=0, dtype=np.float64), rest
        return np.concatenate(parts)

    def require_unchanged(self) -> None:
        if not np.array_equal(self._first, self._summary(), equal_nan=True):
            raise InputError(f"{self.name} has changed since this run; pass a copy to ew.play.")


class Objective(Protocol):
    def each(self, points: Floats) -> Floats:
        """Return each round's loss, at one point or at a point for each round."""

    def total(self, point: Floats) -> float: ...

    def gradient(self, point: Floats, width: float) -> Floats:
        """Return the gradient, with each kink rounded off over `width`."""

    def hessian(self, point: Floats, width: float) -> Floats | None: ...

    def widths(self) -> list[float]:
        """Return the falling widths at which to solve, each from the last one's answer."""


def _derivatives(loss: MarginLoss, at: Floats, targets: Floats, out: Floats) -> None:
    for t in range(at.size):
        out[0, t], out[1, t] = loss.slope(at[t], targets[t]), loss.curvature(at[t], targets[t])


@dataclass(frozen=True, eq=False)
class Fit:
    """The sum of a loss of linear predictions."""

    matrix: Any
    targets: Floats
    loss: MarginLoss
    fingerprint: Fingerprint

    def table(self, predictions: Floats) -> Floats:
        self.fingerprint.require_unchanged()
        return self.loss.table(predictions, self.targets)

    def each(self, points: Floats) -> Floats:
        if points.ndim == 1:
            return self.table(self.matrix @ points)
        dense = isinstance(self.matrix, np.ndarray)
        products = self.matrix * points if dense else self.matrix.multiply(points)
        return self.table(np.asarray(products.sum(axis=1)).ravel())

    def total(self, point: Floats) -> float:
        return float(self.each(point).sum())

    def gradient(self, point: Floats, width: float) -> Floats:
        return np.asarray(self._derivatives(point, width, False)[0] @ self.matrix)

    def hessian(self, point: Floats, width: float) -> Floats | None:
        if len(point) > _LARGEST_NEWTON:
            return None
        curvatures = np.maximum(self._derivatives(point, width, True)[1], 0.0)
        if isinstance(self.matrix, np.ndarray):
            return np.asarray((self.matrix.T * curvatures) @ self.matrix)
        return np.asarray((self.matrix.T.multiply(curvatures) @ self.matrix).toarray())

    def widths(self) -> list[float]:
        if self.loss in (Named(SQUARE), Named(LOGISTIC), Named(LOG_WEALTH)):
            return [0.0]
        spread = float(np.abs(self.targets - np.median(self.targets)).mean())
        scale = spread or float(np.abs(self.targets).max()) or 1.0
        return list(scale * 0.1 ** np.arange(10.0 if isinstance(self.loss, Named) else 7.0))

    def _derivatives(self, point: Floats, width: float, is_curved: bool) -> Floats:
        predictions, y = np.asarray(self.matrix @ point, np.float64), self.targets
        if self.loss in (Named(ABSOLUTE), Named(HINGE)):
            # Both are |z| up to a linear term, and √(z² + width²) stands in for that.
            rounded = np.hypot(predictions - y, width)
            slopes, curvatures = (predictions - y) / rounded, (width / rounded) ** 2 / rounded
            if self.loss == Named(HINGE):
                slopes, curvatures = (slopes - y) / 2.0, curvatures / 2.0
            return np.array([slopes, curvatures])
        if not width:
            return self._exact(predictions)
        # A user's loss may have kinks anywhere, so it is averaged over a window.
        ends = predictions + width, predictions - width
        slopes = np.subtract(*map(self.table, ends))
        curvatures = np.subtract(*(self._exact(end)[0] for end in ends)) if is_curved else slopes
        return np.array([slopes, curvatures]) / (2.0 * width)

    def _exact(self, predictions: Floats) -> Floats:
        out: Floats = np.empty((2, len(predictions)))
        bind(_derivatives, self.loss, predictions, self.targets, out)()
        return out


@dataclass(frozen=True, eq=False)
class RowTotal:
    """The sum of any function of the point and a row."""

    rows: Floats
    loss: RowLoss

    def each(self, points: Floats) -> Floats:
        pairs = zip(
            np.broadcast_to(points, (len(self.rows), points.shape[-1])), self.rows, strict=True
        )
        return np.array([self.loss.value(point, row) for point, row in pairs], dtype=np.float64)

    def total(self, point: Floats) -> float:
        return math.fsum(self.each(point))

    def gradient(self, point: Floats, width: float) -> Floats:
        return np.asarray(np.sum([self.loss.gradient(point, row) for row in self.rows], axis=0))

    def hessian(self, point: Floats, width: float) -> None:
        return None

    def widths(self) -> list[float]:
        return [0.0]


def least(objective: Objective, domain: Domain, start: Floats) -> Floats:
    """Minimise over a domain by projected Newton steps, or spectral ones if there is no Hessian."""
    point, size = start, abs(objective.total(start))
    for width in objective.widths():
        point = _descend(objective, domain, point, width, size)
    return point


def _descend(
    objective: Objective, domain: Domain, point: Floats, width: float, size: float
) -> Floats:
    newton = type(domain).mahalanobis is not Domain.mahalanobis
    gradient = objective.gradient(point, width)
    inverse_step = float(np.linalg.norm(gradient)) / (min(domain.diameter, 1.0) or 1.0)
    totals: list[float] = []
    for _ in range(2000):
        # Near a kink the steps can go on for ever, each gaining next to nothing.
        totals.append(objective.total(point))
        stalled = len(totals) > 10 and abs(totals[-11] - totals[-1]) <= 1e-9 * size
        if stalled or not gradient.any():
            return point
        hessian = objective.hessian(point, width) if newton else None
        if hessian is None or not hessian.any():
            goal = domain.project(point - gradient / inverse_step)
        else:
            diagonal = hessian.diagonal()
            hessian += np.diag(1e-12 * np.where(diagonal > 0.0, diagonal, diagonal.max()))
            scales = np.sqrt(hessian.diagonal())
            step = np.linalg.solve(hessian / np.outer(scales, scales), gradient / scales) / scales
            goal = domain.project(point - step, hessian)
        step = goal - point
        descent = float(-gradient @ step)
        if descent <= 1e-14 * abs(totals[-1]) + 1e-24 * size:
            return point
        # The loss is convex along the step, so it has fallen wherever it is still falling.
        for fraction in (1.0, 0.5, *0.25 ** np.arange(1.0, 30.0)):
            ahead = objective.gradient(point + fraction * step, width)
            if ahead @ step <= (0.1 * descent if fraction == 1.0 else 0.0):
                break
        else:
            return point
        rise = float((ahead - gradient) @ step)
        inverse_step = rise / float(fraction * step @ step) if rise > 0.0 else inverse_step / 4.0
        point, gradient = point + fraction * step, ahead
    if abs(totals[-100] - totals[-1]) > 1e-4 * size:
        raise ConvergenceError("The search for the best fixed point did not converge.")
    return point
