"""Losses of a linear prediction ⟨w, x⟩, and the rows x that they are taken on."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .arrays import LARGEST_VALUE, Floats, as_finite, as_floats
from .callbacks import CalledLoss, ConvexLoss
from .errors import InputError
from .jit.lanes import lanes, prefetch
from .vectors import assign, dot, fill

NAMES = ("square", "absolute", "logistic", "hinge", "log_wealth")
SQUARE, ABSOLUTE, LOGISTIC, HINGE, LOG_WEALTH = range(len(NAMES))


class MarginLoss(Protocol):
    def value(self, prediction: float, target: float) -> float: ...

    def slope(self, prediction: float, target: float) -> float:
        """Return a subgradient in the prediction."""

    def curvature(self, prediction: float, target: float) -> float:
        """Return the second derivative in the prediction."""

    def table(self, predictions: Floats, targets: Floats) -> Floats:
        """Return each row's loss. This is never compiled."""


class Named(NamedTuple):
    """The named losses. They are one type, so that each learner compiles once for all of them."""

    kind: int

    def value(self, prediction: float, target: float) -> float:
        if self.kind == SQUARE:
            return (prediction - target) ** 2
        if self.kind == ABSOLUTE:
            return abs(prediction - target)
        margin = target * prediction
        if self.kind == LOGISTIC:
            return max(-margin, 0.0) + math.log1p(math.exp(-abs(margin)))
        if self.kind == HINGE:
            return max(1.0 - margin, 0.0)
        return -math.log(prediction) if prediction > 0.0 else math.inf

    def slope(self, prediction: float, target: float) -> float:
        if self.kind == SQUARE:
            return 2.0 * (prediction - target)
        if self.kind == ABSOLUTE:
            return 0.0 if prediction == target else math.copysign(1.0, prediction - target)
        if self.kind == LOGISTIC:
            return -target / (1.0 + math.exp(min(target * prediction, 700.0)))
        if self.kind == HINGE:
            return -target if target * prediction < 1.0 else 0.0
        return -1.0 / prediction if prediction > 0.0 else math.nan

    def curvature(self, prediction: float, target: float) -> float:
        slope = abs(self.slope(prediction, target))
        if self.kind == LOGISTIC:
            return slope * (1.0 - slope)
        if self.kind == LOG_WEALTH:
            return slope * slope
        return 2.0 if self.kind == SQUARE else 0.0

    def table(self, predictions: Floats, targets: Floats) -> Floats:
        if self.kind == SQUARE:
            return (predictions - targets) ** 2
        if self.kind == ABSOLUTE:
            return np.abs(predictions - targets)
        if self.kind == LOGISTIC:
            return np.logaddexp(0.0, -targets * predictions)
        if self.kind == HINGE:
            return np.maximum(1.0 - targets * predictions, 0.0)
        with np.errstate(divide="ignore"):
            return -np.log(np.maximum(predictions, 0.0))


class _OwnLoss(NamedTuple):
    """A user's kernel, which has the methods `value` and `slope`."""

    loss: Any

    def value(self, prediction: float, target: float) -> float:
        return float(self.loss.value(prediction, target))

    def slope(self, prediction: float, target: float) -> float:
        return float(self.loss.slope(prediction, target))

    def curvature(self, prediction: float, target: float) -> float:
        step = 1e-3 * max(abs(prediction), abs(target), 1e-100)
        rise = self.slope(prediction + step, target) - self.slope(prediction - step, target)
        return max(rise / (2.0 * step), 0.0)

    def table(self, predictions: Floats, targets: Floats) -> Floats:
        value = self.loss.values.function if isinstance(self.loss, CalledLoss) else self.loss.value
        return np.array(list(map(value, predictions.tolist(), targets.tolist())), float)


LossChoice = str | ConvexLoss | Callable[..., Any] | tuple[Any, ...]


def as_margin_loss(loss: LossChoice) -> MarginLoss:
    if isinstance(loss, str) and loss in NAMES:
        return Named(NAMES.index(loss))
    if isinstance(loss, tuple) and hasattr(loss, "value") and hasattr(loss, "slope"):
        return _OwnLoss(loss)
    if isinstance(loss, ConvexLoss) or callable(loss):
        return _OwnLoss(CalledLoss.of(loss, least_at_outcome=False))
    raise InputError(
        f"loss must be one of {', '.join(NAMES)}, or a function of (prediction, y), not {loss!r}."
    )


def as_targets(y: ArrayLike | None, loss: MarginLoss, count: int) -> Floats:
    """Return the targets, with class labels as -1 and 1."""
    kind = loss.kind if isinstance(loss, Named) else None
    if kind == LOG_WEALTH:
        if y is not None:
            raise InputError('loss="log_wealth" takes the price relatives alone; leave out y.')
        return np.zeros(count)
    if y is None:
        raise InputError("This loss needs targets: ew.play(learner, X, y, loss=...).")
    targets = as_finite(y, "y", (count,))
    if kind not in (LOGISTIC, HINGE):
        return targets
    positive = targets == 1.0
    if not ((positive | (targets == -1.0)).all() or (positive | (targets == 0.0)).all()):
        found = ", ".join(f"{label:g}" for label in np.unique(targets)[:5])
        raise InputError(f"For {NAMES[kind]} loss, y must hold -1 and 1, or 0 and 1, not {found}.")
    return np.where(positive, 1.0, -1.0)


