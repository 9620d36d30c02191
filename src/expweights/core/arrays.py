"""Array types, and the checks that turn users' input into them."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

LARGEST_VALUE = 1e100
"""Larger numbers are refused, so that no product of two or three inputs overflows."""


def as_floats(values: ArrayLike, name: str, shape: tuple[int | None, ...] | None = None) -> Floats:
    """Return `values` as a C-ordered float64 array of `shape`, where None allows any length."""
    array = as_numbers(values, name)
    if shape is not None and array.shape == (0,) and shape[0:1] == (None,) and all(shape[1:]):
        array = np.empty([length or 0 for length in shape])  # An empty list is a table of no rows.
    if shape is not None and not (
        array.ndim == len(shape)
        and all(wanted in (None, found) for wanted, found in zip(shape, array.shape, strict=True))
    ):
        raise InputError(f"{name} must be {_describe(shape)}, not {_describe(array.shape)}.")
    return np.asarray(array, dtype=np.float64, order="C")


def as_numbers(values: ArrayLike, name: str) -> NDArray[Any]:
    """Return `values` as an array of real numbers, without copying one that already is."""
    try:
        array = np.asarray(values)
        if isinstance(values, np.ndarray) and hasattr(values, "mask"):
            return np.asarray(np.ma.filled(np.ma.asarray(values, dtype=np.float64), np.nan))
        if array.dtype.kind in "OUS":
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold numbers: {error}.") from None
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}.")
    return array


def as_finite(values: ArrayLike, name: str, shape: tuple[int | None, ...] | None = None) -> Floats:
    """Like `as_floats`, refusing NaN, infinity and anything beyond `LARGEST_VALUE`."""
    array = as_floats(values, name, shape)
    require_within(array, name, -LARGEST_VALUE, LARGEST_VALUE)
    return array


def require_within(array: Floats, name: str, low: float, high: float, remedy: str = "") -> None:
    """Refuse an array with an entry outside [low, high], naming the first."""
    if array.size == 0 or (low <= array.min() and array.max() <= high):
        return
    index = tuple(int(i) for i in np.argwhere(~((array >= low) & (array <= high)))[0])
    place = f"{name}[{', '.join(map(str, index))}]" if index else name
    if not np.isfinite(array[index]):
        raise InputError(f"{place} is {array[index]}; it must be a finite number.")
    raise InputError(f"{place} is {array[index]:g}, outside [{low:g}, {high:g}]. {remedy}".strip())


def as_distribution(values: ArrayLike, name: str, size: int) -> Floats:
    """Return `size` non-negative numbers that sum to 1."""
    array = as_floats(values, name, (size,))
    require_within(array, name, -1e-12, LARGEST_VALUE, "A distribution has no negative entries.")
    if abs(array.sum() - 1.0) > 1e-6:
        raise InputError(f"{name} must be a distribution, but sums to {array.sum():g}, not 1.")
    array = np.maximum(array, 0.0)
    return array / float(array.sum())


def as_count(value: object, name: str, least: int = 1, most: int = 2**62) -> int:
    """Return a whole number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    if int(value) > most:
        raise InputError(f"{name} is {int(value):,}, beyond the limit of {most:,}.")
    return int(value)


def as_positive(value: object, name: str) -> float:
    """Return a finite number above 0."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) <= LARGEST_VALUE:
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def as_weight(value: object, name: str, below: float = LARGEST_VALUE) -> float:
    """Return a number that is at least 0 and less than `below`."""
    if not isinstance(value, numbers.Real) or not 0.0 <= float(value) < below:
        raise InputError(f"{name} must be at least 0 and below {below:g}, not {value!r}.")
    return float(value)


def as_generator(seed: Any, name: str) -> "np.random.Generator":
    """Return a NumPy Generator as it is, or a new one from a seed or None."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must be a NumPy Generator or a whole number, 0 or more, not {seed!r}."
        ) from None


def _describe(shape: tuple[int | None, ...]) -> str:
    if not shape:
        return "a single number"
    if len(shape) == 1:
        return "a vector" if shape[0] is None else f"a vector of length {shape[0]}"
    return "an array of shape " + " x ".join("any" if n is None else str(n) for n in shape)
