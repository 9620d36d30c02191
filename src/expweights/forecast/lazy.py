"""An array whose rows are read when they are needed, so that a large table is not held twice."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, cast

import numpy as np

from ..core.arrays import Floats, Ints

WINDOW_VALUES = 2**20
"""About so many values are read at a time."""


class LazyRows:
    """It serves as an array that is only indexed: by rows, and then by numbers or slices."""

    def __init__(self, shape: tuple[int, ...], read: Callable[[Ints], Floats]) -> None:
        self.shape, self._read = shape, read
        self._window = 0, np.empty((0, *shape[1:]))  # The latest, for those who read in blocks.

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: object = None, copy: object = None) -> Floats:
        return self._read(np.arange(len(self)))

    def __getitem__(self, key: Any) -> Any:
        rows, *rest = key if isinstance(key, tuple) else (key,)
        assert not any(np.ndim(index) for index in rest)
        if isinstance(rows, slice):
            return self._between(*rows.indices(len(self))[:2])[:, *rest]
        if np.ndim(rows) == 0:
            return self._read(np.array([rows]))[0, *rest]
        return self._read(rows)[:, *rest]

    def _between(self, first: int, stop: int) -> Floats:
        start, window = self._window
        if not start <= first <= stop <= start + len(window):
            length = window_rows(self.shape)
            if not 1 < stop - first < length // 4:
                return self._read(np.arange(first, stop))
            start, window = first, self._read(np.arange(first, min(first + length, len(self))))
        self._window = (start, window) if stop < len(self) else (0, window[:0].copy())
        return window[first - start : stop - start]


def lazy_rows(shape: tuple[int, ...], read: Callable[[Ints], Floats]) -> Floats:
    return cast(Floats, LazyRows(shape, read))


def window_rows(shape: tuple[int, ...]) -> int:
    return max(WINDOW_VALUES // max(math.prod(shape[1:]), 8), 1)


def windows(shape: tuple[int, ...]) -> Iterator[slice]:
    step = window_rows(shape)
    return (slice(first, first + step) for first in range(0, shape[0], step))


def with_rows(values: Floats, rows: Ints, replacements: Floats) -> Floats:
    """Return `values` with some rows replaced, and no copy of the rest. `rows` rise."""
    return lazy_rows(values.shape, partial(_read_replaced, values, rows, replacements))


def _read_replaced(values: Floats, replaced: Ints, replacements: Floats, rows: Ints) -> Floats:
    found, at = values[rows], np.flatnonzero(np.isin(rows, replaced))
    found[at] = replacements[np.searchsorted(replaced, rows[at])]
    return found