class Dense(NamedTuple):
    rows: Floats

    def product(self, t: int, vector: Floats) -> float:
        return dot(vector, self.rows[t])

    def write(self, t: int, factor: float, target: Floats) -> None:
        assign(target, self.rows[t], factor)
        for k in lanes(target.size):
            prefetch(self.rows[min(t + 4, len(self.rows) - 1)], k)

    def write_first(self, t: int, target: Floats) -> float:
        """Write as many of row t's first features as fit, and return its whole squared length."""
        assign(target, self.rows[t])
        return dot(self.rows[t], self.rows[t])

    def span(self, t: int) -> tuple[int, int]:
        """Return the range of row t's entries."""
        return 0, self.rows.shape[1]

    def entry(self, t: int, n: int) -> tuple[int, float]:
        """Return an entry's column and value."""
        return n, self.rows[t, n]

    def prefetch_row(self, t: int) -> None:
        """Hint that row t will soon be read."""
        for k in lanes(min(self.rows.shape[1] + 7, 64)):  # A row may start within a cache line.
            prefetch(self.rows[t], k)


class Sparse(NamedTuple):
    """Compressed rows: row t has `values[starts[t]:starts[t + 1]]` in the matching `columns`."""

    values: Floats
    columns: NDArray[np.unsignedinteger[Any]]
    starts: NDArray[np.uint64]

    def product(self, t: int, vector: Floats) -> float:
        product = 0.0
        for n in range(self.starts[t], self.starts[t + 1]):
            product += self.values[n] * vector[self.columns[n]]
        return product

    def write(self, t: int, factor: float, target: Floats) -> None:
        fill(target, 0.0)
        for n in range(self.starts[t], self.starts[t + 1]):
            target[self.columns[n]] = factor * self.values[n]

    def write_first(self, t: int, target: Floats) -> float:
        fill(target, 0.0)
        square = 0.0
        for n in range(self.starts[t], self.starts[t + 1]):
            square += self.values[n] * self.values[n]
            if self.columns[n] < target.size:
                target[self.columns[n]] = self.values[n]
        return square

    def span(self, t: int) -> tuple[int, int]:
        return np.int64(self.starts[t]), np.int64(self.starts[t + 1])  # type: ignore[return-value]

    def entry(self, t: int, n: int) -> tuple[int, float]:
        return np.int64(self.columns[n]), self.values[n]  # type: ignore[return-value]

    def prefetch_row(self, t: int) -> None:
        first, stop = self.span(t)
        values, columns = self.values[first:], self.columns[first:]
        for k in lanes(min(stop - first + 7, 256) & -8):
            prefetch(values, k)
            prefetch(columns, k)


def as_design(X: Any, name: str, d: int) -> tuple[Any, Dense | Sparse]:
    """Return a dense or SciPy sparse table as a matrix and as a kernel, over the same memory.

    The values are not checked here, since that would cost as much as learning from them.
    """
    if not hasattr(X, "tocsr"):
        table = as_floats(X, name, (None, d))
        return table, Dense(table)
    if X.ndim != 2 or X.shape[1] != d:
        raise InputError(f"{name} must have {d} columns, like the learner, not shape {X.shape}.")
    matrix = X.tocsr()
    try:
        matrix.check_format(full_check=False)
        # As unsigned numbers, negative columns are huge, so one pass finds both kinds of fault.
        if _unsigned(matrix.indices).max(initial=0) >= d or (np.diff(matrix.indptr) < 0).any():
            raise ValueError("an index is out of range")
    except ValueError as error:
        raise InputError(f"{name} is not a valid sparse matrix: {error}.") from None
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    starts = matrix.indptr.astype(np.uint64)
    return matrix, Sparse(as_floats(matrix.data, name), _unsigned(matrix.indices), starts)


def _unsigned(indices: NDArray[Any]) -> NDArray[np.unsignedinteger[Any]]:
    """View indices as unsigned, which spares compiled code a test for counting from the end."""
    return np.ascontiguousarray(indices).view(f"u{indices.itemsize}")


def require_finite_rows(design: Dense | Sparse, name: str) -> None:
    """Refuse a table with NaN, infinity or a value beyond `LARGEST_VALUE`, naming the first."""
    values = design[0]
    with np.errstate(over="ignore", invalid="ignore"):
        if not np.vdot(values, values) <= LARGEST_VALUE**2:  # The exact check takes two passes.
            as_finite(values, name if isinstance(design, Dense) else f"{name}.data")
